// Orders the workers' steps: by `after` between pools, and by how many workers may be disrupted at once.
import type { ClusterConfig } from "../config/defaults.ts";
import type { NodeConfig } from "../config/node.ts";
import { getPoolName, listPrecedingPools } from "../config/pools.ts";
import { willChangeService } from "../policy/node-diff.ts";
import type { ObservedNode } from "../policy/plan-input.ts";
import { willDrain, type NodePlan } from "./node.ts";

/** Whether the node's step takes its pods or its access to the API away for a time, or may have done so already. */
export function isDisruptive(plan: NodePlan): boolean {
  const { reconcileStep, diff, observed } = plan;
  if (!reconcileStep?.willRun) return false;
  const { isAdopting, replacedTargets } = reconcileStep.step.runOptions;
  const changesService = diff?.kind === "update" && willChangeService(diff);
  // A step that failed at its health gate has no file left to change, and the next node must still wait for the gate.
  const awaitsHealthGate = diff?.kind === "update" && (!!observed.facts?.isDirty || diff.willUncordon);
  return !!isAdopting || !!replacedTargets || willDrain(plan) || changesService || awaitsHealthGate;
}

/** A percentage rounds down, but never to zero. */
function resolveLimit(limit: number | string, workerCount: number): number {
  const isPercentage = String(limit).endsWith("%");
  const count = isPercentage ? Math.floor((workerCount * parseFloat(String(limit))) / 100) : Number(limit);
  return count >= 1 ? count : 1;
}

/** The cluster's limit defaults to the largest of the pools' limits. A pool without a limit takes the cluster's, or 1. */
export function getMaxUnavailable(
  config: ClusterConfig,
  workers: NodeConfig[],
): { cluster: number; byPool: Map<string, number> } {
  const configured =
    config.maxUnavailable === undefined ? undefined : resolveLimit(config.maxUnavailable, workers.length);
  const byPool = new Map(
    Map.groupBy(workers, getPoolName)
      .entries()
      .map(([pool, { length }]) => [
        pool,
        resolveLimit(config.pools?.[pool]?.maxUnavailable ?? configured ?? 1, length),
      ]),
  );
  return { cluster: configured ?? Math.max(1, ...byPool.values()), byPool };
}

/** With a limit of N, each item follows the item N positions before it, which makes N sequential chains. */
export class RolloutQueue<T> {
  readonly #all: T[] = [];
  readonly #byPool = new Map<string, T[]>();

  /** `createItem` receives the items that must finish before it starts. */
  add(node: NodeConfig, limits: ReturnType<typeof getMaxUnavailable>, createItem: (predecessors: T[]) => T): T {
    const pool = getPoolName(node);
    const poolItems = this.#byPool.getOrInsert(pool, []);
    const predecessors = new Set([this.#all.at(-limits.cluster), poolItems.at(-limits.byPool.get(pool)!)]);
    const item = createItem([...predecessors].filter((predecessor) => predecessor !== undefined));
    this.#all.push(item);
    poolItems.push(item);
    return item;
  }
}

/** Each pool follows those that it is `after`. Among its peers, a worker whose last step failed is first. */
export function sortWorkers({ pools }: ClusterConfig, workers: ObservedNode[]): ObservedNode[] {
  // A pool has more preceding pools than each of those has.
  const getRank = ({ node, facts }: ObservedNode): number =>
    2 * listPrecedingPools(pools, getPoolName(node)).size + (facts?.isDirty ? 0 : 1);
  return workers.toSorted((a, b) => getRank(a) - getRank(b));
}

/** Finds the steps that each worker's reconcile step waits for. Workers must be added in the order of `sortWorkers`. */
export class WorkerRollout<T> {
  readonly #config: ClusterConfig;
  readonly #nodes: Set<NodeConfig>;
  readonly #queue = new RolloutQueue<T>();
  /** By pool: the steps that run, and that no other step of the pool waits for. */
  readonly #finalSteps = new Map<string, Set<T>>();
  #limits: ReturnType<typeof getMaxUnavailable>;

  constructor(config: ClusterConfig, workers: NodePlan[]) {
    this.#config = config;
    this.#nodes = new Set(workers.map(({ observed }) => observed.node));
    this.#limits = getMaxUnavailable(config, [...this.#nodes]);
  }

  /** `createStep` receives the steps that must finish before it starts. */
  add(worker: NodePlan, createStep: (predecessors: T[]) => T): T {
    const { node } = worker.observed;
    if (!this.#nodes.has(node)) this.#limits = getMaxUnavailable(this.#config, [...this.#nodes.add(node)]);
    if (!worker.reconcileStep?.willRun) return createStep([]);
    const pool = getPoolName(node);
    const precedingSteps = [...listPrecedingPools(this.#config.pools, pool)].flatMap((name) => [
      ...(this.#finalSteps.get(name) ?? []),
    ]);
    const finalSteps = this.#finalSteps.getOrInsert(pool, new Set());
    const createOrderedStep = (predecessors: T[]): T => {
      const step = createStep([...new Set([...precedingSteps, ...predecessors])]);
      for (const predecessor of predecessors) finalSteps.delete(predecessor);
      finalSteps.add(step);
      return step;
    };
    return isDisruptive(worker) ? this.#queue.add(node, this.#limits, createOrderedStep) : createOrderedStep([]);
  }
}
