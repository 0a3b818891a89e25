import assert from "node:assert/strict";
import { test } from "node:test";
import { validateCluster, validateEtcdCluster } from "../../../lib/config/validate.ts";
import { UNKNOWN } from "../../../lib/util/errors.ts";
import { assertDiagnostics } from "./helpers.js";

const RECIPIENT = `age1${"q".repeat(58)}`;
const IDENTITY = `AGE-SECRET-KEY-1${"Q".repeat(58)}`;
const s3 = { bucket: "backups", accessKeyId: "id", secretAccessKey: "secret" };
const validate = (settings) => validateCluster({ kubernetesVersion: "1.34.3", ...settings });

test("valid and unknown backup settings are accepted", () => {
  const backup = {
    schedule: false,
    recipients: [`${RECIPIENT}\n`, UNKNOWN],
    s3: { ...s3, prefix: "a/b.c/", endpoint: UNKNOWN },
  };
  for (const from of ["s3://backups/latest", "member://cp1", "C:\\backups\\a.age"])
    assertDiagnostics(validate({ backup, restore: { id: "a", from, identity: `# key\r\n${IDENTITY}\r\n` } }), {});
});

test("an identity as a recipient is rejected, and is not quoted", () => {
  const diagnostics = validate({ backup: { recipients: [IDENTITY] } });
  assertDiagnostics(diagnostics, { "backup.recipients[0]": /is a secret key/ });
  assert.ok(!JSON.stringify(diagnostics).includes(IDENTITY));
});

test("settings that cannot work are named", () => {
  const backup = {
    schedule: true,
    s3: { ...s3, bucket: "s3://b", prefix: "../a", endpoint: "https://s3.example.com/b" },
  };
  assertDiagnostics(validate({ backup, restore: { id: "a", from: "s3://backups/", identity: "key.txt" } }), {
    "backup.schedule": /on by default/,
    "backup.recipients": /only encrypted archives are uploaded/,
    "backup.s3.bucket": /name alone/,
    "backup.s3.prefix": /a path of letters/,
    "backup.s3.endpoint": /URL alone/,
    "restore.from": /end with "\/latest"/,
    "restore.identity": /not its path/,
  });
  assertDiagnostics(validate({ restore: { id: "a", from: "gs://b/a" } }), { "restore.from": /must be a path/ });
  assertDiagnostics(
    validateEtcdCluster({ members: { e1: { address: "192.0.2.1" } }, restore: { id: "a", from: "s3://backups/a" } }),
    {
      "backup.s3": /is required/,
    },
  );
});
