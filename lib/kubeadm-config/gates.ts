// kubeadm's own feature gates and skipped phases, and the settings that replace them.
import { getMinorVersion, NEWEST_MINOR, OLDEST_MINOR, RELEASES } from "../config/versions.ts";
import { formatSuggestion } from "../util/suggest.ts";
import { isMap } from "../util/values.ts";
import type { KubeadmDocuments } from "./documents.ts";
import { CLUSTER, INIT } from "./kinds.ts";

const GATES = `${CLUSTER}.featureGates`;

/** The first minor whose kubeadm rejects each gate. */
const REMOVAL_MINOR_BY_GATE = new Map([
  // The last entry for a gate wins, so a row of RELEASES can remove a gate that is current here.
  ["RootlessControlPlane", Infinity],
  ...Object.entries(RELEASES).flatMap(([minor, { removedKubeadmGates = [] }]) =>
    removedKubeadmGates.map((gate): [string, number] => [gate, Number(minor)]),
  ),
]);

/** The minor that a file is for. One that is too old, or has no exact version, may be raised to any. */
function getTargetMinor(documents: KubeadmDocuments): number {
  const minor = getMinorVersion(
    String(documents.getField(`${CLUSTER}.kubernetesVersion`)).replace(/^(stable|latest).*/, ""),
  );
  return minor >= OLDEST_MINOR ? minor : NEWEST_MINOR;
}

export function convertFeatureGates(documents: KubeadmDocuments): void {
  const gates = documents.getField(GATES);
  if (!isMap(gates)) return;
  if (gates.PublicKeysECDSA === true) {
    delete gates.PublicKeysECDSA;
    documents.replaceField(`${CLUSTER}.encryptionAlgorithm`, "ECDSA-P256");
    documents.addWarning(`${GATES}.PublicKeysECDSA`, 'became "encryptionAlgorithm: ECDSA-P256".');
  }
  for (const gate of Object.keys(gates)) {
    const [fieldPath, removalMinor] = [[CLUSTER, "featureGates", gate], REMOVAL_MINOR_BY_GATE.get(gate)];
    if (removalMinor === undefined) {
      const hint = formatSuggestion(gate, [...REMOVAL_MINOR_BY_GATE.keys()]);
      const fix = hint.endsWith("?") ? hint : 'A component\'s gates go in its flag "feature-gates".';
      documents.addError(fieldPath, `is not one of kubeadm's feature gates. ${fix}`);
    } else if (removalMinor <= getTargetMinor(documents))
      documents.dropField(fieldPath, `kubeadm 1.${removalMinor} and later refuse it.`);
  }
  if (Object.keys(gates).length === 0) documents.extractField(GATES);
}

/** The phases that leave out each add-on. */
export const ADDON_PHASES = { proxy: ["addon", "addon/kube-proxy"], dns: ["addon", "addon/coredns"] };

/** A skipped phase lasts for one run. Only the setting keeps an upgrade from installing the add-on. */
export function disableSkippedAddons(documents: KubeadmDocuments): void {
  const skippedPhases = [documents.getField(`${INIT}.skipPhases`)].flat();
  for (const [addon, phases] of Object.entries(ADDON_PHASES)) {
    const fieldPath = `${CLUSTER}.${addon}.disabled`;
    if (documents.getField(fieldPath) === true || !phases.some((phase) => skippedPhases.includes(phase))) continue;
    documents.replaceField(fieldPath, true);
    documents.addWarning(`${INIT}.skipPhases`, `also sets "${addon}.disabled: true".`);
  }
}
