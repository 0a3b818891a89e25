// What the built-in client and OpenSSH's client both provide: one authenticated connection.
import type { Duplex, Readable, Writable } from "node:stream";
import type { SshConfig } from "./ssh-config.ts";

export const DEFAULT_DIAL_TIMEOUT_SECONDS = 8;
export const KEEPALIVE_INTERVAL_SECONDS = 5;
export const KEEPALIVE_COUNT = 4;
/** As long as the keepalive takes to detect a lost connection. */
export const RESPONSE_TIMEOUT_MS = (KEEPALIVE_COUNT + 1) * KEEPALIVE_INTERVAL_SECONDS * 1000;

export type SessionResult =
  | { kind: "exit"; status: number }
  | { kind: "signal" }
  /** sshd did not start the command, as when the connection has `MaxSessions` sessions. */
  | { kind: "refused"; reason: string }
  | { kind: "lost" };

/** One command on the host. */
export interface Session {
  stdin: Writable;
  stdout: Readable;
  stderr: Readable;
  /** Resolves once `stdout` and `stderr` have been read to their end. It never rejects. */
  result: Promise<SessionResult>;
  close(): void;
}

export interface Transport {
  /** The configuration, with the keys that the host and its bastion presented. */
  readonly ssh: SshConfig;
  /** The user that is logged in. */
  readonly user: string;
  openSession(command: string): Promise<Session>;
  /**
   * Opens a TCP connection with sshd's forwarding. Rejects with a `ConnectError` if the destination does not answer, and
   * returns undefined if forwarding cannot be used.
   */
  forward(host: string, port: number): Promise<Duplex | undefined>;
  /** Whether sshd replies to a request within `timeoutMs`. */
  isResponding(timeoutMs: number): Promise<boolean>;
  close(): void;
}
