import { getImages } from "../config/artifacts.ts";
import { getApiEndpoint } from "../config/endpoints.ts";
import { isIPv6 } from "../util/network.ts";
import { getKubeconfigPath } from "../config/paths.ts";
import type { PodContext } from "./control-plane.ts";
import { createDirectoryVolume, renderStaticPod, type Pod } from "./static-pod.ts";

/** kube-vip, which announces the address from whichever control plane holds a lease through its own API server. */
export function renderVirtualIpPod(
  { config, node, hostProperties }: PodContext,
  vip: { address: string; interface?: string },
): Pod {
  const variables = {
    address: vip.address,
    port: String(getApiEndpoint(node).port),
    cp_enable: "true",
    cp_namespace: "kube-system",
    prometheus_server: "127.0.0.1:2112",
    vip_arp: "true",
    vip_interface: vip.interface ?? hostProperties.interface ?? "",
    vip_nodename: node.name,
    vip_subnet: isIPv6(vip.address) ? "128" : "32",
    vip_leaderelection: "true",
    vip_leasename: "plndr-cp-lock",
    vip_leaseduration: "5",
    vip_renewdeadline: "3",
    vip_retryperiod: "1",
  };
  return renderStaticPod(config, {
    name: "kube-vip",
    image: getImages(config).kubeVip,
    command: ["/kube-vip", "manager"],
    args: [],
    envs: Object.entries(variables).map(([name, value]) => ({ name, value })),
    // admin.conf has no permissions until the bindings exist, which are created through each host's own address.
    volumes: [{ ...createDirectoryVolume("kubeconfig", getKubeconfigPath("admin")), pathType: "File" }],
    container: { securityContext: { capabilities: { add: ["NET_ADMIN", "NET_RAW"], drop: ["ALL"] } } },
    spec: { hostAliases: [{ ip: "127.0.0.1", hostnames: ["kubernetes"] }] },
  });
}
