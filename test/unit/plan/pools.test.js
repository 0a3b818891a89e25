import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { applyDefaults } from "../../../lib/config/defaults.ts";
import { toNodeConfig } from "../../../lib/config/node.ts";
import { validateCluster } from "../../../lib/config/validate.ts";
import { validateLateWorkerPool, validateTokenPool } from "../../../lib/config/validators/pools.ts";
import { applyNodeTemplate } from "../../../lib/plan/node-template.ts";
import { ResourcePlan } from "../../../lib/plan/resources.ts";
import { sortWorkers } from "../../../lib/plan/rollout-queue.ts";
import { planTokenStep } from "../../../lib/plan/token.ts";
import { extractJoinScript } from "../../../lib/plan/user-data.ts";
import { assertDiagnostics } from "../config/helpers.js";
import { ARGS, createAppliedState, declareNodes, planRun, SINGLE_NODE } from "./helpers.js";

const createTaint = (key, value) => ({ key, value, effect: "NoSchedule" });
const validatePools = (pools) => validateCluster({ ...ARGS, pools });

test("a worker's settings are merged over its pool's, and a control plane takes none of them", () => {
  const config = applyDefaults({
    ...ARGS,
    packages: ["a"],
    pools: {
      default: {
        packages: ["b"],
        labels: { a: "pool", b: "pool" },
        taints: [createTaint("a", "pool"), createTaint("b", "pool")],
        kubelet: { maxPods: 50, evictionHard: { a: "1%", b: "1%" } },
        kubeletExtraArgs: { a: "pool", b: "pool" },
        files: ["/a", "/b"].map((path) => ({ path, content: "pool" })),
        ssh: { user: "pool", port: 2222 },
        drained: true,
        criSocket: "unix:///pool.sock",
      },
    },
  });
  const resolveNode = (role, settings) =>
    JSON.parse(JSON.stringify(applyNodeTemplate(config, toNodeConfig(role, "n", settings))));
  const worker = resolveNode("worker", {
    packages: ["c"],
    labels: { b: "own" },
    taints: [createTaint("b", "own")],
    kubelet: { evictionHard: { b: "2%" } },
    kubeletExtraArgs: [{ name: "b", value: "own" }],
    files: [{ path: "/b", content: "own" }],
    ssh: { user: "own" },
    drained: false,
  });
  assert.deepEqual(worker, {
    name: "n",
    role: "worker",
    packages: ["a", "b", "c"],
    labels: { a: "pool", b: "own" },
    taints: [createTaint("a", "pool"), createTaint("b", "own")],
    kubelet: { maxPods: 50, evictionHard: { a: "1%", b: "2%" } },
    kubeletExtraArgs: [
      { name: "a", value: "pool" },
      { name: "b", value: "own" },
    ],
    files: [
      { path: "/a", content: "pool" },
      { path: "/b", content: "own" },
    ],
    ssh: { user: "own", port: 2222 },
    drained: false,
    criSocket: "unix:///pool.sock",
  });
  assert.deepEqual(resolveNode("control-plane", {}), { name: "n", role: "control-plane", packages: ["a"] });
});

test("after rejects unknown pools and reports each cycle once", () => {
  assertDiagnostics(validatePools({ a: { after: ["default"] }, b: { after: ["a", "default"] } }), {});
  assertDiagnostics(validatePools({ canary: {}, b: { after: ["canry"] } }), { "pools.b.after[0]": /"canary"/ });
  assertDiagnostics(validatePools({ a: { after: ["a"] } }), { "pools.a.after": /cycle of the pools a\./ });
  const pools = { a: { after: ["c"] }, b: { after: ["a"] }, c: { after: ["b"] }, d: { after: ["a"] } };
  assertDiagnostics(validatePools(pools), { "pools.a.after": /cycle of the pools a, b, c\./ });
  assertDiagnostics(validatePools({ a: { after: "b" }, b: { after: ["a"] } }), { "pools.a.after": /list|array/ });
  assertDiagnostics(validatePools({ a: { address: "192.0.2.1" } }), { "pools.a.address": /on the worker/ });
});

test("a worker that is planned late cannot be in a pool that another one waits for", () => {
  const pools = { canary: {}, default: { after: ["canary"] } };
  assertDiagnostics(validateLateWorkerPool(pools, { name: "w1" }), {});
  assertDiagnostics(validateLateWorkerPool(pools, { name: "w1", pool: "canary" }), { w1: /cannot wait/ });
});

test("every step that runs waits for all that run in the preceding pools, and never for a step with a delete", async () => {
  const settings = { ...SINGLE_NODE, workers: declareNodes("w", 20, 6) };
  const stored = await createAppliedState(settings);
  const labeledWorkers = Object.entries(settings.workers).map(([name, worker]) => [
    name,
    { ...worker, labels: { a: "b" } },
  ]);
  const plans = {
    unchanged: await planRun(settings, stored),
    labeled: await planRun({ ...settings, workers: Object.fromEntries(labeledWorkers) }, stored),
    drained: await planRun({ ...settings, kubelet: { maxPods: 50 } }, stored),
  };
  const pools = { c: { after: ["b"] }, b: { after: ["a"] }, a: {}, d: {} };
  const precedingPools = { a: [], b: ["a"], c: ["a", "b"], d: [] };
  const listAncestors = ({ dependsOn }) =>
    dependsOn.flatMap((other) => (other.node ? [other, ...listAncestors(other)] : []));
  const choice = fc.tuple(fc.constantFrom(...Object.keys(pools)), fc.constantFrom(...Object.keys(plans)));
  const property = fc.property(
    fc.array(choice, { maxLength: 6 }),
    fc.constantFrom(1, 2, 6),
    (choices, maxUnavailable) => {
      const config = { pools, maxUnavailable };
      const workerByObserved = new Map(
        choices.map(([pool, kind], index) => {
          const worker = plans[kind].workers[index];
          const observed = { ...worker.observed, node: { ...worker.observed.node, pool } };
          return [observed, { ...worker, observed }];
        }),
      );
      const workers = sortWorkers(config, [...workerByObserved.keys()]).map((observed) =>
        workerByObserved.get(observed),
      );
      const { nodes } = new ResourcePlan({ ...plans.drained, input: { ...plans.drained.input, config }, workers });
      const runningWorkers = workers.filter(({ reconcileStep }) => reconcileStep.willRun);
      for (const worker of runningWorkers) {
        const { reconcile, prepare } = nodes.get(worker);
        assert.deepEqual(
          reconcile.dependsOn.filter((other) => other.delete),
          [prepare],
        );
        for (const other of runningWorkers)
          if (precedingPools[worker.observed.node.pool].includes(other.observed.node.pool))
            assert.ok(listAncestors(reconcile).includes(nodes.get(other).reconcile));
      }
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

test("a token's user data has its pool's settings, and changes only with that pool", async () => {
  const gpu = {
    kubernetesVersion: "1.33.2",
    labels: { gpu: "a100", empty: "" },
    taints: [createTaint("gpu", "true")],
    kubelet: { maxPods: 50 },
    files: [{ path: "/etc/gpu.conf", content: "mode=1" }],
  };
  const plan = await planRun(SINGLE_NODE);
  const renderUserData = (pools, pool) => {
    const input = { ...plan.input, config: { ...plan.input.config, pools } };
    return planTokenStep({ ...plan, input }, "t", { token: "abcdef.0123456789abcdef", pool }).step.secrets.userData;
  };
  const { text, settingsDigest } = renderUserData({ gpu }, "gpu");
  const patterns = [
    /--node-labels=gpu=a100,empty=/,
    /registerWithTaints:\n[^]*key: gpu/,
    /maxPods: 50/,
    /gpu\.conf.*mode=1/,
    /v1\.33\.2\//,
  ];
  for (const pattern of patterns) {
    assert.match(extractJoinScript(text), pattern);
    assert.doesNotMatch(extractJoinScript(renderUserData({ gpu }).text), pattern);
  }
  assert.equal(renderUserData({ gpu }).settingsDigest, renderUserData({}).settingsDigest);
  assert.equal(renderUserData({ gpu: { ...gpu, healthGate: "true" } }, "gpu").settingsDigest, settingsDigest);
  for (const change of [{ labels: {} }, { taints: [] }, { files: [] }])
    assert.notEqual(renderUserData({ gpu: { ...gpu, ...change } }, "gpu").settingsDigest, settingsDigest);
});

test("a token rejects an unknown pool, and a label that would keep its kubelet from starting", () => {
  const pools = { gpu: { labels: { "node-role.kubernetes.io/gpu": "", "topology.kubernetes.io/zone": "a" } } };
  assertDiagnostics(validateTokenPool(pools, {}), {});
  assertDiagnostics(validateTokenPool(pools, { pool: "gpus" }), { pool: /not in the cluster's `pools`/ });
  assertDiagnostics(validateTokenPool(pools, { pool: "gpu" }), { pool: /node-role\.kubernetes\.io\/gpu/ });
});
