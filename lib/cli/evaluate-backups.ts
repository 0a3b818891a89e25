// Whether a cluster's backups are current. Every member takes backups, and any one of them may have sent the last.
import type { BackupStatus, BackupTask } from "../host/backups.ts";

/** Allows for a large backup and its retries. */
const GRACE_PERIOD_MS = 3600_000;

const DESCRIPTIONS = { backup: "backup", upload: "upload", afterSnapshot: "afterSnapshot command" } as const;

const formatTime = (timeMs: number): string => new Date(timeMs).toISOString().replace(/\.\d+/, "");

const findLatest = (timesMs: (number | undefined)[]): number | undefined =>
  timesMs
    .filter((timeMs) => timeMs !== undefined)
    .sort((a, b) => a - b)
    .at(-1);

function listTaskFindings(tasks: [string, BackupTask][], name: keyof typeof DESCRIPTIONS, nowMs: number): string[] {
  const succeededAtMs = findLatest(tasks.map(([, task]) => task.succeededAtMs)) ?? 0;
  const failures = tasks.flatMap(([nodeName, { failure }]) =>
    failure && failure.failedAtMs >= succeededAtMs
      ? [`${nodeName}: the last ${DESCRIPTIONS[name]} failed at ${formatTime(failure.failedAtMs)}: ${failure.message}`]
      : [],
  );
  const dueAtMs = findLatest(tasks.map(([, task]) => task.dueAtMs));
  if (failures.length > 0 || dueAtMs === undefined || nowMs < dueAtMs + GRACE_PERIOD_MS) return failures;
  const prefix = name === "backup" ? `${tasks[0]![0]}: ` : "";
  return [
    `${prefix}the ${DESCRIPTIONS[name]} that was due at ${formatTime(dueAtMs)} is late. Check pulumi-kubeadm-backup.timer`,
  ];
}

/** `statuses` are by node name. */
export function evaluateBackups(
  statuses: [string, BackupStatus][],
  nowMs: number,
): { lastBackup?: string; lastUpload?: string; findings: string[] } {
  const listTasks = (name: keyof typeof DESCRIPTIONS): [string, BackupTask][] =>
    statuses.flatMap(([nodeName, { tasks }]) => (tasks[name] ? [[nodeName, tasks[name]]] : []));
  const formatLatest = (timesMs: (number | undefined)[]): string | undefined => {
    const timeMs = findLatest(timesMs);
    return timeMs === undefined ? undefined : formatTime(timeMs);
  };
  return {
    lastBackup: formatLatest(statuses.flatMap(([, { files }]) => files.map(({ createdAtMs }) => createdAtMs))),
    lastUpload: formatLatest(listTasks("upload").map(([, task]) => task.succeededAtMs)),
    findings: [
      ...listTasks("backup").flatMap((task) => listTaskFindings([task], "backup", nowMs)),
      ...listTaskFindings(listTasks("upload"), "upload", nowMs),
      ...listTaskFindings(listTasks("afterSnapshot"), "afterSnapshot", nowMs),
    ],
  };
}
