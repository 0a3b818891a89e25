// Releases the resource's claim on its host, and resets the host if no other resource has it.
import type { HostClient } from "../host/host-client.ts";
import type { HostState } from "../host/host-state.ts";
import {
  decideReset,
  decideResetFromCluster,
  isHostUndeclared,
  refuseReset,
  type HostFailure,
  type Removal,
} from "../policy/removal.ts";
import type { PrepareStep } from "../state/steps.ts";
import { getErrorMessage } from "../util/errors.ts";
import { connectToAnyControlPlane } from "./access.ts";
import type { StepDependencies } from "./dependencies.ts";
import { MACHINE_ANNOTATION, NODES_PATH, type KubernetesNode } from "./kubernetes/nodes.ts";
import { createClusterClients, tryConnectHost } from "./removal/connect.ts";
import { listCurrentTargets, updateBastionKeys } from "./removal/targets.ts";

async function findMachineInCluster(
  { spec, secrets }: PrepareStep,
  { context }: Removal,
  dependencies: StepDependencies,
): Promise<{ hasOwnNode: boolean; hasMember: boolean }> {
  const credentials = [...(secrets.controlPlaneCredentials ?? []), secrets.ssh];
  const targets = listCurrentTargets(
    context,
    credentials.map((ssh) => ({ name: spec.name, ssh })),
  );
  using controlPlane = await connectToAnyControlPlane(dependencies, targets, (host) =>
    createClusterClients(host, spec, context),
  );
  const { kubernetes, etcd } = controlPlane.result;
  const nodes = (await kubernetes?.list<KubernetesNode>(NODES_PATH)) ?? [];
  const members = (await etcd?.listMembers()) ?? [];
  return {
    hasOwnNode: nodes.some(({ metadata }) => metadata.annotations?.[MACHINE_ANNOTATION] === spec.machine),
    hasMember: members.some(({ address }) => address === spec.address),
  };
}

/** Returns why the reset may be skipped, or throws. A skipped reset lets `destroy` go on to delete the cluster's keys. */
async function verifyResetCanBeSkipped(
  step: PrepareStep,
  removal: Removal,
  failure: HostFailure,
  dependencies: StepDependencies,
): Promise<string> {
  let action = decideReset(removal, step.secrets.ssh, failure);
  if (action.kind === "check-cluster")
    action = await findMachineInCluster(step, removal, dependencies).then(
      (finding) => decideResetFromCluster(removal, failure, finding),
      (error: unknown) =>
        refuseReset(removal, failure, `The cluster cannot confirm that it was removed: ${getErrorMessage(error)}`),
    );
  if (action.kind === "fail") throw new Error(action.message);
  return action.reason;
}

async function releaseHost(
  { spec }: PrepareStep,
  removal: Removal,
  { host, hostState }: { host: HostClient; hostState: HostState },
  { previousOutput: claimId, logProgress }: StepDependencies,
): Promise<void> {
  if (!claimId)
    throw new Error(
      `${spec.name} (${spec.address}) was not reset: the step did not receive the host's claim in PULUMI_COMMAND_STDOUT. ` +
        'Check that the "node" on PATH passes on its environment.',
    );
  // An interrupted reset may already have deleted this claim. A claim that was added since then is another resource's.
  const shouldFinishReset = hostState.isResetIncomplete && hostState.claims.every(({ id }) => id === claimId);
  logProgress("resetting");
  const result = await host.releaseClaim({
    clusterId: spec.clusterId,
    claimId,
    etcdDataDirectory: spec.etcdDataDirectory,
    shouldIgnoreOtherClaims: shouldFinishReset || isHostUndeclared(removal, hostState.address),
  });
  if (result.kind === "not-reset")
    return logProgress(`${spec.name}: not reset: the host was never set up, or another resource has it now`);
  if (result.warning) logProgress(`warning: ${spec.name}: ${result.warning}`);
  const directory = result.savedDataDirectory;
  const dataNote = directory
    ? `; etcd data and its encryption key are kept for root in ${directory} (erase with: rm -rf ${directory})`
    : "";
  logProgress(`${spec.name}: reset${dataNote}`);
}

export async function resetHost(step: PrepareStep, dependencies: StepDependencies): Promise<void> {
  const { spec, secrets } = step;
  const context = dependencies.readRemovalContext(spec.clusterId);
  const removal: Removal = { node: spec, context, isForgotten: dependencies.forgottenAddresses.includes(spec.address) };
  const target = { name: spec.name, ssh: updateBastionKeys(secrets.ssh, context) };
  using connection = await tryConnectHost(dependencies, target, spec.criSocket);
  if (connection.kind === "connected") return await releaseHost(step, removal, connection, dependencies);
  const reason = await verifyResetCanBeSkipped(step, removal, connection.error, dependencies);
  dependencies.logProgress(`warning: ${spec.name} (${spec.address}) was not reset: ${reason}`);
}
