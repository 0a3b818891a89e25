// The HAProxy on each node that distributes its API connections over the ready control planes.
import { getImages } from "../config/artifacts.ts";
import type { ClusterConfig } from "../config/defaults.ts";
import type { Endpoint } from "../config/endpoints.ts";
import { formatHostPort } from "../util/network.ts";
import { LOAD_BALANCER_CONFIG, LOAD_BALANCER_DIR, LOAD_BALANCER_PORT } from "../config/paths.ts";
import { createDirectoryVolume, renderStaticPod, type Pod } from "./static-pod.ts";

/** Marks the nodes whose load balancer is a static pod. The others, which joined by token, get it from a DaemonSet. */
export const STATIC_LOAD_BALANCER_LABEL = "pulumi-kubeadm/balancer";

/**
 * A server leaves the rotation at its first failed check, and a refused connection goes to another. The check accepts
 * 401, which is the only response of a server with anonymous access disabled. A 403 means that it has not loaded RBAC yet.
 */
export function renderLoadBalancerConfig(apiEndpoints: Endpoint[]): string {
  const addresses = apiEndpoints.map(({ host, port }) => formatHostPort(host, port)).sort();
  return `global
  maxconn 4000
  nbthread 1
listen api
  bind 127.0.0.1:${LOAD_BALANCER_PORT}
  mode tcp
  balance leastconn
  option tcpka
  option redispatch 1
  retries 3
  timeout connect 2s
  timeout check 5s
  timeout client 4h
  timeout server 4h
  option httpchk GET /readyz
  http-check expect status 200,401
  default-server check check-ssl verify none inter 1s fall 1 rise 1
${addresses.map((address, index) => `  server api${index} ${address}\n`).join("")}`;
}

export const renderLoadBalancerPod = (config: ClusterConfig): Pod =>
  renderStaticPod(config, {
    name: "haproxy",
    tier: "node",
    image: getImages(config).haproxy,
    command: ["haproxy", "-W", "-db", "-f", LOAD_BALANCER_CONFIG],
    args: [],
    volumes: [createDirectoryVolume("config", LOAD_BALANCER_DIR)],
    container: {
      resources: { requests: { cpu: "25m", memory: "32Mi" } },
      securityContext: { runAsUser: 99, allowPrivilegeEscalation: false, capabilities: { drop: ["ALL"] } },
    },
  });
