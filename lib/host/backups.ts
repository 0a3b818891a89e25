// What backup.sh reports of a host's backups.
import { selectFacts, splitWords, type RawFacts } from "./raw-facts.ts";

export interface BackupFile {
  path: string;
  sizeBytes: number;
  createdAtMs: number;
}

/** The history on one host of scheduled backups, of uploads, or of the `afterSnapshot` command. */
export interface BackupTask {
  succeededAtMs?: number;
  /** The first scheduled time after the last success, or after the timer was installed. Absent without a schedule. */
  dueAtMs?: number;
  /** Present if the last attempt failed. */
  failure?: { failedAtMs: number; message: string };
}

export interface BackupStatus {
  files: BackupFile[];
  /** Only the tasks that the host is configured for. */
  tasks: Partial<Record<"backup" | "upload" | "afterSnapshot", BackupTask>>;
}

const toMilliseconds = (seconds: string | undefined): number | undefined =>
  seconds ? Number(seconds) * 1000 : undefined;

function parseTask(facts: RawFacts, name: string): BackupTask {
  const [, failedAtSeconds, message = ""] = /^(\d+) (.*)$/s.exec(facts[`failure:${name}`] ?? "") ?? [];
  return {
    succeededAtMs: toMilliseconds(facts[`success:${name}`]),
    dueAtMs: toMilliseconds(facts[`due:${name}`]),
    failure: failedAtSeconds ? { failedAtMs: toMilliseconds(failedAtSeconds)!, message } : undefined,
  };
}

export function parseBackupStatus(facts: RawFacts): BackupStatus {
  const files = Object.entries(selectFacts(facts, "file:")).map(([path, text]) => {
    const [sizeBytes, createdAtSeconds] = splitWords(text);
    return { path, sizeBytes: Number(sizeBytes), createdAtMs: toMilliseconds(createdAtSeconds)! };
  });
  return { files, tasks: Object.fromEntries(splitWords(facts.tasks).map((name) => [name, parseTask(facts, name)])) };
}
