// Reconciles a worker.
import type { KubernetesClient } from "../../clients/kubernetes.ts";
import { formatEndpointUrl } from "../../config/endpoints.ts";
import { findManifest, type HostFile } from "../../config/node.ts";
import { isHostError } from "../../host/errors.ts";
import { KUBELET_KUBECONFIG } from "../../policy/desired-files.ts";
import { isJoining } from "../../policy/node-diff.ts";
import type { FileState } from "../../policy/restarts.ts";
import { connectToAnyControlPlane, createAdminClient } from "../access.ts";
import { spreadDnsReplicas } from "../kubernetes/dns.ts";
import { uncordonNode, waitForNode } from "../kubernetes/nodes.ts";
import { verifyPodNetwork } from "../kubernetes/pod-network.ts";
import { listAllFiles, type NodeReconcileContext } from "./context.ts";
import { waitForHealthGate } from "./disruption.ts";
import { applyFiles, getRestartTargets, omitFingerprint, type ApplyOptions } from "./files.ts";
import { beginKubeletBootstrap, deleteJoinTokens, needsKubeletCredentials } from "./kubelet-credentials.ts";
import { registerNode } from "./register.ts";
import { updateNodeInPlace } from "./update.ts";

/**
 * While its load balancer starts, a new kubelet requests its certificate directly from one API server. After this
 * timeout it requests it through the load balancer.
 */
const DIRECT_BOOTSTRAP_TIMEOUT_SECONDS = 15;

/** Applies `files` with a kubelet that has only a token, and waits for its certificate. */
async function bootstrapKubelet(
  context: NodeReconcileContext,
  client: KubernetesClient,
  files: HostFile[],
  options: ApplyOptions,
  isDirect: boolean,
): Promise<FileState> {
  const { host, hostState, step } = context;
  const startKubelet = async (serverUrl: string, fileState: FileState, applyOptions: ApplyOptions) => {
    await beginKubeletBootstrap(context, client, serverUrl);
    return applyFiles(context, omitFingerprint(fileState, KUBELET_KUBECONFIG), files, applyOptions);
  };
  const kubeletServer = step.spec.kubeletServer!;
  // The health wait also lets the node's first pods start. A kubelet restart during their creation can stall them for a minute.
  let fileState = await startKubelet(isDirect ? formatEndpointUrl(client.endpoint) : kubeletServer, hostState, options);
  if (isDirect) {
    try {
      await host.client.finishKubeletBootstrap(DIRECT_BOOTSTRAP_TIMEOUT_SECONDS);
      return fileState;
    } catch (error) {
      if (!isHostError(error, "command")) throw error;
    }
    fileState = await startKubelet(kubeletServer, fileState, { healthCheck: {} });
  }
  await host.client.finishKubeletBootstrap(Math.ceil(step.spec.timeoutSeconds.join));
  return fileState;
}

/** Applies `files`, and gets the kubelet a certificate if it needs one or an interrupted run left it requesting one. */
async function applyWorkerFiles(
  context: NodeReconcileContext,
  client: KubernetesClient,
  files: HostFile[],
  options: ApplyOptions,
): Promise<void> {
  const { host, hostState, step } = context;
  const timeoutSeconds = Math.ceil(step.spec.timeoutSeconds.join);
  const willStartLoadBalancer = isJoining(step, hostState) && findManifest(files, "haproxy") !== undefined;
  let fileState: FileState;
  if (needsKubeletCredentials(context)) {
    fileState = await bootstrapKubelet(context, client, files, options, willStartLoadBalancer);
  } else {
    fileState = await applyFiles(context, hostState, files, options);
    if (!hostState.hasBootstrapKubeconfig) return;
    await host.client.finishKubeletBootstrap(timeoutSeconds);
  }
  // The kubelet has written its own kubelet.conf. It restarts only if that file can name a different server.
  fileState = omitFingerprint(fileState, KUBELET_KUBECONFIG);
  if (willStartLoadBalancer) {
    await host.client.waitForLoadBalancer(step.spec.kubeletServer!, timeoutSeconds);
    await applyFiles(context, fileState, files, { healthCheck: {} });
  } else {
    await applyFiles(context, fileState, files, { restartTargets: new Set() });
  }
  await deleteJoinTokens(client, step.spec.name);
}

async function joinWorker(context: NodeReconcileContext, client: KubernetesClient): Promise<void> {
  const { hostState, step, dependencies } = context;
  const { name, kubeletVersion, timeoutSeconds } = step.spec;
  const files = listAllFiles(context);
  dependencies.logProgress("joining");
  await registerNode(context, client);
  const extraTargets = [
    ...hostState.unhealthyComponents,
    ...(needsKubeletCredentials(context) ? ["kubelet" as const] : []),
  ];
  await applyWorkerFiles(context, client, files, {
    restartTargets: getRestartTargets(files, hostState, extraTargets),
    healthCheck: { shouldCheckAllPods: true },
  });
  const isReady = step.runOptions.shouldWaitForReady === true;
  await waitForNode(client, name, { version: kubeletVersion, isReady }, timeoutSeconds.join);
  if (hostState.isDirty) await uncordonNode(client, name);
  if (step.runOptions.replacedTargets) await waitForHealthGate(context);
}

export async function reconcileWorker(context: NodeReconcileContext): Promise<void> {
  const { hostState, step, dependencies } = context;
  using controlPlane = await connectToAnyControlPlane(dependencies, step.secrets.controlPlaneTargets!, (host) =>
    createAdminClient(host, step.spec.apiEndpoints),
  );
  const client = controlPlane.result;
  if (isJoining(step, hostState)) await joinWorker(context, client);
  else {
    const applyChange = (files: HostFile[], options: ApplyOptions): Promise<void> =>
      applyWorkerFiles(context, client, files, options);
    await updateNodeInPlace(context, { client, applyChange });
  }
  if (!step.runOptions.shouldWaitForReady) return;
  const timeoutSeconds = step.spec.timeoutSeconds.join;
  const request = { nodeNames: [step.spec.name], shouldCheckDns: true, timeoutSeconds };
  await verifyPodNetwork(client, request, dependencies.logProgress);
  await spreadDnsReplicas(client, dependencies.logProgress, timeoutSeconds);
}
