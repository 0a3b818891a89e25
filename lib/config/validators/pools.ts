// Rules about pools, and about what names one.
import type { Diagnostic } from "../../util/errors.ts";
import { formatSuggestion } from "../../util/suggest.ts";
import { getPoolName, listPoolNames, listPrecedingPools } from "../pools.ts";
import type { ClusterSettings } from "../types/index.ts";
import type { PoolSettings } from "../types/pool.ts";
import { isReservedLabel, validateReservedLabels } from "./flags.ts";
import { isUnknown, listObjectEntries, type Validator } from "./validator.ts";

type Pools = Record<string, PoolSettings> | undefined;

export function validatePoolName(pools: Pools, name: string): string | undefined {
  const names = listPoolNames(pools);
  if (names.includes(name) || isUnknown(name) || isUnknown(pools)) return undefined;
  return `the pool "${name}" is not in the cluster's \`pools\`. ${formatSuggestion(name, names)}`;
}

export function validatePools(validator: Validator<ClusterSettings>): void {
  const pools: Pools = validator.value.pools;
  const poolsInCycles = new Set<string>();
  for (const [name, { after = [] }] of listObjectEntries(pools)) {
    const path = ["pools", name, "after"];
    if (!validator.isValidAndKnown(path)) continue;
    for (const [index, earlier] of after.entries()) {
      const message = validatePoolName(pools, earlier);
      if (message) validator.report([...path, index], message);
    }
    const cycle = [...listPrecedingPools(pools, name)].filter((other) => listPrecedingPools(pools, other).has(name));
    if (cycle.length === 0 || poolsInCycles.has(name)) continue;
    for (const member of cycle) poolsInCycles.add(member);
    validator.report(path, `forms a cycle of the pools ${cycle.sort().join(", ")}. Remove an entry from \`after\`.`);
  }
}

/** A machine that joins with a token sets its own labels, which Kubernetes allows only outside its own prefixes. */
export function validateTokenPool(pools: Pools, token: { pool?: string }): Diagnostic[] {
  const name = getPoolName(token);
  const { labels = {}, kubeletExtraArgs } = pools?.[name] ?? {};
  const messages = [
    validatePoolName(pools, name),
    ...Object.keys(labels)
      .filter(isReservedLabel)
      .map(
        (key) =>
          `the pool "${name}" has the label ${key}, which a kubelet may not give itself. Use a label outside kubernetes.io and k8s.io, or give the token another pool.`,
      ),
    ...validateReservedLabels(kubeletExtraArgs).map(({ message }) => `pools.${name}.kubeletExtraArgs: ${message}`),
  ];
  return messages.flatMap((message) => (message ? [{ path: "pool", message }] : []));
}

/** The steps of the other pools are already registered when such a worker is planned, so they cannot wait for it. */
export function validateLateWorkerPool(pools: Pools, node: { name: string; pool?: string }): Diagnostic[] {
  const name = getPoolName(node);
  const laterPool = listPoolNames(pools).find((other) => listPrecedingPools(pools, other).has(name));
  if (!laterPool) return [];
  const message = `the pool "${laterPool}" is after its pool "${name}", but cannot wait for a separate WorkerNode that has Output arguments or is declared after an await. List it in the cluster's \`workers\`, where it may have Outputs.`;
  return [{ path: node.name, message }];
}
