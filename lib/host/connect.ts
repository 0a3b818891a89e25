import type { HostClient } from "./host-client.ts";
import type { SshTarget } from "./ssh-config.ts";
import { SshConnection } from "./ssh-connection.ts";
import { trustPinnedKey, type HostKeyPolicy } from "./ssh-dial.ts";
import { SshHostClient } from "./ssh-host-client.ts";

export interface ConnectOptions {
  /** Without it, the scripts use the socket that the host has recorded. */
  criSocket?: string;
  /** By default, only `ssh.hostKey` is accepted. */
  hostKeyPolicy?: HostKeyPolicy;
  /** Overrides `ssh.dialErrorLimit`. */
  dialAttemptLimit?: number;
}

/** The client's `ssh` has the keys that the host and its bastion presented. */
export async function connectHost(
  target: SshTarget,
  { criSocket, hostKeyPolicy = trustPinnedKey, dialAttemptLimit }: ConnectOptions = {},
): Promise<HostClient> {
  return new SshHostClient(await SshConnection.connect(target, hostKeyPolicy, dialAttemptLimit), { criSocket });
}
