// Waits for the add-ons.
import { getObjectPath, type KubernetesClient, type Metadata } from "../../clients/kubernetes.ts";
import type { KubernetesObject } from "../../config/types/index.ts";
import { getErrorMessage } from "../../util/errors.ts";
import { RetryableError, retryUntilTimeout } from "../../util/retry.ts";
import { isNodeReady, NODES_PATH, type KubernetesNode } from "./nodes.ts";
import { SYSTEM_PODS_PATH, type Pod } from "./pods.ts";

interface Workload {
  metadata: Metadata;
  /** A DaemonSet has no `replicas`. */
  spec: { replicas?: number };
  status: {
    observedGeneration?: number;
    desiredNumberScheduled?: number;
    updatedNumberScheduled?: number;
    numberAvailable?: number;
    replicas?: number;
    updatedReplicas?: number;
    availableReplicas?: number;
  };
}

const MAX_RESTART_COUNT = 3;

function hasRolledOut({ metadata, spec, status }: Workload): boolean {
  const podCounts =
    spec.replicas === undefined
      ? [status.updatedNumberScheduled, status.numberAvailable]
      : [status.replicas, status.updatedReplicas, status.availableReplicas];
  return (
    status.observedGeneration === metadata.generation &&
    podCounts.every((podCount = 0) => podCount === (spec.replicas ?? status.desiredNumberScheduled))
  );
}

/** Returns a function that throws, with the pod's log, once an add-on's pod has restarted three times since it was first seen. */
export function createCrashLoopCheck(client: KubernetesClient): () => Promise<void> {
  const initialRestartCounts = new Map<string, number>();
  let nextCheckAtMs = Date.now() + 5000;
  return async () => {
    if (Date.now() < nextCheckAtMs) return;
    nextCheckAtMs = Date.now() + 3000;
    const pods = await client.list<Pod>(
      `${SYSTEM_PODS_PATH}?labelSelector=k8s-app+in+(kube-proxy,kube-router,kube-dns,metrics-server)`,
    );
    for (const { metadata, spec, status } of pods) {
      const { restartCount = 0, ready: isReady } = status.containerStatuses?.[0] ?? {};
      if (!initialRestartCounts.has(metadata.name)) initialRestartCounts.set(metadata.name, restartCount);
      if (isReady || restartCount < initialRestartCounts.get(metadata.name)! + MAX_RESTART_COUNT) continue;
      const log = await client
        .requestText({ path: `${SYSTEM_PODS_PATH}/${metadata.name}/log?tailLines=12` })
        .catch((error: unknown) => `(unavailable: ${getErrorMessage(error)})`);
      throw new Error(`${metadata.name} on ${spec.nodeName} keeps exiting. Its last log lines:\n${log}`);
    }
  };
}

/** A node that is down blocks a rollout indefinitely and may be about to be removed, so nothing is awaited in that case. */
export async function waitForRollouts(
  client: KubernetesClient,
  workloads: KubernetesObject[],
  logProgress: (line: string) => void,
  timeoutSeconds: number,
): Promise<void> {
  if (workloads.length === 0) return;
  const unreadyNames = (await client.list<KubernetesNode>(NODES_PATH))
    .filter((node) => !isNodeReady(node))
    .map(({ metadata }) => metadata.name);
  if (unreadyNames.length > 0)
    return logProgress(`not waiting for add-ons, since these nodes are not Ready: ${unreadyNames.join(", ")}`);
  const checkCrashLoops = createCrashLoopCheck(client);
  for (const reference of workloads) {
    const name = reference.metadata?.name;
    logProgress(`waiting for ${name}`);
    await retryUntilTimeout(timeoutSeconds, async () => {
      await checkCrashLoops();
      const workload = await client.get<Workload>(getObjectPath(reference));
      // Users delete an add-on to replace it with their own, and the cluster step does not run for that.
      if (!workload) return logProgress(`not waiting for the ${reference.kind} ${name}, since it was deleted`);
      if (!hasRolledOut(workload))
        throw new RetryableError(`${name} has not rolled out. See: kubectl -n kube-system get pods -o wide`);
    });
  }
}
