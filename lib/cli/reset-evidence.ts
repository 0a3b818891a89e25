// Whether `reset` may clean a host. It throws unless there is evidence that no cluster needs the host.
import type { HostClient } from "../host/host-client.ts";
import type { HostState } from "../host/host-state.ts";
import type { SshTarget } from "../host/ssh-config.ts";
import type { StoredCluster } from "../state/stored-cluster.ts";
import { connectToAnyControlPlane } from "../steps/access.ts";
import { MACHINE_ANNOTATION, NODES_PATH, type KubernetesNode } from "../steps/kubernetes/nodes.ts";
import { createClusterClients } from "../steps/removal/connect.ts";
import { getErrorMessage, UserError } from "../util/errors.ts";
import { getResourceName } from "./stack-state.ts";

export interface ResetRequest {
  hostState: HostState;
  /** The ID that the host carries. */
  clusterId: string;
  /** The clusters of the selected stack. */
  storedClusters: StoredCluster[];
  /** The value of `--abandon-cluster`. */
  abandonedClusterId?: string;
}

type ConnectHost = (target: SshTarget) => Promise<HostClient>;

function verifyHostIsUnlisted({ hostState, clusterId, storedClusters }: ResetRequest): void {
  for (const cluster of storedClusters)
    for (const [name, { claimId, prepareStep, reconcileStep, removeStep }] of cluster.nodes) {
      const hasAddress = [prepareStep, reconcileStep, removeStep].some(
        (step) => step && step.spec.address === hostState.address,
      );
      if ((cluster.id === clusterId && hasAddress) || hostState.claims.some(({ id }) => id === claimId))
        throw new UserError(
          `this host is the node ${name} of the stack's cluster ${getResourceName(cluster)}. Remove it from the program and run pulumi up, which drains it first.`,
        );
    }
}

/** State may be older than the cluster, so the cluster itself must confirm the removal. */
async function verifyHostWasRemoved(
  cluster: StoredCluster,
  { address }: HostState,
  connectHost: ConnectHost,
): Promise<void> {
  const steps = [...cluster.nodes.values()].flatMap(({ reconcileStep: step }) =>
    step && step.spec.role !== "worker" ? step : [],
  );
  const { nodes, members } = await (async () => {
    if (steps.length === 0) throw new Error("its state has no control plane");
    const targets = steps.map(({ spec, secrets }) => ({ name: spec.name, ssh: secrets.ssh }));
    using controlPlane = await connectToAnyControlPlane({ connectHost }, targets, (host) =>
      createClusterClients(host, steps.find(({ spec }) => spec.name === host.name)!.spec, undefined),
    );
    const { kubernetes, etcd } = controlPlane.result;
    return {
      nodes: (await kubernetes?.list<KubernetesNode>(NODES_PATH)) ?? [],
      members: (await etcd?.listMembers()) ?? [],
    };
  })().catch((error: unknown) => {
    throw new UserError(
      `the cluster ${getResourceName(cluster)} cannot confirm that this host was removed: ${getErrorMessage(error)}\nRepair or destroy that cluster first.`,
    );
  });
  const member = members.find((candidate) => candidate.address === address);
  // A removed machine that comes back registers a Node again, which lacks this annotation.
  const node = nodes.find(({ metadata }) => metadata.annotations?.[MACHINE_ANNOTATION]?.split(" ")[0] === address);
  const role = member ? `the etcd member ${member.name}` : node && `the Node ${node.metadata.name}`;
  if (role)
    throw new UserError(
      `this host is still ${role} of the cluster ${getResourceName(cluster)}, although the stack does not list it. Add it to the program and run pulumi up. Then remove it with another pulumi up.`,
    );
}

/** Returns the evidence, for the confirmation prompt. */
export async function verifyHostCanBeReset(request: ResetRequest, connectHost: ConnectHost): Promise<string> {
  const { hostState, clusterId, storedClusters, abandonedClusterId } = request;
  if (abandonedClusterId !== undefined && abandonedClusterId !== clusterId)
    throw new UserError(
      `this host belongs to the cluster ${clusterId}, and --abandon-cluster names ${abandonedClusterId}. Check --host.`,
    );
  verifyHostIsUnlisted(request);
  if (hostState.isResetIncomplete) return "An earlier reset of it was interrupted.";
  const cluster = storedClusters.find(({ id }) => id === clusterId);
  if (cluster) {
    await verifyHostWasRemoved(cluster, hostState, connectHost);
    return `The stack does not list it, and the cluster ${getResourceName(cluster)} confirms that it was removed.`;
  }
  if (abandonedClusterId)
    return "You have abandoned that cluster. If it still runs, it loses this node with no drain and no quorum check.";
  throw new UserError(
    `this host belongs to the cluster ${clusterId}, which no selected stack has, so another stack may still use it. ` +
      `Run this in that cluster's project, with --stack. If no stack has the cluster any more and you want none of it, add --abandon-cluster ${clusterId}.`,
  );
}
