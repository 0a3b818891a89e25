// Asks registries, from a host and through its mirrors, whether images exist. It pulls nothing.
import type { HostClient } from "../host/host-client.ts";
import type { ProbeResult, UrlProbe } from "../host/inspector.ts";
import {
  listHostsFilePaths,
  listRegistryEndpoints,
  parseImageReference,
  type RegistryEndpoint,
} from "./registry-endpoints.ts";

const ACCEPT_HEADER = `Accept: ${[
  "application/vnd.oci.image.index.v1+json",
  "application/vnd.oci.image.manifest.v1+json",
  "application/vnd.docker.distribution.manifest.list.v2+json",
  "application/vnd.docker.distribution.manifest.v2+json",
].join(", ")}`;

export interface ImageProbeRequest {
  images: string[];
  /** The directories in which the runtime looks for hosts.toml files. */
  directories: string[];
  /** By path: the files that are installed before the pull. They replace the host's. */
  pendingFiles: Record<string, string>;
  proxyOptions: UrlProbe["options"];
}

function getTokenUrl({ status, challenge = "" }: ProbeResult): string | undefined {
  const { realm = "", ...parameters } = Object.fromEntries(
    challenge.matchAll(/(realm|service|scope)="([^"]*)"/g).map(([, name, value]) => [name!, value!]),
  );
  if (status !== 401 || !/^Bearer /i.test(challenge) || !/^https?:\/\//.test(realm)) return undefined;
  return `${realm}${realm.includes("?") ? "&" : "?"}${new URLSearchParams(parameters)}`;
}

/** The body is truncated at 64 KiB, and may not be JSON at all. */
const findToken = ({ body }: ProbeResult): string | undefined => /"(?:access_)?token"\s*:\s*"([^"]+)"/.exec(body)?.[1];

/** Returns, for each image, the result of each endpoint that the runtime would try. */
export async function probeImages(
  host: Pick<HostClient, "readFiles" | "inspector">,
  { images, directories, pendingFiles, proxyOptions }: ImageProbeRequest,
): Promise<(ProbeResult & { url: string })[][]> {
  const references = images.map(parseImageReference);
  const candidatePaths = references.map(({ registry }) => listHostsFilePaths(directories, registry));
  const files = { ...(await host.readFiles([...new Set(candidatePaths.flat())])), ...pendingFiles };
  const endpointsByImage = references.map((reference, index) => {
    const path = candidatePaths[index]!.find((candidate) => candidate in files);
    return listRegistryEndpoints(reference, path ? { path, content: files[path]! } : undefined);
  });
  const createProbe = ({ caPath, shouldSkipVerify }: RegistryEndpoint, options: UrlProbe["options"]): UrlProbe => {
    const ca = caPath && pendingFiles[caPath];
    return { ca, options: { ...proxyOptions, cacert: !ca && caPath, insecure: shouldSkipVerify, ...options } };
  };
  const createManifestProbe = (endpoint: RegistryEndpoint, headers = endpoint.headers): UrlProbe =>
    createProbe(endpoint, { url: endpoint.manifestUrl, head: true, header: [ACCEPT_HEADER, ...headers] });

  const endpoints = endpointsByImage.flat();
  const firstResults = await host.inspector.probeUrls(endpoints.map((endpoint) => createManifestProbe(endpoint)));
  const results = new Map(endpoints.map((endpoint, index) => [endpoint, firstResults[index]!]));

  // Most public registries require a token even for an anonymous request.
  const challenged = endpoints.filter((endpoint) => getTokenUrl(results.get(endpoint)!));
  const tokenResults = await host.inspector.probeUrls(
    challenged.map((endpoint) =>
      createProbe(endpoint, { url: getTokenUrl(results.get(endpoint)!), header: endpoint.headers }),
    ),
  );
  const authorized = challenged.flatMap((endpoint, index) => {
    const token = findToken(tokenResults[index]!);
    const otherHeaders = endpoint.headers.filter((header) => !/^authorization:/i.test(header));
    return token
      ? [{ endpoint, probe: createManifestProbe(endpoint, [...otherHeaders, `Authorization: Bearer ${token}`]) }]
      : [];
  });
  const secondResults = await host.inspector.probeUrls(authorized.map(({ probe }) => probe));
  authorized.forEach(({ endpoint }, index) => results.set(endpoint, secondResults[index]!));

  return endpointsByImage.map((list) =>
    list.map((endpoint) => ({ ...results.get(endpoint)!, url: endpoint.manifestUrl })),
  );
}
