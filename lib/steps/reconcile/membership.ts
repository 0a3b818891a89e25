// Adds a host's etcd member to its cluster, and prepares a member for a restart.
import { describeMember, type EtcdApiClient, type EtcdMember } from "../../clients/etcd.ts";
import { COMPONENTS, type HostFile } from "../../config/node.ts";
import { getManifestPath } from "../../config/paths.ts";
import { HostError } from "../../host/errors.ts";
import { ETCD_MANIFEST, getHealthUrls, setEtcdBootstrapFlags } from "../../policy/desired-files.ts";
import { canResumeJoin, findMemberAt, listBlockingMembers } from "../../policy/etcd-action.ts";
import { isServerExpectedToAnswer } from "../../policy/local-health.ts";
import { validateMemberRestart, type EtcdVoter } from "../../policy/quorum.ts";
import type { FileState } from "../../policy/restarts.ts";
import { getErrorMessage } from "../../util/errors.ts";
import { RetryableError, retryUntilTimeout } from "../../util/retry.ts";
import { listAllFiles, type NodeReconcileContext } from "./context.ts";
import { applyFiles, getRestartTargets, omitFingerprint } from "./files.ts";

/** etcd rejects a new member until all voters have been connected for five seconds. */
const ADD_LEARNER_TIMEOUT_SECONDS = 40;
const QUORUM_CHECK_TIMEOUT_SECONDS = 20;
const ETCD_DEPENDENT_MANIFESTS = [...COMPONENTS, "kube-vip"].map(getManifestPath);

/** Adds the host's name to an error that has none. */
const toHostError = ({ host }: NodeReconcileContext, error: unknown): HostError =>
  error instanceof HostError ? error : new HostError(host.client, getErrorMessage(error));

/** An etcd that an interrupted run started can have written its first data since `hostState` was read. */
export async function readHasEtcdData({ host, hostState, step }: NodeReconcileContext): Promise<boolean> {
  if (hostState.hasEtcdData || hostState.files[ETCD_MANIFEST] === undefined) return hostState.hasEtcdData;
  return (await host.client.readState({ etcdDataDirectory: step.spec.etcdDataDirectory })).hasEtcdData;
}

/** Starts etcd ahead of the components that need it, and waits until it answers at `healthPath`. */
export async function startEtcdAlone(
  context: NodeReconcileContext,
  fileState: FileState,
  files: HostFile[],
  healthPath: "/readyz" | "/livez",
): Promise<FileState> {
  const etcdFiles = files.filter(({ path }) => !ETCD_DEPENDENT_MANIFESTS.includes(path));
  const restartTargets = getRestartTargets(etcdFiles, fileState, ["etcd"]);
  const nextFileState = await applyFiles(context, fileState, etcdFiles, { restartTargets });
  const url = getHealthUrls(files).get("etcd")?.replace("/readyz", healthPath);
  await context.host.client.waitForPod("etcd", url, Math.ceil(context.step.spec.timeoutSeconds.component));
  return nextFileState;
}

async function removeBlockingMembers(
  { step, dependencies }: NodeReconcileContext,
  etcd: EtcdApiClient,
  members: EtcdMember[],
): Promise<void> {
  for (const { member, mustBeDown } of listBlockingMembers(members, step)) {
    if (mustBeDown && (await etcd.isRunning(member.address))) continue;
    dependencies.logProgress(`removing ${describeMember(member)}, which is down or never finished joining`);
    await etcd.removeMember(member);
  }
}

/** Returns the member list that includes the new learner. */
async function addLearner(context: NodeReconcileContext, etcd: EtcdApiClient): Promise<EtcdMember[]> {
  const { address } = context.step.spec;
  const attemptAdd = async (): Promise<EtcdMember[]> => {
    const members = await etcd.listMembers();
    const member = findMemberAt(members, address);
    if (member?.isLearner && !member.isStarted) return members;
    await removeBlockingMembers(context, etcd, members);
    await etcd.addLearner(address);
    return etcd.listMembers();
  };
  try {
    return await retryUntilTimeout(ADD_LEARNER_TIMEOUT_SECONDS, attemptAdd, 500);
  } catch (error) {
    if (error instanceof HostError) throw error;
    const members = await etcd.listMembers();
    const healthyMembers = await etcd.listHealthyMembers(members);
    const unhealthyNames = members.filter((member) => !healthyMembers.includes(member)).map(describeMember);
    const advice = unhealthyNames.length > 0 ? `. Repair or remove ${unhealthyNames.join(", ")}` : "";
    throw new HostError(context.host.client, `cannot join etcd: ${getErrorMessage(error)}${advice}`);
  }
}

async function promoteLearner(context: NodeReconcileContext, etcd: EtcdApiClient): Promise<void> {
  const { address, timeoutSeconds } = context.step.spec;
  context.dependencies.logProgress("waiting for etcd to catch up");
  const attemptPromotion = async (): Promise<void> => {
    const member = findMemberAt(await etcd.listMembers(), address);
    if (!member) throw new Error("the new etcd member was removed while it joined");
    if (!member.isLearner) return;
    try {
      await etcd.promoteMember(member);
    } catch (error) {
      if (!(error instanceof RetryableError)) throw error;
      throw new RetryableError(`${error.message}. Check that the members reach each other on port 2380`);
    }
  };
  try {
    await retryUntilTimeout(timeoutSeconds.component, attemptPromotion);
  } catch (error) {
    throw toHostError(context, error);
  }
}

/** Joins as a learner and is promoted. Returns the host's desired files, and its state with only etcd started. */
export async function joinEtcdCluster(
  context: NodeReconcileContext,
  etcd: EtcdApiClient,
): Promise<{ files: HostFile[]; fileState: FileState }> {
  const { host, hostState, step, dependencies } = context;
  const { name, address, etcdDataDirectory } = step.spec;
  await using _membershipLock = await etcd.acquireMembershipLock();
  let members = await etcd.listMembers();
  let fileState: FileState = hostState;
  const ownMember = findMemberAt(members, address);
  const isResuming = ownMember !== undefined && canResumeJoin(ownMember, await readHasEtcdData(context));
  if (!isResuming) {
    const savedDirectory = await host.client.setEtcdDataAside(etcdDataDirectory!);
    if (savedDirectory)
      dependencies.logProgress(`this member is no longer in the cluster; its old data is kept in ${savedDirectory}`);
    fileState = omitFingerprint(fileState, ETCD_MANIFEST);
  }
  dependencies.logProgress("joining etcd");
  if (!isResuming) members = await addLearner(context, etcd);
  // A machine and its replacement share a name, and etcd would treat two entries with one name as one member.
  const formatEntry = (member: EtcdMember): string =>
    `${member.address === address ? name : `member-${member.id}`}=${member.peerUrl}`;
  const initialCluster = members.map(formatEntry).join();
  const files = setEtcdBootstrapFlags(listAllFiles(context), { initialCluster, state: "existing" });
  fileState = await startEtcdAlone(context, fileState, files, "/livez");
  await promoteLearner(context, etcd);
  return { files, fileState };
}

/** Throws if the quorum depends on the host's member. Otherwise moves the leadership away from it. */
export async function prepareMemberRestart(context: NodeReconcileContext, etcd: EtcdApiClient): Promise<void> {
  const votingMembers = (await etcd.listMembers()).filter(({ isLearner }) => !isLearner);
  const ownMember = findMemberAt(votingMembers, context.step.spec.address);
  if (!ownMember) return;
  // An unhealthy member may always restart, so a failed probe alone must not make this one count as unhealthy.
  const isLocallyHealthy = isServerExpectedToAnswer(context.step, context.hostState, "etcd");
  const listCandidates = async (): Promise<EtcdMember[]> => {
    const healthyMembers = await etcd.listHealthyMembers(votingMembers);
    const toVoter = (member: EtcdMember): EtcdVoter => ({
      ...member,
      isHealthy: healthyMembers.includes(member) || (member === ownMember && isLocallyHealthy),
    });
    const message = validateMemberRestart(votingMembers.map(toVoter), toVoter(ownMember));
    if (message) throw new RetryableError(message);
    return healthyMembers.filter((member) => member !== ownMember);
  };
  let candidates: EtcdMember[];
  try {
    candidates = await retryUntilTimeout(QUORUM_CHECK_TIMEOUT_SECONDS, listCandidates);
  } catch (error) {
    throw toHostError(context, error);
  }
  const warning = await etcd.transferLeadership(ownMember, candidates);
  if (warning) context.dependencies.logProgress(warning);
}
