// Changes a node of a working cluster in place, and rolls the change back if it fails.
import type { EtcdApiClient } from "../../clients/etcd.ts";
import type { KubernetesClient } from "../../clients/kubernetes.ts";
import type { HostFile } from "../../config/node.ts";
import { RollbackError } from "../../host/errors.ts";
import { ETCD_MANIFEST, parseEtcdPod } from "../../policy/desired-files.ts";
import { isServerExpectedToAnswer } from "../../policy/local-health.ts";
import {
  diffNode,
  listUpdatedFiles,
  willChangeService,
  type NodeDiffInput,
  type NodeUpdate,
} from "../../policy/node-diff.ts";
import { listNamedComponents } from "../../policy/restarts.ts";
import { drainNode } from "../kubernetes/drain.ts";
import { runReleasingControllerLease } from "../kubernetes/lease.ts";
import {
  getHeartbeatTime,
  getNode,
  isNodeDrained,
  isNodeReady,
  NODES_PATH,
  uncordonNode,
  waitForNode,
  type KubernetesNode,
} from "../kubernetes/nodes.ts";
import type { NodeReconcileContext } from "./context.ts";
import { runHookAndDrain, runMaintenance, waitForHealthGate } from "./disruption.ts";
import { applyFiles, type ApplyOptions } from "./files.ts";
import { prepareMemberRestart } from "./membership.ts";
import { registerNode } from "./register.ts";

const KEPT_SNAPSHOT_COUNT = 3;

export interface UpdateOptions {
  /** Absent on a dedicated etcd host, and while no API server is up. */
  client?: KubernetesClient;
  /** Makes a client once the host is healthy, if there was none or a reboot has closed it. */
  createClient?: () => Promise<KubernetesClient | undefined>;
  /** Present if the host runs a member. It is not used after a reboot. */
  etcd?: EtcdApiClient;
  /** Replaces `applyFiles`, for a change that has more parts. */
  applyChange?: (files: HostFile[], options: ApplyOptions) => Promise<unknown>;
}

/** With "deferred", the host keeps its dirty mark, so that the next run finishes the step. */
export type ReconcileResult = "finished" | "deferred";

/** The decision that the preview showed, and the files that it is about. The host must not be joining. */
export function planUpdate(
  { step, hostState, certificateFiles }: NodeReconcileContext,
  clusterState: Pick<NodeDiffInput, "isNodeMissing" | "isNodeDrained"> = {},
): { diff: NodeUpdate; files: HostFile[] } {
  const diff = diffNode({ step, hostState, certificateFiles, ...clusterState });
  if (diff.kind !== "update") throw new Error(`${step.spec.name} cannot be updated, because it has not joined`);
  return { diff, files: [...listUpdatedFiles(step, hostState), ...certificateFiles] };
}

/**
 * A node that was not Ready is excused only if its host was intact, or if no node is Ready, as in a cluster with no
 * network plugin yet. Otherwise a failed run would weaken the check of the next one.
 */
async function isReadyRequired(
  { hostState }: NodeReconcileContext,
  client: KubernetesClient,
  previousNode: KubernetesNode | undefined,
): Promise<boolean> {
  if (isNodeReady(previousNode)) return true;
  if (previousNode && !hostState.isDirty && hostState.unhealthyComponents.length === 0) return false;
  return (await client.list<KubernetesNode>(NODES_PATH)).some(isNodeReady);
}

/** A member that does not answer, as when its certificates have expired, cannot give a snapshot. */
async function takeSnapshotIfHealthy(context: NodeReconcileContext, etcd: EtcdApiClient): Promise<void> {
  const { address, backupDirectory } = context.step.spec;
  const probe = await etcd.probeMember(address);
  if (probe.kind !== "healthy" && !isServerExpectedToAnswer(context.step, context.hostState, "etcd"))
    return context.dependencies.logProgress(`taking no snapshot, since this etcd member is unhealthy: ${probe.reason}`);
  context.dependencies.logProgress("taking an etcd snapshot");
  await context.host.client.takeSnapshot("before-change", backupDirectory!, KEPT_SNAPSHOT_COUNT);
}

const hasNewEtcdImage = ({ hostState }: NodeReconcileContext, files: HostFile[]): boolean =>
  !hostState.files[ETCD_MANIFEST]?.includes(String(parseEtcdPod(files).spec.containers[0]!.image));

/** `client` is absent if the API cannot be written to. */
async function applyWithRollback(
  context: NodeReconcileContext,
  { diff: { restartTargets }, files }: ReturnType<typeof planUpdate>,
  { client, etcd, applyChange }: UpdateOptions,
  hasNoSpaceAlarm: boolean,
): Promise<void> {
  const { host, hostState, step, dependencies } = context;
  const components = listNamedComponents(restartTargets);
  if (components.length > 0) dependencies.logProgress(`restarting ${components.join(", ")}`);
  const keepHealthyEtcd = etcd !== undefined && hasNewEtcdImage(context, files);
  const options = { restartTargets, healthCheck: { rollBackOnFailure: true, keepHealthyEtcd, hasNoSpaceAlarm } };
  const change = async (): Promise<void> => {
    await (applyChange ? applyChange(files, options) : applyFiles(context, hostState, files, options));
  };
  try {
    if (client && restartTargets.has("kube-controller-manager"))
      await runReleasingControllerLease(client, host.client, hostState.hostname, change);
    else await change();
  } catch (error) {
    if (client && error instanceof RollbackError && error.isHostHealthy) await uncordonNode(client, step.spec.name);
    throw error;
  }
}

export async function updateNodeInPlace(
  context: NodeReconcileContext,
  options: UpdateOptions,
): Promise<ReconcileResult> {
  const { hostState, step } = context;
  const { name, kubeletVersion, timeoutSeconds } = step.spec;
  const { client, etcd } = options;
  const [previousNode, hasNoSpaceAlarm = false] = await Promise.all([
    client && getNode(client, name),
    etcd?.hasNoSpaceAlarm(),
  ]);
  const isNodeMissing = client !== undefined && previousNode === undefined;
  const update = planUpdate(context, { isNodeMissing, isNodeDrained: isNodeDrained(previousNode) });
  const { restartTargets, willDrain, willMaintain, willUncordon, changes } = update.diff;
  const willStopEtcd = etcd !== undefined && (restartTargets.has("etcd") || willMaintain);
  const willRestartKubelet = restartTargets.has("kubelet") || restartTargets.has("containerd");

  if (willStopEtcd) await prepareMemberRestart(context, etcd);
  if (isNodeMissing && !hasNoSpaceAlarm) {
    // The new Node gets another pod CIDR, and no other node would have a route to the current addresses.
    await context.host.client.releasePodAddresses();
    await registerNode(context, client);
  }
  // The user's commands may stop containers, and so may whoever has asked for a drained node.
  const willContainersKeepRunning =
    !willMaintain &&
    !step.spec.nodeMetadata?.isDrained &&
    !restartTargets.has("containerd") &&
    !restartTargets.has("host");
  if (willDrain) await runHookAndDrain(context, client, willContainersKeepRunning);
  if (willStopEtcd && changes.some(({ file }) => file.path === ETCD_MANIFEST))
    await takeSnapshotIfHealthy(context, etcd);
  // Another member can have failed during the drain.
  if (willStopEtcd && willDrain) await prepareMemberRestart(context, etcd);
  // Read last, since the old kubelet reports until it stops.
  const previousHeartbeatTime =
    client && willRestartKubelet ? getHeartbeatTime(await getNode(client, name)) : undefined;
  await applyWithRollback(
    context,
    update,
    { ...options, client: hasNoSpaceAlarm ? undefined : client },
    hasNoSpaceAlarm,
  );
  if (willStopEtcd && willMaintain) await prepareMemberRestart(context, etcd);
  const bootId = willMaintain ? await runMaintenance(context) : undefined;

  // Under the alarm neither this step nor the kubelet can write. The cluster step clears it, and applies the metadata.
  if (!hasNoSpaceAlarm) {
    const currentClient = (bootId || !client) && options.createClient ? await options.createClient() : client;
    if (currentClient) {
      // No pod could be evicted while no API server was up.
      if (!client && step.spec.nodeMetadata?.isDrained)
        await drainNode(currentClient, name, step.spec.rollout.drain, context.dependencies.logProgress);
      const [isReady] = await Promise.all([
        isReadyRequired(context, currentClient, previousNode),
        registerNode(context, currentClient),
      ]);
      const expected = { version: kubeletVersion, isReady, bootId, previousHeartbeatTime };
      await waitForNode(currentClient, name, expected, timeoutSeconds.join);
      await uncordonNode(currentClient, name);
    }
  }
  // A run that failed at the gate has nothing left to change, and must still pass it.
  if (willDrain || willUncordon || hostState.isDirty || willChangeService(update.diff))
    await waitForHealthGate(context);
  const mayBeCordoned = hostState.isDirty && previousNode?.spec.unschedulable === true;
  return hasNoSpaceAlarm && (mayBeCordoned || willDrain || willUncordon) ? "deferred" : "finished";
}
