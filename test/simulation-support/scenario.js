// A full simulation: rounds of edits, faults and runs, followed by healing and convergence.
import { copyBaseCluster } from "./base-clusters.js";
import { healAndConverge } from "./convergence.js";
import { applyEdit } from "./edits.js";
import { healFaults, injectFaults } from "./faults.js";
import { assertInvariant, runDestroy, runUp } from "./stack.js";
import { cloneData } from "./values.js";
import { runWithVirtualClock } from "./virtual-clock.js";

const isKeyStash = ({ outputs }) => outputs.input?.generation !== undefined;

/** Each receives the stack after a run, and its state and program before that run's edits. */
export const STATE_FAULTS = {
  importOlderCheckpoint: (stack, { state }) => (stack.state = state),
  revertCheckpointAndProgram: (stack, previous) => Object.assign(stack, previous),
  loseKeyStashes: (stack) => (stack.state = stack.state.filter((record) => !isKeyStash(record))),
  loseAllKeys: (stack) =>
    (stack.state = stack.state.filter(
      (record) => !isKeyStash(record) && !/-(node|trust|restore|cluster|ready)$/.test(record.name),
    )),
};

async function runRound(stack, { edits = [], faults = [], callFault, parallelism, stateFault, isDestroy }) {
  const previous = cloneData({ state: stack.state, program: stack.program });
  injectFaults(stack, faults);
  for (const edit of edits) applyEdit(stack, edit);
  const result = await (isDestroy ? runDestroy : runUp)(stack, { fault: callFault, parallelism });
  // An empty checkpoint is another stack, which the hosts reject.
  if (stateFault && previous.state.length > 0) {
    stack.trace.push(`fault: ${stateFault}`);
    if (result.run || !stack.newestCheckpoint)
      stack.newestCheckpoint = cloneData({ state: stack.state, program: stack.program });
    stack.hasLostState = true;
    STATE_FAULTS[stateFault](stack, previous);
  }
  return result;
}

/** An update after an unfinished destroy may be refused, and must be safe. The next destroy must finish. */
async function finishDestroy(stack) {
  healFaults(stack);
  if (stack.state.length > 0) await runUp(stack);
  const { error } = await runDestroy(stack);
  assertInvariant(stack, !error, `convergence: a destroy without faults failed: ${error?.message}`);
  // An update that removes a dead machine leaves it as it is, with a warning.
  const updateTrace = stack.trace.slice(0, stack.trace.indexOf("pulumi destroy"));
  const wasAbandoned = (address) =>
    updateTrace.some((line) => line.includes("warning:") && line.includes(`(${address}) was not reset`));
  for (const { address, processes, marks } of Object.values(stack.world.machines))
    assertInvariant(
      stack,
      stack.hasLostState || wasAbandoned(address) || (!processes.kubelet && !processes.etcd && !marks.clusterId),
      `convergence: ${address} was not reset`,
    );
}

/** Returns the stack, and the result of each round. */
export async function simulateScenario({ base, rounds }) {
  const stack = await copyBaseCluster(base);
  const results = [];
  await runWithVirtualClock(stack.world.clock, async () => {
    for (const round of rounds) results.push(await runRound(stack, round));
    await (rounds.at(-1).isDestroy ? finishDestroy : healAndConverge)(stack);
  });
  return { stack, results };
}
