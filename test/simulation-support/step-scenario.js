// A single-step simulation: one recorded step runs again from a copy of its world, under faults that its plan never saw.
import assert from "node:assert/strict";
import { copyBaseCluster } from "./base-clusters.js";
import { applyEdit } from "./edits.js";
import { healFaults, injectFaults, PERMANENT_FAULTS } from "./faults.js";
import { assertInvariant, executeRun, runUp } from "./stack.js";
import { cloneData } from "./values.js";
import { runWithVirtualClock } from "./virtual-clock.js";

/** Applies `edits` with no fault, and returns each step with the stack that it started from. */
export async function recordSteps(base, edits, faults = []) {
  const stack = await copyBaseCluster(base);
  const steps = [];
  const onStep = async ({ run, execute, ...step }) => {
    const { callCount, changeCount } = run;
    const before = cloneData({ world: stack.world, removalContext: stack.removalContext, trace: [] });
    const output = await execute();
    steps.push({
      ...step,
      stack: before,
      callCount: run.callCount - callCount,
      changeCount: run.changeCount - changeCount,
    });
    return output;
  };
  const { error } = await runWithVirtualClock(stack.world.clock, () => {
    injectFaults(stack, faults);
    for (const edit of edits) applyEdit(stack, edit);
    return runUp(stack, { parallelism: 1, onStep });
  });
  assert.ifError(error);
  return steps;
}

/** The step must be safe under the faults, and succeed after they are healed. Returns whether they made it fail. */
export async function simulateStep(step, { faults, callFault }) {
  const stack = cloneData(step.stack);
  const runStep = (options) =>
    executeRun(stack, options, (run) => run.executeStep(step.action, step.inputs, step.previousOutput));
  // A step also repairs what has broken since its preview.
  const monitorOptions = { ...step.monitorOptions, isRestartPredicted: () => true };
  const fault = callFault && {
    ...callFault,
    index: callFault.index % (callFault.kind === "lost-request" ? step.callCount : step.changeCount),
  };
  return runWithVirtualClock(stack.world.clock, async () => {
    injectFaults(stack, faults);
    const { error } = await runStep({
      monitorOptions: faults.length === 0 ? step.monitorOptions : monitorOptions,
      fault,
    });
    // Only a new plan repairs a permanent fault.
    if (!error || faults.some(({ kind }) => kind in PERMANENT_FAULTS)) return !!error;
    healFaults(stack);
    const { error: rerunError } = await runStep({ monitorOptions });
    assertInvariant(stack, !rerunError, `convergence: ${step.name} failed without faults: ${rerunError?.message}`);
    return true;
  });
}
