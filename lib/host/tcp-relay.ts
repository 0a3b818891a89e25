// A TCP connection from a host that needs no forwarding: a shell copies between its standard streams and a socket.
import { Duplex } from "node:stream";
import { NO_ANSWER_REASON } from "./dial-errors.ts";
import { MarkerFilter, type Shell, type ShellExit } from "./remote-shell.ts";
import { quoteShellArg } from "./scripts.ts";

const CONNECTED_MARKER = "connected\n";
const CONNECT_TIMEOUT_SECONDS = 10;

/**
 * The first background job limits the time for `connect`, which would hold one of sshd's sessions for minutes. It consumes no
 * data, because the client sends none before the marker.
 */
export const renderRelayScript = (host: string, port: number): string => `{
export LC_ALL=C
{ read -r -t ${CONNECT_TIMEOUT_SECONDS}; (($? <= 128)) || echo 'connect: Connection timed out' >&2; kill -KILL $$; } <&0 &
exec 3<>/dev/tcp/${quoteShellArg(host)}/${port}
status=$?
{ kill -KILL $! && wait $!; } 2>/dev/null
((status == 0)) || exit "$status"
printf ${quoteShellArg(CONNECTED_MARKER)}
cat <&3 &
cat <&0 >&3 &
wait -n
kill $(jobs -p) 2>/dev/null
}`;

/** Returns the reason if the relay ended because the destination did not answer. */
export const findNoAnswerReason = ({ message }: ShellExit): string | undefined =>
  message.split("\n").flatMap((line) => NO_ANSWER_REASON.exec(line.split("connect: ")[1] ?? "") ?? [])[0];

/** `shell` runs the result of `renderRelayScript`. Returns how it ended if it did not connect. */
export async function waitForRelay(shell: Shell): Promise<Duplex | ShellExit> {
  const received = shell.stdout.pipe(new MarkerFilter(CONNECTED_MARKER));
  await Promise.race([received.waitForMarker(), shell.exited]);
  if (!received.hasFoundMarker) return shell.exited;
  const stream = new Duplex({
    read: () => void received.resume(),
    // As with a socket, the end of the received data tells the reader that the peer has closed.
    write: (chunk: Buffer, _encoding, callback) => void shell.stdin.write(chunk, () => callback()),
    final(callback) {
      shell.stdin.end();
      callback();
    },
    destroy(error, callback) {
      shell.stdin.end();
      // The session ends only after its output has been read.
      received.removeAllListeners("data").resume();
      callback(error);
    },
  });
  received.on("data", (chunk: Buffer) => stream.push(chunk) || received.pause()).on("end", () => stream.push(null));
  return stream;
}
