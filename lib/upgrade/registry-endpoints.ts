// Where containerd looks for an image, according to a hosts.toml file.
import { posix } from "node:path";
import { parse } from "smol-toml";

export interface ImageReference {
  registry: string;
  repository: string;
  /** A tag or a digest. */
  reference: string;
}

export function parseImageReference(image: string): ImageReference {
  const [, name = "", tag = "latest", digest] = /^(.*?)(?::([^:/@]+))?(?:@(.+))?$/.exec(image)!;
  const [, registry = "docker.io", path = name] = /^(localhost|[^/]*[.:][^/]*)\/(.+)$/.exec(name) ?? [];
  const repository = registry === "docker.io" && !path.includes("/") ? `library/${path}` : path;
  return { registry, repository, reference: digest ?? tag };
}

/** The name under which a runtime lists the image. */
export const formatImageReference = ({ registry, repository, reference }: ImageReference): string =>
  `${registry}/${repository}${reference.includes(":") ? "@" : ":"}${reference}`;

/** The files that may configure `registry`, of which containerd reads the first that exists. */
export const listHostsFilePaths = (directories: string[], registry: string): string[] =>
  directories.flatMap((directory) =>
    [...new Set([registry.replace(/:(\d+)$/, "_$1_"), registry, "_default"])].map(
      (name) => `${directory}/${name}/hosts.toml`,
    ),
  );

interface HostEntry {
  capabilities?: string[];
  ca?: string | string[];
  skip_verify?: boolean;
  override_path?: boolean;
  header?: Record<string, string | string[]>;
}

export interface RegistryEndpoint {
  manifestUrl: string;
  headers: string[];
  caPath?: string;
  shouldSkipVerify?: boolean;
}

/** The mirrors in their order, and then the server. `hostsFile` is absent for a registry with no configuration. */
export function listRegistryEndpoints(
  { registry, repository, reference }: ImageReference,
  hostsFile?: { path: string; content: string },
): RegistryEndpoint[] {
  const document = parse(hostsFile?.content ?? "") as HostEntry & { server?: string; host?: Record<string, HostEntry> };
  const origin = registry === "docker.io" ? "registry-1.docker.io" : registry;
  const entries = [...Object.entries(document.host ?? {}), [document.server || origin, document] as const];
  return entries
    .filter(([, { capabilities = ["resolve"] }]) => capabilities.includes("resolve"))
    .map(([server, { ca, header = {}, override_path: isFullPath, skip_verify: shouldSkipVerify }]) => {
      const url = new URL(/^https?:/.test(server) ? server : `https://${server}`);
      const path = url.pathname.replace(/\/+$/, "");
      const apiPath = isFullPath || path.endsWith("/v2") ? path : `${path}/v2`;
      // A mirror of several registries selects one by this parameter.
      const query = url.host === origin ? "" : `?ns=${registry}`;
      const [caFile] = [ca ?? []].flat();
      return {
        manifestUrl: `${url.origin}${apiPath}/${repository}/manifests/${reference}${query}`,
        headers: Object.entries(header).flatMap(([name, values]) =>
          [values].flat().map((value) => `${name}: ${value}`),
        ),
        caPath: caFile && posix.resolve(posix.dirname(hostsFile!.path), caFile),
        shouldSkipVerify,
      };
    });
}
