// The endpoints of the Kubernetes API.
import { API_PORT, usesLocalLoadBalancer, type ClusterConfig } from "./defaults.ts";
import type { NodeConfig } from "./node.ts";
import { normalizeHost, formatHttpsUrl, parseEndpoint } from "../util/network.ts";
import { LOAD_BALANCER_PORT } from "./paths.ts";

export interface Endpoint {
  host: string;
  port: number;
}

export const getApiEndpoint = (node: NodeConfig): Endpoint => ({
  host: node.advertiseAddress ?? node.address,
  port: node.bindPort ?? API_PORT,
});

export const formatEndpointUrl = ({ host, port }: Endpoint): string => formatHttpsUrl(host, port);

/** The endpoint that is valid on every node. */
export const getInternalEndpoint = (config: ClusterConfig): Endpoint =>
  config.controlPlaneEndpoint
    ? parseEndpoint(config.controlPlaneEndpoint)
    : { host: "127.0.0.1", port: LOAD_BALANCER_PORT };

/** Returns the endpoint for users and joining machines. `controlPlane` is the fallback if `config` has none. */
export function getExternalEndpoint(config: ClusterConfig, controlPlane: Endpoint): Endpoint {
  const configuredEndpoint = config.externalEndpoint ?? config.controlPlaneEndpoint;
  return configuredEndpoint
    ? parseEndpoint(configuredEndpoint)
    : { ...controlPlane, host: config.vip?.address ?? controlPlane.host };
}

/** The names that every API server's certificate has in addition to its own and the Service's. */
export function listApiServerNames(config: ClusterConfig): string[] {
  const endpoints = [config.controlPlaneEndpoint, config.externalEndpoint, config.vip?.address];
  const names = [
    ...endpoints.flatMap((endpoint) => (endpoint ? [parseEndpoint(endpoint).host] : [])),
    ...(usesLocalLoadBalancer(config) ? ["127.0.0.1"] : []),
    ...(config.apiServer?.certSANs ?? []),
  ];
  return [...new Set(names.map(normalizeHost))].sort();
}
