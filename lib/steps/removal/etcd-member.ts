import type { EtcdApiClient, EtcdMember } from "../../clients/etcd.ts";
import { validateMemberRemoval } from "../../policy/quorum.ts";
import { RetryableError, retryUntilTimeout } from "../../util/retry.ts";

/** A dead member that is removed in the same run may have to go first. */
const QUORUM_TIMEOUT_SECONDS = 30;

/** Returns the healthy voters that remain. Throws a `RetryableError` if they are not a quorum. */
async function listRemainingVoters(etcd: EtcdApiClient, member: EtcdMember): Promise<EtcdMember[]> {
  const votingMembers = (await etcd.listMembers()).filter(({ isLearner }) => !isLearner);
  const healthyMembers = await etcd.listHealthyMembers(votingMembers);
  const voters = votingMembers.map((voter) => ({ ...voter, isHealthy: healthyMembers.includes(voter) }));
  const target = voters.find(({ id }) => id === member.id);
  const message = target && validateMemberRemoval(voters, target);
  if (message) throw new RetryableError(message);
  return healthyMembers.filter(({ id }) => id !== member.id);
}

export async function waitForRemovalQuorum(etcd: EtcdApiClient, member: EtcdMember): Promise<void> {
  await retryUntilTimeout(QUORUM_TIMEOUT_SECONDS, () => listRemainingVoters(etcd, member), 1000);
}

/** `stopComponents` runs under the membership lock, once the removal is known to preserve the quorum. */
export function removeEtcdMember(
  etcd: EtcdApiClient,
  member: EtcdMember,
  stopComponents: () => Promise<void>,
  logProgress: (line: string) => void,
): Promise<void> {
  const removeUnderLock = async (): Promise<void> => {
    await using _lock = await etcd.acquireMembershipLock();
    const candidates = await listRemainingVoters(etcd, member);
    await stopComponents();
    const warning = await etcd.transferLeadership(member, candidates);
    if (warning) logProgress(warning);
    logProgress("removing the etcd member");
    await etcd.removeMember(member);
  };
  return retryUntilTimeout(QUORUM_TIMEOUT_SECONDS, removeUnderLock, 1000);
}
