// Turns v1beta4 into Cluster arguments. Each converted field is removed from the documents, and each remaining field gets a warning.
import { isDeepStrictEqual } from "node:util";
import { stripVersionPrefix } from "../config/defaults.ts";
import { PKI_DIR } from "../config/paths.ts";
import type { Diagnostic } from "../util/errors.ts";
import type { Arg, ClusterSettings, Fields, TokenSettings } from "../config/types/index.ts";
import { isMap, getValueAtPath, type Path } from "../util/values.ts";
import { removeUnsetFields } from "./unset-fields.ts";
import type { KubeadmDocuments } from "./documents.ts";
import { ADDON_PHASES } from "./gates.ts";
import { CLUSTER, FLAG_PATHS, INIT, JOIN, KUBELET, NODE_KINDS, PROXY } from "./kinds.ts";
import { parseKubeadmDocuments } from "./migrate.ts";
import { addNode, compactArgs, type NodeIdentity } from "./to-node.ts";

export interface ConvertOptions extends NodeIdentity {
  /** Replaces the file's version. */
  kubernetesVersion?: string;
}

/** What kubeadm assumes of a file with no version. `Cluster` rejects it, as it does every label. */
const DEFAULT_VERSION_LABEL = "stable-1";

/** The fields of a ClusterConfiguration that are settings of the same name and form. */
const IDENTICAL_FIELDS = [
  ...["clusterName", "controlPlaneEndpoint", "imageRepository", "encryptionAlgorithm", "certificateValidityPeriod"],
  ...["caCertificateValidityPeriod", "networking", "apiServer", "controllerManager", "scheduler", "etcd", "dns"],
  "proxy",
];

/** Settings that kubeadm keeps for each node, and the library for the cluster. */
const PER_NODE_FIELDS = {
  imagePullPolicy: "nodeRegistration.imagePullPolicy",
  imagePullSerial: "nodeRegistration.imagePullSerial",
  ignorePreflightErrors: "nodeRegistration.ignorePreflightErrors",
  "patches.directory": "patches.directory",
  "timeouts.controlPlaneComponentHealthCheck": "timeouts.controlPlaneComponentHealthCheck",
  "timeouts.tlsBootstrap": "timeouts.tlsBootstrap",
};

const JOIN_OVER_SSH_REASON = "Nodes get what they need to join over SSH.";
const UNSUPPORTED_FIELDS = {
  [`${CLUSTER}.certificatesDir`]: `Certificates are always stored in ${PKI_DIR}.`,
  [`${CLUSTER}.etcd.external.httpEndpoints`]: "etcd is checked through `endpoints`.",
  [`${INIT}.certificateKey`]: JOIN_OVER_SSH_REASON,
  [`${JOIN}.controlPlane.certificateKey`]: JOIN_OVER_SSH_REASON,
  [`${JOIN}.caCertPath`]: JOIN_OVER_SSH_REASON,
  [`${JOIN}.discovery`]: JOIN_OVER_SSH_REASON,
  ResetConfiguration: "A host is reset when its node is removed.",
  UpgradeConfiguration: "Raise `kubernetesVersion` to upgrade.",
};

const isEmpty = (value: unknown): boolean => value === undefined || (isMap(value) && Object.keys(value).length === 0);

function setSetting(settings: ClusterSettings, field: string, value: unknown): void {
  if (isEmpty(value)) return;
  const [key = "", inner] = field.split(".");
  Object.assign(settings, {
    [key]: inner ? { ...(getValueAtPath(settings, [key]) as Fields), [inner]: value } : value,
  });
}

function convertClusterFields(settings: ClusterSettings, documents: KubeadmDocuments): void {
  for (const fieldPath of FLAG_PATHS.filter((path) => path.startsWith(CLUSTER) && documents.getField(path)))
    documents.replaceField(fieldPath, compactArgs(documents.getField(fieldPath) as Arg[]));
  for (const field of IDENTICAL_FIELDS) setSetting(settings, field, documents.extractField(`${CLUSTER}.${field}`));
  setSetting(settings, "kubelet", removeUnsetFields(documents.extractField(KUBELET)));
  setSetting(settings, "proxy.config", removeUnsetFields(documents.extractField(PROXY)));
  if (!settings.networking?.podSubnet)
    documents.addWarning(
      `${CLUSTER}.networking.podSubnet`,
      "is not set, so the library's default applies. kubeadm has none.",
    );
}

function convertPerNodeFields(settings: ClusterSettings, documents: KubeadmDocuments, kind: string): void {
  for (const [field, source] of Object.entries(PER_NODE_FIELDS)) {
    const [fieldPath, existingValue] = [`${kind}.${source}`, getValueAtPath(settings, field.split("."))];
    if (existingValue === undefined || isDeepStrictEqual(existingValue, documents.getField(fieldPath)))
      setSetting(settings, field, documents.extractField(fieldPath));
    else documents.dropField(fieldPath, `All nodes share one \`${field}\`, which ${INIT} gives.`);
  }
}

function convertTokens(settings: ClusterSettings, documents: KubeadmDocuments): void {
  const tokens = (documents.extractField(`${INIT}.bootstrapTokens`) ?? []) as TokenSettings[];
  setSetting(
    settings,
    "bootstrapTokens",
    Object.fromEntries(tokens.map((token, index) => [`token${index + 1}`, token])),
  );
}

function warnAboutSkippedPhases(documents: KubeadmDocuments, kind: string): void {
  const skippedPhases = (documents.extractField(`${kind}.skipPhases`) ?? []) as string[];
  const unsupportedPhases = skippedPhases.filter((phase) => !Object.values(ADDON_PHASES).flat().includes(phase));
  if (unsupportedPhases.length > 0)
    documents.addWarning(`${kind}.skipPhases`, `${unsupportedPhases.join(", ")} cannot be skipped.`);
}

function dropRemainingFields(documents: KubeadmDocuments, path: Path): void {
  const value = documents.getField(path);
  if (isMap(value)) for (const key of Object.keys(value)) dropRemainingFields(documents, [...path, key]);
  else documents.dropField(path, "The library has no such setting.");
}

/** A kubeadm file of any API version as `Cluster` arguments, with a warning for each field that is dropped. */
export function toSettings(
  text: string,
  options: ConvertOptions = {},
): { settings: ClusterSettings; notes: Diagnostic[] } {
  const documents = parseKubeadmDocuments(text, options.kubernetesVersion);
  const version = (documents.extractField(`${CLUSTER}.kubernetesVersion`) ?? DEFAULT_VERSION_LABEL) as string;
  const settings: ClusterSettings = { kubernetesVersion: stripVersionPrefix(version) };
  if (documents.getField(`${CLUSTER}.certificatesDir`) === PKI_DIR)
    documents.extractField(`${CLUSTER}.certificatesDir`);
  const kinds = NODE_KINDS.filter((kind) => documents.getField(kind));
  for (const [index, kind] of (kinds.length > 0 ? kinds : ([INIT] as const)).entries()) {
    addNode(settings, documents, kind, index === 0 ? options : {});
    convertPerNodeFields(settings, documents, kind);
    warnAboutSkippedPhases(documents, kind);
  }
  for (const [fieldPath, reason] of Object.entries(UNSUPPORTED_FIELDS)) documents.dropField(fieldPath, reason);
  convertClusterFields(settings, documents);
  convertTokens(settings, documents);
  // kubeadm installs no pod network, so the file's author has one of their own.
  settings.cni = "none";
  dropRemainingFields(documents, []);
  documents.throwIfErrors();
  return { settings, notes: documents.warnings };
}
