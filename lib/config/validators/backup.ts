// Rules that relate the backup and restore settings to each other.
import { parseRestoreSource } from "../backup.ts";
import type { ClusterSettings } from "../types/index.ts";
import type { Validator } from "./validator.ts";

export function validateBackup(validator: Validator<Pick<ClusterSettings, "backup" | "restore">>): void {
  const { backup, restore } = validator.value;
  if (backup?.s3 && !backup.recipients)
    validator.report(
      ["backup", "recipients"],
      "is required with backup.s3, since only encrypted archives are uploaded. Add a public key from age-keygen.",
    );
  if (typeof restore?.from === "string" && parseRestoreSource(restore.from).kind === "s3" && !backup?.s3)
    validator.report(["backup", "s3"], "is required to restore from an s3:// URL, for its endpoint and credentials.");
}
