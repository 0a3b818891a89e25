// Opens an SSH connection with the configured transport, and retries the failures that may pass.
import { sleep } from "../util/clock.ts";
import { DroppedConnectionError, HostError, isHostError } from "./errors.ts";
import type { HostKeyPolicy } from "./known-hosts.ts";
import type { SshTarget } from "./ssh-config.ts";
import type { Transport } from "./ssh-transport.ts";

export type { HostKeyPolicy };

/** Accepts only `hostKey`, and no key if that is absent. */
export const trustPinnedKey: HostKeyPolicy = ({ hostKey }) => ({ trusted: [hostKey ?? "none"], revoked: [] });

const DEFAULT_ATTEMPT_COUNT = 2;
/** A TCP reset can discard the message by which sshd says that it is throttling, and sshd before 8.2 sends none. */
const DROPPED_ATTEMPT_COUNT = 5;
const THROTTLING_TIMEOUT_MS = 120_000;
const INITIAL_DELAY_MS = 500;
const MAX_DELAY_MS = 8000;

/** Returns the failure of the hop that failed, which may be a bastion. */
const getHopError = (error: unknown): unknown => (isHostError(error, "bastion") ? getHopError(error.cause) : error);

/** Whether a later attempt may succeed with the same settings, as it does while a host, its bastion or its DNS record starts. */
export function isTransientDialError(error: unknown): boolean {
  const hopError = getHopError(error);
  if (!(hopError instanceof HostError)) return false;
  const { kind, cause } = hopError;
  // A client error has a cause if it arose in the network, and none for an unusable key or agent.
  return kind === "no-answer" || kind === "connection-lost" || (kind === "client" && !!cause);
}

/**
 * Repeats `dial` up to `attemptLimit` times, or without limit for -1. A connection that sshd throttles is not counted, since
 * the host is there. The delays are randomized, because each step is a process of its own and many start at the same time.
 */
export async function retryDial<T>(dial: () => Promise<T>, attemptLimit: number | undefined): Promise<T> {
  const throttlingDeadlineMs = Date.now() + THROTTLING_TIMEOUT_MS;
  let failureCount = 0;
  for (let delayMs = INITIAL_DELAY_MS; ; delayMs = Math.min(2 * delayMs, MAX_DELAY_MS)) {
    try {
      return await dial();
    } catch (error) {
      const hopError = getHopError(error);
      const isDropped = hopError instanceof DroppedConnectionError;
      const limit = attemptLimit ?? (isDropped ? DROPPED_ATTEMPT_COUNT : DEFAULT_ATTEMPT_COUNT);
      const shouldRetry =
        isDropped && hopError.isThrottled ? Date.now() < throttlingDeadlineMs : ++failureCount < limit;
      if (!isTransientDialError(error) || !(shouldRetry || limit === -1)) throw error;
    }
    await sleep(delayMs * (0.5 + Math.random()));
  }
}

/** The host's key is verified before any credential is sent. */
export async function dialHost(
  target: SshTarget,
  policy: HostKeyPolicy,
  attemptLimit = target.ssh.dialErrorLimit,
): Promise<Transport> {
  const { connectTransport } = await (target.ssh.transport === "openssh"
    ? import("./openssh-transport.ts")
    : import("./builtin-transport.ts"));
  return retryDial(() => connectTransport(target, policy), attemptLimit);
}
