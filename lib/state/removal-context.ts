// Pulumi gives a delete only the inputs that were stored before the run, whose control planes and host keys may be
// outdated. Each `up` therefore leaves the current ones in a temporary file for its own deletes. It holds no credential.
import { lstatSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Endpoint } from "../config/endpoints.ts";
import type { DrainSettings, SshSettings } from "../config/types/index.ts";
import { UserError } from "../util/errors.ts";

/** An `SshConfig` without its credentials. */
export interface SshAddress extends Pick<SshSettings, "transport" | "configFile"> {
  host: string;
  port?: number;
  user?: string;
  hostKey?: string;
  proxy?: SshAddress;
}

export interface RemovalContext {
  controlPlanes: { name: string; address: string; endpoint: Endpoint; ssh: SshAddress }[];
  /** The address of every node that the program declares. */
  declaredAddresses: string[];
  /** The current drain setting, by the name of each node in state. */
  drainByNodeName: Record<string, DrainSettings | false>;
}

/** An older file is from another run. */
const MAX_AGE_MS = 12 * 3600 * 1000;

function getContextPath(clusterId: string): string {
  const userId = process.getuid?.();
  const directory = join(tmpdir(), `pulumi-kubeadm-${userId ?? "user"}`);
  mkdirSync(directory, { recursive: true, mode: 0o700 });
  const { uid, mode } = lstatSync(directory);
  // Another user could otherwise direct a step's SSH password to their own server.
  if (userId !== undefined && (uid !== userId || mode & 0o077))
    throw new UserError(`${directory} must belong to this user and have mode 700. Delete it, or set TMPDIR.`);
  return join(directory, `${clusterId}.json`);
}

export function writeRemovalContext(clusterId: string, context: RemovalContext): void {
  const path = getContextPath(clusterId);
  writeFileSync(`${path}.${process.pid}`, JSON.stringify(context));
  renameSync(`${path}.${process.pid}`, path);
}

export function readRemovalContext(clusterId: string): RemovalContext | undefined {
  const path = getContextPath(clusterId);
  const writtenAtMs = lstatSync(path, { throwIfNoEntry: false })?.mtimeMs;
  if (writtenAtMs === undefined || Date.now() - writtenAtMs > MAX_AGE_MS) return undefined;
  return JSON.parse(readFileSync(path, "utf8")) as RemovalContext;
}
