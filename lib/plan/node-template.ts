// Merges the cluster's and the pool's settings into a node's own.
import { toArgList } from "../config/args.ts";
import { getImages } from "../config/artifacts.ts";
import { getKubeletVersion, type ClusterConfig } from "../config/defaults.ts";
import { mergeHostConfigurations } from "../config/host-configuration.ts";
import type { NodeConfig } from "../config/node.ts";
import { getPoolName } from "../config/pools.ts";
import type { ClusterSettings } from "../config/types/index.ts";
import type { PoolSettings } from "../config/types/pool.ts";
import { mergeOverlays } from "../render/customize.ts";

/** The `defaults` whose key no item of `overrides` has, followed by `overrides`. */
function mergeByKey<T>(defaults: T[], overrides: T[], getKey: (item: T) => string): T[] {
  const overriddenKeys = new Set(overrides.map(getKey));
  return [...defaults.filter((item) => !overriddenKeys.has(getKey(item))), ...overrides];
}

function applyPool(pool: PoolSettings, node: NodeConfig): NodeConfig {
  const { after, maxUnavailable, drain, beforeDrain, healthGate, ...template } = pool;
  const merged = { ...template, ...node };
  if (pool.ssh) merged.ssh = { ...pool.ssh, ...node.ssh };
  if (pool.labels) merged.labels = { ...pool.labels, ...node.labels };
  if (pool.kubelet) merged.kubelet = mergeOverlays(pool.kubelet, node.kubelet);
  if (pool.files && node.files) merged.files = mergeByKey(pool.files, node.files, ({ path }) => path);
  if (pool.taints && node.taints)
    merged.taints = mergeByKey(pool.taints, node.taints, ({ key, effect }) => `${key}:${effect}`);
  if (pool.kubeletExtraArgs && node.kubeletExtraArgs)
    merged.kubeletExtraArgs = mergeByKey(
      toArgList(pool.kubeletExtraArgs),
      toArgList(node.kubeletExtraArgs),
      ({ name }) => name,
    );
  return merged as NodeConfig;
}

/** Planning and rendering take only nodes that this function has returned. */
export function applyNodeTemplate(config: ClusterSettings, node: NodeConfig): NodeConfig {
  const pool = node.role === "worker" ? config.pools?.[getPoolName(node)] : undefined;
  return { ...(pool ? applyPool(pool, node) : node), ...mergeHostConfigurations(config, pool, node) };
}

/** The cluster's settings as one node sees them: a control plane with its own version runs that version's images. */
export function applyNodeVersion(config: ClusterConfig, node: NodeConfig): ClusterConfig {
  if (node.role !== "control-plane" || !node.kubernetesVersion) return config;
  const nodeImages = getImages({ ...config, kubernetesVersion: getKubeletVersion(config, node) });
  const { apiServer, controllerManager, scheduler } = nodeImages;
  return { ...config, images: { ...config.images, apiServer, controllerManager, scheduler } };
}
