// The options that OpenSSH's client applies to a host.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { HostError } from "./errors.ts";
import { expandHomeDirectory, type KnownHostsLookup } from "./known-hosts.ts";
import type { SshConfig, SshTarget } from "./ssh-config.ts";

/** The output of `ssh -G`, by lowercase option name. */
export type OpenSshOptions = Record<string, string | undefined>;

export interface OpenSshTarget extends SshTarget {
  /** For the last host of a `ProxyJump`: the hosts before it. */
  earlierJumps?: string;
}

const RESOLVE_TIMEOUT_MS = 120_000;

/** The arguments that select the host. A setting takes precedence over the configuration files. */
export function listDestinationArgs({ ssh, earlierJumps }: OpenSshTarget): string[] {
  const configFile = ssh.configFile && expandHomeDirectory(ssh.configFile);
  const values = Object.entries({ "-F": configFile, "-J": earlierJumps, "-l": ssh.user, "-p": ssh.port });
  return [...values.flatMap(([flag, value]) => (value ? [flag, String(value)] : [])), "--", ssh.host];
}

export async function resolveOptions(target: OpenSshTarget): Promise<OpenSshOptions> {
  const createError = (reason: string): HostError =>
    new HostError(target, `ssh.transport is "openssh", and ${reason}`, "client");
  if (process.platform === "win32")
    throw createError('OpenSSH for Windows cannot multiplex sessions. Use WSL, or "builtin"');
  try {
    const args = ["-G", ...listDestinationArgs(target)];
    const { stdout } = await promisify(execFile)("ssh", args, { timeout: RESOLVE_TIMEOUT_MS });
    const entries = [...stdout.matchAll(/^(\S+) (.*)$/gm)].map(([, name, value]) => [name!.toLowerCase(), value]);
    return Object.fromEntries(entries.filter(([, value]) => value !== "none")) as OpenSshOptions;
  } catch (error) {
    const { code, stderr, message } = error as NodeJS.ErrnoException & { stderr?: string };
    if (code === "ENOENT") throw createError("ssh is not in PATH. Install OpenSSH 8.5 or later");
    throw createError(`ssh cannot read its configuration: ${stderr?.trim() || message}`);
  }
}

/** Returns the last host of `proxyJump`, which is a list of `[user@]host[:port]`. */
export function parseLastJump(proxyJump: string, { configFile }: SshConfig): Omit<OpenSshTarget, "name"> {
  const jumps = proxyJump.split(",");
  const [, user, host = "", port] = /^(?:(.*)@)?\[?(.*?)\]?(?::(\d+))?$/.exec(jumps.pop()!)!;
  return { ssh: { host, user, port: port ? Number(port) : undefined, configFile }, earlierJumps: jumps.join(",") };
}

/** The name under which `ssh` would look up the host's key, and the files in which it would. */
export function getKnownHostsLookup(options: OpenSshOptions): KnownHostsLookup {
  const { hostkeyalias, hostname, port, userknownhostsfile, globalknownhostsfile } = options;
  // The paths are printed without quotes, and may contain spaces.
  const files = [userknownhostsfile, globalknownhostsfile].flatMap((paths) => paths?.split(/ (?=[/~.])/) ?? []);
  return hostkeyalias ? { host: hostkeyalias, files } : { host: hostname!, port: Number(port), files };
}
