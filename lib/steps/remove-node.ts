// Removes a node from its cluster: drains it, removes its etcd member, stops it and deletes its Node.
import type { EtcdMember } from "../clients/etcd.ts";
import { COMPONENTS } from "../config/node.ts";
import type { HostClient } from "../host/host-client.ts";
import {
  classifyHost,
  classifyHostFailure,
  decideRemoval,
  isOwnNode,
  type ClusterObservation,
  type HostStatus,
  type Removal,
} from "../policy/removal.ts";
import { renderLoadBalancerConfig } from "../render/load-balancer.ts";
import type { RemoveStep } from "../state/steps.ts";
import { connectToAnyControlPlane, type NoControlPlaneError } from "./access.ts";
import type { StepDependencies } from "./dependencies.ts";
import { drainNode } from "./kubernetes/drain.ts";
import { isNodeAlive } from "./kubernetes/liveness.ts";
import { deleteNodeNames, getNode, getNodePath, MACHINE_ANNOTATION } from "./kubernetes/nodes.ts";
import {
  createClusterClients,
  removeDuplicateEndpoints,
  tryConnectHost,
  type ClusterClients,
} from "./removal/connect.ts";
import { removeEtcdMember, waitForRemovalQuorum } from "./removal/etcd-member.ts";
import { listControlPlaneTargets, updateBastionKeys } from "./removal/targets.ts";

interface Observation extends ClusterObservation {
  /** A Node with this name exists, whichever machine it belongs to. */
  isNameInUse: boolean;
  members: EtcdMember[];
}

async function observeCluster(
  { kubernetes, etcd }: ClusterClients,
  removal: Removal,
  hostStatus: HostStatus,
): Promise<Observation> {
  const { name, address } = removal.node;
  const node = kubernetes && (await getNode(kubernetes, name));
  let ownNode: Observation["ownNode"] = "absent";
  if (
    kubernetes &&
    isOwnNode(removal, hostStatus.kind, node && { machine: node.metadata.annotations?.[MACHINE_ANNOTATION] })
  )
    ownNode = hostStatus.kind === "owned" || (await isNodeAlive(kubernetes, name)) ? "alive" : "dead";
  const members = (await etcd?.listMembers()) ?? [];
  let member: Observation["member"] = "absent";
  if (etcd && members.some((candidate) => candidate.address === address))
    member = hostStatus.kind === "owned" || (await etcd.isRunning(address)) ? "running" : "stopped";
  return { ownNode, member, isNameInUse: node !== undefined, members };
}

/** `host` is present if the node still owns it. */
async function removeFromCluster(
  { spec }: RemoveStep,
  removal: Removal,
  { hostStatus, host }: { hostStatus: HostStatus; host?: HostClient },
  clients: ClusterClients,
  logProgress: (line: string) => void,
): Promise<void> {
  const { kubernetes, etcd } = clients;
  const observation = await observeCluster(clients, removal, hostStatus);
  const action = decideRemoval(removal, hostStatus, observation);
  if (action.kind === "fail") throw new Error(action.message);
  if (action.kind === "skip") return logProgress(action.reason);

  const member = observation.members.find(({ address }) => action.shouldRemoveMember && address === spec.address);
  if (etcd && member) await waitForRemovalQuorum(etcd, member);
  if (host) {
    const port = spec.apiEndpoints[0]!.port;
    const memberEndpoints = observation.members.map(({ address }) => ({ host: address, port }));
    const endpoints = removeDuplicateEndpoints([...clients.endpoints, ...memberEndpoints]);
    await host.recordSuccessors(endpoints);
    // Its load balancer may list only control planes that are also being removed, and the drain needs its kubelet.
    if (action.shouldDrain) await host.redirectLoadBalancer(renderLoadBalancerConfig(endpoints));
  }
  if (kubernetes && action.shouldDrain)
    await drainNode(kubernetes, spec.name, removal.context?.drainByNodeName[spec.name] ?? spec.drain, logProgress);

  const stopComponents = async (): Promise<void> => host?.stopNode(["kube-vip", ...COMPONENTS]);
  if (etcd && member) await removeEtcdMember(etcd, member, stopComponents, logProgress);
  else await stopComponents();
  await host?.stopNode(["etcd"]);

  if (kubernetes && (action.shouldDeleteNode || !observation.isNameInUse)) await deleteNodeNames(kubernetes, spec.name);
  if (kubernetes && action.shouldDeleteNode) await kubernetes.delete(getNodePath(spec.name));
  logProgress(
    hostStatus.kind === "unusable"
      ? `warning: ${spec.name} was removed, and its host was not stopped or reset: ${hostStatus.failure.message}`
      : "removed from the cluster",
  );
}

export async function removeNode(step: RemoveStep, dependencies: StepDependencies): Promise<void> {
  const { spec, secrets } = step;
  const { logProgress } = dependencies;
  const context = dependencies.readRemovalContext(spec.clusterId);
  const removal: Removal = { node: spec, context, isForgotten: dependencies.forgottenAddresses.includes(spec.address) };
  const nodeTarget = { name: spec.name, ssh: updateBastionKeys(secrets.ssh, context) };

  using connection = await tryConnectHost(dependencies, nodeTarget, spec.criSocket);
  const hostStatus =
    connection.kind === "connected"
      ? classifyHost(removal, connection.hostState)
      : classifyHostFailure(removal, connection.error);
  if (hostStatus.kind === "fail") throw new Error(hostStatus.message);
  if (hostStatus.kind === "skip") return logProgress(hostStatus.reason);
  const host = connection.kind === "connected" && hostStatus.kind === "owned" ? connection.host : undefined;
  await using _lock = await host?.acquireLock();

  const targets = [
    ...listControlPlaneTargets(context, secrets.controlPlaneTargets, nodeTarget),
    ...(host && spec.role !== "worker" ? [nodeTarget] : []),
  ];
  using controlPlane = await connectToAnyControlPlane(dependencies, targets, (candidate) =>
    createClusterClients(candidate, spec, context),
  ).catch((error: NoControlPlaneError) => {
    const message = `${spec.name} (${spec.address}) was not removed from the cluster: ${error.message}`;
    if (!removal.isForgotten) throw new Error(message, { cause: error });
    logProgress(`warning: ${message}`);
    return undefined;
  });
  if (controlPlane) await removeFromCluster(step, removal, { hostStatus, host }, controlPlane.result, logProgress);
}
