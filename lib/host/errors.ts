import type { SshTarget } from "./ssh-config.ts";

/** None of these alone proves that a machine is gone. */
export type HostErrorKind =
  /** The TCP connection to the host's own SSH port was refused, had no route or timed out. Any bastion works. */
  | "no-answer"
  /** The host presented a key other than the pinned one. */
  | "host-key"
  /** The host's sshd rejected the credentials or disconnected during authentication, or sudo failed. */
  | "authentication"
  /** The bastion could not be used, for any reason, so nothing is known about the host. */
  | "bastion"
  /** This machine has no network route, cannot resolve the name, or has an unusable key or agent. */
  | "client"
  /** The host accepted the TCP connection, and the handshake or the session then ended or timed out. */
  | "connection-lost"
  /** The host could not try to open a TCP connection, either by forwarding or from a command. */
  | "forwarding"
  /** A command ran on the host, and failed or exceeded its timeout. */
  | "command";

/** A failure on the way to a host, or on it. */
export class HostError extends Error {
  readonly kind: HostErrorKind;
  /** The message without the host's name. */
  readonly detail: string;

  constructor({ name, ssh }: SshTarget, detail: string, kind: HostErrorKind = "command", options?: ErrorOptions) {
    super(`${name} (${ssh.host}): ${detail}`, options);
    this.kind = kind;
    this.detail = detail;
  }
}

/** A command on the host exited with a status other than 0. */
export class ExitStatusError extends HostError {
  readonly exitStatus: number;

  constructor(target: SshTarget, detail: string, exitStatus: number) {
    super(target, detail);
    this.exitStatus = exitStatus;
  }
}

/** A change failed its health check, and the previous files were put back. */
export class RollbackError extends HostError {
  readonly isHostHealthy: boolean;

  constructor(target: SshTarget, detail: string, isHostHealthy: boolean) {
    super(target, detail);
    this.isHostHealthy = isHostHealthy;
  }
}

export const isHostError = (error: unknown, ...kinds: HostErrorKind[]): error is HostError =>
  error instanceof HostError && kinds.includes(error.kind);

/** The peer accepted the TCP connection, and closed it before it identified itself as an SSH server. */
export class DroppedConnectionError extends HostError {
  /** Whether sshd is known to have dropped it under `MaxStartups` or `PerSourcePenalties`. */
  readonly isThrottled: boolean;

  constructor(target: SshTarget, isThrottled: boolean) {
    const advice = isThrottled
      ? "It has too many unauthenticated connections (MaxStartups), or is penalizing this address for failed logins (PerSourcePenalties)"
      : "Check that sshd listens on that port, and its MaxStartups and PerSourcePenalties";
    super(target, `sshd closed the connection before the SSH handshake. ${advice}`, "connection-lost");
    this.isThrottled = isThrottled;
  }
}

/** A host tried to open a TCP connection, and the destination refused it, had no route or did not answer. */
export class ConnectError extends Error {}
