// The default pod network: routes between nodes, and NetworkPolicy.
import { getImages } from "../config/artifacts.ts";
import type { ClusterConfig } from "../config/defaults.ts";
import { getInternalEndpoint } from "../config/endpoints.ts";
import { ROUTER_CNI_CONFIG } from "../config/paths.ts";
import { isIPv6, getNthAddress, parseSubnets } from "../util/network.ts";
import type { KubernetesObject } from "../config/types/index.ts";
import {
  renderServiceAccountSubject,
  renderRoleBinding,
  renderClusterRole,
  NETFILTER,
  NODE_NAME_ENV,
  renderNodeDaemonSet,
  renderPolicyRule,
  renderServiceAccount,
} from "../render/objects/kinds.ts";
import type { Addon, ClusterFacts } from "./addon.ts";
import { CHECK_ANNOTATION, ROUTER_NAME, setOverlay, type RouterDaemonSet } from "./overlay.ts";

/**
 * In the container. Without a template, kube-router appends the Node's pod CIDR to those in the host's file, and no pod
 * starts on a Node that has been registered again with another CIDR.
 */
const CNI_TEMPLATE_PATH = "/template.conflist";

const CNI_NETWORK = {
  cniVersion: "0.3.1",
  name: "pods",
  plugins: [
    {
      name: "kubernetes",
      type: "bridge",
      bridge: "kube-bridge",
      isDefaultGateway: true,
      // The bridge may have an address from the Node's previous pod CIDR.
      forceAddress: true,
      hairpinMode: true,
      ipam: { type: "host-local" },
    },
    { type: "portmap", capabilities: { snat: true, portMappings: true } },
  ],
};

/**
 * A pod that starts before kube-proxy's first rules loses 30 s on its first connection to a Service, so on a new node
 * the network appears only once the API's Service answers, or after 40 attempts.
 */
function renderStartScript({ proxy, networking }: ClusterConfig): string {
  const apiServiceAddress = getNthAddress(networking.serviceSubnet, 1);
  const waitCommand = proxy?.disabled
    ? ""
    : `for _ in \`seq 40\`; do timeout 1 nc ${apiServiceAddress} 443 </dev/null && break; sleep 0.2; done; `;
  return `echo "$NETWORK" >${CNI_TEMPLATE_PATH}; f=$KUBE_ROUTER_CNI_CONF_FILE; [ -s "$f" ] || { ${waitCommand}echo "$NETWORK" >"$f.new" && mv "$f.new" "$f"; }; exec kube-router "$@"`;
}

/** With "auto" no mode is rendered, and the cluster step takes the running DaemonSet's. */
function addNetworkSettings(config: ClusterConfig, daemonSet: KubernetesObject): KubernetesObject {
  const { overlay = "auto", dnsDomain } = config.networking;
  // Not "all": it is common in kubeadm files, where it is about the host alone.
  const isCheckIgnored = config.ignorePreflightErrors?.some((name) => name.toLowerCase() === "podnetwork");
  const annotations = isCheckIgnored ? undefined : { [CHECK_ANNOTATION]: `kubernetes.default.svc.${dnsDomain}` };
  const annotated = { ...daemonSet, metadata: { ...daemonSet.metadata, annotations } } as RouterDaemonSet;
  return overlay === "auto" ? annotated : setOverlay(annotated, { mode: overlay, isFinal: true });
}

function renderObjects(config: ClusterConfig, { credentials }: ClusterFacts): KubernetesObject[] {
  const podSubnets = parseSubnets(config.networking.podSubnet);
  const { host, port } = getInternalEndpoint(config);
  const hasIpv4 = !podSubnets.every(isIPv6);
  const variables = {
    KUBE_ROUTER_CNI_CONF_FILE: ROUTER_CNI_CONFIG,
    KUBE_ROUTER_CNI_CONF_TEMPLATE_FILE: CNI_TEMPLATE_PATH,
    KUBERNETES_SERVICE_HOST: host,
    KUBERNETES_SERVICE_PORT: String(port),
    NETWORK: JSON.stringify(CNI_NETWORK),
  };
  const container = {
    name: ROUTER_NAME,
    image: getImages(config).kubeRouter,
    imagePullPolicy: config.imagePullPolicy,
    command: ["/bin/sh", "-c", renderStartScript(config), "kube-router"],
    args: [
      "--run-router=true",
      "--run-firewall=true",
      "--run-service-proxy=false",
      "--bgp-graceful-restart=true",
      // By default, one unreachable BGP peer delays a started node's route announcements by six minutes.
      "--bgp-graceful-restart-deferral-time=5s",
      // GoBGP's admin API has no authentication, and can change the node's routes.
      "--gobgp-admin-port=0",
      `--enable-ipv4=${hasIpv4}`,
      `--enable-ipv6=${podSubnets.some(isIPv6)}`,
      ...(hasIpv4 && !isIPv6(podSubnets[0]!) ? [] : ["--router-id=generate"]),
      ...parseSubnets(config.networking.serviceSubnet).map((cidr) => `--service-cluster-ip-range=${cidr}`),
    ],
    env: [NODE_NAME_ENV, ...Object.entries(variables).map(([name, value]) => ({ name, value }))],
    livenessProbe: { httpGet: { path: "/healthz", port: 20244 }, initialDelaySeconds: 150, periodSeconds: 10 },
    resources: { requests: { cpu: "50m", memory: "64Mi" } },
    securityContext: { privileged: true },
    volumeMounts: [{ name: "cni", mountPath: "/etc/cni/net.d" }, ...NETFILTER.mounts],
  };
  const readVerbs = ["get", "list", "watch"];
  return [
    renderServiceAccount("kube-router"),
    renderClusterRole("kube-router", [
      renderPolicyRule("", ["endpoints", "namespaces", "nodes", "pods", "services"], readVerbs),
      renderPolicyRule("networking.k8s.io", ["networkpolicies"], readVerbs),
      renderPolicyRule("discovery.k8s.io", ["endpointslices"], readVerbs),
    ]),
    renderRoleBinding("kube-router", "kube-router", [renderServiceAccountSubject("kube-router")]),
    addNetworkSettings(
      config,
      renderNodeDaemonSet(ROUTER_NAME, credentials, {
        serviceAccountName: "kube-router",
        containers: [container],
        volumes: [
          { name: "cni", hostPath: { path: "/etc/cni/net.d", type: "DirectoryOrCreate" } },
          ...NETFILTER.volumes,
        ],
      }),
    ),
  ];
}

export const kubeRouter: Addon = {
  name: "kube-router",
  isEnabled: (config) => config.cni === "kube-router",
  listImages: (config) => [getImages(config).kubeRouter],
  renderObjects,
};
