// etcd's membership, health and alarms, through its JSON gateway. A `HostError` always propagates.
import { parseMemberList, type EtcdMember, type MemberList } from "../host/etcd-members.ts";
import type { HttpResult, HttpsClient } from "../host/host-client.ts";
import { formatPeerUrl } from "../util/network.ts";
import { RetryableError, retryUntilTimeout } from "../util/retry.ts";
import { findFirstServer } from "./probe.ts";

export type { EtcdMember };

export type MemberProbe = { kind: "healthy" } | { kind: "unhealthy" | "no-answer"; reason: string };
export type QuorumProbe = { kind: "quorum" } | { kind: "no-quorum"; probes: Map<string, MemberProbe> };

interface RangeResponse {
  kvs?: { value?: string; lease?: string }[];
}

interface Alarm {
  memberID: string;
  alarm: string;
}

const encodeBase64 = (text: string): string => Buffer.from(text).toString("base64");

const CLIENT_PORT = 2379;
const PROBE_TIMEOUT_SECONDS = 2.5;
const REQUEST_TIMEOUT_SECONDS = 8;
const RETRY_TIMEOUT_SECONDS = 30;
const DEFRAGMENT_TIMEOUT_SECONDS = 900;
const LOCK_KEY = encodeBase64("/pulumi-kubeadm/membership");
const LOCK_TTL_SECONDS = 15;
const LOCK_TIMEOUT_SECONDS = 900;
const KEEPALIVE_INTERVAL_MS = 3000;

export const NO_SPACE_MESSAGE =
  "etcd has a NOSPACE alarm and rejects all writes. Set quota-backend-bytes in etcd.local.extraArgs to more than the " +
  "database size and run pulumi up, which then clears the alarm";

export const describeMember = (member: EtcdMember): string =>
  `${member.name || "an unnamed member"} (${member.address})`;

export const describeProbes = (probes: Map<string, MemberProbe>): string =>
  [...probes].map(([address, probe]) => `${address}: ${"reason" in probe ? probe.reason : probe.kind}`).join("; ");

const isSuccess = (result: HttpResult): result is HttpResult & { kind: "response"; status: 200 } =>
  result.kind === "response" && result.status === 200;

const describeFailure = (result: HttpResult): string =>
  result.kind === "response" ? (/"message":\s*"([^"]*)"/.exec(result.text)?.[1] ?? result.text) : result.reason;

export class EtcdApiClient {
  private readonly httpsClient: HttpsClient;
  private readonly addresses: Set<string>;
  /** The healthy voter that receives requests. */
  private currentAddress?: string;
  /** Set while this client holds the membership lock. */
  private lockLeaseId?: string;

  /** `addresses` are where to look for members. `listMembers` adds to them. */
  constructor(httpsClient: HttpsClient, addresses: string[]) {
    this.httpsClient = httpsClient;
    this.addresses = new Set(addresses);
  }

  private post(address: string, path: string, body: object, timeoutSeconds: number): Promise<HttpResult> {
    const request = { method: "POST", path: `/v3/${path}`, body, timeoutSeconds };
    return this.httpsClient.send({ host: address, port: CLIENT_PORT }, request);
  }

  /** Only a voter that is part of a quorum answers a linearizable read. */
  private readLinearizably(address: string): Promise<HttpResult> {
    return this.post(address, "kv/range", { key: LOCK_KEY }, PROBE_TIMEOUT_SECONDS);
  }

  private readStatus(address: string): Promise<HttpResult> {
    return this.post(address, "maintenance/status", {}, PROBE_TIMEOUT_SECONDS);
  }

  async probeMember(address: string): Promise<MemberProbe> {
    const result = await this.readLinearizably(address);
    if (isSuccess(result)) return { kind: "healthy" };
    // The read also times out on a running member that has no leader.
    const isRunning = result.kind !== "no-answer" || (await this.isRunning(address));
    return { kind: isRunning ? "unhealthy" : "no-answer", reason: describeFailure(result) };
  }

  /** Whether a process answers on the member's client port, even with an error. */
  async isRunning(address: string): Promise<boolean> {
    return (await this.readStatus(address)).kind !== "no-answer";
  }

  /** Selects a healthy voter for the following requests. */
  async findQuorum(): Promise<QuorumProbe> {
    const addresses = [...this.addresses];
    const probes = new Map<string, MemberProbe>();
    this.currentAddress = await findFirstServer(addresses, async (address) => {
      const probe = await this.probeMember(address);
      probes.set(address, probe);
      return probe.kind === "healthy";
    });
    if (this.currentAddress !== undefined) return { kind: "quorum" };
    return { kind: "no-quorum", probes: new Map(addresses.map((address) => [address, probes.get(address)!])) };
  }

  /** One attempt on a healthy voter. Every failure is retryable, since a lost response may hide a success. */
  private async request<T>(path: string, body: object): Promise<T> {
    while (this.currentAddress === undefined) {
      const quorum = await this.findQuorum();
      if (quorum.kind === "no-quorum")
        throw new RetryableError(`etcd has no quorum (${describeProbes(quorum.probes)})`);
    }
    const result = await this.post(this.currentAddress, path, body, REQUEST_TIMEOUT_SECONDS);
    if (isSuccess(result)) return JSON.parse(result.text) as T;
    this.currentAddress = undefined;
    throw new RetryableError(`the etcd request ${path} failed: ${describeFailure(result)}`);
  }

  private requestWithRetry<T>(path: string, body: object): Promise<T> {
    return retryUntilTimeout(RETRY_TIMEOUT_SECONDS, () => this.request<T>(path, body));
  }

  /** For a request that needs space in the database, which no retry can fix while the alarm is active. */
  private writeWithRetry<T>(path: string, body: object): Promise<T> {
    return retryUntilTimeout(RETRY_TIMEOUT_SECONDS, async () => {
      try {
        return await this.request<T>(path, body);
      } catch (error) {
        if (error instanceof RetryableError && (await this.listNoSpaceAlarms()).length > 0)
          throw new Error(NO_SPACE_MESSAGE, { cause: error });
        throw error;
      }
    });
  }

  async listMembers(): Promise<EtcdMember[]> {
    const memberList = await this.requestWithRetry<MemberList>("cluster/member/list", { linearizable: true });
    const members = parseMemberList(memberList);
    for (const { address } of members) this.addresses.add(address);
    return members;
  }

  async listHealthyMembers(members: EtcdMember[]): Promise<EtcdMember[]> {
    const results = await Promise.all(members.map(({ address }) => this.readLinearizably(address)));
    return members.filter((_, index) => isSuccess(results[index]!));
  }

  /** One attempt, which may throw a `RetryableError`. */
  async addLearner(address: string): Promise<void> {
    await this.verifyLock();
    await this.request("cluster/member/add", { peerURLs: [formatPeerUrl(address)], isLearner: true });
  }

  /** One attempt, which throws a `RetryableError` until the learner has caught up. */
  async promoteMember({ id }: EtcdMember): Promise<void> {
    await this.verifyLock();
    await this.request("cluster/member/promote", { ID: id });
  }

  removeMember(member: EtcdMember): Promise<void> {
    return retryUntilTimeout(RETRY_TIMEOUT_SECONDS, async () => {
      if (!(await this.listMembers()).some(({ id }) => id === member.id)) return;
      await this.verifyLock();
      this.addresses.delete(member.address);
      if (this.currentAddress === member.address) this.currentAddress = undefined;
      await this.request("cluster/member/remove", { ID: member.id });
    });
  }

  /**
   * If `member` is the leader, moves the leadership to one of `candidates`, which avoids an election. A failure costs only
   * that election, so it is returned as a warning.
   */
  async transferLeadership(member: EtcdMember, candidates: EtcdMember[]): Promise<string | undefined> {
    let warning: string | undefined;
    for (const candidate of candidates) {
      const status = await this.readStatus(member.address);
      if (!isSuccess(status) || (JSON.parse(status.text) as { leader?: string }).leader !== member.id) return undefined;
      const body = { targetID: candidate.id };
      const result = await this.post(member.address, "maintenance/transfer-leadership", body, REQUEST_TIMEOUT_SECONDS);
      if (isSuccess(result)) return undefined;
      warning = `etcd will elect a new leader, since ${describeMember(member)} could not transfer its leadership: ${describeFailure(result)}`;
    }
    return warning;
  }

  /** Rewrites the member's database without its free pages. The member serves no request meanwhile. */
  async defragmentMember(member: EtcdMember): Promise<void> {
    const result = await this.post(member.address, "maintenance/defragment", {}, DEFRAGMENT_TIMEOUT_SECONDS);
    if (!isSuccess(result)) throw new Error(`cannot defragment ${describeMember(member)}: ${describeFailure(result)}`);
  }

  private async listNoSpaceAlarms(): Promise<Alarm[]> {
    const { alarms = [] } = await this.request<{ alarms?: Alarm[] }>("maintenance/alarm", { action: "GET" });
    return alarms.filter(({ alarm }) => alarm === "NOSPACE");
  }

  async hasNoSpaceAlarm(): Promise<boolean> {
    return (await retryUntilTimeout(RETRY_TIMEOUT_SECONDS, () => this.listNoSpaceAlarms())).length > 0;
  }

  /** A member whose database still exceeds its quota raises the alarm again on the next write. */
  disarmNoSpaceAlarms(): Promise<void> {
    return retryUntilTimeout(RETRY_TIMEOUT_SECONDS, async () => {
      for (const { memberID, alarm } of await this.listNoSpaceAlarms())
        await this.request("maintenance/alarm", { action: "DEACTIVATE", memberID, alarm });
    });
  }

  async putValue(key: string, value: string): Promise<void> {
    await this.writeWithRetry("kv/put", { key: encodeBase64(key), value: encodeBase64(value) });
  }

  /** Deletes every key that starts with `directory` and a slash. */
  async deleteDirectory(directory: string): Promise<void> {
    // "0" is the character after "/".
    const range = { key: encodeBase64(`${directory}/`), range_end: encodeBase64(`${directory}0`) };
    await this.requestWithRetry("kv/deleterange", range);
  }

  /** The lease expires if keepalives fail for its TTL, and another run may then hold the lock. */
  private async verifyLock(): Promise<void> {
    if (this.lockLeaseId === undefined) return;
    const { kvs } = await this.request<RangeResponse>("kv/range", { key: LOCK_KEY });
    if (kvs?.[0]?.lease !== this.lockLeaseId)
      throw new Error(
        `the etcd membership lock expired, since its lease was not renewed for ${LOCK_TTL_SECONDS} s. Run pulumi up again`,
      );
  }

  private async putLockKey(leaseId: string): Promise<void> {
    const { succeeded, responses } = await this.writeWithRetry<{
      succeeded?: boolean;
      responses?: { response_range?: RangeResponse }[];
    }>("kv/txn", {
      compare: [{ key: LOCK_KEY, target: "CREATE", create_revision: 0 }],
      success: [{ request_put: { key: LOCK_KEY, lease: leaseId } }],
      failure: [{ request_range: { key: LOCK_KEY } }],
    });
    // The key has this lease if the response to an earlier attempt was lost.
    if (!succeeded && responses?.[0]?.response_range?.kvs?.[0]?.lease !== leaseId)
      throw new RetryableError("another run holds the etcd membership lock");
  }

  /** Returns a function that stops the keepalives. `verifyLock` detects the effect of those that fail. */
  private startKeepalive(leaseId: string): () => void {
    let timer: NodeJS.Timeout | undefined;
    const scheduleKeepalive = (): void => {
      timer = setTimeout(() => {
        const scheduleNext = (): void => timer && scheduleKeepalive();
        this.request("lease/keepalive", { ID: leaseId }).then(scheduleNext, scheduleNext);
      }, KEEPALIVE_INTERVAL_MS);
    };
    scheduleKeepalive();
    return () => {
      clearTimeout(timer);
      timer = undefined;
    };
  }

  /** Serializes membership changes across runs. The lock expires 15 s after its holder dies. */
  async acquireMembershipLock(): Promise<AsyncDisposable> {
    const { ID: leaseId } = await this.writeWithRetry<{ ID: string }>("lease/grant", { TTL: LOCK_TTL_SECONDS });
    const stopKeepalive = this.startKeepalive(leaseId);
    const releaseLock = async (): Promise<void> => {
      stopKeepalive();
      this.lockLeaseId = undefined;
      // A lease that cannot be revoked expires.
      await retryUntilTimeout(3, () => this.request("lease/revoke", { ID: leaseId })).catch(() => undefined);
    };
    try {
      await retryUntilTimeout(LOCK_TIMEOUT_SECONDS, () => this.putLockKey(leaseId));
    } catch (error) {
      await releaseLock();
      throw error;
    }
    this.lockLeaseId = leaseId;
    return { [Symbol.asyncDispose]: releaseLock };
  }
}
