import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { ResourcePlan } from "../../../lib/plan/resources.ts";
import { getMaxUnavailable, RolloutQueue } from "../../../lib/plan/rollout-queue.ts";
import { createAppliedState, declareNodes, planRun, SINGLE_NODE } from "./helpers.js";

const POOL_NAMES = ["a", "b", "c"];
const settings = { ...SINGLE_NODE, workers: declareNodes("w", 20, 7) };
const drainingPlan = await planRun({ ...settings, kubelet: { maxPods: 50 } }, await createAppliedState(settings));

/** The size of the largest set of `resources` in which none depends on another, directly or not. */
function computeMaxConcurrency(resources) {
  const ancestorCache = new Map();
  const getAncestors = (resource) =>
    ancestorCache.getOrInsertComputed(
      resource,
      () => new Set(resource.dependsOn.flatMap((other) => [other, ...getAncestors(other)])),
    );
  const findLargest = ([first, ...rest]) =>
    first ? Math.max(findLargest(rest), 1 + findLargest(rest.filter((other) => !getAncestors(other).has(first)))) : 0;
  return findLargest(resources);
}

/** The reconcile steps of the workers in `drainingPlan`, moved to `poolNames`. The last `lateCount` are planned late. */
function listWorkerSteps(config, poolNames, lateCount = 0) {
  const workers = poolNames.map((pool, index) => {
    const worker = drainingPlan.workers[index];
    return { ...worker, observed: { ...worker.observed, node: { ...worker.observed.node, pool } } };
  });
  const earlyCount = Math.max(0, workers.length - lateCount);
  const resourcePlan = new ResourcePlan({
    ...drainingPlan,
    input: { ...drainingPlan.input, config },
    workers: workers.slice(0, earlyCount),
  });
  for (const worker of workers.slice(earlyCount)) resourcePlan.addLateWorker(worker);
  return workers.map((worker) => resourcePlan.nodes.get(worker).reconcile);
}

test("maxUnavailable gives that many sequential chains, and never none", () => {
  const getLimit = (maxUnavailable, size) =>
    getMaxUnavailable({ pools: { a: { maxUnavailable } } }, Array(size).fill({ pool: "a" })).byPool.get("a");
  assert.deepEqual(
    [getLimit(undefined, 9), getLimit(3, 9), getLimit("25%", 10), getLimit("25%", 3), getLimit("100%", 7)],
    [1, 3, 2, 1, 7],
  );
  const queue = new RolloutQueue();
  const limits = { cluster: 2, byPool: new Map([["a", 2]]) };
  const items = ["a", "b", "c", "d", "e"].map((name) =>
    queue.add({ pool: "a" }, limits, (predecessors) => predecessors.join() + name),
  );
  assert.deepEqual(items, ["a", "b", "ac", "bd", "ace"]);
});

test("workers in three pools are drained one at a time, unless a limit is raised", () => {
  const configs = [{}, { maxUnavailable: 3 }, { pools: { a: { maxUnavailable: 2 } } }];
  assert.deepEqual(
    configs.map((config) => computeMaxConcurrency(listWorkerSteps(config, POOL_NAMES))),
    [1, 3, 2],
  );
});

test("no order of the steps disrupts more workers than the cluster's limit or a pool's", async () => {
  const limit = fc.constantFrom(undefined, 1, 2, 3, "50%");
  const pool = fc.record({ maxUnavailable: limit });
  const configs = fc.record({ maxUnavailable: limit, pools: fc.record({ a: pool, b: pool, c: pool }) });
  const assignments = fc.array(fc.constantFrom(...POOL_NAMES), { minLength: 1, maxLength: 7 });
  const property = fc.property(configs, assignments, fc.nat(7), (config, poolNames, lateCount) => {
    const steps = listWorkerSteps(config, poolNames, lateCount);
    const resolveLimit = (value, { length }) => (value === "50%" ? Math.max(1, Math.floor(length / 2)) : value);
    const clusterLimit = resolveLimit(config.maxUnavailable, steps);
    const poolLimits = [...Map.groupBy(steps, (_, index) => poolNames[index])].map(([name, poolSteps]) => {
      const poolLimit = resolveLimit(config.pools[name].maxUnavailable, poolSteps) ?? clusterLimit ?? 1;
      assert.ok(computeMaxConcurrency(poolSteps) <= poolLimit, `pool ${name}`);
      return poolLimit;
    });
    assert.ok(computeMaxConcurrency(steps) <= (clusterLimit ?? Math.max(...poolLimits)));
  });
  await fc.assert(property, { seed: 1, numRuns: 500 });
});
