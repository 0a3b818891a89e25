// Replaces a member's data with a snapshot, in two phases. No member stops until all have unpacked the snapshot.
import { ETCD_MANIFEST, setEtcdBootstrapFlags } from "../../policy/desired-files.ts";
import type { FileState } from "../../policy/restarts.ts";
import type { Restore } from "../../state/steps.ts";
import { listAllFiles, type NodeReconcileContext } from "./context.ts";
import { applyFiles, isInManifestsDirectory, omitFingerprint } from "./files.ts";
import { renderRestorePod } from "./restore-pods.ts";
import { streamSnapshot } from "./restore-source.ts";

/** Sends the snapshot and unpacks it beside the member's data. A running control plane keeps running. */
export async function stageSnapshot(context: NodeReconcileContext, restore: Restore): Promise<FileState> {
  const { host, hostState, step, dependencies } = context;
  let fileState: FileState = hostState;
  // The pod needs a configured kubelet.
  if (hostState.recordedFingerprints.size === 0) {
    const files = listAllFiles(context).filter((file) => !isInManifestsDirectory(file));
    fileState = await applyFiles(context, fileState, files);
  }
  dependencies.logProgress("sending and unpacking the snapshot");
  await streamSnapshot(step, dependencies, (snapshot, sha256) =>
    host.client.stageRestore({
      restoreId: restore.id,
      etcdDataDirectory: step.spec.etcdDataDirectory!,
      snapshot,
      sha256,
      podManifest: renderRestorePod(step, restore),
    }),
  );
  return fileState;
}

/** Waits for nothing, since no member is healthy before its peers start. The cluster step confirms or rolls back. */
export async function restoreMember(
  context: NodeReconcileContext,
  restore: Restore,
  initialCluster: string,
): Promise<void> {
  const { host, hostState, step, dependencies } = context;
  let fileState: FileState = hostState;
  if (hostState.restoreId !== restore.id) {
    // A rollback uses up the staged data, and Pulumi does not repeat a staging step whose inputs are unchanged.
    if (hostState.stagedRestoreId !== restore.id) fileState = await stageSnapshot(context, restore);
    const savedDirectory = await host.client.commitRestore(restore.id, step.spec.etcdDataDirectory!);
    if (savedDirectory) dependencies.logProgress(`the data that the snapshot replaces is kept in ${savedDirectory}`);
    fileState = omitFingerprint(fileState, ETCD_MANIFEST);
  }
  dependencies.logProgress("starting");
  const files = setEtcdBootstrapFlags(listAllFiles(context), { initialCluster, state: "existing" });
  await applyFiles(context, fileState, files);
}
