import type { NodeSettings } from "./node.ts";
import type { RolloutSettings } from "./rollout.ts";

/**
 * A template for workers, with its own rollout rate. A worker's own settings are merged over its pool's: maps by key,
 * `taints` by key and effect, `files` by path and `kubeletExtraArgs` by name.
 */
export interface PoolSettings
  extends Omit<NodeSettings, "address" | "secondaryAddress" | "name" | "instanceId" | "maintenance">, RolloutSettings {
  /** The pools whose workers change first. If one of those fails, as at its `healthGate`, this pool is not changed. */
  after?: string[];
  /** How many workers may be disrupted at once: a count, or a percentage such as `"25%"`. Defaults to the cluster's `maxUnavailable`, or 1. */
  maxUnavailable?: number | string;
}
