// What a node's reconcile step does. The plan shows it, and the step computes it again from a fresh host state.
import { COMPONENTS, findManifest, STATIC_PODS, type HostFile, type RestartTarget } from "../config/node.ts";
import type { EtcdFacts, HostState } from "../host/host-state.ts";
import type { ReconcileStep } from "../state/steps.ts";
import { diffHostCertificates, findKubeletReissueReason, listChangedCertificateReaders } from "./certificate-diff.ts";
import { listCertificatePaths, listDesiredFiles, setRunningMemberFlags, type DesiredStep } from "./desired-files.ts";
import {
  addDependentRestarts,
  computeFingerprint,
  isDrainRequiredBy,
  listChangedFiles,
  listDriftedPaths,
  listFileRestartTargets,
  listObsoletePaths,
  omitNeedlessRestart,
} from "./restarts.ts";

export { listDriftedPaths, type DesiredStep };

type AppliedStep = Pick<ReconcileStep, "spec" | "files" | "secrets">;
/** The plan passes `HostFacts`, which add the member list. */
type ObservedHost = HostState & { readonly etcd?: EtcdFacts };

export interface FileChange {
  /** Its `restartTargets` are empty if this change needs no restart. */
  file: HostFile;
  /** The content that it replaces, if known. It must not be shown if `wasSecret`. */
  previousContent?: string;
  wasSecret?: boolean;
  isDrifted: boolean;
}

export interface NodeJoin {
  kind: "join";
  reconcileReasons: string[];
}

export interface NodeUpdate {
  kind: "update";
  changes: FileChange[];
  removedPaths: string[];
  /** What is wrong or due on the host. Any of these makes the step run, even with unchanged inputs. */
  reconcileReasons: string[];
  restartTargets: Set<RestartTarget>;
  willDrain: boolean;
  willMaintain: boolean;
  /** The node is no longer `drained`. */
  willUncordon: boolean;
  hasExpiredCertificate: boolean;
  warning?: string;
}

export type NodeDiff = NodeJoin | NodeUpdate;

export interface NodeDiffInput {
  step: DesiredStep;
  /** If present, the desired state is compared with the host, since Pulumi's state can be older than the host. */
  hostState?: ObservedHost;
  /** The last step that ran on this machine. */
  appliedStep?: AppliedStep;
  /** The API server answered that the Node does not exist. */
  isNodeMissing?: boolean;
  /** Whether the Node is cordoned because of `drained`. Absent if it was not read. */
  isNodeDrained?: boolean;
  /** The leaf certificate files, which only the step has. */
  certificateFiles?: HostFile[];
}

const isSameFile = (file: HostFile, other: HostFile | undefined): boolean =>
  file.content === other?.content && file.mode === other.mode;

const indexFiles = (step: AppliedStep | undefined): Map<string, HostFile> =>
  new Map((step ? listDesiredFiles(step) : []).map((file) => [file.path, file]));

/** A preview has fingerprints only of the managed files. The step ignores the others too, so that both agree. */
function listHostChanges(files: HostFile[], hostState: HostState, appliedFiles: Map<string, HostFile>): FileChange[] {
  return files.flatMap((file) => {
    const recorded = hostState.recordedFingerprints.get(file.path);
    const current = hostState.fingerprints.get(file.path);
    const hostContent = hostState.files[file.path];
    if (recorded === undefined ? hostContent === file.content : current === computeFingerprint(file)) return [];
    const applied = appliedFiles.get(file.path);
    const isAsApplied = hostContent === undefined || hostContent === applied?.content;
    return {
      file: omitNeedlessRestart(file, hostContent),
      previousContent: hostContent ?? applied?.content,
      wasSecret: applied?.isSecret || (isAsApplied ? undefined : file.isSecret),
      isDrifted: recorded !== undefined && recorded !== current,
    };
  });
}

function listStateChanges(files: HostFile[], appliedFiles: Map<string, HostFile>): FileChange[] {
  return files.flatMap((file) => {
    const applied = appliedFiles.get(file.path);
    if (isSameFile(file, applied)) return [];
    return {
      file: omitNeedlessRestart(file, applied?.content),
      previousContent: applied?.content,
      wasSecret: applied?.isSecret,
      isDrifted: false,
    };
  });
}

function isRejoinRequired({ hasEtcdData, etcd }: ObservedHost, { spec }: Pick<AppliedStep, "spec">): boolean {
  const member = etcd?.members.find(({ address }) => address === spec.address);
  return spec.etcdDataDirectory !== undefined && (!hasEtcdData || member?.isLearner === true);
}

/** What is wrong with a host of the cluster, apart from its files and leaf certificates. */
export function listHostFaults(hostState: ObservedHost, step: Pick<AppliedStep, "spec" | "secrets">): string[] {
  const { isDirty, unhealthyComponents } = hostState;
  const kubeletReissueReason = findKubeletReissueReason(hostState, step);
  return [
    isDirty && "an earlier step did not finish",
    unhealthyComponents.length > 0 && `not healthy: ${unhealthyComponents.toSorted().join(", ")}`,
    kubeletReissueReason && `the kubelet gets a new certificate (${kubeletReissueReason})`,
    isRejoinRequired(hostState, step) && "its etcd member has to join again",
    ...(hostState.configurationDrift ?? []),
  ].filter((fault) => typeof fault === "string");
}

/** Whether the step stops the control plane to replace the member's data. It then neither drains nor maintains. */
function willReplaceEtcdData({ step, hostState }: NodeDiffInput): boolean {
  const { restore, shouldRollBackRestore } = step.runOptions;
  if (step.spec.etcdDataDirectory === undefined) return false;
  if (restore) return hostState?.restoreId !== restore.id;
  if (!hostState) return false;
  return (shouldRollBackRestore === true && hostState.isRestorePending) || isRejoinRequired(hostState, step);
}

function isMaintenanceDue({ step, hostState, appliedStep }: NodeDiffInput): boolean {
  const id = step.spec.rollout.maintenance?.id;
  if (id === undefined) return false;
  // A host that joins or is adopted records the current maintenance as completed.
  if (hostState) return hostState.isInitialized && !hostState.completedMaintenanceIds.includes(id);
  return appliedStep !== undefined && appliedStep.spec.rollout.maintenance?.id !== id;
}

/** What restarts for a reason other than a change of the desired files. */
function listRepairTargets(input: NodeDiffInput): RestartTarget[] {
  const { step, hostState, appliedStep, isNodeMissing, certificateFiles = [] } = input;
  const filterPresent = (...pods: Parameters<typeof findManifest>[1][]): RestartTarget[] =>
    pods.filter((pod) => findManifest(step.files, pod));
  const targets: RestartTarget[] = [];
  if (hostState) {
    targets.push(...hostState.unhealthyComponents);
    if (hostState.configurationDrift?.length) targets.push("host");
    targets.push(...listChangedFiles(certificateFiles, hostState).flatMap(({ restartTargets }) => restartTargets));
    if (findKubeletReissueReason(hostState, step)) targets.push("kubelet");
  }
  if (appliedStep) targets.push(...listChangedCertificateReaders(step, appliedStep, hostState !== undefined));
  // A kubelet registers only when it starts, and does not retry a static pod that it rejected for lack of capacity.
  if (isNodeMissing) targets.push("kubelet", ...filterPresent("haproxy"));
  if (step.runOptions.isAfterRestore) targets.push("kubelet");
  if (willReplaceEtcdData(input)) targets.push("kubelet", ...filterPresent("etcd", ...COMPONENTS));
  return targets;
}

/** The desired files of a host that stays in its cluster, with the bootstrap flags that its etcd member should have. */
export function listUpdatedFiles(step: DesiredStep, hostState: HostState): HostFile[] {
  const files = listDesiredFiles(step);
  if (step.spec.etcdDataDirectory === undefined) return files;
  const willRestartEtcd = (candidates: HostFile[]): boolean =>
    listHostChanges(candidates, hostState, new Map()).some(({ file }) => file.restartTargets.includes("etcd")) ||
    diffHostCertificates(step, hostState).restartTargets.includes("etcd");
  return setRunningMemberFlags(files, step.spec, hostState, willRestartEtcd);
}

/** The reasons that the inputs of the step do not show: drift, and a host that is ahead of or behind Pulumi's state. */
function listFileReasons(
  { step, appliedStep }: NodeDiffInput,
  hostState: HostState,
  changes: FileChange[],
  removedPaths: string[],
): string[] {
  const driftedPaths = listDriftedPaths(hostState);
  const reasons = driftedPaths.map(
    (path) => `${path} was ${hostState.fingerprints.has(path) ? "edited" : "deleted"} on the host`,
  );
  if (!appliedStep || changes.length + removedPaths.length === 0) return reasons;
  const [desiredFiles, appliedFiles] = [indexFiles(step), indexFiles(appliedStep)];
  const appliedPaths = new Set([...appliedFiles.keys(), ...listCertificatePaths(appliedStep)]);
  const differingPaths = [
    ...changes
      .map(({ file }) => file.path)
      .filter((path) => isSameFile(desiredFiles.get(path)!, appliedFiles.get(path))),
    ...removedPaths.filter((path) => !appliedPaths.has(path)),
  ].filter((path) => !driftedPaths.includes(path));
  return [...reasons, ...differingPaths.map((path) => `${path} is not up to date on the host`)];
}

function diffUpdate(input: NodeDiffInput): NodeUpdate {
  const { step, hostState, appliedStep, isNodeMissing } = input;
  const { spec, runOptions } = step;
  const appliedFiles = indexFiles(appliedStep);
  const files = hostState ? listUpdatedFiles(step, hostState) : listDesiredFiles(step);
  const desiredPaths = [...files.map(({ path }) => path), ...listCertificatePaths(step)];
  const changes = hostState ? listHostChanges(files, hostState, appliedFiles) : listStateChanges(files, appliedFiles);
  const removedPaths = hostState
    ? listObsoletePaths(desiredPaths, hostState)
    : [...appliedFiles.keys()].filter((path) => !desiredPaths.includes(path));
  const changedFiles = changes.map(({ file }) => file);
  const certificates = hostState && diffHostCertificates(step, hostState);
  const restartTargets = [
    ...listFileRestartTargets(changedFiles, removedPaths),
    ...(certificates?.restartTargets ?? []),
    ...listRepairTargets(input),
  ];
  const isInPlace = !runOptions.restore && !willReplaceEtcdData(input);
  const willMaintain = isInPlace && isMaintenanceDue(input);
  const shouldBeDrained = spec.nodeMetadata?.isDrained === true;
  const wasDrained = appliedStep?.spec.nodeMetadata?.isDrained === true;
  // A snapshot can be older than the drain.
  const isDrained = input.isNodeDrained ?? (wasDrained && !runOptions.isAfterRestore);
  const isDrainDue = isInPlace && shouldBeDrained && !isDrained;
  // Adoption rewrites all of a node's files, so there only another version of the kubelet needs a drain.
  const isDisruptive =
    hostState && (hostState.clusterId !== spec.clusterId || !hostState.isInitialized)
      ? hostState.kubeletVersion !== spec.kubeletVersion
      : changedFiles.some(isDrainRequiredBy);
  return {
    kind: "update",
    changes,
    removedPaths,
    reconcileReasons: [
      ...(hostState
        ? [...listFileReasons(input, hostState, changes, removedPaths), ...listHostFaults(hostState, step)]
        : []),
      ...(certificates?.reconcileReasons ?? []),
      isNodeMissing && "its Node object is missing",
      hostState?.areScriptsCurrent === false && "the library's scripts on the host are outdated",
      runOptions.shouldRollBackRestore && hostState?.isRestorePending && "an unfinished restore is rolled back",
      isDrainDue && wasDrained && "it is `drained`, and its Node may be schedulable",
      willMaintain && `maintenance ${spec.rollout.maintenance!.id} is due`,
    ].filter((reason) => typeof reason === "string"),
    restartTargets: addDependentRestarts(restartTargets, files),
    willDrain: spec.role !== "etcd" && isInPlace && (willMaintain || isDisruptive || isDrainDue),
    willMaintain,
    willUncordon: isInPlace && isDrained && !shouldBeDrained,
    hasExpiredCertificate: certificates?.hasExpiredCertificate ?? false,
    warning: certificates?.warning,
  };
}

/** Whether a static pod restarts or the host's configuration changes, which can disrupt a node that is not drained. */
export const willChangeService = ({ restartTargets }: NodeUpdate): boolean =>
  [...STATIC_PODS, "host" as const].some((target) => restartTargets.has(target));

/** Whether the host has yet to become a node of the cluster. `diffNode` returns a join for exactly these hosts. */
export const isJoining = ({ spec, runOptions }: DesiredStep, hostState: HostState): boolean =>
  !runOptions.isAdopting && (hostState.clusterId !== spec.clusterId || !hostState.isInitialized);

export function diffNode(input: NodeDiffInput): NodeDiff {
  const { step, hostState, appliedStep } = input;
  const willJoin = hostState ? isJoining(step, hostState) : !appliedStep && !step.runOptions.isAdopting;
  if (!willJoin) return diffUpdate(input);
  if (!hostState || !appliedStep) return { kind: "join", reconcileReasons: [] };
  if (hostState.clusterId !== step.spec.clusterId)
    return { kind: "join", reconcileReasons: ["the host has been wiped"] };
  // The step has run, and the cluster has not had quorum since.
  return { kind: "join", reconcileReasons: diffUpdate(input).reconcileReasons };
}
