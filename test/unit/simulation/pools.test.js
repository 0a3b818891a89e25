// Fixed simulations of pool order and of drained nodes.
import assert from "node:assert/strict";
import { test } from "node:test";
import { copyBaseCluster } from "../../simulation-support/base-clusters.js";
import { runUp } from "../../simulation-support/stack.js";
import { runWithVirtualClock } from "../../simulation-support/virtual-clock.js";
import { getLiveCluster } from "../../simulation-support/world.js";

/** Returns the run's error, and the workers whose reconcile step started, in order. */
async function runAndListWorkers(stack) {
  stack.trace = [];
  const { error } = await runWithVirtualClock(stack.world.clock, () => runUp(stack));
  return { error, workerNames: stack.trace.flatMap((line) => /^(w\d)-node: converge/.exec(line)?.[1] ?? []) };
}

const getNode = ({ world }, name) => getLiveCluster(world).store.objects[`/api/v1/nodes/${name}`];

test("a failing health gate holds back the later pools in every run, until it passes", async () => {
  const stack = await copyBaseCluster("pools");
  const { program } = stack;
  program.workers.w5.pool = "canary";
  program.pools = { canary: { healthGate: "false" }, even: { after: ["canary"] }, odd: { after: ["even"] } };
  program.kubeletExtraArgs = { "max-open-files": "9000" };
  for (let runCount = 0; runCount < 2; runCount++) {
    const { error, workerNames } = await runAndListWorkers(stack);
    assert.match(error.message, /healthGate failed/);
    assert.deepEqual(workerNames, ["w5"]);
  }
  program.pools.canary.healthGate = "true";
  assert.deepEqual(await runAndListWorkers(stack), { error: undefined, workerNames: ["w5", "w2", "w4", "w3"] });
});

test("without after, the next run repeats a failed health gate before it disrupts another worker", async () => {
  const stack = await copyBaseCluster("pools");
  Object.assign(stack.program, { maxUnavailable: 1, kubeletExtraArgs: { "max-open-files": "9000" } });
  stack.program.pools.odd.healthGate = "false";
  assert.deepEqual((await runAndListWorkers(stack)).workerNames, ["w2", "w3"]);
  stack.program.kubeletExtraArgs = { "max-open-files": "9001" };
  assert.deepEqual((await runAndListWorkers(stack)).workerNames, ["w3"]);
  assert.deepEqual((await runAndListWorkers(stack)).workerNames, ["w3"]);
});

test("a drained node stays cordoned through other changes, and passes the health gate when it returns", async () => {
  const stack = await copyBaseCluster("single");
  const worker = stack.program.workers.w2;
  const assertCordonAfterUp = async (expected) => {
    assert.ifError((await runAndListWorkers(stack)).error);
    assert.equal(!!getNode(stack, "w2").spec.unschedulable, expected);
  };
  worker.drained = true;
  stack.program.pools = { default: { healthGate: "false", drain: false } };
  await assertCordonAfterUp(true);
  worker.maintenance = { id: "firmware", reboot: true };
  await assertCordonAfterUp(true);
  delete worker.drained;
  assert.match((await runAndListWorkers(stack)).error.message, /healthGate failed/);
  stack.program.pools = {};
  await assertCordonAfterUp(false);
});

test("a reboot that takes longer than rebootTimeout stops the run", async () => {
  const stack = await copyBaseCluster("single");
  stack.program.workers.w2.maintenance = { id: "firmware", reboot: true, rebootTimeout: "2s" };
  assert.match((await runAndListWorkers(stack)).error.message, /after 2 s, .*maintenance\.rebootTimeout/);
});
