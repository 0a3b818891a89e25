// Registry credentials in the format of Docker's config.json, which the kubelet passes to the runtime with each pull.
// containerd 1.7 and 2.0 need that for a registry with a token service, to which they send no header of hosts.toml.
import type { ClusterConfig } from "../config/defaults.ts";
import { createSecretFile, type HostFile, type HostProperties } from "../config/node.ts";

/** The last location that the kubelet searches, so that a file of the user's own takes precedence. */
const CREDENTIALS_PATH = "/.docker/config.json";

type Credentials = Record<string, { auth: string }>;

export const encodeBasicCredentials = (username: string, password = ""): string =>
  Buffer.from(`${username}:${password}`).toString("base64");

export function renderRegistryCredentials(config: ClusterConfig, hostProperties: HostProperties): HostFile[] {
  // `_default` has no pattern that would exclude the registries with other mirrors.
  const entries = Object.entries(config.registries ?? {}).flatMap(([name, { username, password }]) =>
    username && name !== "_default" ? [[name, { auth: encodeBasicCredentials(username, password) }] as const] : [],
  );
  const sendsHeader = hostProperties.isRuntimeManaged && !config.runtime.containerd.startsWith("2.0.");
  // The root directory of an immutable image may be read-only too.
  if (entries.length === 0 || sendsHeader || hostProperties.isUsrReadOnly) return [];
  const auths: Credentials = Object.fromEntries(entries);
  return [createSecretFile(CREDENTIALS_PATH, `${JSON.stringify({ auths })}\n`)];
}

/** Returns the credentials in `files` for each of `images` that has any. */
export function findImageCredentials(files: HostFile[], images: string[]): Record<string, string> {
  const content = files.find(({ path }) => path === CREDENTIALS_PATH)?.content;
  const { auths = {} } = JSON.parse(content ?? "{}") as { auths?: Credentials };
  const getRegistry = (image: string): string => /^([^/]*[.:][^/]*|localhost)\//.exec(image)?.[1] ?? "docker.io";
  return Object.fromEntries(
    images.flatMap((image) => (auths[getRegistry(image)] ? [[image, auths[getRegistry(image)]!.auth]] : [])),
  );
}
