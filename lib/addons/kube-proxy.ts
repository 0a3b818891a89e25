import { getImages } from "../config/artifacts.ts";
import type { ClusterConfig } from "../config/defaults.ts";
import { getInternalEndpoint, formatEndpointUrl } from "../config/endpoints.ts";
import { isIPv6, parseSubnets } from "../util/network.ts";
import { hasFeature } from "../config/versions.ts";
import type { KubernetesObject } from "../config/types/index.ts";
import { toYaml } from "../util/yaml.ts";
import { applyCustomizations, mergeOverlays } from "../render/customize.ts";
import {
  renderServiceAccountSubject,
  renderRoleBinding,
  renderConfigMap,
  renderGroupSubject,
  NETFILTER,
  NODE_NAME_ENV,
  renderNodeDaemonSet,
  renderReadableConfigMap,
  renderServiceAccount,
} from "../render/objects/kinds.ts";
import { NODE_TOKEN_GROUP } from "../render/objects/kubeadm.ts";
import type { Addon, ClusterFacts } from "./addon.ts";

const CONFIG_DIR = "/var/lib/kube-proxy";
const SERVICE_ACCOUNT_DIR = "/var/run/secrets/kubernetes.io/serviceaccount";

function renderConfigFiles(config: ClusterConfig): Record<string, string> {
  const podSubnets = parseSubnets(config.networking.podSubnet);
  const defaults = {
    apiVersion: "kubeproxy.config.k8s.io/v1alpha1",
    kind: "KubeProxyConfiguration",
    bindAddress: isIPv6(podSubnets[0]!) ? "::" : "0.0.0.0",
    clientConnection: { kubeconfig: `${CONFIG_DIR}/kubeconfig.conf` },
    clusterCIDR: podSubnets.join(","),
    mode: hasFeature(config.kubernetesVersion, "explicitProxyMode") ? "iptables" : undefined,
  };
  const cluster = {
    "certificate-authority": `${SERVICE_ACCOUNT_DIR}/ca.crt`,
    server: formatEndpointUrl(getInternalEndpoint(config)),
  };
  return {
    "config.conf": toYaml(applyCustomizations(config, mergeOverlays(defaults, config.proxy?.config))),
    "kubeconfig.conf": toYaml({
      apiVersion: "v1",
      kind: "Config",
      clusters: [{ name: "default", cluster }],
      users: [{ name: "default", user: { tokenFile: `${SERVICE_ACCOUNT_DIR}/token` } }],
      contexts: [{ name: "default", context: { cluster: "default", namespace: "default", user: "default" } }],
      "current-context": "default",
    }),
  };
}

function renderObjects(config: ClusterConfig, { credentials }: ClusterFacts): KubernetesObject[] {
  const data = renderConfigFiles(config);
  const container = {
    name: "kube-proxy",
    image: getImages(config).proxy,
    imagePullPolicy: config.imagePullPolicy,
    command: ["/usr/local/bin/kube-proxy", `--config=${CONFIG_DIR}/config.conf`, "--hostname-override=$(NODE_NAME)"],
    env: [NODE_NAME_ENV],
    securityContext: { privileged: true },
    volumeMounts: [{ name: "kube-proxy", mountPath: CONFIG_DIR }, ...NETFILTER.mounts],
  };
  return [
    renderServiceAccount("kube-proxy"),
    renderRoleBinding("kubeadm:node-proxier", "system:node-proxier", [renderServiceAccountSubject("kube-proxy")]),
    ...renderReadableConfigMap(renderConfigMap("kube-proxy", data), "kube-proxy", [
      renderGroupSubject(NODE_TOKEN_GROUP),
    ]),
    renderNodeDaemonSet("kube-proxy", [data, credentials], {
      serviceAccountName: "kube-proxy",
      containers: [container],
      volumes: [{ name: "kube-proxy", configMap: { name: "kube-proxy" } }, ...NETFILTER.volumes],
    }),
  ];
}

export const kubeProxy: Addon = {
  name: "kube-proxy",
  patchTargets: { "DaemonSet/kube-system/kube-proxy": "kubeproxydaemonset" },
  isEnabled: (config) => !config.proxy?.disabled,
  listImages: (config) => [getImages(config).proxy],
  renderObjects,
};
