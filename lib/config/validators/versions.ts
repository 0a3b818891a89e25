import { stripVersionPrefix } from "../defaults.ts";
import { getMinorVersion, NEWEST_MINOR, OLDEST_MINOR } from "../versions.ts";
import type { ClusterSettings } from "../types/index.ts";
import { validateKubeletVersion } from "./kubelet-version.ts";
import { listObjectEntries, type Validator } from "./validator.ts";

export function validateKubernetesVersion(
  version: string,
  { allowUntestedVersion, force }: Pick<ClusterSettings, "allowUntestedVersion" | "force">,
): string | undefined {
  const range = `1.${OLDEST_MINOR} to 1.${NEWEST_MINOR}`;
  if (!stripVersionPrefix(version).startsWith("1.") || getMinorVersion(version) < OLDEST_MINOR)
    return `${version} is not supported. Use a version from ${range}.`;
  if (getMinorVersion(version) > NEWEST_MINOR && !allowUntestedVersion)
    return `${version} is newer than this release knows (${range}). Upgrade the library, or set \`allowUntestedVersion\`.`;
  if (/^[^+]*-/.test(version) && !force) return `${version} is a pre-release. Use a release, or set \`force\`.`;
  return undefined;
}

export function validateVersions(validator: Validator<ClusterSettings>): void {
  if (!validator.isValidAndKnown("kubernetesVersion")) return;
  const settings = validator.value;
  const message = validateKubernetesVersion(settings.kubernetesVersion, settings);
  if (message) validator.report("kubernetesVersion", message);
  for (const [name, { kubernetesVersion: version }] of listObjectEntries(settings.pools)) {
    const path = ["pools", name, "kubernetesVersion"];
    const skewError =
      version &&
      validator.isValidAndKnown(path) &&
      (validateKubeletVersion(version, settings.kubernetesVersion, settings.force) ??
        validateKubernetesVersion(version, settings));
    if (skewError) validator.report(path, skewError);
  }
}
