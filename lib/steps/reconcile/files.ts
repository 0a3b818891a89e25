// Applies a set of files to the host.
import { findManifest, STATIC_PODS, type HostFile, type RestartTarget, type StaticPod } from "../../config/node.ts";
import { MANIFESTS_DIR } from "../../config/paths.ts";
import {
  addDependentRestarts,
  computeFingerprint,
  getFileRestartTargets,
  listChangedFiles,
  listObsoletePaths,
  type FileState,
} from "../../policy/restarts.ts";
import type { NodeReconcileContext } from "./context.ts";

export interface ApplyOptions {
  /** Exactly what restarts. By default, the readers of the files that change. */
  restartTargets?: ReadonlySet<RestartTarget>;
  /** Without it the call does not wait for health, and nothing is rolled back. */
  healthCheck?: {
    /** By default only the pods that restart are checked. */
    shouldCheckAllPods?: boolean;
    rollBackOnFailure?: boolean;
    keepHealthyEtcd?: boolean;
    /** The API server is not checked: it must write to etcd before it is ready. */
    hasNoSpaceAlarm?: boolean;
  };
}

/** The API server is not healthy before etcd is. */
const HEALTH_CHECK_ORDER: StaticPod[] = ["etcd", ...STATIC_PODS.filter((pod) => pod !== "etcd")];

export const isInManifestsDirectory = ({ path }: HostFile): boolean => path.startsWith(MANIFESTS_DIR);

/** `fileState` after something other than `applyFiles` has deleted or rewritten `path`. */
export function omitFingerprint(fileState: FileState, path: string): FileState {
  const { [path]: _content, ...files } = fileState.files;
  const fingerprints = new Map([...fileState.fingerprints].filter(([otherPath]) => otherPath !== path));
  return { files, fingerprints, recordedFingerprints: fileState.recordedFingerprints };
}

/** The readers of the files that change, with `extraTargets` and all that restarts along with them. */
export const getRestartTargets = (
  files: HostFile[],
  fileState: FileState,
  extraTargets: readonly RestartTarget[],
): Set<RestartTarget> => addDependentRestarts([...getFileRestartTargets(files, fileState), ...extraTargets], files);

/** Makes `files` the managed files of a host that has `fileState`. Returns the resulting state, which saves reading it. */
export async function applyFiles(
  { host, step }: NodeReconcileContext,
  fileState: FileState,
  files: HostFile[],
  { restartTargets = getFileRestartTargets(files, fileState), healthCheck }: ApplyOptions = {},
): Promise<FileState> {
  const managedPaths = files.map(({ path }) => path);
  const removedPaths = listObsoletePaths(managedPaths, fileState);
  // A running kubelet acts on a manifest at once, so manifests are written last.
  const changedFiles = listChangedFiles(files, fileState).toSorted(
    (a, b) => Number(isInManifestsDirectory(a)) - Number(isInManifestsDirectory(b)),
  );
  await host.client.applyFiles({
    changedFiles,
    removedPaths,
    managedPaths,
    restartTargets: [...restartTargets],
    healthCheck: healthCheck && {
      pods: HEALTH_CHECK_ORDER.filter(
        (pod) =>
          findManifest(files, pod) &&
          (healthCheck.shouldCheckAllPods || restartTargets.has(pod)) &&
          !(healthCheck.hasNoSpaceAlarm && pod === "kube-apiserver"),
      ),
      timeoutSeconds: Math.ceil(step.spec.timeoutSeconds.component),
      rollBackOnFailure: healthCheck.rollBackOnFailure === true,
      keepHealthyEtcd: healthCheck.keepHealthyEtcd,
    },
  });
  const remaining = removedPaths.reduce(omitFingerprint, fileState);
  const recordedFingerprints = new Map(files.map((file) => [file.path, computeFingerprint(file)]));
  return {
    files: { ...remaining.files, ...Object.fromEntries(changedFiles.map(({ path, content }) => [path, content])) },
    fingerprints: new Map([...remaining.fingerprints, ...recordedFingerprints]),
    recordedFingerprints,
  };
}
