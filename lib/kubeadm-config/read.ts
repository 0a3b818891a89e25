// Splits a kubeadm file into its documents.
import { UserError } from "../util/errors.ts";
import { readDocuments } from "../util/read-yaml.ts";
import { formatSuggestion } from "../util/suggest.ts";
import type { Fields } from "../config/types/index.ts";
import { isMap } from "../util/values.ts";
import { removeUnsetFields } from "./unset-fields.ts";
import type { KubeadmDocuments } from "./documents.ts";
import { API_VERSIONS, CLUSTER, isKubeadmKind, JOIN, KINDS, KUBEADM_GROUP, VERSIONS } from "./kinds.ts";
import type { Kind, Version } from "./kinds.ts";

const OLD_KINDS = new Map<unknown, Kind>([
  ["MasterConfiguration", CLUSTER],
  ["NodeConfiguration", JOIN],
]);

/** The keys under which a cluster's ConfigMaps hold these documents. */
const CONFIG_MAP_KEYS = ["ClusterConfiguration", "MasterConfiguration", "kubelet", "config.conf"];

function parseDocuments(text: string): unknown[] {
  try {
    return readDocuments(text);
  } catch (cause) {
    throw cause instanceof UserError ? new UserError(`The kubeadm file cannot be read: ${cause.message}`) : cause;
  }
}

/** The documents inside what `kubectl get configmap -o yaml` prints. */
function unwrapConfigMaps(documents: KubeadmDocuments, document: unknown): unknown[] {
  if (!isMap(document) || document.apiVersion !== "v1") return [document];
  if (document.kind === "List" && Array.isArray(document.items))
    return document.items.flatMap((item) => unwrapConfigMaps(documents, item));
  if (document.kind !== "ConfigMap" || !isMap(document.data)) return [document];
  return Object.entries(document.data).flatMap(([key, text]) => {
    if (CONFIG_MAP_KEYS.includes(key) && typeof text === "string") return parseDocuments(text);
    documents.addWarning(["ConfigMap", "data", key], "is left out. It is not a configuration that kubeadm reads.");
    return [];
  });
}

/** Returns the error message for a document with no `apiVersion` or `kind`. */
function describeUntypedDocument(document: unknown): string {
  if (!isMap(document)) return "is not an object of fields. Check that this is a kubeadm file, and remove other text.";
  const missingKeys = ["apiVersion", "kind"].filter((key) => typeof document[key] !== "string");
  const similarKey = Object.keys(document).find((key) =>
    missingKeys.some((m) => key !== m && key.match(RegExp(m, "i"))),
  );
  const fix = similarKey
    ? `Correct the key ${JSON.stringify(similarKey)}.`
    : `Start it as in "apiVersion: ${API_VERSIONS[CLUSTER]}" and "kind: ${CLUSTER}".`;
  return `has no ${missingKeys.join(" and no ")}. ${fix}`;
}

function addDocument(
  documents: KubeadmDocuments,
  versions: Map<Kind, Version>,
  originalKind: string,
  { apiVersion, ...fields }: Fields,
): void {
  if (originalKind === "ClusterStatus")
    return documents.addWarning([originalKind], "is left out. kubeadm no longer keeps it.");
  const kind = OLD_KINDS.get(originalKind) ?? KINDS.find((known) => known === originalKind);
  if (!kind)
    return documents.addError(
      [originalKind],
      `is not a kind that kubeadm reads. ${formatSuggestion(originalKind, KINDS)}`,
    );
  const acceptedVersions = isKubeadmKind(kind)
    ? VERSIONS.map((name) => `${KUBEADM_GROUP}/${name}`)
    : [API_VERSIONS[kind]];
  const index = acceptedVersions.indexOf(String(apiVersion));
  if (index < 0)
    return documents.addError([originalKind, "apiVersion"], `must be one of: ${acceptedVersions.join(", ")}.`);
  if (documents.getField(kind))
    return documents.addError([originalKind], "is in the file twice. Merge the two, or use two files.");
  documents.setField(kind, isKubeadmKind(kind) ? removeUnsetFields(fields) : fields, originalKind);
  if (isKubeadmKind(kind)) versions.set(kind, VERSIONS[index]!);
}

/** Parses `text` into `documents`, under their current kinds. Returns the API version of each of kubeadm's own kinds. */
export function loadDocuments(documents: KubeadmDocuments, text: string): Map<Kind, Version> {
  const versions = new Map<Kind, Version>();
  const parsedDocuments = parseDocuments(text).flatMap((document) => unwrapConfigMaps(documents, document));
  parsedDocuments.forEach((document, index) => {
    const { kind, ...fields } = isMap(document) ? document : {};
    if (typeof kind === "string" && typeof fields.apiVersion === "string")
      addDocument(documents, versions, kind, fields);
    else documents.addError([`document-${index + 1}`], describeUntypedDocument(document));
  });
  documents.throwIfErrors();
  if (Object.keys(documents.byKind).length === 0) throw new UserError("The kubeadm file holds no configuration.");
  return versions;
}
