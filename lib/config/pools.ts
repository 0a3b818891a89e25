// Pool names, and the order that `after` gives them.
import { isMap } from "../util/values.ts";
import type { PoolSettings } from "./types/pool.ts";

type Pools = Record<string, PoolSettings> | undefined;

export const DEFAULT_POOL = "default";

export const getPoolName = ({ pool }: { pool?: string }): string => pool ?? DEFAULT_POOL;

/** The default pool exists even if `pools` has no entry for it. */
export const listPoolNames = (pools: Pools): string[] => [
  ...new Set([DEFAULT_POOL, ...Object.keys(isMap(pools) ? pools : {})]),
];

/** The pools that change before `name`, directly or through others. The result contains `name` only in a cycle. */
export function listPrecedingPools(pools: Pools, name: string): Set<string> {
  const listDirect = (pool: string): string[] => {
    const after = pools?.[pool]?.after;
    return Array.isArray(after) ? after : [];
  };
  const preceding = new Set(listDirect(name));
  for (const pool of preceding) for (const earlier of listDirect(pool)) preceding.add(earlier);
  return preceding;
}
