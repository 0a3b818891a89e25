// Removes what a snapshot says of machines and processes that no longer exist.
import { ignoreStatuses, type KubernetesClient, type Metadata } from "../../clients/kubernetes.ts";
import type { HttpsClient } from "../../host/host-client.ts";
import type { RestoreCleanup } from "../../state/backup.ts";
import { normalizeHost } from "../../util/network.ts";
import { deleteNodeNames, getNodePath, type KubernetesNode } from "./nodes.ts";
import { getPodPath, renderDeleteOptions, type Pod } from "./pods.ts";

const DEFAULT_KUBELET_PORT = 10250;
const PROBE_TIMEOUT_SECONDS = 3;
const CONCURRENT_NODE_COUNT = 8;

/** The new controller manager and scheduler would otherwise wait until the snapshot's leases expire. */
export async function deleteStaleLeaderLeases(client: KubernetesClient, requestedAtSeconds: number): Promise<void> {
  for (const name of ["kube-controller-manager", "kube-scheduler"]) {
    const path = `/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/${name}`;
    const lease = await client.get<{ metadata: Metadata; spec: { renewTime?: string } }>(path);
    if (!lease || !(Date.parse(lease.spec.renewTime ?? "") < requestedAtSeconds * 1000)) continue;
    const { resourceVersion } = lease.metadata;
    await client.delete(path, { preconditions: { resourceVersion } }).catch(ignoreStatuses(409));
  }
}

type NodeWithEndpoint = KubernetesNode & { status: { daemonEndpoints?: { kubeletEndpoint?: { Port?: number } } } };

export interface StaleNodeContext {
  client: KubernetesClient;
  /** Sends requests from a control plane. */
  probeClient: HttpsClient;
  /** A kubelet that answers at one of these is not the stale Node's. */
  controlPlaneAddresses: string[];
  logProgress: (line: string) => void;
}

async function deleteNodeUnlessAlive(
  { name, isReplaced }: RestoreCleanup["staleNodes"][number],
  { client, probeClient, controlPlaneAddresses, logProgress }: StaleNodeContext,
): Promise<void> {
  const node = await client.get<NodeWithEndpoint>(getNodePath(name));
  const port = node?.status.daemonEndpoints?.kubeletEndpoint?.Port || DEFAULT_KUBELET_PORT;
  const probes = (node?.status.addresses ?? [])
    .filter(({ type, address }) => type === "InternalIP" && !controlPlaneAddresses.includes(normalizeHost(address)))
    .map(({ address: host }) =>
      probeClient.send({ host, port }, { path: "/healthz", timeoutSeconds: PROBE_TIMEOUT_SECONDS }),
    );
  if ((await Promise.all(probes)).some(({ kind }) => kind !== "no-answer"))
    return logProgress(`keeping the Node ${name}, whose kubelet answers`);
  logProgress(`removing the Node ${name}, whose machine is gone`);
  await deleteNodeNames(client, name);
  await client.delete(getNodePath(name));
  // A new host of that name runs the pods. Otherwise they would count as ready until they are garbage-collected.
  if (isReplaced) return;
  for (const pod of await client.list<Pod>(`/api/v1/pods?fieldSelector=spec.nodeName=${name}`))
    await client.delete(getPodPath(pod), renderDeleteOptions(pod, 0)).catch(ignoreStatuses(409));
}

export async function deleteStaleNodes(nodes: RestoreCleanup["staleNodes"], context: StaleNodeContext): Promise<void> {
  const queue = nodes.values();
  const processQueue = async (): Promise<void> => {
    for (const node of queue) await deleteNodeUnlessAlive(node, context);
  };
  await Promise.all(Array.from({ length: CONCURRENT_NODE_COUNT }, processQueue));
}
