// etcd's upkeep: which members a run defragments, and whether it can clear a NOSPACE alarm.
import type { HostFile } from "../config/node.ts";
import { PKI_DIR } from "../config/paths.ts";
import type { EtcdFacts, HostFacts } from "../host/host-state.ts";
import { formatBytes } from "../util/bytes.ts";
import type { Diagnostic } from "../util/errors.ts";
import { findPodFlag } from "./manifests.ts";
import type { NodeDiff } from "./node-diff.ts";
import { findOwnFacts, listOwnFacts, type PlanInput } from "./plan-input.ts";

const DEFAULT_QUOTA_BYTES = 2 * 1024 ** 3;
/** etcd raises the alarm for a write that would pass the quota, so a database just under it is still full. */
const FULL_FRACTION = 0.9;
const WARNING_FRACTION = 0.8;
/** About 100 MiB with the default quota. Less is not worth pausing a member for. */
const MIN_RECLAIMED_FRACTION = 0.05;

export const hasNoSpaceAlarm = (input: PlanInput): boolean =>
  listOwnFacts(input).some(({ etcd }) => etcd?.hasNoSpaceAlarm);

/**
 * No API server becomes ready under the alarm, so a change to one could be neither checked nor rolled back. Keys and
 * certificates are exempt: they also change with no edit, which the user could not revert.
 */
export function validateChangeDuringAlarm(input: PlanInput, nodeName: string, diff: NodeDiff): Diagnostic[] {
  if (diff.kind !== "update" || !hasNoSpaceAlarm(input)) return [];
  const paths = diff.changes
    .filter(({ file }) => file.restartTargets.includes("kube-apiserver") && !file.path.startsWith(PKI_DIR))
    .map(({ file }) => file.path);
  const message = `${paths.join(", ")} would change while etcd has a NOSPACE alarm, when no API server can be checked. Raise etcd's quota-backend-bytes in a run with no other edit first.`;
  return paths.length > 0 ? [{ path: nodeName, message }] : [];
}

/** `files` are those of any member. */
export function getQuotaBytes(files: HostFile[]): number {
  const contents = Object.fromEntries(files.map(({ path, content }) => [path, content]));
  const quotaBytes = Number(findPodFlag({ files: contents }, "etcd", "quota-backend-bytes")) || DEFAULT_QUOTA_BYTES;
  return quotaBytes < 0 ? Infinity : quotaBytes;
}

const getInUseBytes = (etcd: EtcdFacts): number => etcd.databaseInUseBytes ?? etcd.databaseSizeBytes;

/** The largest database among the members. */
export const findLargestDatabase = (views: EtcdFacts[]): EtcdFacts | undefined =>
  views.toSorted((a, b) => b.databaseSizeBytes - a.databaseSizeBytes)[0];

export const describeDatabase = (etcd: EtcdFacts, quotaBytes: number): string =>
  `the database has ${formatBytes(etcd.databaseSizeBytes)} (${formatBytes(getInUseBytes(etcd))} in use), and ` +
  (quotaBytes === Infinity ? "there is no quota" : `the quota is ${formatBytes(quotaBytes)}`);

/** What needs attention apart from a NOSPACE alarm. `views` are those of the members that answer. */
export function listDatabaseFindings(views: EtcdFacts[], quotaBytes: number): string[] {
  const largest = findLargestDatabase(views);
  const isNearlyFull =
    largest &&
    largest.databaseSizeBytes >= WARNING_FRACTION * quotaBytes &&
    !views.some(({ hasNoSpaceAlarm }) => hasNoSpaceAlarm);
  return [
    ...[...new Set(views.flatMap(({ otherAlarms = [] }) => otherAlarms))].map(
      (alarm) => `etcd has a ${alarm} alarm. Replace the member that etcd's log names, or restore a backup`,
    ),
    ...(isNearlyFull ? [`etcd is close to its quota: ${describeDatabase(largest, quotaBytes)}`] : []),
  ];
}

/** etcd reuses free pages, so they matter only if they are most of the file, or if the file is close to the quota. */
function shouldDefragment({ etcd, freeDiskMiB }: HostFacts, quotaBytes: number): boolean {
  const inUseBytes = getInUseBytes(etcd!);
  const reclaimedBytes = etcd!.databaseSizeBytes - inUseBytes;
  return (
    reclaimedBytes >= MIN_RECLAIMED_FRACTION * Math.min(quotaBytes, DEFAULT_QUOTA_BYTES) &&
    (reclaimedBytes >= inUseBytes || etcd!.databaseSizeBytes >= WARNING_FRACTION * quotaBytes) &&
    // etcd writes the new file before it deletes the old one.
    freeDiskMiB * 1024 ** 2 > 2 * inUseBytes
  );
}

export interface EtcdUpkeep {
  /** `keep`: there is a NOSPACE alarm that this run cannot clear. */
  alarm: "none" | "clear" | "keep";
  fragmentedAddresses: string[];
  warnings: string[];
}

/** `desiredFiles` are those of any control plane. */
export function planEtcdUpkeep(input: PlanInput, desiredFiles: HostFile[]): EtcdUpkeep {
  const quotaBytes = getQuotaBytes(desiredFiles);
  const members = input.controlPlanes.flatMap((observed) => {
    const facts = findOwnFacts(observed, input.stored);
    return facts?.etcd ? [{ node: observed.node, facts, etcd: facts.etcd }] : [];
  });
  const isHealthy = members.every(({ etcd }) => !etcd.otherAlarms && etcd.members.every((member) => member.isHealthy));
  const fragmented = members.filter(({ facts }) => isHealthy && shouldDefragment(facts, quotaBytes));
  const finalViews = members.map((member) =>
    fragmented.includes(member) ? { ...member.etcd, databaseSizeBytes: getInUseBytes(member.etcd) } : member.etcd,
  );
  const largest = findLargestDatabase(finalViews);
  const isFull = !!largest && largest.databaseSizeBytes >= FULL_FRACTION * quotaBytes;
  const alarm = !hasNoSpaceAlarm(input) ? "none" : isFull ? "keep" : "clear";
  const warnings = [
    ...fragmented.map(
      ({ node, etcd }) =>
        `etcd: ${node.name} will be defragmented, and serves no requests meanwhile: ${describeDatabase(etcd, quotaBytes)}`,
    ),
    alarm === "clear" && `etcd: its NOSPACE alarm will be cleared: ${describeDatabase(largest!, quotaBytes)}`,
    alarm === "keep" &&
      `etcd: it has a NOSPACE alarm and refuses writes: ${describeDatabase(largest!, quotaBytes)}. Raise quota-backend-bytes in etcd's extraArgs, or compact its history`,
    ...listDatabaseFindings(finalViews, quotaBytes),
  ];
  return {
    alarm,
    fragmentedAddresses: fragmented.map(({ node }) => node.address),
    warnings: warnings.filter((warning) => typeof warning === "string"),
  };
}
