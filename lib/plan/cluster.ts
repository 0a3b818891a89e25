// The whole plan for one run, with the errors that reject it.
import { getImages } from "../config/artifacts.ts";
import { willNodesBecomeReady } from "../config/defaults.ts";
import { getApiEndpoint, getExternalEndpoint, type Endpoint } from "../config/endpoints.ts";
import { renderCaBundle } from "../pki/cluster-keys.ts";
import { willAdopt } from "../policy/adoption.ts";
import { planEtcdUpkeep } from "../policy/etcd-quota.ts";
import {
  isClusterInitialized,
  planMembership,
  validateDepartureDuringRotation,
  validateEtcdQuorum,
} from "../policy/membership.ts";
import { listOverlayWarnings } from "../policy/overlay-warnings.ts";
import { isAbsent, type ObservedNode, type PlanInput } from "../policy/plan-input.ts";
import {
  decideRestore,
  formatInitialCluster,
  getMemberRestoreId,
  type RestoreDecision,
} from "../policy/restore-state.ts";
import { validateRestoreImage } from "../policy/restore.ts";
import { getAcceptedKeys, planRotation } from "../policy/rotation.ts";
import { validateTransition } from "../policy/version-skew.ts";
import { listSelfHostingWarnings, renderSelfHostedObjects } from "../render/self-hosting/index.ts";
import type { BackupStep, RestoreCleanup } from "../state/backup.ts";
import type { ClusterStep, ReadyStep, ReconcileOptions, SnapshotStep } from "../state/steps.ts";
import type { ClusterStash } from "../state/stored-cluster.ts";
import type { Diagnostic } from "../util/errors.ts";
import { formatNameList } from "../util/name-list.ts";
import { planBackupStep, renderBackupFiles } from "./backup.ts";
import { planClusterStash } from "./cluster-stash.ts";
import { listClusterObjects, planClusterStep, planReadyStep, planSnapshotStep } from "./cluster-steps.ts";
import type { PlannedStep } from "./diff-step.ts";
import { planNode, type NodePlan } from "./node.ts";
import { describeRestoreSource, listStaleNodes, type PlannedSource } from "./restore-source.ts";

export interface ClusterPlan {
  input: PlanInput;
  stash: ClusterStash;
  endpoint: Endpoint;
  /** Whether the control planes start at the same time, since none can be healthy before the others have started. */
  startsTogether: boolean;
  isRestoring: boolean;
  /** In the order in which they change. */
  controlPlanes: NodePlan[];
  workers: NodePlan[];
  clusterStep: PlannedStep<ClusterStep>;
  readyStep: PlannedStep<ReadyStep>;
  snapshotStep?: PlannedStep<SnapshotStep>;
  backupStep?: PlannedStep<BackupStep>;
  /** etcd has a NOSPACE alarm that this run cannot clear, so the cluster step fails if it runs. */
  isAlarmKept: boolean;
  errors: Diagnostic[];
  warnings: string[];
}

/** The certificates that clients trust: those of the cluster's CA, or of a dedicated etcd's. */
export function getCaBundle({ input: { keyring, keyVersions } }: ClusterPlan): string {
  const { ca, etcdCa } = getAcceptedKeys(keyring, keyVersions);
  return renderCaBundle(ca ?? etcdCa);
}

function validateRestore(input: PlanInput): Diagnostic[] {
  const { config, keyVersions, controlPlanes, stored } = input;
  const paused = controlPlanes.find(({ node }) => node.paused);
  const isRotating = Object.entries(keyVersions).some(
    ([name, [signer]]) =>
      stored.keyring.some((entry) => entry.name === name) &&
      !stored.keyring.some((entry) => entry.name === name && entry.version === signer),
  );
  const messages = [
    keyVersions.ca &&
      stored.keyring.length === 0 &&
      config.restore!.identity === undefined &&
      "this stack is new, so it lacks the keys of the snapshot's cluster. Restore in the stack that took the snapshot, or use an archive with restore.identity.",
    config.etcd?.external && "etcd is external. Restore it where it runs.",
    // A new cluster starts with both versions, so an archive from before a rotation restores with an unchanged program.
    isRotating && isClusterInitialized(input) && "a rotation cannot be part of the same pulumi up. Restore first.",
    paused && `${paused.node.name} is paused, and every member must take part. Unpause or remove it.`,
  ];
  return [
    ...messages.flatMap((message) => (message ? [{ path: "restore", message }] : [])),
    ...validateRestoreImage(getImages(config).etcd),
  ];
}

/** Repairs come first, since etcd admits a new member only among healthy ones. Joins follow, and add to the quorum. */
function getRolloutRank({ observed: { facts }, diff, reconcileStep }: NodePlan): number {
  const { spec, runOptions } = reconcileStep?.step ?? {};
  const needsRepair = diff?.kind === "update" && (!!facts?.unhealthyComponents.length || diff.hasExpiredCertificate);
  if (runOptions?.initialCluster !== undefined || needsRepair) return 0;
  if (diff?.kind === "join" || (spec?.etcdDataDirectory && facts?.hasEtcdData === false)) return 1;
  return facts?.isDirty ? 2 : 3;
}

/** `isLate` is for a worker that the cluster's ready step does not wait for. */
export function planWorker(
  { input, isRestoring }: Pick<ClusterPlan, "input" | "isRestoring">,
  worker: ObservedNode,
  isLate = false,
): NodePlan {
  return planNode(input, worker, {
    isAdopting: willAdopt(input, worker) || undefined,
    isAfterRestore: isRestoring || undefined,
    shouldWaitForReady: (isLate && willNodesBecomeReady(input.config)) || undefined,
  });
}

function planControlPlanes(
  input: PlanInput,
  { kind }: RestoreDecision,
  stash: ClusterStash,
  source: PlannedSource | undefined,
): NodePlan[] {
  const { config, controlPlanes } = input;
  const getMembershipOptions = planMembership(input);
  const getOptions = (observed: ObservedNode): ReconcileOptions => {
    if (kind !== "restore") {
      const shouldRollBackRestore = (kind === "roll-back" && observed.facts?.isRestorePending) || undefined;
      return { ...getMembershipOptions(observed), shouldRollBackRestore };
    }
    const { requestedAtSeconds } = stash.restore!;
    const from = source?.pinned.location ?? config.restore!.from;
    return {
      initialCluster: formatInitialCluster(config, controlPlanes),
      restore: { id: getMemberRestoreId(input), from, requestedAtSeconds, sha256: source?.summary?.sha256 },
      restoreAccess: source?.access,
    };
  };
  return controlPlanes
    .map((observed) => planNode(input, observed, getOptions(observed)))
    .sort((a, b) => getRolloutRank(a) - getRolloutRank(b));
}

function validateMembers(input: PlanInput, restore: RestoreDecision, plans: NodePlan[]): Diagnostic[] {
  if (restore.kind === "fail") return [{ path: "restore", message: restore.message }];
  if (restore.kind === "restore") return validateRestore(input);
  if (restore.kind === "roll-back") {
    const message = "an unfinished restore must be rolled back on every member. Bring this one back, or set `restore`.";
    return input.controlPlanes.filter(isAbsent).map(({ node }) => ({ path: node.name, message }));
  }
  const restarting = plans.filter(
    ({ diff }) => diff?.kind === "update" && (diff.restartTargets.has("etcd") || diff.willMaintain),
  );
  const restartingHosts = restarting.map(({ observed }) => observed);
  return [...validateEtcdQuorum(input, restartingHosts), ...validateDepartureDuringRotation(input)];
}

function listRestoreWarnings(
  input: PlanInput,
  source: PlannedSource | undefined,
  { staleNodes }: RestoreCleanup,
): string[] {
  const goneNames = staleNodes.flatMap(({ name, isReplaced }) => (isReplaced ? [] : [name]));
  const description = describeRestoreSource(input, source);
  return [
    isClusterInitialized(input)
      ? `etcd's data will be replaced with ${description}. Later writes are lost to the cluster, and kept on each host`
      : `the cluster will be restored from ${description}`,
    ...(goneNames.length > 0
      ? [`the stack does not list ${formatNameList(goneNames)}. Each such Node is removed unless its kubelet answers`]
      : []),
  ];
}

function listMemberWarnings({ config, controlPlanes: { length } }: PlanInput, { kind }: RestoreDecision): string[] {
  return [
    kind === "roll-back" && "an unfinished restore is no longer requested, so etcd's previous data will be put back",
    !config.etcd?.external && length % 2 === 0 && `etcd: ${length} members survive no more failures than ${length - 1}`,
  ].filter((warning) => typeof warning === "string");
}

/** In `keyring` the signers come first. `source` is what the run restores, if it has been read. */
export async function planCluster(
  partialInput: Omit<PlanInput, "keyVersions">,
  source?: PlannedSource,
): Promise<ClusterPlan> {
  const { config } = partialInput;
  const restore = decideRestore(partialInput);
  const isRestoring = restore.kind === "restore";
  const rotation = planRotation(partialInput, isRestoring);
  const rotatedInput = { ...partialInput, keyVersions: rotation.keyVersions, keyring: rotation.keyring };
  const stash = await planClusterStash(rotatedInput, isRestoring, source);
  const input = { ...rotatedInput, backupFiles: renderBackupFiles(rotatedInput, stash) };
  const kubeconfigNode = input.controlPlanes.find(({ node }) => node.name === stash.kubeconfigNodeName)!.node;
  const endpoint = getExternalEndpoint(config, getApiEndpoint(kubeconfigNode));
  const controlPlanes = planControlPlanes(input, restore, stash, source);
  const workers = input.workers.map((worker) => planWorker({ input, isRestoring }, worker));
  const reconcileSteps = controlPlanes.flatMap(({ reconcileStep }) => reconcileStep?.step ?? []);
  const objects = [
    ...listClusterObjects(input, endpoint, stash),
    ...reconcileSteps.flatMap(({ spec, files }) => renderSelfHostedObjects(config, spec.name, files)),
  ];
  // A restore replaces the database, and clears its alarm.
  const upkeep = isRestoring ? undefined : planEtcdUpkeep(input, reconcileSteps[0]?.files ?? []);
  const restoreCleanup = isRestoring
    ? { requestedAtSeconds: stash.restore!.requestedAtSeconds, staleNodes: listStaleNodes(input, source) }
    : undefined;
  const clusterStep = planClusterStep(input, { objects, controlPlanes, workers, restoreCleanup, upkeep });
  const nodes = [...controlPlanes, ...workers];
  return {
    input,
    stash,
    endpoint,
    isRestoring,
    controlPlanes,
    workers,
    clusterStep,
    startsTogether: isRestoring || !isClusterInitialized(input),
    readyStep: planReadyStep(input, objects, clusterStep.step, nodes),
    snapshotStep: planSnapshotStep(input),
    backupStep: planBackupStep(input),
    isAlarmKept: upkeep?.alarm === "keep",
    errors: [
      ...validateTransition(input),
      ...validateMembers(input, restore, controlPlanes),
      ...nodes.flatMap(({ errors }) => errors),
    ],
    warnings: [
      ...(restoreCleanup ? listRestoreWarnings(input, source, restoreCleanup) : []),
      ...listMemberWarnings(input, restore),
      ...(upkeep?.warnings ?? []),
      ...rotation.warnings,
      ...listOverlayWarnings(input),
      ...listSelfHostingWarnings(config),
    ],
  };
}
