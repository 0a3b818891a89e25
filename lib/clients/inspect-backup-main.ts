// The entry point of the process that inspect-backup.ts starts. It answers one request.
import { getErrorMessage } from "../util/errors.ts";
import { inspectArchive } from "./archive.ts";
import { readSnapshotSummary } from "./etcd-snapshot.ts";
import type { InspectReply, InspectRequest } from "./inspect-backup.ts";

const sendReply = (reply: InspectReply): void => void process.send!(reply, () => process.exit());

process.once("disconnect", () => process.exit(1));
process.once("message", (request: InspectRequest) => {
  (typeof request === "string" ? readSnapshotSummary(request) : inspectArchive(request)).then(
    (result) => sendReply({ result }),
    (error: unknown) => sendReply({ errorMessage: getErrorMessage(error) }),
  );
});
