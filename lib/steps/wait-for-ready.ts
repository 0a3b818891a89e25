// Waits until the nodes are Ready, pod traffic works and the add-ons have rolled out.
import type { KubernetesClient } from "../clients/kubernetes.ts";
import { getObjectKey } from "../render/objects/kinds.ts";
import type { ReadyStep } from "../state/steps.ts";
import { RetryableError, retryUntilTimeout } from "../util/retry.ts";
import { connectToAnyControlPlane, createAdminClient } from "./access.ts";
import type { StepDependencies } from "./dependencies.ts";
import { spreadDnsReplicas } from "./kubernetes/dns.ts";
import { getReadyCondition, isNodeReady, NODES_PATH, type KubernetesNode } from "./kubernetes/nodes.ts";
import { verifyPodNetwork } from "./kubernetes/pod-network.ts";
import { createCrashLoopCheck, waitForRollouts } from "./kubernetes/rollouts.ts";
import { waitForServingCertificate } from "./kubernetes/serving.ts";

const UNINITIALIZED_TAINT_KEY = "node.cloudprovider.kubernetes.io/uninitialized";

function waitForReadyNodes(client: KubernetesClient, nodeNames: string[], timeoutSeconds: number): Promise<void> {
  const checkCrashLoops = createCrashLoopCheck(client);
  return retryUntilTimeout(timeoutSeconds, async () => {
    await checkCrashLoops();
    const nodes = await client.list<KubernetesNode>(NODES_PATH);
    const nodesByName = new Map(nodes.map((node) => [node.metadata.name, node]));
    const messages = nodeNames
      .filter((name) => !isNodeReady(nodesByName.get(name)))
      .map(
        (name) => `${name} is not Ready: ${getReadyCondition(nodesByName.get(name))?.message ?? "it has not reported"}`,
      );
    if (messages.length > 0) throw new RetryableError(messages.join("; "));
  });
}

/**
 * With the user's own pod network or cloud controller, nothing can be awaited until the stack has installed those. A
 * later run can have changed an add-on, though, and every node then shows that pods can run.
 */
async function canRunAddons(client: KubernetesClient): Promise<boolean> {
  const nodes = await client.list<KubernetesNode>(NODES_PATH);
  return nodes.every(
    (node) => isNodeReady(node) && !node.spec.taints?.some(({ key }) => key === UNINITIALIZED_TAINT_KEY),
  );
}

export async function waitForReady(
  { spec, runOptions, secrets }: ReadyStep,
  dependencies: StepDependencies,
): Promise<void> {
  const { nodeNames, hasAbsentNodes, runCount } = runOptions;
  const { timeoutSeconds } = spec;
  const { logProgress } = dependencies;
  // An absent node may still be listed as Ready, and a pod that is scheduled on it never starts.
  const workloads = hasAbsentNodes ? [] : spec.workloads;
  if (nodeNames.length === 0 && (runCount === 1 || workloads.length === 0)) return;
  using controlPlane = await connectToAnyControlPlane(dependencies, secrets.controlPlaneTargets, (host) =>
    createAdminClient(host, spec.apiEndpoints),
  );
  const client = controlPlane.result;
  if (nodeNames.length === 0) {
    if (await canRunAddons(client)) await waitForRollouts(client, workloads, logProgress, timeoutSeconds);
    return;
  }
  logProgress("waiting for nodes to be Ready");
  await waitForReadyNodes(client, nodeNames, timeoutSeconds);
  // A Deployment may need the pod network to become available, so its failure would hide the cause.
  const daemonSets = workloads.filter(({ kind }) => kind === "DaemonSet");
  await waitForRollouts(client, daemonSets, logProgress, timeoutSeconds);
  if (runOptions.hasServingCertificates) {
    const waits = nodeNames.map((name) => waitForServingCertificate(client, name, timeoutSeconds));
    await Promise.allSettled(waits);
    await Promise.all(waits);
  }
  const request = { nodeNames, peerNames: nodeNames, shouldCheckDns: !hasAbsentNodes, timeoutSeconds };
  await verifyPodNetwork(client, request, logProgress);
  // The check restarts kube-router if it selects another overlay mode.
  await waitForRollouts(client, workloads, logProgress, timeoutSeconds);
  if (workloads.some((workload) => getObjectKey(workload) === "Deployment/kube-system/coredns"))
    await spreadDnsReplicas(client, logProgress, timeoutSeconds);
}
