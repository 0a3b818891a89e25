// The API load balancer of nodes that joined by token, so that the internal endpoint is valid on them too. Declared
// nodes run the same container as a static pod.
import { getImages } from "../config/artifacts.ts";
import { usesLocalLoadBalancer, type ClusterConfig } from "../config/defaults.ts";
import type { KubernetesObject } from "../config/types/index.ts";
import {
  renderLoadBalancerConfig,
  renderLoadBalancerPod,
  STATIC_LOAD_BALANCER_LABEL,
} from "../render/load-balancer.ts";
import { renderConfigMap, renderNodeDaemonSet } from "../render/objects/kinds.ts";
import type { Addon, ClusterFacts } from "./addon.ts";

const NAME = "api-balancer";

function renderObjects(config: ClusterConfig, { apiEndpoints }: ClusterFacts): KubernetesObject[] {
  const data = { "haproxy.cfg": renderLoadBalancerConfig(apiEndpoints) };
  const nodeSelectorTerms = [{ matchExpressions: [{ key: STATIC_LOAD_BALANCER_LABEL, operator: "DoesNotExist" }] }];
  return [
    renderConfigMap(NAME, data),
    renderNodeDaemonSet(NAME, data, {
      affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
      automountServiceAccountToken: false,
      containers: renderLoadBalancerPod(config).spec.containers,
      volumes: [{ name: "config", configMap: { name: NAME } }],
    }),
  ];
}

export const apiLoadBalancer: Addon = {
  name: NAME,
  isEnabled: usesLocalLoadBalancer,
  listImages: (config) => [getImages(config).haproxy],
  renderObjects,
};
