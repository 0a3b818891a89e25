import ipaddr from "ipaddr.js";
import { isAddress, isInSubnet, parseEndpoint, parseSubnets } from "../util/network.ts";
import type { ClusterConfig } from "./defaults.ts";
import { listApiServerNames, type Endpoint } from "./endpoints.ts";

/** Returns the entries of `no_proxy`. `directNodes` are reached without the proxy: the API server reaches every kubelet. */
export function listProxyExemptions(config: ClusterConfig, directNodes: Pick<Endpoint, "host">[]): string[] {
  const noProxy = config.httpProxy?.noProxy ?? [];
  const { podSubnet, serviceSubnet, dnsDomain } = config.networking;
  // A node in a subnet of `noProxy` adds no entry, so that it can join without restarting the API servers.
  const isCovered = (host: string): boolean =>
    isAddress(host) && noProxy.some((entry) => ipaddr.isValidCIDR(entry) && isInSubnet(host, entry));
  const exemptions = [
    ...["localhost", "127.0.0.1", "::1", ".svc", `.${dnsDomain}`],
    ...directNodes
      .map(({ host }) => host)
      .filter((host) => !isCovered(host))
      .sort(),
    ...listApiServerNames(config).map((name) => name.replace(/^\*/, "")),
    ...(config.etcd?.external?.endpoints ?? []).map((url) => parseEndpoint(url).host),
    ...parseSubnets(podSubnet),
    ...parseSubnets(serviceSubnet),
    ...noProxy,
  ];
  return [...new Set(exemptions)];
}
