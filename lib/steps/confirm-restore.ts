// Ends a restore: confirms it if the control plane works with the snapshot's data, and otherwise rolls it back.
import { HostError } from "../host/errors.ts";
import type { HostClient } from "../host/host-client.ts";
import type { HostState } from "../host/host-state.ts";
import { canMeanGone } from "../policy/removal.ts";
import type { ClusterStep, ControlPlaneIdentity } from "../state/steps.ts";
import { getErrorMessage } from "../util/errors.ts";
import { normalizeHost } from "../util/network.ts";
import type { StepDependencies } from "./dependencies.ts";
import { tryConnectHost } from "./removal/connect.ts";

export interface ControlPlaneHost {
  node: ControlPlaneIdentity;
  host: HostClient;
  hostState: HostState;
}

/** Returns the machines that the restore leaves out and that may still serve the previous data. */
async function connectToReplacedHosts(
  { spec, runOptions }: ClusterStep,
  dependencies: StepDependencies,
  connections: DisposableStack,
): Promise<HostClient[]> {
  const results = await Promise.all(
    (runOptions.replacedTargets ?? []).map(async (target) => ({
      target,
      connection: connections.use(await tryConnectHost(dependencies, target)),
    })),
  );
  return results.flatMap(({ target, connection }) => {
    if (connection.kind === "connected") {
      const { clusterId, address } = connection.hostState;
      const isDeclared = spec.controlPlaneNodes.some((node) => node.address === address);
      return clusterId === spec.clusterId && !isDeclared ? [connection.host] : [];
    }
    if (canMeanGone(connection.error) || dependencies.forgottenAddresses.includes(normalizeHost(target.ssh.host)))
      return [];
    throw new Error(
      `${target.name} may still serve the data from before the restore, and cannot be stopped: ${connection.error.message}\n` +
        `Restore SSH access to it. If the machine is permanently gone, run again with PULUMI_KUBEADM_FORGET_HOSTS=${target.ssh.host}`,
      { cause: connection.error },
    );
  });
}

const listRejections = async (promises: Promise<unknown>[]): Promise<string[]> =>
  (await Promise.allSettled(promises)).flatMap((result) =>
    result.status === "rejected" ? [getErrorMessage(result.reason)] : [],
  );

/** Returns the error to report. */
async function rollBackRestore(
  controlPlanes: ControlPlaneHost[],
  replacedHosts: HostClient[],
  cause: unknown,
): Promise<Error> {
  const failures = await listRejections(
    controlPlanes.map(({ host, node }) => host.rollBackRestore(node.etcdDataDirectory!)),
  );
  // While any host still serves the restored data, starting the replaced ones would make two clusters.
  if (failures.length === 0)
    failures.push(...(await listRejections(replacedHosts.map((host) => host.setSuperseded(false)))));
  const outcome =
    failures.length === 0
      ? "The restore was rolled back, and the previous data is back on every host that had any. Check that the snapshot belongs to this cluster"
      : `The rollback to the previous data failed:\n${failures.join("\n")}\nRemove the restore setting and run pulumi up to complete the rollback`;
  return new Error(`the control plane did not start with the snapshot: ${getErrorMessage(cause)}\n${outcome}`, {
    cause,
  });
}

/** `waitForControlPlane` must write nothing to the API, since a rollback would discard it. */
export async function confirmRestore(
  step: ClusterStep,
  controlPlanes: ControlPlaneHost[],
  waitForControlPlane: () => Promise<void>,
  dependencies: StepDependencies,
): Promise<void> {
  using connections = new DisposableStack();
  const replacedHosts = await connectToReplacedHosts(step, dependencies, connections);
  await Promise.all(replacedHosts.map((host) => host.setSuperseded(true)));
  try {
    await waitForControlPlane();
  } catch (error) {
    // A failed SSH connection says nothing about the snapshot, and an earlier run may already have confirmed the restore.
    const isConnectionFailure = error instanceof HostError && error.kind !== "command";
    if (isConnectionFailure || !controlPlanes.every(({ hostState }) => hostState.isRestorePending)) throw error;
    dependencies.logProgress("rolling back the restore");
    throw await rollBackRestore(controlPlanes, replacedHosts, error);
  }
  await Promise.all(controlPlanes.map(({ host }) => host.completeRestores(step.spec.restoreIds)));
}
