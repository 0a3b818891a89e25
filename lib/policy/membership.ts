// Whether a run initializes the cluster or changes its set of control planes, and whether etcd's quorum survives that.
import type { ReconcileOptions, ReconcileStep } from "../state/steps.ts";
import { UNKNOWN, type Diagnostic } from "../util/errors.ts";
import { willAdopt } from "./adoption.ts";
import { findAppliedStep, isAbsent, type ObservedNode, type PlanInput } from "./plan-input.ts";
import { getQuorumSize, validateMemberRestart, type EtcdVoter } from "./quorum.ts";
import { formatInitialCluster, formatMemberEntry } from "./restore-state.ts";
import { planTrustPass } from "./rotation.ts";

export const isClusterInitialized = ({ stored, controlPlanes, keyring }: PlanInput): boolean =>
  !!stored.clusterStep ||
  keyring.some(({ isAdopted }) => isAdopted) ||
  controlPlanes.some(({ facts }) => facts?.isInitialized);

/** The last steps of the control planes that the stack no longer declares. */
export const listDepartingSteps = ({ stored, controlPlanes }: PlanInput): ReconcileStep[] =>
  [...stored.nodes.values()].flatMap(({ reconcileStep: step }) =>
    step && step.spec.role !== "worker" && !controlPlanes.some(({ machine }) => machine === step.spec.machine)
      ? [step]
      : [],
  );

/** A host that was not read is taken to be as state records it. */
const hasMemberData = (observed: ObservedNode): boolean => observed.facts?.hasEtcdData ?? !!findAppliedStep(observed);

/** Returns each control plane's run options, for a run that does not restore. */
export function planMembership(input: PlanInput): (controlPlane: ObservedNode) => ReconcileOptions {
  const { config, controlPlanes } = input;
  if (!isClusterInitialized(input)) {
    // The members of an interrupted first run keep their list, and any others join later.
    const initialCluster =
      controlPlanes.find(({ facts }) => facts?.initialCluster)?.facts!.initialCluster ??
      formatInitialCluster(config, controlPlanes);
    return (observed) =>
      initialCluster === "" || initialCluster.split(",").includes(formatMemberEntry(observed))
        ? { initialCluster }
        : {};
  }
  const emptyAddresses = controlPlanes
    .filter((observed) => !config.etcd?.external && observed.facts && !observed.facts.hasEtcdData)
    .map(({ node }) => node.address);
  const departingAddresses = [
    ...new Set([...listDepartingSteps(input).map(({ spec }) => spec.address), ...emptyAddresses]),
  ];
  return (observed) => ({ departingAddresses, isAdopting: willAdopt(input, observed) || undefined });
}

/** As a running member lists them, or else as state records them. */
function listVoters({ controlPlanes, stored }: PlanInput): EtcdVoter[] {
  const memberLists = controlPlanes.flatMap(({ facts }) =>
    facts?.etcd ? [facts.etcd.members.filter(({ isLearner }) => !isLearner)] : [],
  );
  const countHealthy = (voters: EtcdVoter[]): number => voters.filter(({ isHealthy }) => isHealthy).length;
  const isUnreachable = (address: string): boolean =>
    controlPlanes.some(({ node, unreachableReason }) => node.address === address && unreachableReason);
  const recorded = stored.clusterStep?.spec.controlPlaneNodes ?? [];
  return (
    memberLists.sort((a, b) => countHealthy(b) - countHealthy(a))[0] ??
    recorded.map(({ name, address }) => ({ name, address, isHealthy: !isUnreachable(address) }))
  );
}

const formatNames = (voters: EtcdVoter[]): string => voters.map(({ name }) => name).join(", ");

function findQuorumError(input: PlanInput, restarting: ObservedNode[]): string | undefined {
  const { controlPlanes } = input;
  const voters = listVoters(input);
  const findHost = ({ address }: EtcdVoter): ObservedNode | undefined =>
    controlPlanes.find(({ node }) => node.address === address);
  // The resource that replaces a machine whose successor is not known yet may delete that machine first.
  const isLost = (voter: EtcdVoter): boolean => {
    const host = findHost(voter);
    if (host) return !host.node.paused && !hasMemberData(host);
    return controlPlanes.some(({ node, machine }) => node.name === voter.name && machine.includes(UNKNOWN));
  };
  const lost = voters.filter(isLost);
  // A member whose host can be read and has its data is repaired by this run.
  const down = voters.filter((voter) => isLost(voter) || !(voter.isHealthy || findHost(voter)?.facts));
  const joining = controlPlanes.filter((observed) => !observed.node.paused && !hasMemberData(observed));
  const departingSteps = listDepartingSteps(input);
  const departing = voters.filter(
    (voter) => departingSteps.some(({ spec }) => spec.address === voter.address) && !findHost(voter),
  );
  const changesMembers = joining.length + departing.length > 0;
  if (changesMembers && voters.length > 0 && voters.length - down.length < getQuorumSize(voters.length))
    return lost.length > 0
      ? `${formatNames(lost)} would be rebuilt or have no data, which leaves ${voters.length} members without a quorum. Replace fewer machines in one pulumi up, add the new ones under other names first, or set \`restore\`. After an interrupted destroy, run pulumi destroy again.`
      : `it has no quorum, since ${formatNames(down)} cannot be reached. Bring them back, or set \`restore\`.`;

  const staysDown = down.filter((voter) => !departing.includes(voter) && !lost.includes(voter));
  const finalVoters: EtcdVoter[] = [
    ...voters.filter((voter) => !departing.includes(voter)),
    ...joining.map(({ node }) => node).filter(({ address }) => !voters.some((voter) => voter.address === address)),
  ].map(({ name, address }) => ({ name, address, isHealthy: !staysDown.some((voter) => voter.address === address) }));
  if (departing.length > 0 && finalVoters.length - staysDown.length < getQuorumSize(finalVoters.length))
    return `removing ${formatNames(departing)} would lose its quorum while ${formatNames(staysDown)} is down. Repair or remove that first.`;
  // Pulumi removes nodes last, so departing members still vote during the restarts. Only a join removes dead ones earlier.
  const lingering = departing.filter(({ isHealthy }) => isHealthy || joining.length === 0);
  const currentVoters = [...finalVoters, ...lingering];
  const isRestartRefused = ({ node, facts }: ObservedNode): boolean => {
    const voter = finalVoters.find(({ address }) => address === node.address);
    return !!voter && !facts?.unhealthyComponents.includes("etcd") && !!validateMemberRestart(currentVoters, voter);
  };
  if (!restarting.some((observed) => !isAbsent(observed) && isRestartRefused(observed))) return undefined;
  const downNames = formatNames(currentVoters.filter(({ isHealthy }) => !isHealthy));
  return `restarting a member would lose its quorum while ${downNames} is down. Repair or remove that first, in a pulumi up of its own.`;
}

/** A control plane that is being removed gets no new keys, and would reject its peers and fail to decrypt Secrets. */
export function validateDepartureDuringRotation(input: PlanInput): Diagnostic[] {
  const deadAddresses = listVoters(input).flatMap(({ address, isHealthy }) => (isHealthy ? [] : [address]));
  const acceptsNewKeys = ({ spec }: ReconcileStep): boolean => {
    const { trustStep } = input.stored.nodes.get(spec.name)!;
    const accepted = trustStep?.spec.machine === spec.machine ? [spec, trustStep.spec] : [spec];
    return accepted.some(({ keyVersions }) => !planTrustPass(keyVersions, input.keyVersions));
  };
  // A machine whose address another one has taken is gone.
  const isRunning = ({ spec: { address } }: ReconcileStep): boolean =>
    !deadAddresses.includes(address) && !input.controlPlanes.some(({ node }) => node.address === address);
  const message =
    "a running control plane cannot be removed or replaced while it lacks a rotation's new keys. Do the removal and the rotation in separate runs of pulumi up, or power the host off.";
  return listDepartingSteps(input)
    .filter((step) => isRunning(step) && !acceptsNewKeys(step))
    .map(({ spec }) => ({ path: spec.name, message }));
}

/** `restarting` are the control planes whose etcd member this run stops. */
export function validateEtcdQuorum(input: PlanInput, restarting: ObservedNode[]): Diagnostic[] {
  if (!isClusterInitialized(input)) {
    // The paused host may hold the data of a cluster that state has forgotten.
    const paused = input.controlPlanes.find(({ node }) => node.paused);
    const message = "it is paused, and no other host or state shows a running cluster. Unpause or remove it.";
    return paused ? [{ path: paused.node.name, message }] : [];
  }
  const message = input.config.etcd?.external ? undefined : findQuorumError(input, restarting);
  return message ? [{ path: "etcd", message }] : [];
}
