// Creates the Node of a host that joins, before its kubelet starts.
import type { KubernetesClient } from "../../clients/kubernetes.ts";
import { formatEndpointUrl } from "../../config/endpoints.ts";
import { HostError, isHostError } from "../../host/errors.ts";
import type { HostClient } from "../../host/host-client.ts";
import type { SshTarget } from "../../host/ssh-config.ts";
import { isJoining } from "../../policy/node-diff.ts";
import { normalizeHost, parseEndpoint } from "../../util/network.ts";
import { drainNode } from "../kubernetes/drain.ts";
import { isNodeAlive } from "../kubernetes/liveness.ts";
import { applyNodeMetadata, getNode, getNodePath, isOtherMachine, type KubernetesNode } from "../kubernetes/nodes.ts";
import type { NodeReconcileContext } from "./context.ts";

type ReplacedHostResult =
  | { kind: "stopped" }
  /** The host is not there, or is no longer this node. That is not yet proof that the Node's kubelet has stopped. */
  | { kind: "not-found"; cause: string }
  | { kind: "unknown"; cause: string };

async function stopReplacedHost(
  { step: { spec }, dependencies }: NodeReconcileContext,
  client: KubernetesClient,
  target: SshTarget | undefined,
): Promise<ReplacedHostResult> {
  if (!target) return { kind: "not-found", cause: "the stack has no record of that machine" };
  let connection: HostClient;
  try {
    connection = await dependencies.connectHost(target);
  } catch (error) {
    if (!(error instanceof HostError)) throw error;
    const cause = error.message;
    return { kind: isHostError(error, "no-answer", "host-key") ? "not-found" : "unknown", cause };
  }
  using replacedHost = connection;
  const { clusterId, nodeName } = await replacedHost.readState();
  if (clusterId !== spec.clusterId || nodeName !== spec.name)
    return { kind: "not-found", cause: `the host at ${target.ssh.host} is no longer this node` };
  await drainNode(client, spec.name, spec.rollout.drain, dependencies.logProgress);
  await replacedHost.stopNode([]);
  return { kind: "stopped" };
}

/** Two kubelets cannot share a Node, so the machine that has had this name must be stopped, or be known to be down. */
async function releaseNodeName(
  context: NodeReconcileContext,
  client: KubernetesClient,
  node: KubernetesNode,
): Promise<void> {
  const { host, step, dependencies } = context;
  const { name } = step.spec;
  const target = step.runOptions.replacedTargets?.[0];
  // The previous machine keeps its pods until this one has shown that it can take over.
  const apiEndpoints = [parseEndpoint(step.spec.kubeletServer!), ...step.spec.apiEndpoints].filter(
    (endpoint) => endpoint.host !== "127.0.0.1",
  );
  if (step.spec.role === "worker" && !(await host.client.canConnect(apiEndpoints)))
    throw new HostError(
      host.client,
      `it cannot connect to any API server (${apiEndpoints.map(formatEndpointUrl).join(", ")}), so the previous machine keeps the Node ${name}. Open that port to this host.`,
    );
  const result = await stopReplacedHost(context, client, target);
  const addresses = [
    ...(node.status.addresses ?? []).filter(({ type }) => type === "InternalIP").map(({ address }) => address),
    ...(target ? [target.ssh.host] : []),
  ].map(normalizeHost);
  const isForgotten = dependencies.forgottenAddresses.some((address) => addresses.includes(normalizeHost(address)));
  if (result.kind !== "stopped" && !isForgotten) {
    const isAlive = result.kind === "not-found" && (await isNodeAlive(client, name));
    if (isAlive || result.kind === "unknown") {
      throw new HostError(
        host.client,
        `cannot take over the Node ${name}: its previous machine ${isAlive ? "still runs its kubelet" : "may still be running"}, and cannot be drained and stopped (${result.cause}). Restore SSH access to that machine, or shut it down. If it is permanently gone, run pulumi up with PULUMI_KUBEADM_FORGET_HOSTS=${addresses[0] ?? "<its address>"}.`,
      );
    }
  }
  await client.delete(getNodePath(name));
}

/** The Node is created with the host's capacity: without it the kubelet rejects its static pods, and does not retry. */
export async function registerNode(context: NodeReconcileContext, client: KubernetesClient): Promise<void> {
  const { host, hostState, step } = context;
  const [capacity, node] = await Promise.all([host.client.readCapacity(), getNode(client, step.spec.name)]);
  if (node && isJoining(step, hostState) && isOtherMachine(node, step.spec.address, hostState.machineId))
    await releaseNodeName(context, client, node);
  await applyNodeMetadata(client, { ...step.spec, capacity });
}
