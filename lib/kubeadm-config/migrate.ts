import type { Diagnostic } from "../util/errors.ts";
import type { Fields } from "../config/types/index.ts";
import { toYaml } from "../util/yaml.ts";
import { addCompatibilityWarnings } from "./compatibility-warnings.ts";
import { KubeadmDocuments } from "./documents.ts";
import { disableSkippedAddons, convertFeatureGates } from "./gates.ts";
import { API_VERSIONS, CLUSTER, isAfter, KINDS } from "./kinds.ts";
import { loadDocuments } from "./read.ts";
import { validateFields } from "./schema.ts";
import { normalizeValues } from "./normalize.ts";
import { convertToCurrentVersion } from "./upgrade.ts";

/** Converts a file of any API version to valid v1beta4 documents. Throws all of its errors at once. */
export function parseKubeadmDocuments(text: string, kubernetesVersion?: string): KubeadmDocuments {
  const documents = new KubeadmDocuments();
  const versions = loadDocuments(documents, text);
  convertToCurrentVersion(documents, versions);
  if (kubernetesVersion) documents.replaceField(`${CLUSTER}.kubernetesVersion`, kubernetesVersion);
  normalizeValues(documents);
  convertFeatureGates(documents);
  disableSkippedAddons(documents);
  validateFields(documents);
  documents.throwIfErrors();
  const isObsoleteVersion = [...versions.values()].some((version) => isAfter("v1beta3", version));
  addCompatibilityWarnings(documents, isObsoleteVersion);
  return documents;
}

/** Serializes `documents`, which are keyed by kind, as one YAML file. */
export const renderKubeadmConfig = (documents: Fields): string =>
  KINDS.filter((kind) => documents[kind])
    .map((kind) => toYaml({ apiVersion: API_VERSIONS[kind], kind, ...(documents[kind] as Fields) }))
    .join("---\n");

/** Rewrites a kubeadm file as v1beta4, with a warning for each field that is dropped or changed. No default is filled in. */
export function migrateKubeadmConfig(text: string, kubernetesVersion?: string): { text: string; notes: Diagnostic[] } {
  const { byKind: documents, warnings: notes } = parseKubeadmDocuments(text, kubernetesVersion);
  return { text: renderKubeadmConfig(documents), notes };
}
