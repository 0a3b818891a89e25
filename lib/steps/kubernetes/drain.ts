import { hasStatus, type KubernetesClient } from "../../clients/kubernetes.ts";
import type { DrainSettings } from "../../config/types/index.ts";
import { parseDurationSeconds } from "../../util/duration.ts";
import { getErrorMessage } from "../../util/errors.ts";
import { RetryableError, retryUntilTimeout } from "../../util/retry.ts";
import { isReplacedDnsPod } from "./dns.ts";
import { cordonNode, getNode, isNodeReady, NODES_PATH, uncordonNode } from "./nodes.ts";
import {
  EVICTION_REFUSAL_STATUSES,
  evictPod,
  getPodPath,
  hasPodFinished,
  renderDeleteOptions,
  type Pod,
} from "./pods.ts";

export interface DrainOptions extends DrainSettings {
  /**
   * The host's containers outlive the change that follows. An evicted CoreDNS replica, which answers for five more seconds,
   * then need not have exited.
   */
  willContainersKeepRunning?: boolean;
}

const describePod = ({ metadata }: Pod): string => `${metadata.namespace}/${metadata.name}`;

const getControllerKind = (pod: Pod): string | undefined =>
  pod.metadata.ownerReferences?.find((owner) => owner.controller)?.kind;

const shouldEvict = (pod: Pod): boolean =>
  !hasPodFinished(pod) &&
  getControllerKind(pod) !== "DaemonSet" &&
  !pod.metadata.annotations?.["kubernetes.io/config.mirror"];

const listEvictablePods = async (client: KubernetesClient, nodeName: string): Promise<Pod[]> =>
  (await client.list<Pod>(`/api/v1/pods?fieldSelector=spec.nodeName=${nodeName}`)).filter(shouldEvict);

/** Evicts or deletes the pod, and returns why it is still on the node. */
async function requestPodRemoval(client: KubernetesClient, pod: Pod, settings: DrainSettings): Promise<string> {
  if (pod.metadata.deletionTimestamp) return `${describePod(pod)} is still terminating`;
  const gracePeriodSeconds = settings.gracePeriod ? Math.ceil(parseDurationSeconds(settings.gracePeriod)) : undefined;
  try {
    if (settings.disableEviction) await client.delete(getPodPath(pod), renderDeleteOptions(pod, gracePeriodSeconds));
    else await evictPod(client, pod, gracePeriodSeconds);
    return `${describePod(pod)} is terminating`;
  } catch (error) {
    if (!hasStatus(error, ...EVICTION_REFUSAL_STATUSES)) throw error;
    return `${describePod(pod)} cannot be evicted: ${error.message}`;
  }
}

/** Throws a `RetryableError` while any of the pods in `podUids` remains. */
async function evictPods(
  client: KubernetesClient,
  nodeName: string,
  podUids: Set<unknown>,
  settings: DrainOptions,
): Promise<void> {
  let pods = (await listEvictablePods(client, nodeName)).filter(({ metadata }) => podUids.has(metadata.uid));
  // Only a running kubelet confirms that a pod has terminated.
  if (pods.length > 0 && !isNodeReady(await getNode(client, nodeName)))
    pods = pods.filter((pod) => !pod.metadata.deletionTimestamp);
  if (settings.willContainersKeepRunning) {
    const areReplaced = await Promise.all(pods.map((pod) => isReplacedDnsPod(client, pod)));
    pods = pods.filter((_, index) => !areReplaced[index]);
  }
  const barePods = pods.filter((pod) => !getControllerKind(pod) && !pod.metadata.deletionTimestamp);
  if (barePods.length > 0 && !settings.force)
    throw new Error(
      `no controller would recreate ${barePods.map(describePod).join(", ")}. Delete such pods, or set drain.force`,
    );
  if (pods.length === 0) return;
  const reasons = await Promise.all(pods.map((pod) => requestPodRemoval(client, pod, settings)));
  throw new RetryableError(reasons.join("; "));
}

/** Cordons the node and evicts its pods. On failure the node is uncordoned. A cluster's only node is not drained. */
export async function drainNode(
  client: KubernetesClient,
  name: string,
  settings: DrainOptions | false,
  logProgress: (line: string) => void,
): Promise<void> {
  if (!settings || (await client.list(`${NODES_PATH}?limit=2`)).length < 2) return;
  logProgress(`draining ${name}`);
  await cordonNode(client, name);
  try {
    // Only the current pods: one that tolerates the cordon may be recreated as often as it is evicted.
    const podUids = new Set((await listEvictablePods(client, name)).map(({ metadata }) => metadata.uid));
    const timeoutSeconds = parseDurationSeconds(settings.timeout ?? "5m");
    await retryUntilTimeout(timeoutSeconds, () => evictPods(client, name, podUids, settings));
  } catch (error) {
    const cordonNote = await uncordonNode(client, name).then(
      () => "",
      (uncordonError: unknown) => `. It is still cordoned: ${getErrorMessage(uncordonError)}`,
    );
    throw new Error(
      `${name} was not drained: ${getErrorMessage(error)}${cordonNote}. The next pulumi up resumes here`,
      {
        cause: error,
      },
    );
  }
}
