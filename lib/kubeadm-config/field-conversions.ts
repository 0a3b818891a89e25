// The conversion of each field that v1beta4 no longer has.
import { posix } from "node:path";
import { isMap } from "../util/values.ts";
import type { KubeadmDocuments } from "./documents.ts";
import { CLUSTER, COMPONENTS, INIT, JOIN, KUBELET, PROXY, type Kind, type Version } from "./kinds.ts";

/** Writes `value`, which was extracted from the field `from`, in its new form. */
export type Rewrite = (value: unknown, documents: KubeadmDocuments, from: string) => void;

export interface FieldChange {
  kind: Kind;
  field: string;
  /** The last version with the field. */
  lastVersion: Version;
  /** The field's path in later versions. */
  to?: string;
  /** By default the value moves unchanged. */
  rewrite?: Rewrite;
}

type FieldConversion = string | Rewrite | [to: string, rewrite: Rewrite];

const defineChanges = (kind: Kind, lastVersion: Version, conversions: Record<string, FieldConversion>): FieldChange[] =>
  Object.entries(conversions).map(([field, conversion]) => {
    const [to, rewrite] = Array.isArray(conversion)
      ? conversion
      : typeof conversion === "string"
        ? [conversion]
        : [undefined, conversion];
    return { kind, field, lastVersion, to, rewrite };
  });

const dropWithWarning =
  (reason: string): Rewrite =>
  (_, documents, from) =>
    documents.addWarning(from, `is left out. ${reason}`);

/** For an object whose known fields have all moved. */
const rejectRemainingFields: Rewrite = (value, documents, from) => {
  if (!isMap(value)) return documents.addError(from, "must be an object.");
  for (const key of Object.keys(value))
    documents.addError([...from.split("."), key], "is not a field. Check its spelling and nesting, or remove it.");
};

const requireList =
  (rewrite: (items: unknown[], documents: KubeadmDocuments, from: string) => void): Rewrite =>
  (value, documents, from) =>
    Array.isArray(value) ? rewrite(value, documents, from) : documents.addError(from, "must be a list.");

const REGISTRATION = `${INIT}.nodeRegistration`;
const TOKENS = `${INIT}.bootstrapTokens`;
const API_FLAGS = `${CLUSTER}.apiServerExtraArgs`;
const DISCOVERY = `${JOIN}.discovery.bootstrapToken`;

const convertTokenField = (name: string): FieldConversion => [
  TOKENS,
  (value, documents, from) => {
    const [token] = [documents.getField(TOKENS)].flat();
    if (isMap(token)) token[name] = value;
    else documents.setField(TOKENS, [{ [name]: value }]);
    documents.recordMove([...TOKENS.split("."), 0, name], from);
  },
];

/** v1alpha1 has one etcd object, whose endpoints decide whether its local or external fields apply. */
const convertEtcdField = (section: "local" | "external", name: string): [string, FieldConversion] => {
  const to = `${CLUSTER}.etcd.${section}.${name}`;
  const rewrite: Rewrite = (value, documents, from) => {
    if (Array.isArray(value) && value.length === 0) return;
    const isExternal = name === "endpoints" || documents.getField(`${CLUSTER}.etcd.external`) !== undefined;
    if (isExternal === (section === "external")) documents.setField(to, value, from);
    else
      dropWithWarning(`It has no effect ${isExternal ? "beside" : "without"} etcd.endpoints.`)(value, documents, from);
  };
  return [`etcd.${name}`, [to, rewrite]];
};

const convertEtcdImage: Rewrite = (value, documents, from) => {
  const [, repository, tag] = /^(.+)\/etcd:([\w.-]+)$/.exec(String(value)) ?? [];
  if (!tag)
    return dropWithWarning('Only an image named "etcd" can be set, by imageRepository and imageTag.')(
      value,
      documents,
      from,
    );
  documents.setField(`${CLUSTER}.etcd.local.imageRepository`, repository, from);
  documents.setField(`${CLUSTER}.etcd.local.imageTag`, tag, from);
};

const convertCloudProvider: Rewrite = (value, documents, from) => {
  for (const flags of [API_FLAGS, `${CLUSTER}.controllerManagerExtraArgs`, `${REGISTRATION}.kubeletExtraArgs`])
    documents.setField(`${flags}.cloud-provider`, value, from);
};

/** Volumes were read-only unless `writable`, and are now writable unless `readOnly`. */
const convertVolumes = (to: string): FieldConversion => [
  to,
  requireList((items, documents, from) => {
    const convertedVolumes = items.map((item) => {
      if (!isMap(item)) return item;
      const { writable = false, ...volume } = item;
      return typeof writable === "boolean" ? { readOnly: !writable, ...volume } : item;
    });
    documents.setField(to, convertedVolumes, from);
  }),
];

const convertAuditPolicy: Rewrite = (value, documents, from) => {
  if (documents.extractField(`${CLUSTER}.featureGates.Auditing`) !== true)
    return dropWithWarning("It has no effect without the feature gate Auditing.")(value, documents, from);
  if (!isMap(value)) return rejectRemainingFields(value, documents, from);
  const defaults = { path: "/etc/kubernetes/audit/audit.yaml", logDir: "/var/log/kubernetes/audit", logMaxAge: 2 };
  const { path, logDir, logMaxAge, ...unknown } = { ...defaults, ...value };
  rejectRemainingFields(unknown, documents, from);
  const log = posix.join(String(logDir), "audit.log");
  const flags = { "audit-policy-file": path, "audit-log-path": log, "audit-log-maxage": String(logMaxAge) };
  for (const [name, text] of Object.entries(flags)) documents.setField(`${API_FLAGS}.${name}`, text, from);
  documents.replaceField(`${CLUSTER}.apiServerExtraVolumes`, [
    ...[documents.getField(`${CLUSTER}.apiServerExtraVolumes`) ?? []].flat(),
    { name: "audit", hostPath: path, mountPath: path, pathType: "File" },
    { name: "audit-log", hostPath: logDir, mountPath: logDir, pathType: "DirectoryOrCreate", writable: true },
  ]);
  documents.addWarning(from, `became flags and volumes of the API server. ${path} must exist on each control plane.`);
};

/** A node's one `token` was the default for its discovery and TLS bootstrap tokens. */
const convertJoinToken: Rewrite = (value, documents, from) => {
  const names = ["tlsBootstrapToken", ...(documents.getField(`${JOIN}.discoveryFile`) ? [] : ["discoveryToken"])];
  for (const fieldPath of names.map((name) => `${JOIN}.${name}`))
    if (!documents.getField(fieldPath)) documents.setField(fieldPath, value, from);
};

const convertJoinServers = requireList(([first, ...others], documents, from) => {
  if (first) documents.setField(`${DISCOVERY}.apiServerEndpoint`, first, from);
  if (others.length > 0) documents.addWarning(from, `keeps only its first entry. Left out: ${others.join(", ")}.`);
});

const convertJoinEndpoint = (to: string): FieldConversion => [
  to,
  (value, documents, from) =>
    documents.getField(`${JOIN}.controlPlane`)
      ? documents.setField(to, value, from)
      : dropWithWarning("Only a control plane has an endpoint.")(value, documents, from),
];

const convertSkipVerification: Rewrite = (value, documents, from) => {
  if (value !== false) documents.setField(`${DISCOVERY}.unsafeSkipCAVerification`, value, from);
};

const dropSelfHosting = dropWithWarning("The control plane and etcd always run as static pods.");
const dropUnifiedImage = dropWithWarning("Each component has an image of its own.");

/** In the order in which they apply: a field may move more than once. */
export const FIELD_CHANGES: FieldChange[] = [
  ...defineChanges(CLUSTER, "v1alpha1", {
    ...Object.fromEntries([
      ...["endpoints", "caFile", "certFile", "keyFile"].map((name) => convertEtcdField("external", name)),
      ...["dataDir", "extraArgs", "image", "serverCertSANs", "peerCertSANs"].map((name) =>
        convertEtcdField("local", name),
      ),
    ]),
    "etcd.selfHosted": dropSelfHosting,
    selfHosted: dropSelfHosting,
    privilegedPods: dropWithWarning("Use a patch to make a static pod privileged."),
    nodeName: `${CLUSTER}.nodeRegistration.name`,
    criSocket: `${CLUSTER}.nodeRegistration.criSocket`,
    imagePullPolicy: `${CLUSTER}.nodeRegistration.imagePullPolicy`,
    noTaintMaster: (value, documents, from) => {
      if (typeof value !== "boolean") documents.addError(from, "must be true or false.");
      else if (value) documents.setField(`${CLUSTER}.nodeRegistration.taints`, [], from);
    },
    token: convertTokenField("token"),
    tokenTTL: convertTokenField("ttl"),
    tokenUsages: convertTokenField("usages"),
    tokenGroups: convertTokenField("groups"),
    authorizationModes: [
      `${CLUSTER}.apiServer.extraArgs`,
      requireList((modes, documents, from) =>
        documents.setField(`${API_FLAGS}.authorization-mode`, modes.join(","), from),
      ),
    ],
  }),
  ...defineChanges(CLUSTER, "v1alpha2", {
    nodeRegistration: REGISTRATION,
    bootstrapTokens: TOKENS,
    "api.controlPlaneEndpoint": `${CLUSTER}.controlPlaneEndpoint`,
    api: `${INIT}.localAPIEndpoint`,
    "kubeletConfiguration.baseConfig": KUBELET,
    kubeletConfiguration: rejectRemainingFields,
    "kubeProxy.config": PROXY,
    kubeProxy: rejectRemainingFields,
  }),
  // After nodeRegistration has moved, since it adds to it.
  ...defineChanges(CLUSTER, "v1alpha1", { cloudProvider: convertCloudProvider }),
  ...defineChanges(CLUSTER, "v1alpha3", {
    auditPolicy: convertAuditPolicy,
    unifiedControlPlaneImage: dropUnifiedImage,
    "etcd.local.image": [`${CLUSTER}.etcd.local.imageTag`, convertEtcdImage],
    apiServerCertSANs: `${CLUSTER}.apiServer.certSANs`,
    ...Object.fromEntries(
      COMPONENTS.flatMap((component): [string, FieldConversion][] => [
        [`${component}ExtraArgs`, `${CLUSTER}.${component}.extraArgs`],
        [`${component}ExtraVolumes`, convertVolumes(`${CLUSTER}.${component}.extraVolumes`)],
      ]),
    ),
  }),
  ...defineChanges(INIT, "v1alpha3", { apiEndpoint: `${INIT}.localAPIEndpoint` }),
  ...defineChanges(JOIN, "v1alpha1", {
    nodeName: `${JOIN}.nodeRegistration.name`,
    criSocket: `${JOIN}.nodeRegistration.criSocket`,
  }),
  ...defineChanges(JOIN, "v1alpha2", {
    advertiseAddress: convertJoinEndpoint(`${JOIN}.controlPlane.localAPIEndpoint.advertiseAddress`),
    bindPort: convertJoinEndpoint(`${JOIN}.controlPlane.localAPIEndpoint.bindPort`),
  }),
  ...defineChanges(JOIN, "v1alpha3", {
    token: [`${DISCOVERY}.token`, convertJoinToken],
    tlsBootstrapToken: `${JOIN}.discovery.tlsBootstrapToken`,
    discoveryFile: `${JOIN}.discovery.file.kubeConfigPath`,
    discoveryToken: `${DISCOVERY}.token`,
    discoveryTokenAPIServers: [`${DISCOVERY}.apiServerEndpoint`, convertJoinServers],
    discoveryTokenCACertHashes: `${DISCOVERY}.caCertHashes`,
    discoveryTokenUnsafeSkipCAVerification: [`${DISCOVERY}.unsafeSkipCAVerification`, convertSkipVerification],
    discoveryTimeout: `${JOIN}.timeouts.discovery`,
    apiEndpoint: convertJoinEndpoint(`${JOIN}.controlPlane.localAPIEndpoint`),
    clusterName: dropWithWarning("A joining node reads it from the cluster."),
    featureGates: dropWithWarning("A joining node reads them from the cluster."),
  }),
  ...defineChanges(CLUSTER, "v1beta2", {
    useHyperKubeImage: dropUnifiedImage,
    "dns.type": dropWithWarning("The DNS add-on is always CoreDNS."),
  }),
  ...defineChanges(CLUSTER, "v1beta3", {
    "apiServer.timeoutForControlPlane": `${INIT}.timeouts.controlPlaneComponentHealthCheck`,
  }),
  ...defineChanges(JOIN, "v1beta3", { "discovery.timeout": `${JOIN}.timeouts.discovery` }),
];

/** Fields that were removed from the kubelet or kube-proxy while its API version stayed the same. */
export const REMOVED_COMPONENT_FIELDS = [
  `${KUBELET}.configTrialDuration`,
  `${PROXY}.conntrack.max`,
  `${PROXY}.resourceContainer`,
  `${PROXY}.udpIdleTimeout`,
];
