// Reads a backup in a child process. In the Pulumi program, gigabytes of short-lived buffers would add to the memory of
// Pulumi's SDK, and the synchronous scan of the database would stall its connection to the engine.
import { fork } from "node:child_process";
import type { ArchiveRequest, InspectedArchive } from "../policy/archive.ts";
import type { SnapshotSummary } from "../policy/restore.ts";
import { UserError } from "../util/errors.ts";

/** A string is the path of a plain snapshot. */
export type InspectRequest = string | ArchiveRequest;
export type InspectReply = { result: unknown } | { errorMessage: string };

/** scripts/build.js bundles it as an entry point. */
const MAIN_PATH = import.meta.dirname + "/inspect-backup-main.js";

/** The request has credentials, so it is sent as a message and not as an argument. */
export function inspectBackup(request: string): Promise<SnapshotSummary>;
export function inspectBackup(request: ArchiveRequest): Promise<InspectedArchive>;
export function inspectBackup(request: InspectRequest): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const child = fork(MAIN_PATH, { execArgv: [], serialization: "advanced" });
    child.on("error", reject);
    child.on("message", (reply: InspectReply) =>
      "result" in reply ? resolve(reply.result) : reject(new UserError(reply.errorMessage)),
    );
    child.on("close", (code, signal) =>
      reject(new UserError(`The process that reads the backup ended with ${signal ?? `status ${code}`}.`)),
    );
    child.send(request);
  });
}
