import type { ClusterConfig } from "../config/defaults.ts";
import type { KubernetesObject, Patch } from "../config/types/index.ts";
import { isMap } from "../util/values.ts";
import { applyPatches } from "./patches.ts";

/** Applies the user's `patches`, and then `transform`, to a rendered object. */
export function applyCustomizations(
  config: ClusterConfig,
  rendered: KubernetesObject,
  { target, node }: { target?: Patch["target"]; node?: string } = {},
): KubernetesObject {
  const patches = Array.isArray(config.patches) ? config.patches : [];
  if (patches.length === 0 && !config.transform) return rendered;
  const copy = JSON.parse(JSON.stringify(rendered)) as KubernetesObject;
  const patched = target ? applyPatches(target, copy, patches) : copy;
  return config.transform?.(patched, { node }) ?? patched;
}

/** Merges maps at every depth. Anything else in a later layer replaces what came before. */
export function mergeOverlays<T extends object>(base: T, ...layers: (object | undefined)[]): T {
  const merged = { ...base } as Record<string, unknown>;
  for (const [key, value] of layers.flatMap((layer) => Object.entries(layer ?? {}))) {
    const baseValue = merged[key];
    if (value !== undefined) merged[key] = isMap(baseValue) && isMap(value) ? mergeOverlays(baseValue, value) : value;
  }
  return merged as T;
}
