// What a change to a host's files restarts, and whether it needs a drain.
import { isDeepStrictEqual } from "node:util";
import { isHostConfigurationPath } from "../config/host-configuration.ts";
import { findManifest, STATIC_PODS, type HostFile, type RestartTarget } from "../config/node.ts";
import { getKubeconfigPath, getManifestPath, MANIFESTS_DIR, PKI_DIR } from "../config/paths.ts";
import type { HostState } from "../host/host-state.ts";
import { computeSha256 } from "../util/hash.ts";
import { parseManifest } from "./manifests.ts";

/** The part of a host's state that describes its files. */
export type FileState = Pick<HostState, "files" | "fingerprints" | "recordedFingerprints">;

/** A file's fingerprint, in the format that the host's scripts print. */
export const computeFingerprint = ({ mode, content }: HostFile): string =>
  mode === "link" ? `link:${content}` : `${Number(mode)}:${computeSha256(content)}`;

export const listChangedFiles = (files: HostFile[], { fingerprints }: FileState): HostFile[] =>
  files.filter((file) => fingerprints.get(file.path) !== computeFingerprint(file));

/** The managed files that are not in `desiredPaths`. */
export function listObsoletePaths(desiredPaths: string[], { recordedFingerprints }: FileState): string[] {
  const desired = new Set(desiredPaths);
  return [...recordedFingerprints.keys()].filter((path) => !desired.has(path));
}

/** The managed files that have been edited or deleted since the library last wrote them. */
export const listDriftedPaths = ({ recordedFingerprints, fingerprints }: FileState): string[] =>
  [...recordedFingerprints].filter(([path, recorded]) => fingerprints.get(path) !== recorded).map(([path]) => path);

/** A manifest that differs from `previousContent` only in its formatting is rewritten without a restart. */
export function omitNeedlessRestart(file: HostFile, previousContent: string | undefined): HostFile {
  const isEquivalent =
    file.path.startsWith(MANIFESTS_DIR) &&
    previousContent !== undefined &&
    isDeepStrictEqual(parseManifest(previousContent), parseManifest(file.content));
  return isEquivalent ? { ...file, restartTargets: [] } : file;
}

/** What reads `changedFiles`, and the static pods whose manifests are in `removedPaths`. */
export const listFileRestartTargets = (changedFiles: HostFile[], removedPaths: string[]): RestartTarget[] => [
  ...changedFiles.flatMap(({ restartTargets }) => restartTargets),
  ...STATIC_PODS.filter((pod) => removedPaths.includes(getManifestPath(pod))),
  ...(removedPaths.some(isHostConfigurationPath) ? (["host"] as const) : []),
];

/** Adds the components that must restart together with `restartTargets`, on a host that has `files`. */
export function addDependentRestarts(restartTargets: Iterable<RestartTarget>, files: HostFile[]): Set<RestartTarget> {
  const allTargets = new Set(restartTargets);
  // An API server keeps accepting requests while its etcd member is down, and they stall. That includes the
  // kubelet's deletion of the old mirror pod, which must end before the kubelet starts the new member.
  if (allTargets.has("etcd") && findManifest(files, "kube-apiserver")) allTargets.add("kube-apiserver");
  // The virtual IP moves to another host before the API server behind it stops.
  if (allTargets.has("kube-apiserver") && findManifest(files, "kube-vip")) allTargets.add("kube-vip");
  return allTargets;
}

/** What restarts when a host goes from `fileState` to `files`. `fileState` must have a fingerprint of each that exists. */
export function getFileRestartTargets(files: HostFile[], fileState: FileState): Set<RestartTarget> {
  const changedFiles = listChangedFiles(files, fileState).map((file) =>
    omitNeedlessRestart(file, fileState.files[file.path]),
  );
  const removedPaths = listObsoletePaths(
    files.map(({ path }) => path),
    fileState,
  );
  return addDependentRestarts(listFileRestartTargets(changedFiles, removedPaths), files);
}

/** A new kubelet or runtime needs a drain, and so do new settings of theirs. New credentials do not. */
export const isDrainRequiredBy = ({ path, restartTargets }: HostFile): boolean =>
  (restartTargets.includes("kubelet") || restartTargets.includes("containerd")) &&
  !path.startsWith(PKI_DIR) &&
  path !== getKubeconfigPath("kubelet");

/** The restart targets that users know by name. */
export const listNamedComponents = (restartTargets: ReadonlySet<RestartTarget>): RestartTarget[] =>
  [...restartTargets].filter((target) => !["services", "balancer", "host"].includes(target)).sort();
