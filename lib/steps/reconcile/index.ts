// Brings one host to its desired state. A step can be killed at any point and run again.
import { getEarliestExpiry } from "../../pki/certificates.ts";
import { parseKubeconfigCredentials } from "../../pki/kubeconfig.ts";
import { isJoining } from "../../policy/node-diff.ts";
import type { ReconcileStep } from "../../state/steps.ts";
import type { StepDependencies } from "../dependencies.ts";
import { beginReconcile, lockHost, readHostState, type NodeReconcileContext } from "./context.ts";
import { reconcileControlPlane } from "./control-plane.ts";
import { ensureKubeletCredentials } from "./kubelet-credentials.ts";
import { stageSnapshot } from "./restore.ts";
import { reconcileWorker } from "./worker.ts";

function getEarliestCertificateExpiry({ step, certificateFiles }: NodeReconcileContext): string {
  const contents = new Map(certificateFiles.map(({ path, content }) => [path, content]));
  return getEarliestExpiry(
    step.spec.certificateSpecs.map(({ path, server }) =>
      server ? parseKubeconfigCredentials(contents.get(path)!).cert : contents.get(path)!,
    ),
  );
}

function describeResult({ step, hostState }: NodeReconcileContext): string {
  const { spec, runOptions } = step;
  if (spec.isTrustOnly) return "accepts the new keys";
  if (runOptions.restore) return "started from the snapshot";
  if (runOptions.initialCluster !== undefined) return "started";
  const result = isJoining(step, hostState) ? "joined" : "up to date";
  return spec.nodeMetadata?.isDrained ? `${result}, and drained` : result;
}

/** Returns the earliest expiry of the host's leaf certificates, or an empty string for a worker. */
export async function reconcileNode(step: ReconcileStep, dependencies: StepDependencies): Promise<string> {
  const { spec, runOptions } = step;
  await using host = await lockHost(step, dependencies);
  const hostState = await readHostState(host.client, step);
  const context = await beginReconcile({ step, dependencies, host, hostState });
  // A host that has just joined does not need the current maintenance.
  const { maintenance } = spec.rollout;
  if (maintenance && !hostState.isInitialized) await host.client.recordMaintenance(maintenance.id, "completed");

  const result = spec.role === "worker" ? await reconcileWorker(context) : await reconcileControlPlane(context);

  // A new or restored cluster counts as initialized only once it has had quorum, which the cluster step sees.
  if (!hostState.isInitialized && runOptions.initialCluster === undefined && !runOptions.restore)
    await host.client.markInitialized();
  // With the mark, a later removal would skip this host, although it is a node again.
  if (hostState.isSuperseded) await host.client.setSuperseded(false);
  if (result !== "deferred")
    await host.client.finishReconcile(step.files.filter(({ mode }) => mode === "link").map(({ content }) => content));
  dependencies.logProgress(result === "deferred" ? "left cordoned until the next pulumi up" : describeResult(context));
  return getEarliestCertificateExpiry(context);
}

/** The first phase of a restore, or its rollback. It runs on every member before `reconcileNode` runs on any. */
export async function stageRestore(step: ReconcileStep, dependencies: StepDependencies): Promise<void> {
  const { restore, shouldRollBackRestore } = step.runOptions;
  await using host = await lockHost(step, dependencies);
  const hostState = await readHostState(host.client, step);
  if (shouldRollBackRestore && hostState.isRestorePending && hostState.clusterId === step.spec.clusterId) {
    dependencies.logProgress("rolling back the unfinished restore");
    await host.client.rollBackRestore(step.spec.etcdDataDirectory!);
    return dependencies.logProgress("rolled back");
  }
  // Data that an earlier run has staged may be from another snapshot, so it is staged again.
  if (!restore || hostState.restoreId === restore.id) return;
  const context = await beginReconcile({ step, dependencies, host, hostState });
  // The kubelet, which runs the pod that unpacks the snapshot, does not start without a certificate.
  await ensureKubeletCredentials(context);
  await stageSnapshot(context, restore);
  dependencies.logProgress("snapshot unpacked");
}
