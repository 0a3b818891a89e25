// The failures that both transports report alike.
import { hash } from "node:crypto";
import { HostError } from "./errors.ts";
import { getKeyData } from "./known-hosts.ts";
import type { SshTarget } from "./ssh-config.ts";

/** The descriptions of the `connect` errors that say something about the destination. All others arise at the source. */
export const NO_ANSWER_REASON = /Connection refused|No route to host|Host is (down|unreachable)|timed out/i;

/** What sshd sends instead of its version under `MaxStartups` or `PerSourcePenalties`. */
export const THROTTLING_MESSAGE = /Exceeded MaxStartups|Not allowed at this time/;

export function createHostKeyError(target: SshTarget, hostKey: string): HostError {
  const fingerprint = hash("sha256", Buffer.from(getKeyData(hostKey), "base64"), "base64").replace(/=+$/, "");
  const detail =
    `the SSH host key is not the one on record, so nothing was sent. It now shows SHA256:${fingerprint}. ` +
    `If the machine was rebuilt, give the node a new instanceId (and run ssh-keygen -R ${target.ssh.host} if known_hosts lists it), ` +
    `or set its ssh.hostKey to "${hostKey}"`;
  return new HostError(target, detail, "host-key");
}

/** Reports any failure of `dial`, which connects to the bastion of `target`, as a bastion error of `target`. */
export async function dialBastion<T>(target: SshTarget, dial: (name: string) => Promise<T>): Promise<T> {
  try {
    return await dial("its bastion");
  } catch (cause) {
    throw cause instanceof HostError ? new HostError(target, cause.message, "bastion", { cause }) : cause;
  }
}

export function createNotForwardedError(target: SshTarget, bastion: string, port: number, reason: string): HostError {
  const advice = `Check that it is running and that its sshd allows TCP forwarding to port ${port}`;
  const detail = `the bastion ${bastion} did not forward the connection: ${reason}. ${advice}`;
  // The DNS record of a new machine may appear later, so the cause makes this failure transient.
  const isLookupFailure = /not known|name resolution|does not resolve/i.test(reason);
  const cause = isLookupFailure ? new HostError(target, reason, "client", { cause: reason }) : undefined;
  return new HostError(target, detail, "bastion", { cause });
}

export const createBastionLostError = (target: SshTarget, bastion: string): HostError =>
  new HostError(target, `the connection to the bastion ${bastion} was lost`, "bastion");
