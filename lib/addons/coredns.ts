import { getImages } from "../config/artifacts.ts";
import type { ClusterConfig } from "../config/defaults.ts";
import { formatHostPort, getNthAddress, parseEndpoint } from "../util/network.ts";
import { hasFeature } from "../config/versions.ts";
import type { Fields, KubernetesObject } from "../config/types/index.ts";
import { listRoleLabels } from "../render/node-metadata.ts";
import {
  renderServiceAccountSubject,
  renderRoleBinding,
  renderClusterRole,
  renderConfigMap,
  renderPodMetadata,
  renderPolicyRule,
  renderServiceAccount,
  SYSTEM_NAMESPACE,
} from "../render/objects/kinds.ts";
import type { Addon, ClusterFacts } from "./addon.ts";

const LABELS = { "k8s-app": "kube-dns" };
const PORTS = [
  { name: "dns", port: 53, protocol: "UDP" },
  { name: "dns-tcp", port: 53, protocol: "TCP" },
  { name: "metrics", port: 9153, protocol: "TCP" },
];

/** Marks a Corefile that `dns.forwarders` or `dns.stubZones` has changed. */
export const DNS_SETTINGS_ANNOTATION = "pulumi-kubeadm/dns-settings";

const hasUpstreamSettings = ({ dns }: ClusterConfig): boolean =>
  !!dns?.forwarders || Object.keys(dns?.stubZones ?? {}).length > 0;

function formatNameServers(servers: string[]): string {
  const endpoints = servers.map((server) => parseEndpoint(server, 53));
  return endpoints.map(({ host, port }) => formatHostPort(host, port)).join(" ");
}

function renderCorefile({ networking: { dnsDomain }, kubernetesVersion, dns = {} }: ClusterConfig): string {
  const renderBlock = (header: string, ...lines: string[]): string[] => [
    `${header} {`,
    ...lines.map((line) => `    ${line}`),
    "}",
  ];
  const renderForward = (upstreams: string): string[] => renderBlock(`forward . ${upstreams}`, "max_concurrent 1000");
  const cacheExclusions = ["success", "denial"].map((kind) => `disable ${kind} ${dnsDomain}`);
  const lines = renderBlock(
    ".:53",
    "errors",
    ...renderBlock("health", "lameduck 5s"),
    "ready",
    ...renderBlock(
      `kubernetes ${dnsDomain} in-addr.arpa ip6.arpa`,
      "pods insecure",
      "fallthrough in-addr.arpa ip6.arpa",
      "ttl 30",
    ),
    "prometheus :9153",
    ...renderForward(dns.forwarders ? formatNameServers(dns.forwarders) : "/etc/resolv.conf"),
    ...(hasFeature(kubernetesVersion, "noClusterDomainCache")
      ? renderBlock("cache 30", ...cacheExclusions)
      : ["cache 30"]),
    "loop",
    "reload",
    "loadbalance",
  );
  const stubZoneLines = Object.entries(dns.stubZones ?? {})
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .flatMap(([zone, servers]) =>
      renderBlock(`${zone}:53`, "errors", "prometheus :9153", ...renderForward(formatNameServers(servers)), "cache 30"),
    );
  return `${[...lines, ...stubZoneLines].join("\n")}\n`;
}

function renderPodSpec(config: ClusterConfig): Fields {
  const container = {
    name: "coredns",
    image: getImages(config).dns,
    imagePullPolicy: config.imagePullPolicy,
    args: ["-conf", "/etc/coredns/Corefile"],
    ports: PORTS.map(({ name, port, protocol }) => ({ name, containerPort: port, protocol })),
    livenessProbe: {
      httpGet: { path: "/health", port: 8080 },
      initialDelaySeconds: 60,
      timeoutSeconds: 5,
      failureThreshold: 5,
    },
    readinessProbe: { httpGet: { path: "/ready", port: 8181 }, periodSeconds: 1, failureThreshold: 10 },
    resources: { limits: { memory: "170Mi" }, requests: { cpu: "100m", memory: "70Mi" } },
    securityContext: {
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { add: ["NET_BIND_SERVICE"], drop: ["ALL"] },
    },
    volumeMounts: [{ name: "config-volume", mountPath: "/etc/coredns", readOnly: true }],
  };
  const podAffinityTerm = { labelSelector: { matchLabels: LABELS }, topologyKey: "kubernetes.io/hostname" };
  return {
    affinity: {
      podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, podAffinityTerm }] },
    },
    containers: [container],
    dnsPolicy: "Default",
    nodeSelector: { "kubernetes.io/os": "linux" },
    priorityClassName: "system-cluster-critical",
    serviceAccountName: "coredns",
    tolerations: [
      { key: "CriticalAddonsOnly", operator: "Exists" },
      ...listRoleLabels(config).map((key) => ({ key, effect: "NoSchedule" })),
    ],
    volumes: [
      { name: "config-volume", configMap: { name: "coredns", items: [{ key: "Corefile", path: "Corefile" }] } },
    ],
  };
}

function renderObjects(config: ClusterConfig, { credentials }: ClusterFacts): KubernetesObject[] {
  const metadata = { name: "coredns", namespace: SYSTEM_NAMESPACE, labels: LABELS };
  const selector = { matchLabels: LABELS };
  const configMap = renderConfigMap("coredns", { Corefile: renderCorefile(config) });
  const hasSettings = hasUpstreamSettings(config);
  if (hasSettings) configMap.metadata!.annotations = { [DNS_SETTINGS_ANNOTATION]: "true" };
  // CoreDNS would reload its Corefile only up to two minutes after `up` has returned.
  const startupInputs = hasSettings ? [credentials, configMap.data] : credentials;
  return [
    renderServiceAccount("coredns"),
    renderClusterRole("system:coredns", [
      renderPolicyRule("", ["endpoints", "services", "pods", "namespaces"], ["list", "watch"]),
      renderPolicyRule("discovery.k8s.io", ["endpointslices"], ["list", "watch"]),
    ]),
    renderRoleBinding("system:coredns", "system:coredns", [renderServiceAccountSubject("coredns")]),
    configMap,
    {
      apiVersion: "v1",
      kind: "Service",
      metadata: {
        name: "kube-dns",
        namespace: SYSTEM_NAMESPACE,
        labels: { ...LABELS, "kubernetes.io/cluster-service": "true", "kubernetes.io/name": "CoreDNS" },
        annotations: { "prometheus.io/port": "9153", "prometheus.io/scrape": "true" },
      },
      spec: {
        clusterIP: getNthAddress(config.networking.serviceSubnet, 10),
        selector: LABELS,
        ports: PORTS.map((entry) => ({ ...entry, targetPort: entry.port })),
      },
    },
    {
      apiVersion: "apps/v1",
      kind: "Deployment",
      metadata,
      spec: {
        replicas: config.dns?.replicas,
        selector,
        strategy: { type: "RollingUpdate", rollingUpdate: { maxUnavailable: 1 } },
        template: { metadata: renderPodMetadata("kube-dns", startupInputs), spec: renderPodSpec(config) },
      },
    },
    // Both replicas often start on the first Ready node, and a drain would evict both at once.
    {
      apiVersion: "policy/v1",
      kind: "PodDisruptionBudget",
      metadata,
      spec: { selector, maxUnavailable: 1, unhealthyPodEvictionPolicy: "AlwaysAllow" },
    },
  ];
}

export const coredns: Addon = {
  name: "coredns",
  patchTargets: { "Deployment/kube-system/coredns": "corednsdeployment" },
  isEnabled: (config) => !config.dns?.disabled,
  listImages: (config) => [getImages(config).dns],
  renderObjects,
};
