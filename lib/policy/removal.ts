// Decides how a node is removed and its host reset. A machine counts as gone only if the cluster confirms it.
import type { HostErrorKind } from "../host/errors.ts";
import type { HostState } from "../host/host-state.ts";
import type { SshConfig } from "../host/ssh-config.ts";
import type { RemovalContext } from "../state/removal-context.ts";
import type { NodeIdentity } from "../state/steps.ts";

export interface Removal {
  node: Pick<NodeIdentity, "clusterId" | "name" | "address" | "machine"> & { isPaused?: boolean };
  context?: RemovalContext;
  /** The operator has declared the node's address to be permanently gone. */
  isForgotten: boolean;
}

export interface HostFailure {
  kind: HostErrorKind;
  message: string;
}

type HostIdentity = Pick<HostState, "clusterId" | "address" | "claims" | "isSuperseded">;

/** What was found at the node's SSH address. */
export type HostStatus =
  | { kind: "owned" }
  /** The host works, and is no longer this node's machine. `hasOwner` is false if no cluster has it. */
  | { kind: "reassigned"; hasOwner: boolean }
  | { kind: "unusable"; failure: HostFailure };

type Skip = { kind: "skip"; reason: string };
type Fail = { kind: "fail"; message: string };

/** Only these failures are what a machine that is powered off or rebuilt would cause. */
export const canMeanGone = ({ kind }: HostFailure): boolean => kind === "no-answer" || kind === "host-key";

const formatForgetHint = (address: string): string =>
  `run again with PULUMI_KUBEADM_FORGET_HOSTS=${address} (separate several addresses with commas)`;

/**
 * Whether the program is known to declare no node on this host, so that any other claim on it is stale. A host that has
 * changed its address is still declared, under `hostAddress`.
 */
export const isHostUndeclared = ({ node, context }: Removal, hostAddress?: string): boolean =>
  !!context && !context.declaredAddresses.some((address) => address === node.address || address === hostAddress);

export function classifyHost(removal: Removal, hostState: HostIdentity): HostStatus | Skip {
  const { clusterId, address, claims, isSuperseded } = hostState;
  if (clusterId !== removal.node.clusterId) return { kind: "reassigned", hasOwner: clusterId !== undefined };
  if (isSuperseded) return { kind: "skip", reason: "a restore has already removed it from the cluster" };
  if (claims.length > 1 && !isHostUndeclared(removal, address))
    return { kind: "skip", reason: "another resource has this host now, so it stays in the cluster" };
  if (claims.some(({ machine }) => machine === removal.node.machine)) return { kind: "owned" };
  return { kind: "reassigned", hasOwner: claims.length > 0 };
}

function refuseRemoval({ node }: Removal, cause: string): Fail {
  return {
    kind: "fail",
    message:
      `${node.name} (${node.address}) was not removed: ${cause}\n` +
      "Restore SSH access to the host and run pulumi up. To remove the node without SSH, add it back with " +
      "`paused: true`, run pulumi up, remove it, and run pulumi up again.",
  };
}

const isFailureTolerated = ({ node, isForgotten }: Removal): boolean => isForgotten || !!node.isPaused;

/** A failure that says nothing about the machine stops the removal before the cluster is contacted. */
export function classifyHostFailure(removal: Removal, failure: HostFailure): HostStatus | Fail {
  if (canMeanGone(failure) || isFailureTolerated(removal)) return { kind: "unusable", failure };
  return refuseRemoval(removal, `its host cannot be used: ${failure.message}`);
}

/** The machine annotation of the Node that has the node's name. The Node is absent if this whole value is. */
export type NodeObservation = { machine?: string } | undefined;

/** A Node that a kubelet registered has no annotation. It is a successor's if the program still declares the address. */
export function isOwnNode({ node, context }: Removal, host: HostStatus["kind"], observed: NodeObservation): boolean {
  if (!observed) return false;
  if (observed.machine !== undefined) return observed.machine === node.machine;
  return host === "owned" || !context?.declaredAddresses.includes(node.address);
}

/**
 * The kind of declared node that has taken over the address. A delete outside `up` reads a context that declares the node
 * itself, whose Node then still has this machine's annotation.
 */
function findSuccessor({ node, context }: Removal, hasOwnNode: boolean): "control-plane" | "worker" | undefined {
  const controlPlane = context?.controlPlanes.find(({ address }) => address === node.address);
  if (controlPlane) return controlPlane.name === node.name && hasOwnNode ? undefined : "control-plane";
  return context?.declaredAddresses.includes(node.address) ? "worker" : undefined;
}

export interface ClusterObservation {
  /** See `isOwnNode`. Liveness is observed only if the host is not owned. */
  ownNode: "absent" | "alive" | "dead";
  /** The etcd member at the node's address. */
  member: "absent" | "running" | "stopped";
}

export type RemovalAction =
  { kind: "remove"; shouldDrain: boolean; shouldRemoveMember: boolean; shouldDeleteNode: boolean } | Skip | Fail;

export function decideRemoval(
  removal: Removal,
  host: HostStatus,
  { ownNode, member }: ClusterObservation,
): RemovalAction {
  const shouldDeleteNode = ownNode !== "absent";
  if (host.kind === "owned")
    return { kind: "remove", shouldDrain: shouldDeleteNode, shouldRemoveMember: member !== "absent", shouldDeleteNode };

  const isNodeAlive = ownNode === "alive";
  if (host.kind === "reassigned" && host.hasOwner && isNodeAlive)
    return { kind: "skip", reason: "another resource or stack has this host now, so it stays in the cluster" };

  // A successor that joins etcd has already removed the previous member at its address.
  const successor = findSuccessor(removal, shouldDeleteNode);
  const isSuccessorMember =
    successor === "control-plane" || (member === "running" && (successor !== undefined || host.kind === "reassigned"));
  const shouldRemoveMember = member !== "absent" && !isSuccessorMember;
  if (!isFailureTolerated(removal) && (isNodeAlive || (shouldRemoveMember && member === "running"))) {
    const cause =
      host.kind === "unusable" ? host.failure.message : "the host at its SSH address is not part of this cluster";
    const process = isNodeAlive ? "kubelet" : "etcd member";
    return refuseRemoval(removal, `its ${process} is still running, and its host cannot be used: ${cause}`);
  }
  return { kind: "remove", shouldDrain: isNodeAlive, shouldRemoveMember, shouldDeleteNode };
}

export type ResetAction =
  | Skip
  | Fail
  /** Skip if the cluster has neither a Node nor an etcd member of this machine, and fail otherwise. */
  | { kind: "check-cluster" };

/** A host key is written as its type, its data and an optional comment. */
const getKeyData = (hostKey: string): string | undefined => hostKey.trim().split(/\s+/)[1];

const NOT_ERASED = "If it comes back, wipe it: it may hold the cluster's keys";

export function refuseReset({ node }: Removal, failure: HostFailure, clusterFinding?: string): Fail {
  return {
    kind: "fail",
    message:
      `${node.name} (${node.address}) was not reset, and may still run the cluster: ${failure.message}\n` +
      (clusterFinding ? `${clusterFinding}\n` : "") +
      "Bring the host back, or remove the node with pulumi up first. " +
      `If the machine is permanently gone, ${formatForgetHint(node.address)}.`,
  };
}

/** For a host that cannot be used. */
export function decideReset(removal: Removal, ssh: Pick<SshConfig, "hostKey">, failure: HostFailure): ResetAction {
  const { node, context, isForgotten } = removal;
  if (isForgotten) return { kind: "skip", reason: `it is listed in PULUMI_KUBEADM_FORGET_HOSTS. ${NOT_ERASED}` };
  if (node.isPaused && isHostUndeclared(removal))
    return { kind: "skip", reason: `it is paused and cannot be used (${failure.message}). ${NOT_ERASED}` };
  if (!canMeanGone(failure) || !context) return refuseReset(removal, failure);
  const declaredKey = context.controlPlanes.find(({ address }) => address === node.address)?.ssh.hostKey;
  if (declaredKey && ssh.hostKey && getKeyData(declaredKey) !== getKeyData(ssh.hostKey))
    return { kind: "skip", reason: "another machine has its address now" };
  return { kind: "check-cluster" };
}

/** Completes a `check-cluster` action. */
export function decideResetFromCluster(
  removal: Removal,
  failure: HostFailure,
  { hasOwnNode, hasMember }: { hasOwnNode: boolean; hasMember: boolean },
): Skip | Fail {
  if (hasOwnNode) return refuseReset(removal, failure, "The cluster still has its Node.");
  if (hasMember) return refuseReset(removal, failure, "The cluster still has its etcd member.");
  const reason =
    failure.kind === "host-key" ? "another machine has its address now" : `it is unreachable. ${NOT_ERASED}`;
  return { kind: "skip", reason };
}
