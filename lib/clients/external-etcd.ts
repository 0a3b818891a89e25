// Probes an external etcd from a control plane.
import type { ExternalEtcdSettings } from "../config/types/index.ts";
import type { HostClient, HttpResult } from "../host/host-client.ts";
import { parseEndpoint } from "../util/network.ts";

export interface ExternalEtcdFacts {
  /** The configured credential files that the host does not have. */
  missingFiles: string[];
  /** The version of each endpoint that answered. */
  versions: string[];
  /** A message for each endpoint that did not. */
  errors: string[];
}

const CREDENTIAL_PARTS = ["ca", "cert", "key"] as const;

function parseVersionResult(result: HttpResult): { version: string } | { reason: string } {
  if (result.kind !== "response") return { reason: result.reason };
  const version = /"etcdserver":\s*"([^"]+)"/.exec(result.text)?.[1];
  return version ? { version } : { reason: `GET /version returned status ${result.status} and no etcd version` };
}

export async function probeExternalEtcd(host: HostClient, external: ExternalEtcdSettings): Promise<ExternalEtcdFacts> {
  const paths = CREDENTIAL_PARTS.flatMap((part) => external[`${part}File`] ?? []);
  const files = await host.readFiles(paths);
  const facts: ExternalEtcdFacts = { missingFiles: paths.filter((path) => !files[path]), versions: [], errors: [] };
  const urls = external.endpoints.filter((url) => url.startsWith("https:"));
  if (facts.missingFiles.length > 0 || urls.length === 0) return facts;
  const httpsClient = host.createHttpsClient(
    Object.fromEntries(CREDENTIAL_PARTS.map((part) => [part, external[part] ?? files[external[`${part}File`] ?? ""]])),
  );
  const results = await Promise.all(
    urls.map((url) => httpsClient.send(parseEndpoint(url, 2379), { path: "/version", timeoutSeconds: 5 })),
  );
  for (const [index, result] of results.map(parseVersionResult).entries()) {
    if ("version" in result) facts.versions.push(result.version);
    else facts.errors.push(`${urls[index]}: ${result.reason}`);
  }
  return facts;
}
