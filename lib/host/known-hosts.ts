import { createHmac } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import type { SshConfig } from "./ssh-config.ts";
import { decodeFields } from "./ssh-fields.ts";

/** The Base64 part of a public key, with or without its type and comment. */
export const getKeyData = (key: string): string => /AAAA[A-Za-z0-9+/]+=*/.exec(key)?.[0] ?? "";

export const getKeyType = (key: string): string =>
  decodeFields(Buffer.from(getKeyData(key), "base64"), 1)[0]?.toString() ?? "";

function matchesHostPattern(pattern: string, name: string): boolean {
  const [, version, salt = "", hash] = pattern.split("|");
  if (version === "1") return createHmac("sha1", Buffer.from(salt, "base64")).update(name).digest("base64") === hash;
  const expression = pattern
    .replace(/[^\w*?]/g, "\\$&")
    .replaceAll("*", ".*")
    .replaceAll("?", ".");
  return new RegExp(`^${expression}$`, "i").test(name);
}

export interface KnownKeys {
  trusted: string[];
  revoked: string[];
  /** The CAs of host certificates, if there are any. Only OpenSSH's client uses them. */
  authorities?: string[];
}

/** The name of a host in `known_hosts`, and the files to search, each of which may be missing. */
export interface KnownHostsLookup {
  host: string;
  port?: number;
  files: string[];
}

/**
 * Returns the keys to accept from a machine. If none is trusted, any key that is not revoked is accepted. `lookup` is given
 * if OpenSSH's configuration determines it.
 */
export type HostKeyPolicy = (ssh: SshConfig, lookup?: KnownHostsLookup) => KnownKeys;

/** The keys that a `known_hosts` file lists for a host. */
export function findKnownKeys(knownHosts: string, host: string, port = 22): KnownKeys {
  const name = port === 22 ? host.toLowerCase() : `[${host.toLowerCase()}]:${port}`;
  const keys: KnownKeys = { trusted: [], revoked: [] };
  for (const line of knownHosts.split(/[\r\n]/)) {
    const [, marker, hosts = "", key = ""] = /^(?:(@\S+)\s+)?([^#\s]\S*)\s+(\S+\s+\S+)/.exec(line.trim()) ?? [];
    const matchingPatterns = hosts.split(",").filter((pattern) => matchesHostPattern(pattern.replace(/^!/, ""), name));
    if (matchingPatterns.length === 0 || matchingPatterns.some((pattern) => pattern.startsWith("!"))) continue;
    if (marker === undefined) keys.trusted.push(key);
    if (marker === "@revoked") keys.revoked.push(key);
    if (marker === "@cert-authority") (keys.authorities ??= []).push(key);
  }
  return keys;
}

export const expandHomeDirectory = (path: string): string => path.replace(/^~(?=\/)/, () => homedir());

/** Returns the content of `path`, which must exist, or else that of the `defaultPaths` that do. */
export function readKnownHosts(path?: string, defaultPaths = ["~/.ssh/known_hosts"]): string {
  const files =
    path === undefined ? defaultPaths.map(expandHomeDirectory).filter(existsSync) : [expandHomeDirectory(path)];
  return files.map((file) => readFileSync(file, "utf8")).join("\n");
}

/**
 * A key that the user has pinned in `configured` is the only trusted one. Otherwise the recorded key and those in known_hosts
 * are.
 */
export function createHostKeyPolicy(configured: SshConfig, knownHostsFile?: string): HostKeyPolicy {
  return (ssh, lookup) => {
    const { host, port } = lookup ?? ssh;
    const known = findKnownKeys(readKnownHosts(knownHostsFile, lookup?.files), host, port);
    const pinned = (ssh.proxy || !configured.proxy ? configured : configured.proxy).hostKey;
    if (pinned) return { trusted: [pinned], revoked: known.revoked };
    return { ...known, trusted: [...(ssh.hostKey ? [ssh.hostKey] : []), ...known.trusted] };
  };
}
