// Connects to a host that no stack describes, with the SSH options of the command line.
import { readFileSync } from "node:fs";
import { connectHost } from "../host/connect.ts";
import type { HostClient } from "../host/host-client.ts";
import { createHostKeyPolicy } from "../host/known-hosts.ts";
import type { SshConfig } from "../host/ssh-config.ts";
import { getErrorMessage, UserError } from "../util/errors.ts";

export interface SshOptions {
  host: string;
  user?: string;
  port?: string;
  identity?: string;
  transport?: SshConfig["transport"];
}

function readIdentity(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch (cause) {
    throw new UserError(`--identity cannot be read: ${getErrorMessage(cause)}`);
  }
}

/** The host's key is checked against known_hosts, if that lists it. `name` is for messages. */
export async function connectToAddress(
  name: string,
  { host, user, port, identity, transport }: SshOptions,
): Promise<HostClient> {
  if (port !== undefined && !(/^\d+$/.test(port) && Number(port) >= 1 && Number(port) <= 65535))
    throw new UserError(`--port ${port} must be an integer from 1 to 65535.`);
  const ssh = {
    host,
    user,
    transport,
    port: port ? Number(port) : undefined,
    privateKey: identity && readIdentity(identity),
  };
  return connectHost({ name, ssh }, { hostKeyPolicy: createHostKeyPolicy(ssh) });
}
