// What planning starts from.
import type { ClusterConfig } from "../config/defaults.ts";
import type { HostFile, HostProperties, NodeConfig } from "../config/node.ts";
import type { HostFacts } from "../host/host-state.ts";
import type { SshConfig, SshTarget } from "../host/ssh-config.ts";
import type { KeyVersions, ReconcileStep } from "../state/steps.ts";
import type { KeyVersion, StoredCluster, StoredNode } from "../state/stored-cluster.ts";

/** A Node object in the running cluster. */
export interface RegisteredNode {
  name: string;
  createdAtMs: number;
  /** Absent until its kubelet has reported. */
  kubeletVersion?: string;
  /** It is cordoned because of `drained`. */
  isDrained?: boolean;
}

/** A declared node, with all that is known about it. */
export interface ObservedNode {
  node: NodeConfig;
  machine: string;
  ssh: SshConfig;
  hostProperties: HostProperties;
  /** Absent if the host is paused, unreachable or not known yet, and if the run does not connect to hosts. */
  facts?: HostFacts;
  /** Why the host could not be read. */
  unreachableReason?: string;
  /** The cluster's Nodes, if this host's API server answered. */
  registeredNodes?: RegisteredNode[];
  /** What this control plane sees of an external etcd. */
  externalEtcd?: { missingFiles: string[]; versions: string[]; errors: string[] };
  /** What state holds under this node's name. It may describe another machine. */
  stored: StoredNode;
}

export interface PlanInput {
  config: ClusterConfig;
  stored: StoredCluster;
  /** The control planes, or the members of a dedicated etcd, sorted by name. */
  controlPlanes: ObservedNode[];
  /** The workers that are known before any step runs. */
  workers: ObservedNode[];
  /** Every version of every cluster key. */
  keyring: KeyVersion[];
  /** The versions that hosts are to accept. */
  keyVersions: KeyVersions;
  /** What each etcd member needs to write and send archives. */
  backupFiles?: HostFile[];
  /** The argument values that the stack has marked as secret. */
  secretValues: string[];
}

export const getMachineId = ({ address, instanceId }: NodeConfig): string =>
  instanceId ? `${address} ${instanceId}` : address;

export const getSshTarget = ({ node, ssh }: ObservedNode): SshTarget => ({ name: node.name, ssh });

/** The last reconcile step that succeeded on this machine. */
export const findAppliedStep = ({ stored, machine }: ObservedNode): ReconcileStep | undefined =>
  stored.reconcileStep?.spec.machine === machine ? stored.reconcileStep : undefined;

/** The facts of a host that carries this cluster's ID. */
export const findOwnFacts = ({ facts }: ObservedNode, { id }: StoredCluster): HostFacts | undefined =>
  facts?.clusterId === id ? facts : undefined;

export const listOwnFacts = ({ controlPlanes, stored }: Pick<PlanInput, "controlPlanes" | "stored">): HostFacts[] =>
  controlPlanes.flatMap((observed) => findOwnFacts(observed, stored) ?? []);

/** Returns undefined if no API server was read. */
export const findRegisteredNodes = (controlPlanes: ObservedNode[]): RegisteredNode[] | undefined =>
  controlPlanes.find(({ registeredNodes }) => registeredNodes)?.registeredNodes;

export const isAbsent = ({ node, unreachableReason }: ObservedNode): boolean =>
  !!node.paused || unreachableReason !== undefined;

export const hasEtcdMember = (config: ClusterConfig, { role }: Pick<NodeConfig, "role">): boolean =>
  role !== "worker" && !config.etcd?.external;
