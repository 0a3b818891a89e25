import { getKubeletVersion, usesLocalLoadBalancer, type ClusterConfig } from "../config/defaults.ts";
import type { HostProperties, NodeConfig } from "../config/node.ts";
import { hasFeature } from "../config/versions.ts";
import type { Taint } from "../config/types/index.ts";
import { STATIC_LOAD_BALANCER_LABEL } from "./load-balancer.ts";

export const CONTROL_PLANE_ROLE = "node-role.kubernetes.io/control-plane";
export const MASTER_ROLE = "node-role.kubernetes.io/master";
export const EXCLUDE_FROM_LOAD_BALANCERS_LABEL = "node.kubernetes.io/exclude-from-external-load-balancers";

/** What the library sets on a Node object. */
export interface NodeMetadata {
  labels: Record<string, string>;
  annotations: Record<string, string>;
  taints: Taint[];
  /** For a Node that is created before its kubelet starts. kube-router ignores a new Node that has none. */
  addresses: string[];
  /** The node is `drained`, so it stays cordoned. */
  isDrained?: boolean;
}

export const listRoleLabels = (config: ClusterConfig): string[] => [
  CONTROL_PLANE_ROLE,
  ...(config.legacyMasterRole ? [MASTER_ROLE] : []),
];

export function renderNodeMetadata(
  config: ClusterConfig,
  node: NodeConfig,
  hostProperties: HostProperties,
): NodeMetadata {
  const roleLabels = node.role === "control-plane" ? listRoleLabels(config) : [];
  const taints = node.taints ?? roleLabels.map((key): Taint => ({ key, effect: "NoSchedule" }));
  const exclusionLabels = roleLabels.length > 0 && taints.length > 0 ? [EXCLUDE_FROM_LOAD_BALANCERS_LABEL] : [];
  return {
    labels: {
      ...Object.fromEntries([...roleLabels, ...exclusionLabels].map((label) => [label, ""])),
      ...(usesLocalLoadBalancer(config) && { [STATIC_LOAD_BALANCER_LABEL]: "static" }),
      ...node.labels,
    },
    annotations: hasFeature(getKubeletVersion(config, node), "instanceConfig")
      ? {}
      : { "kubeadm.alpha.kubernetes.io/cri-socket": hostProperties.criSocket },
    taints,
    addresses: [node.address, ...(node.secondaryAddress ? [node.secondaryAddress] : [])],
    ...(node.drained && { isDrained: true }),
  };
}
