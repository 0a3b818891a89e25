// Reconciles a control plane, or a host of a dedicated etcd cluster.
import { describeProbes, type EtcdApiClient } from "../../clients/etcd.ts";
import type { HostFile } from "../../config/node.ts";
import { HostError } from "../../host/errors.ts";
import { setEtcdBootstrapFlags } from "../../policy/desired-files.ts";
import { decideEtcdAction, type EtcdAction, type EtcdObservation } from "../../policy/etcd-action.ts";
import { isServerExpectedToAnswer } from "../../policy/local-health.ts";
import { isJoining, listUpdatedFiles } from "../../policy/node-diff.ts";
import type { FileState } from "../../policy/restarts.ts";
import { uncordonNode, waitForNode } from "../kubernetes/nodes.ts";
import { createEtcdClient, findKubernetesClient } from "./clients.ts";
import { listAllFiles, type NodeReconcileContext } from "./context.ts";
import { applyFiles, getRestartTargets } from "./files.ts";
import { ensureKubeletCredentials } from "./kubelet-credentials.ts";
import { joinEtcdCluster, readHasEtcdData, startEtcdAlone } from "./membership.ts";
import { registerNode } from "./register.ts";
import { restoreMember } from "./restore.ts";
import { planUpdate, updateNodeInPlace, type ReconcileResult } from "./update.ts";

/** The desired files of a host whose etcd member, if it has one, keeps its data. */
const listCurrentFiles = ({ step, hostState, certificateFiles }: NodeReconcileContext): HostFile[] => [
  ...listUpdatedFiles(step, hostState),
  ...certificateFiles,
];

/** Waits for nothing, because no member is healthy until enough of its peers have started too. */
async function startWithoutWaiting(context: NodeReconcileContext): Promise<void> {
  const { step, hostState, dependencies } = context;
  const restartTargets = isJoining(step, hostState) ? undefined : planUpdate(context).diff.restartTargets;
  dependencies.logProgress("starting");
  await applyFiles(context, hostState, listCurrentFiles(context), { restartTargets });
}

async function initEtcdCluster(context: NodeReconcileContext, initialCluster: string): Promise<void> {
  const allFiles = listAllFiles(context);
  await context.host.client.recordInitialCluster(initialCluster);
  let files = setEtcdBootstrapFlags(allFiles, { initialCluster, state: "new" });
  let fileState: FileState = context.hostState;
  if (!initialCluster.includes(",")) {
    // A single member must not keep these flags: if it lost its data, it would start a second cluster.
    fileState = await startEtcdAlone(context, fileState, files, "/readyz");
    files = setEtcdBootstrapFlags(allFiles, { initialCluster, state: "existing" });
  }
  context.dependencies.logProgress("starting");
  await applyFiles(context, fileState, files);
}

/** Starts the components of a host whose etcd member, if it has one, is a voter by now. */
async function joinControlPlane(context: NodeReconcileContext, fileState: FileState, files: HostFile[]): Promise<void> {
  const { step, hostState, dependencies } = context;
  const { name, role, kubeletVersion, timeoutSeconds } = step.spec;
  const client = role === "etcd" ? undefined : await findKubernetesClient(context, false);
  if (client) await registerNode(context, client);
  dependencies.logProgress("starting the control plane");
  // After a failed attempt the files are in place, and the components that they broke must not go unchecked.
  const unhealthyComponents = hostState.unhealthyComponents.filter((component) => component !== "etcd");
  await applyFiles(context, fileState, files, {
    restartTargets: getRestartTargets(files, fileState, unhealthyComponents),
    healthCheck: { shouldCheckAllPods: true },
  });
  if (role === "etcd") return;
  const readyClient = client ?? (await findKubernetesClient(context, true))!;
  if (!client) await registerNode(context, readyClient);
  await waitForNode(readyClient, name, { version: kubeletVersion, isReady: false }, timeoutSeconds.join);
  await uncordonNode(readyClient, name);
}

async function joinOrUpdate(context: NodeReconcileContext, etcd?: EtcdApiClient): Promise<ReconcileResult> {
  const { step, hostState } = context;
  if (isJoining(step, hostState)) {
    await ensureKubeletCredentials(context);
    await joinControlPlane(context, hostState, listCurrentFiles(context));
    return "finished";
  }
  if (step.spec.role === "etcd") return updateNodeInPlace(context, { etcd });
  return updateNodeInPlace(context, {
    etcd,
    client: await findKubernetesClient(context, isServerExpectedToAnswer(step, hostState, "kube-apiserver")),
    createClient: () => findKubernetesClient(context, true),
    applyChange: async (files, options) => {
      await ensureKubeletCredentials(context);
      await applyFiles(context, hostState, files, options);
    },
  });
}

async function observeEtcd(etcd: EtcdApiClient): Promise<EtcdObservation> {
  const result = await etcd.findQuorum();
  return result.kind === "quorum"
    ? { kind: "quorum", members: await etcd.listMembers() }
    : { kind: "no-quorum", cause: describeProbes(result.probes) };
}

async function findEtcdAction(context: NodeReconcileContext, etcd: EtcdApiClient): Promise<EtcdAction> {
  const { step, hostState } = context;
  if (step.runOptions.restore) return decideEtcdAction({ step, hostState });
  const observation = await observeEtcd(etcd);
  const hasEtcdData = await readHasEtcdData(context);
  return decideEtcdAction({ step, hostState: { ...hostState, hasEtcdData }, etcd: observation });
}

async function reconcileWithExternalEtcd(context: NodeReconcileContext): Promise<ReconcileResult> {
  if (context.step.runOptions.initialCluster === undefined || context.hostState.isInitialized)
    return joinOrUpdate(context);
  await ensureKubeletCredentials(context);
  await startWithoutWaiting(context);
  return "finished";
}

export async function reconcileControlPlane(context: NodeReconcileContext): Promise<ReconcileResult> {
  if (!context.step.spec.etcdAddresses) return reconcileWithExternalEtcd(context);
  const etcd = await createEtcdClient(context);
  const action = await findEtcdAction(context, etcd);
  if (action.kind === "fail") throw new HostError(context.host.client, action.message);
  if (action.kind === "update") return joinOrUpdate(context, etcd);
  await ensureKubeletCredentials(context);
  switch (action.kind) {
    case "init":
      await initEtcdCluster(context, action.initialCluster);
      break;
    case "restore":
      await restoreMember(context, action.restore, action.initialCluster);
      break;
    case "start":
      await startWithoutWaiting(context);
      break;
    case "join": {
      const { fileState, files } = await joinEtcdCluster(context, etcd);
      await joinControlPlane(context, fileState, files);
      break;
    }
  }
  return "finished";
}
