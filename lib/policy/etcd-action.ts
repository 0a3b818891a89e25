// What a reconcile step does with the host's etcd member.
import type { EtcdMember } from "../host/etcd-members.ts";
import type { HostState } from "../host/host-state.ts";
import type { Restore } from "../state/steps.ts";
import { normalizeHost, parseEndpoint } from "../util/network.ts";
import { formatMemberEntry, type DesiredStep } from "./desired-files.ts";
import { isServerExpectedToAnswer } from "./local-health.ts";

/** What the step found out about etcd. An error on the way to the members is neither of these. */
export type EtcdObservation =
  /** `members` is from a linearizable read. */
  | { kind: "quorum"; members: EtcdMember[] }
  /** `cause` says what each member answered. */
  | { kind: "no-quorum"; cause: string };

export type EtcdAction =
  /** Starts as one of the first members of a new cluster. */
  | { kind: "init"; initialCluster: string }
  /** Replaces the data with a snapshot, unless that is done, and starts. */
  | { kind: "restore"; restore: Restore; initialCluster: string }
  /** Starts with its data and waits for nothing, because no member is healthy until enough of them have started. */
  | { kind: "start" }
  /** Joins as a learner, or resumes doing so. */
  | { kind: "join" }
  /** Changes a voting member in place, with a quorum check, a health check and a rollback. */
  | { kind: "update" }
  | { kind: "fail"; message: string };

export interface EtcdActionInput {
  step: DesiredStep;
  /** Its health checks must be from before `etcd` was observed, and `hasEtcdData` from after. */
  hostState: HostState;
  /** A restore does not need it. */
  etcd?: EtcdObservation;
}

/** An adopted member's peer URL can name a host, so its client URLs are compared too. */
export const findMemberAt = (members: EtcdMember[], address: string): EtcdMember | undefined =>
  members.find((member) => member.address === address) ??
  members.find(({ clientUrls }) => clientUrls.some((url) => normalizeHost(parseEndpoint(url).host) === address));

export function decideEtcdAction({ step, hostState, etcd }: EtcdActionInput): EtcdAction {
  const { restore, initialCluster = "" } = step.runOptions;
  const { hasEtcdData, isInitialized } = hostState;
  if (restore) return { kind: "restore", restore, initialCluster };
  if (!etcd) return { kind: "fail", message: "cannot decide how to start etcd, because its members were not probed" };
  // The plan can be based on state that is older than the host, so the host's own mark overrides `initialCluster`.
  const isInitialMember = !isInitialized && initialCluster.split(",").includes(formatMemberEntry(step.spec));

  if (etcd.kind === "quorum") {
    const member = findMemberAt(etcd.members, step.spec.address);
    if (!hasEtcdData)
      return isInitialMember && member?.isStarted === false ? { kind: "init", initialCluster } : { kind: "join" };
    if (!member || member.isLearner) return { kind: "join" };
    return { kind: isInitialMember ? "start" : "update" };
  }
  if (!hasEtcdData) {
    if (isInitialMember) return { kind: "init", initialCluster };
    return {
      kind: "fail",
      message: `it has no etcd data, and no etcd member with a quorum answers, so it cannot join (${etcd.cause}). Bring the other members back, or set \`restore\`.`,
    };
  }
  if (!isServerExpectedToAnswer(step, hostState, "etcd")) return { kind: "start" };
  return {
    kind: "fail",
    message: `no etcd member answers this step with a quorum (${etcd.cause}), yet no health check on the host shows that etcd is down. No component was restarted. Check that the host can reach the members on port 2379.`,
  };
}

/**
 * Whether a joining member continues with its data. If not, the member list shows that the data is of no current member:
 * the address is not listed, or only as a learner that has never started.
 */
export const canResumeJoin = (member: EtcdMember | undefined, hasEtcdData: boolean): boolean =>
  hasEtcdData && member !== undefined && (member.isStarted || !member.isLearner);

export interface BlockingMember {
  member: EtcdMember;
  /** It is a voter, so it is removed only if its process does not answer. */
  mustBeDown: boolean;
}

/**
 * The members that a join may remove, since etcd admits one learner at a time, and only while all voters are connected.
 * The caller holds the membership lock, so any learner is left from an interrupted run.
 */
export function listBlockingMembers(members: EtcdMember[], { spec, runOptions }: DesiredStep): BlockingMember[] {
  const isObsolete = ({ address, name }: EtcdMember): boolean =>
    address === spec.address ||
    runOptions.departingAddresses?.includes(address) === true ||
    // An undeclared member that has a name has run. It may be managed elsewhere, and be down only for a moment.
    (!name && !spec.etcdAddresses!.includes(address));
  return members
    .filter((member) => member.isLearner || isObsolete(member))
    .map((member) => ({ member, mustBeDown: !member.isLearner }));
}
