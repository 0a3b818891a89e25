import type { NodeConfig } from "./node.ts";
import { normalizeHost } from "../util/network.ts";
import { DEFAULT_RUNTIME_VERSIONS } from "./versions.ts";
import type { ClusterSettings, EtcdClusterSettings } from "./types/index.ts";

const DEFAULTS = {
  clusterName: "kubernetes",
  imageRepository: "registry.k8s.io",
  imagePullPolicy: "IfNotPresent",
  encryptionAlgorithm: "RSA-2048",
  certificateValidityPeriod: "8760h",
  caCertificateValidityPeriod: "87600h",
  cni: "kube-router",
  survey: "auto",
} satisfies Partial<ClusterSettings>;

const GROUP_DEFAULTS = {
  networking: { podSubnet: "10.244.0.0/16", serviceSubnet: "10.96.0.0/12", dnsDomain: "cluster.local" },
  runtime: DEFAULT_RUNTIME_VERSIONS,
  timeouts: { controlPlaneComponentHealthCheck: "4m", tlsBootstrap: "5m" },
  backup: { keep: 14, dir: "/var/backups/etcd" },
  rotate: { overlap: "24h" },
} satisfies Partial<ClusterSettings>;

export const DEFAULT_VERSION = "1.37.3";
export const API_PORT = 6443;

/** A cluster's settings with the defaults filled in. The version has no leading `v`. */
export type ClusterConfig = ClusterSettings &
  Required<Pick<ClusterSettings, keyof typeof DEFAULTS>> &
  typeof GROUP_DEFAULTS & {
    vip?: { address: string; interface?: string };
    declaredRuntime: ClusterSettings["runtime"];
  };

export const stripVersionPrefix = (version: string): string => version.replace(/^v/, "");

/** Fills in the defaults. No property of `settings` may be present but undefined. */
export function applyDefaults(settings: ClusterSettings): ClusterConfig {
  const vip = typeof settings.virtualIp === "string" ? { address: settings.virtualIp } : settings.virtualIp;
  return {
    ...DEFAULTS,
    ...settings,
    kubernetesVersion: stripVersionPrefix(settings.kubernetesVersion),
    networking: { ...GROUP_DEFAULTS.networking, ...settings.networking },
    runtime: { ...GROUP_DEFAULTS.runtime, ...settings.runtime },
    declaredRuntime: settings.runtime,
    timeouts: { ...GROUP_DEFAULTS.timeouts, ...settings.timeouts },
    backup: { ...GROUP_DEFAULTS.backup, ...settings.backup },
    rotate: { ...GROUP_DEFAULTS.rotate, ...settings.rotate },
    ...(vip && { vip: { ...vip, address: normalizeHost(vip.address) } }),
  };
}

/** Dedicated etcd hosts run the same pod as stacked ones, so they take the same settings. */
export function toEtcdClusterSettings(
  settings: Omit<EtcdClusterSettings, "members">,
  defaultVersion = DEFAULT_VERSION,
): ClusterSettings {
  return { kubernetesVersion: defaultVersion, ...settings, etcd: { local: settings }, cni: "none" };
}

export const getEtcdDataDirectory = (config: ClusterSettings): string => config.etcd?.local?.dataDir ?? "/var/lib/etcd";

/** Whether nodes reach the API through a node-local load balancer. */
export const usesLocalLoadBalancer = (config: ClusterSettings): boolean => config.controlPlaneEndpoint === undefined;

/** Whether nodes become Ready with nothing more installed. */
export const willNodesBecomeReady = (config: ClusterConfig): boolean => config.cni !== "none" && !config.cloudProvider;

/** The version of a node's kubelet: its own, its pool's, or else the cluster's. */
export function getKubeletVersion(
  config: ClusterSettings,
  node: Pick<NodeConfig, "role" | "pool" | "kubernetesVersion">,
): string {
  const pool = node.role === "worker" ? config.pools?.[node.pool ?? "default"] : undefined;
  return stripVersionPrefix(node.kubernetesVersion ?? pool?.kubernetesVersion ?? config.kubernetesVersion);
}
