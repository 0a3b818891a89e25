// Whether etcd keeps its quorum when a voting member restarts or is removed.

export interface EtcdVoter {
  /** Not unique: a machine and its replacement share a name. */
  name: string;
  address: string;
  isHealthy: boolean;
}

export const getQuorumSize = (voterCount: number): number => Math.floor(voterCount / 2) + 1;

const countHealthy = (voters: readonly EtcdVoter[]): number => voters.filter(({ isHealthy }) => isHealthy).length;

const describeVoter = ({ name, address }: EtcdVoter): string => `${name || "an unnamed member"} (${address})`;

const describeUnhealthy = (voters: readonly EtcdVoter[]): string =>
  voters
    .filter(({ isHealthy }) => !isHealthy)
    .map(describeVoter)
    .join(", ");

/** Returns an error message if restarting `target` would leave fewer healthy `voters` than the quorum size. */
export function validateMemberRestart(voters: readonly EtcdVoter[], target: EtcdVoter): string | undefined {
  // With one or two voters every restart interrupts etcd. An unhealthy target does not count toward the quorum.
  if (voters.length < 3 || !target.isHealthy) return undefined;
  const others = voters.filter(({ address }) => address !== target.address);
  const quorumSize = getQuorumSize(voters.length);
  const healthyCount = countHealthy(others);
  if (healthyCount >= quorumSize) return undefined;
  return `Cannot restart etcd member ${describeVoter(target)}: ${healthyCount} of ${voters.length} voting members would be healthy, and quorum requires ${quorumSize}. Repair or remove ${describeUnhealthy(others)} first.`;
}

/** Returns an error message unless `voters` have a quorum both to commit the removal of `target` and after it. */
export function validateMemberRemoval(voters: readonly EtcdVoter[], target: EtcdVoter): string | undefined {
  const others = voters.filter(({ address }) => address !== target.address);
  if (others.length === voters.length) return undefined;
  const prefix = `Cannot remove etcd member ${describeVoter(target)}`;
  if (others.length === 0) return `${prefix}: it is the only voting member.`;
  if (countHealthy(voters) < getQuorumSize(voters.length)) {
    return `${prefix}: ${countHealthy(voters)} of ${voters.length} voting members are healthy, and quorum requires ${getQuorumSize(voters.length)}. Repair ${describeUnhealthy(voters)} first, or set \`restore\`.`;
  }
  const quorumSize = getQuorumSize(others.length);
  if (countHealthy(others) >= quorumSize) return undefined;
  return `${prefix}: ${countHealthy(others)} of the remaining ${others.length} voting members would be healthy, and quorum requires ${quorumSize}. Repair or remove ${describeUnhealthy(others)} first.`;
}
