// Moves CoreDNS replicas between nodes.
import { hasStatus, type KubernetesClient } from "../../clients/kubernetes.ts";
import type { Taint } from "../../config/types/index.ts";
import { RetryableError, retryUntilTimeout } from "../../util/retry.ts";
import { isNodeReady, NODES_PATH, type KubernetesNode } from "./nodes.ts";
import {
  EVICTION_REFUSAL_STATUSES,
  evictPod,
  hasPodFinished,
  SYSTEM_PODS_PATH,
  type Pod,
  type Toleration,
} from "./pods.ts";

interface EndpointSlice {
  endpoints?: { targetRef?: { uid?: string }; conditions: { ready?: boolean } }[] | null;
}

const MAX_EVICTION_COUNT = 3;
const DNS_ENDPOINT_SLICES_PATH =
  "/apis/discovery.k8s.io/v1/namespaces/kube-system/endpointslices?labelSelector=kubernetes.io/service-name=kube-dns";

const isPodReady = ({ status }: Pod): boolean =>
  !!status.containerStatuses?.length && status.containerStatuses.every(({ ready }) => ready);

const listDnsPods = async (client: KubernetesClient): Promise<Pod[]> =>
  (await client.list<Pod>(`${SYSTEM_PODS_PATH}?labelSelector=k8s-app=kube-dns`)).filter(
    (pod) => !pod.metadata.deletionTimestamp && !hasPodFinished(pod),
  );

const isTolerated = (taint: Taint, { key, operator, value = "", effect }: Toleration): boolean =>
  (!effect || effect === taint.effect) &&
  (!key || key === taint.key) &&
  (operator === "Exists" || value === (taint.value ?? ""));

function canSchedule({ spec: { nodeSelector = {}, tolerations = [] } }: Pod, node: KubernetesNode): boolean {
  const blockingTaints = (node.spec.taints ?? []).filter(({ effect }) => effect !== "PreferNoSchedule");
  return (
    isNodeReady(node) &&
    !node.spec.unschedulable &&
    Object.entries(nodeSelector).every(([key, value]) => node.metadata.labels?.[key] === value) &&
    blockingTaints.every((taint) => tolerations.some((toleration) => isTolerated(taint, toleration)))
  );
}

/** Returns a pod if all replicas are on one node and another node can run one. With an unready replica, none can be spared. */
async function findPodToMove(client: KubernetesClient, pods: Pod[]): Promise<Pod | undefined> {
  if (pods.length < 2 || !pods.every(isPodReady)) return undefined;
  const pod = pods.at(-1)!;
  if (pods.some(({ spec }) => spec.nodeName !== pod.spec.nodeName)) return undefined;
  const nodes = await client.list<KubernetesNode>(NODES_PATH);
  return nodes.some((node) => node.metadata.name !== pod.spec.nodeName && canSchedule(pod, node)) ? pod : undefined;
}

/** Whether `pod` is a terminating CoreDNS replica that the DNS Service no longer uses, because it has another. */
export async function isReplacedDnsPod(client: KubernetesClient, { metadata }: Pod): Promise<boolean> {
  const { namespace, labels, deletionTimestamp, uid } = metadata;
  if (!deletionTimestamp || namespace !== "kube-system" || labels?.["k8s-app"] !== "kube-dns") return false;
  const readyEndpoints = (await client.list<EndpointSlice>(DNS_ENDPOINT_SLICES_PATH))
    .flatMap(({ endpoints }) => endpoints ?? [])
    .filter(({ conditions }) => conditions.ready !== false);
  return readyEndpoints.length > 0 && readyEndpoints.every(({ targetRef }) => targetRef?.uid !== uid);
}

/**
 * CoreDNS only prefers separate nodes, so all its replicas start on the first node that becomes Ready. This evicts one if
 * all are on one node. Where the scheduler then puts its replacement never fails the run.
 */
export async function spreadDnsReplicas(
  client: KubernetesClient,
  logProgress: (line: string) => void,
  timeoutSeconds: number,
): Promise<void> {
  for (let evictionCount = 0; ; evictionCount++) {
    const pods = await listDnsPods(client);
    const pod = await findPodToMove(client, pods);
    if (!pod) return;
    const warning = `all CoreDNS replicas remain on ${pod.spec.nodeName}`;
    if (evictionCount === MAX_EVICTION_COUNT) return logProgress(`${warning}: the scheduler selects no other node`);
    logProgress(`moving a CoreDNS replica off ${pod.spec.nodeName}`);
    try {
      await evictPod(client, pod);
    } catch (error) {
      if (!hasStatus(error, ...EVICTION_REFUSAL_STATUSES)) throw error;
      return logProgress(`${warning}: ${error.message}`);
    }
    await retryUntilTimeout(timeoutSeconds, async () => {
      const readyPods = (await listDnsPods(client)).filter(isPodReady);
      if (readyPods.filter(({ metadata }) => metadata.uid !== pod.metadata.uid).length < pods.length)
        throw new RetryableError("the new CoreDNS pod is not ready. See: kubectl -n kube-system get pods -o wide");
    });
  }
}
