// Defragments etcd members one at a time. A member serves no request while it is being defragmented.
import { describeMember, type EtcdApiClient, type EtcdMember } from "../clients/etcd.ts";
import { RetryableError, retryUntilTimeout } from "../util/retry.ts";

async function waitForHealthyVoters(etcd: EtcdApiClient, timeoutSeconds: number): Promise<EtcdMember[]> {
  return retryUntilTimeout(timeoutSeconds, async () => {
    const voters = (await etcd.listMembers()).filter(({ isLearner }) => !isLearner);
    const healthy = await etcd.listHealthyMembers(voters);
    const names = voters.filter((voter) => !healthy.includes(voter)).map(describeMember);
    if (names.length > 0) throw new RetryableError(`defragmentation stops, since ${names.join(", ")} is not healthy`);
    return voters;
  });
}

export async function defragmentMembers(
  etcd: EtcdApiClient,
  addresses: string[],
  timeoutSeconds: number,
  logProgress: (line: string) => void,
): Promise<void> {
  for (const address of addresses) {
    const voters = await waitForHealthyVoters(etcd, timeoutSeconds);
    const member = voters.find((voter) => voter.address === address);
    if (!member) continue;
    const warning = await etcd.transferLeadership(
      member,
      voters.filter((voter) => voter !== member),
    );
    if (warning) logProgress(warning);
    logProgress(`defragmenting ${describeMember(member)}`);
    await etcd.defragmentMember(member);
  }
  if (addresses.length > 0) await waitForHealthyVoters(etcd, timeoutSeconds);
}
