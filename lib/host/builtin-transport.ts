// The transport of the built-in client, ssh2.
import { PassThrough, Readable } from "node:stream";
import type { Client, ClientChannel } from "ssh2";
import { getErrorMessage } from "../util/errors.ts";
import { dialBuiltin, isConnectFailure, isServerResponding, openForwardedChannel } from "./builtin-dial.ts";
import { ConnectError } from "./errors.ts";
import type { HostKeyPolicy } from "./known-hosts.ts";
import type { SshTarget } from "./ssh-config.ts";
import type { Session, SessionResult, Transport } from "./ssh-transport.ts";

/** ssh2 gives null if a signal ended the command, and undefined if the channel closed without a status. */
function toSessionResult(status: number | null | undefined): SessionResult {
  if (status === undefined) return { kind: "lost" };
  return status === null ? { kind: "signal" } : { kind: "exit", status };
}

async function openSession(client: Client, command: string): Promise<Session> {
  try {
    const channel = await new Promise<ClientChannel>((resolve, reject) =>
      client.exec(command, (error, opened) => (error ? reject(error) : resolve(opened))),
    );
    // A write after the command has exited fails, and the result has the cause.
    channel.on("error", () => undefined);
    const result = new Promise<number | null | undefined>((resolve) => channel.on("close", resolve));
    return {
      stdin: channel,
      stdout: channel,
      stderr: channel.stderr,
      result: result.then(toSessionResult),
      close: () => channel.close(),
    };
  } catch (error) {
    return {
      stdin: new PassThrough(),
      stdout: Readable.from([]),
      stderr: Readable.from([]),
      result: Promise.resolve({ kind: "refused", reason: getErrorMessage(error) }),
      close: () => undefined,
    };
  }
}

export async function connectTransport(target: SshTarget, policy: HostKeyPolicy): Promise<Transport> {
  const { client, ssh } = await dialBuiltin(target, policy);
  let isClosed = false;
  let isForwardingRefused = false;
  client.on("close", () => (isClosed = true));
  return {
    ssh,
    user: ssh.user ?? "root",
    openSession: (command) => openSession(client, command),
    async forward(host, port) {
      if (isForwardingRefused) return undefined;
      try {
        return await openForwardedChannel(client, host, port);
      } catch (error) {
        if (isConnectFailure(error)) throw new ConnectError(getErrorMessage(error));
        isForwardingRefused = true;
        return undefined;
      }
    },
    isResponding: async (timeoutMs) => !isClosed && isServerResponding(client, timeoutMs),
    close() {
      isClosed = true;
      client.end();
    },
  };
}
