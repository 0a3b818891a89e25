// The stored key of every field of every step. Format 2 has the keys of format 1, and adds optional ones.
import type { Download } from "../config/artifacts.ts";
import type { Endpoint } from "../config/endpoints.ts";
import type { HostFile, HostProperties, RestartTarget } from "../config/node.ts";
import type { KubernetesObject, TokenSettings } from "../config/types/index.ts";
import type { SshConfig, SshTarget } from "../host/ssh-config.ts";
import type { CertificateSpec } from "../pki/certificate-specs.ts";
import type { KeyPair } from "../pki/certificates.ts";
import type { AcceptedKeys } from "../pki/cluster-keys.ts";
import type { CertificatePolicy } from "../pki/leaf-certificates.ts";
import type { NodeMetadata } from "../render/node-metadata.ts";
import { restoreAccessCodec, restoreCleanupCodec, type BackupStep } from "./backup.ts";
import {
  booleanCodec,
  createArrayCodec,
  createEnumCodec,
  createObjectCodec,
  createOpaqueCodec,
  createOptionalCodec,
  createRecordCodec,
  numberCodec,
  stringCodec,
  type Codec,
  type FieldCodecs,
} from "./codec.ts";
import { firewallCodec, hostSetupCodec } from "./host-setup.ts";
import type * as steps from "./steps.ts";

export const optionalString = createOptionalCodec(stringCodec);
export const optionalBoolean = createOptionalCodec(booleanCodec);
const strings = createArrayCodec(stringCodec);
export const optionalStrings = createOptionalCodec(strings);
const restartTargets = strings as Codec<RestartTarget[]>;
const kubernetesObjects = createArrayCodec(createOpaqueCodec<KubernetesObject>());
const ssh = createOpaqueCodec<SshConfig>();
const sshTargets = createArrayCodec(createObjectCodec<SshTarget>({ name: ["name", stringCodec], ssh: ["login", ssh] }));
const endpoint = createObjectCodec<Endpoint>({ host: ["host", stringCodec], port: ["port", numberCodec] });
const endpoints = createArrayCodec(endpoint);
const keyVersions = createRecordCodec(strings) as Codec<steps.KeyVersions>;
export const keyPair = createObjectCodec<KeyPair>({ cert: ["cert", stringCodec], key: ["key", stringCodec] });
const acceptedKeys = createRecordCodec(createArrayCodec(keyPair)) as Codec<AcceptedKeys>;

const hostFile = createObjectCodec<HostFile>({
  path: ["path", stringCodec],
  content: ["content", stringCodec],
  mode: ["mode", stringCodec],
  restartTargets: ["readers", restartTargets],
  isSecret: ["secret", optionalBoolean],
});

const nodeIdentityFields: FieldCodecs<steps.NodeIdentity> = {
  clusterId: ["cluster", stringCodec],
  name: ["name", stringCodec],
  role: ["role", createEnumCodec(["control-plane", "worker", "etcd"])],
  address: ["address", stringCodec],
  machine: ["machine", stringCodec],
  criSocket: ["criSocket", stringCodec],
  etcdDataDirectory: ["etcdDataDir", optionalString],
};

const hostProperties = createObjectCodec<HostProperties>({
  criSocket: ["criSocket", stringCodec],
  cgroupDriver: ["cgroupDriver", createEnumCodec(["systemd", "cgroupfs"])],
  isRuntimeManaged: ["ownRuntime", booleanCodec],
  resolvConf: ["resolvConf", optionalString],
  caDirectories: ["caDirs", strings],
  interface: ["interface", optionalString],
  isUsrReadOnly: ["readOnlyUsr", optionalBoolean],
  binDirectory: ["binDir", optionalString],
  areContainersConfined: ["confinedContainers", optionalBoolean],
});

const download = createObjectCodec<Download>({
  url: ["url", stringCodec],
  checksumUrl: ["checksumUrl", stringCodec],
  directory: ["dir", stringCodec],
  binary: ["program", optionalString],
  isMirrored: ["mirrored", booleanCodec],
});

const certificateSpec = createObjectCodec<CertificateSpec>({
  commonName: ["commonName", stringCodec],
  organization: ["organization", optionalString],
  subjectAltNames: ["names", optionalStrings],
  usages: ["usages", createArrayCodec(createEnumCodec(["server", "client"]))],
  path: ["path", stringCodec],
  issuer: ["issuer", createEnumCodec(["ca", "etcdCa", "frontProxyCa"])],
  restartTargets: ["readers", restartTargets],
  server: ["server", optionalString],
});

const certificatePolicy = createObjectCodec<CertificatePolicy>({
  algorithm: ["algorithm", stringCodec as Codec<CertificatePolicy["algorithm"]>],
  lifetimeSeconds: ["lifetime", numberCodec],
  clusterName: ["clusterName", stringCodec],
});

const nodeMetadata = createOptionalCodec(
  createObjectCodec<NodeMetadata>({
    labels: ["labels", createRecordCodec(stringCodec)],
    annotations: ["annotations", createRecordCodec(stringCodec)],
    taints: ["taints", createArrayCodec(createOpaqueCodec())],
    addresses: ["addresses", strings],
    isDrained: ["drained", optionalBoolean],
  }),
);

const rollout = createObjectCodec<steps.Rollout>({
  drain: ["drain", createOpaqueCodec()],
  beforeDrain: ["beforeDrain", optionalString],
  healthGate: ["healthGate", optionalString],
  maintenance: ["maintenance", createOptionalCodec(createOpaqueCodec())],
});

const restore = createObjectCodec<steps.Restore>({
  id: ["id", stringCodec],
  from: ["from", stringCodec],
  requestedAtSeconds: ["at", numberCodec],
  sha256: ["sha256", optionalString],
});

type CommonRunOptions = steps.Step["runOptions"];

/** A step as one object, before a format distributes it over the environment and standard input. */
export interface StoredStep {
  job: object;
  order: { replaces?: unknown; restoreAccess?: unknown };
  secrets: unknown;
  files: { path: string; content: string; mode: string; readers: string[]; secret?: boolean }[];
  masks?: string[];
}

function createStepCodec<S extends steps.Step>(
  spec: FieldCodecs<S["spec"]>,
  secrets: FieldCodecs<S["secrets"]>,
  runOptions: FieldCodecs<Omit<S["runOptions"], keyof CommonRunOptions>>,
): Codec<S> {
  const commonRunOptions: FieldCodecs<CommonRunOptions> = {
    runCount: ["run", numberCodec],
    replacedTargets: ["replaces", createOptionalCodec(sshTargets)],
  };
  return createObjectCodec<Omit<steps.Step, "storedInputs">>({
    spec: ["job", createObjectCodec(spec)],
    secrets: ["secrets", createObjectCodec(secrets)],
    runOptions: ["order", createObjectCodec<CommonRunOptions>({ ...runOptions, ...commonRunOptions })],
    files: ["files", createArrayCodec(hostFile)],
    redactedValues: ["masks", optionalStrings],
  }) as Codec<S>;
}

const prepareStep = createStepCodec<steps.PrepareStep>(
  {
    ...nodeIdentityFields,
    hostProperties: ["traits", hostProperties],
    downloads: ["downloads", createArrayCodec(download)],
    cniPlugins: ["cniPlugins", createOptionalCodec(download)],
    images: ["images", strings],
    pullPolicy: ["pullPolicy", stringCodec],
    serialPulls: ["serialPulls", booleanCodec],
    firewall: ["firewall", firewallCodec],
    isPaused: ["paused", optionalBoolean],
  },
  {
    ssh: ["login", ssh],
    controlPlaneCredentials: ["peerLogins", createOptionalCodec(createArrayCodec(ssh))],
    mirror: ["mirror", createOptionalCodec(createOpaqueCodec())],
    proxy: [
      "proxy",
      createOptionalCodec(createObjectCodec({ url: ["url", stringCodec], except: ["except", stringCodec] })),
    ],
  },
  {
    isAdopting: ["adopt", optionalBoolean],
    sandboxImage: ["sandboxImage", optionalString],
    cniDirectory: ["cniDir", optionalString],
    hostSetup: ["hostSetup", hostSetupCodec],
    staleClaimIds: ["staleClaims", optionalStrings],
  },
);

const reconcileStep = createStepCodec<steps.ReconcileStep>(
  {
    ...nodeIdentityFields,
    isTrustOnly: ["trustOnly", optionalBoolean],
    kubeletVersion: ["kubeletVersion", stringCodec],
    kubeletServer: ["kubeletServer", optionalString],
    apiEndpoints: ["servers", endpoints],
    etcdAddresses: ["members", optionalStrings],
    keyVersions: ["generations", keyVersions],
    certificateSpecs: ["leaves", createArrayCodec(certificateSpec)],
    certificatePolicy: ["policy", certificatePolicy],
    nodeMetadata: ["marks", nodeMetadata],
    hasCloudProvider: ["awaitsCloud", optionalBoolean],
    rollout: ["rollout", rollout],
    backupDirectory: ["backupDir", optionalString],
    timeoutSeconds: [
      "seconds",
      createObjectCodec({ component: ["component", numberCodec], join: ["join", numberCodec] }),
    ],
  },
  {
    ssh: ["login", ssh],
    acceptedKeys: ["trust", acceptedKeys],
    controlPlaneTargets: ["peers", createOptionalCodec(sshTargets)],
  },
  {
    isAdopting: ["adopt", optionalBoolean],
    initialCluster: ["founders", optionalString],
    restore: ["restore", createOptionalCodec(restore)],
    restoreAccess: ["restoreAccess", restoreAccessCodec],
    shouldRollBackRestore: ["rollBackRestore", optionalBoolean],
    departingAddresses: ["leaving", optionalStrings],
    isAfterRestore: ["restored", optionalBoolean],
    shouldWaitForReady: ["awaitsReady", optionalBoolean],
    retiredProviderIds: ["retiredProviders", optionalStrings],
  },
);

const removeStep = createStepCodec<steps.RemoveStep>(
  {
    ...nodeIdentityFields,
    drain: ["drain", createOpaqueCodec()],
    pool: ["pool", optionalString],
    apiEndpoints: ["servers", endpoints],
    isPaused: ["paused", optionalBoolean],
  },
  { ssh: ["login", ssh], controlPlaneTargets: ["peers", sshTargets] },
  {},
);

const controlPlaneIdentity = createObjectCodec<steps.ControlPlaneIdentity>({
  ...nodeIdentityFields,
  endpoint: ["endpoint", endpoint],
  nodeMetadata: ["marks", nodeMetadata],
});

const clusterStep = createStepCodec<steps.ClusterStep>(
  {
    clusterId: ["cluster", stringCodec],
    controlPlaneNodes: ["servers", createArrayCodec(controlPlaneIdentity)],
    keyVersions: ["generations", keyVersions],
    immutableSettings: ["fixed", createRecordCodec(stringCodec)],
    versions: [
      "versions",
      createObjectCodec({ kubernetes: ["kubernetes", stringCodec], etcd: ["etcd", optionalString] }),
    ],
    restoreIds: ["restored", strings],
    rewrittenKeyDigest: ["rewrittenKey", optionalString],
    hasCloudProvider: ["awaitsCloud", optionalBoolean],
    timeoutSeconds: ["seconds", numberCodec],
    dependencyDigest: ["after", stringCodec],
  },
  { controlPlaneTargets: ["peers", sshTargets], acceptedKeys: ["trust", acceptedKeys] },
  {
    absentNodeNames: ["absent", optionalStrings],
    obsoleteObjects: ["prune", createOptionalCodec(kubernetesObjects)],
    shouldRewriteSecrets: ["rewriteSecrets", optionalBoolean],
    isRestoring: ["restored", optionalBoolean],
    restoreCleanup: ["restoreCleanup", restoreCleanupCodec],
    fragmentedAddresses: ["defragment", optionalStrings],
    shouldClearNoSpaceAlarm: ["clearNoSpaceAlarm", optionalBoolean],
    awaitedWorkloads: ["awaited", createOptionalCodec(kubernetesObjects)],
  },
);

const readyStep = createStepCodec<steps.ReadyStep>(
  {
    clusterId: ["cluster", stringCodec],
    apiEndpoints: ["servers", endpoints],
    keyVersions: ["generations", keyVersions],
    workloads: ["workloads", kubernetesObjects],
    timeoutSeconds: ["seconds", numberCodec],
    dependencyDigest: ["after", stringCodec],
  },
  { controlPlaneTargets: ["peers", sshTargets] },
  {
    nodeNames: ["nodes", strings],
    hasAbsentNodes: ["absent", optionalBoolean],
    hasServingCertificates: ["servingCertificates", optionalBoolean],
    signerChangedAtMs: ["since", createRecordCodec(numberCodec)],
  },
);

const snapshotStep = createStepCodec<steps.SnapshotStep>(
  { clusterId: ["cluster", stringCodec], id: ["id", stringCodec], to: ["to", stringCodec] },
  { controlPlaneTargets: ["peers", sshTargets] },
  { backupDirectory: ["dir", stringCodec] },
);

const backupStep = createStepCodec<BackupStep>(
  { clusterId: ["cluster", stringCodec], settingsDigest: ["of", stringCodec] },
  { controlPlaneTargets: ["peers", sshTargets], s3: ["s3", createOptionalCodec(createOpaqueCodec())] },
  { absentNodeNames: ["absent", optionalStrings] },
);

const tokenStep = createStepCodec<steps.TokenStep>(
  {
    clusterId: ["cluster", stringCodec],
    name: ["name", stringCodec],
    apiEndpoints: ["servers", endpoints],
    ttl: ["ttl", optionalString],
    expires: ["expires", optionalString],
    usages: ["usages", optionalStrings as Codec<TokenSettings["usages"]>],
    groups: ["groups", optionalStrings],
    description: ["description", optionalString],
  },
  {
    controlPlaneTargets: ["peers", sshTargets],
    token: ["token", stringCodec],
    userData: ["userData", createObjectCodec({ text: ["text", stringCodec], settingsDigest: ["of", stringCodec] })],
  },
  {},
);

export const STEP_CODECS: { [Action in steps.StepAction]: Codec<steps.StepByAction[Action]> } = {
  prepare: prepareStep,
  reset: prepareStep,
  "stage-restore": reconcileStep,
  converge: reconcileStep,
  leave: removeStep,
  establish: clusterStep,
  "await-ready": readyStep,
  "fetch-snapshot": snapshotStep,
  "back-up": backupStep,
  "grant-token": tokenStep,
  "revoke-token": tokenStep,
};
