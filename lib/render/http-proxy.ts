import type { ClusterConfig } from "../config/defaults.ts";
import type { Endpoint } from "../config/endpoints.ts";
import { listProxyExemptions } from "../config/http-proxy.ts";
import type { ExtraEnv } from "../config/types/index.ts";

/** In Go's `no_proxy`, these match every URL whose host is an IP address, and no DNS name. */
const ALL_ADDRESSES = ["0.0.0.0/0", "::/0"];

function toProxyEnvs({ httpProxy }: ClusterConfig, exemptions: string[]): ExtraEnv[] {
  const { http, https = http } = httpProxy ?? {};
  if (!https) return [];
  return [
    ...(http ? [{ name: "http_proxy", value: http }] : []),
    { name: "https_proxy", value: https },
    { name: "no_proxy", value: [...new Set(exemptions)].join(",") },
  ];
}

/** The proxy variables of a process that reaches `directNodes` without the proxy. */
export const renderProxyEnvs = (config: ClusterConfig, directNodes: Pick<Endpoint, "host">[]): ExtraEnv[] =>
  toProxyEnvs(config, listProxyExemptions(config, directNodes));

/** The API server connects to every kubelet. A list of their addresses would restart it whenever a node is added. */
export const renderApiServerProxyEnvs = (config: ClusterConfig): ExtraEnv[] =>
  toProxyEnvs(config, [...listProxyExemptions(config, []), ...ALL_ADDRESSES]);
