// The input of each step, as the library holds it in memory. The codecs beside this file map it to and from stored keys.
import type { Download } from "../config/artifacts.ts";
import type { Endpoint } from "../config/endpoints.ts";
import type { HostFile, HostProperties, Role } from "../config/node.ts";
import type { DrainSettings, KubernetesObject, MaintenanceSettings, TokenSettings } from "../config/types/index.ts";
import type { DownloadAccess } from "../host/downloads.ts";
import type { SshConfig, SshTarget } from "../host/ssh-config.ts";
import type { FirewallSpec, HostSetup } from "../os/host-setup.ts";
import type { CertificateSpec } from "../pki/certificate-specs.ts";
import type { AcceptedKeys, ClusterKeyName } from "../pki/cluster-keys.ts";
import type { CertificatePolicy } from "../pki/leaf-certificates.ts";
import type { NodeMetadata } from "../render/node-metadata.ts";
import type { BackupStep, RestoreAccess, RestoreCleanup } from "./backup.ts";

/** The inputs of a `command.local.Command` that carry a step. */
export interface CommandInputs {
  environment: Record<string, string>;
  stdin: string;
}

export interface Step<Spec = object, Secrets = object, RunOptions = object> {
  /** The desired state. It is shown in previews. */
  spec: Spec;
  files: HostFile[];
  secrets: Secrets;
  /**
   * Values that are valid for one run only. They are recomputed when the step has to run anyway, and otherwise repeat
   * the stored values, so they never cause a run. `runCount` increases to rerun a step whose other inputs are unchanged.
   */
  runOptions: RunOptions & {
    runCount: number;
    /** The machines that this run replaces. They are stored with the secrets. */
    replacedTargets?: SshTarget[];
  };
  /** The stack's secret values that occur in `spec` or `files`. The runner redacts them from its messages. */
  redactedValues?: string[];
  /** Present if the step was read from state: its inputs exactly as they are stored, in their own format. */
  storedInputs?: CommandInputs;
}

export interface NodeIdentity {
  clusterId: string;
  name: string;
  role: Role;
  address: string;
  /** The address and instance ID. A different value is a different machine. */
  machine: string;
  criSocket: string;
  /** Present if the host runs an etcd member. */
  etcdDataDirectory?: string;
}

/** The versions of each cluster key that hosts accept. The first version signs or encrypts. */
export type KeyVersions = Partial<Record<ClusterKeyName, string[]>>;

/** Creating or updating it prepares and claims the host. Deleting it resets the host. */
export type PrepareStep = Step<
  NodeIdentity & {
    hostProperties: HostProperties;
    downloads: Download[];
    cniPlugins?: Download;
    images: string[];
    pullPolicy: string;
    serialPulls: boolean;
    /** Present if the host has an active firewall. */
    firewall?: FirewallSpec;
    /** The node is `paused`: an update changes nothing on the host, and a delete tolerates a host that cannot be used. */
    isPaused?: boolean;
  },
  {
    ssh: SshConfig;
    /** The control planes' credentials that differ from `ssh`, with which a reset confirms that a dead host was removed. */
    controlPlaneCredentials?: SshConfig[];
  } & DownloadAccess,
  {
    isAdopting?: boolean;
    sandboxImage?: string;
    cniDirectory?: string;
    hostSetup?: HostSetup;
    /** Claims that no resource holds. They are left from a removal that could not reach the host. */
    staleClaimIds?: string[];
  }
>;

export interface Rollout {
  drain: DrainSettings | false;
  beforeDrain?: string;
  healthGate?: string;
  maintenance?: MaintenanceSettings;
}

export interface Restore {
  /** `restore.id`, a space, and a digest of the member list. */
  id: string;
  from: string;
  /** All members advance their revision by the same amount, which is derived from this value. */
  requestedAtSeconds: number;
  /** The SHA-256 of the file that the plan validated. */
  sha256?: string;
}

export interface ReconcileOptions {
  isAdopting?: boolean;
  /** The `--initial-cluster` of a cluster that is being initialized or restored. The step then does not wait for health. */
  initialCluster?: string;
  restore?: Restore;
  restoreAccess?: RestoreAccess;
  /** A restore did not complete and is no longer requested, so the host's previous data is put back. */
  shouldRollBackRestore?: boolean;
  /** The addresses of members and control planes that are being removed, or whose data is lost. */
  departingAddresses?: string[];
  /** For a worker: the cluster's data has just been restored, so its kubelet must register again. */
  isAfterRestore?: boolean;
  /** For a worker that no later step waits for. */
  shouldWaitForReady?: boolean;
  /** Encryption keys that the host may list and that this run drops, as `listProviderIds` gives them. State still has them. */
  retiredProviderIds?: string[];
}

/** Brings one host to its desired state. */
export type ReconcileStep = Step<
  NodeIdentity & {
    /** Marks the extra pass of a rotation, in which a control plane accepts the new keys while the old ones still sign. */
    isTrustOnly?: boolean;
    kubeletVersion: string;
    /** The URL of the API server that the kubelet connects to. */
    kubeletServer?: string;
    apiEndpoints: Endpoint[];
    /** The addresses of the declared etcd members. Present if this host runs one. */
    etcdAddresses?: string[];
    keyVersions: KeyVersions;
    certificateSpecs: CertificateSpec[];
    certificatePolicy: CertificatePolicy;
    nodeMetadata?: NodeMetadata;
    hasCloudProvider?: boolean;
    rollout: Rollout;
    backupDirectory?: string;
    timeoutSeconds: { component: number; join: number };
  },
  /** A worker has `controlPlaneTargets`, and only the certificates of the cluster's CA in `acceptedKeys`. */
  { ssh: SshConfig; acceptedKeys: AcceptedKeys; controlPlaneTargets?: SshTarget[] },
  ReconcileOptions
>;

/** Deleting it removes the node from the cluster. */
export type RemoveStep = Step<
  NodeIdentity & {
    drain: DrainSettings | false;
    pool?: string;
    apiEndpoints: Endpoint[];
    /** The node is `paused`, so it is removed through the API even if its host cannot be used. */
    isPaused?: boolean;
  },
  { ssh: SshConfig; controlPlaneTargets: SshTarget[] }
>;

export interface ControlPlaneIdentity extends NodeIdentity {
  endpoint: Endpoint;
  nodeMetadata?: NodeMetadata;
}

/** Waits for the control planes and applies the cluster's objects, which are its `files`. */
export type ClusterStep = Step<
  {
    clusterId: string;
    controlPlaneNodes: ControlPlaneIdentity[];
    keyVersions: KeyVersions;
    /** The settings that cannot change in a running cluster, by path. */
    immutableSettings: Record<string, string>;
    versions: { kubernetes: string; etcd?: string };
    /** Every `restore.id` that has been restored, this run's included. */
    restoreIds: string[];
    /** After a rotation of the encryption key: a digest of the key under which every Secret has been rewritten. */
    rewrittenKeyDigest?: string;
    hasCloudProvider?: boolean;
    timeoutSeconds: number;
    /** Changes whenever a step that this one follows has to run. */
    dependencyDigest: string;
  },
  { controlPlaneTargets: SshTarget[]; acceptedKeys: AcceptedKeys },
  {
    absentNodeNames?: string[];
    obsoleteObjects?: KubernetesObject[];
    shouldRewriteSecrets?: boolean;
    isRestoring?: boolean;
    restoreCleanup?: RestoreCleanup;
    /** The addresses of the etcd members to defragment. */
    fragmentedAddresses?: string[];
    /** etcd has a NOSPACE alarm, and the desired quota is larger than the database. */
    shouldClearNoSpaceAlarm?: boolean;
    /** The workloads that must have rolled out before any worker is drained. */
    awaitedWorkloads?: KubernetesObject[];
  }
>;

/** Waits for nodes and add-ons. Its `keyVersions` are those that every node has reached. */
export type ReadyStep = Step<
  {
    clusterId: string;
    apiEndpoints: Endpoint[];
    keyVersions: KeyVersions;
    workloads: KubernetesObject[];
    timeoutSeconds: number;
    dependencyDigest: string;
  },
  { controlPlaneTargets: SshTarget[] },
  {
    nodeNames: string[];
    hasAbsentNodes?: boolean;
    hasServingCertificates?: boolean;
    signerChangedAtMs: Partial<Record<ClusterKeyName, number>>;
  }
>;

/** Takes a snapshot and saves it on the machine that runs Pulumi. */
export type SnapshotStep = Step<
  { clusterId: string; id: string; to: string },
  { controlPlaneTargets: SshTarget[] },
  { backupDirectory: string }
>;

export interface UserData {
  text: string;
  settingsDigest: string;
}

/** Keeps a bootstrap token's Secret in the cluster. */
export type TokenStep = Step<
  { clusterId: string; name: string; apiEndpoints: Endpoint[] } & Omit<TokenSettings, "token" | "pool">,
  { controlPlaneTargets: SshTarget[]; token: string; userData: UserData }
>;

/** The input of each action. The action names are stored in state. */
export interface StepByAction {
  prepare: PrepareStep;
  reset: PrepareStep;
  /** Unpacks a snapshot beside a member's data, or rolls back an unfinished restore. Its input is the node's reconcile step. */
  "stage-restore": ReconcileStep;
  converge: ReconcileStep;
  leave: RemoveStep;
  establish: ClusterStep;
  "await-ready": ReadyStep;
  "fetch-snapshot": SnapshotStep;
  "back-up": BackupStep;
  "grant-token": TokenStep;
  "revoke-token": TokenStep;
}

export type StepAction = keyof StepByAction;
