// Runs seeded simulations. Set SIMULATION_SEED and SIMULATION_SCALE to explore other cases.
import assert from "node:assert/strict";
import * as fc from "fast-check";
import { KnownLimitError } from "./stack.js";

/** `simulate` resolves to whether a fault made a step or a run fail. */
export async function checkSimulations(context, simulationCount, arbitrary, simulate) {
  const numRuns = Math.ceil(simulationCount * Number(process.env.SIMULATION_SCALE ?? 1));
  let [interruptedCount, discardedCount] = [0, 0];
  const property = fc.asyncProperty(arbitrary, async (choices) => {
    try {
      if (await simulate(choices)) interruptedCount++;
    } catch (error) {
      if (!(error instanceof KnownLimitError)) throw error;
      discardedCount++;
      fc.pre(false);
    }
  });
  // A failure is not shrunk, since each attempt costs a whole simulation and the trace shows the cause.
  await fc.assert(property, { seed: Number(process.env.SIMULATION_SEED ?? 1), numRuns, endOnFailure: true });
  context.diagnostic(
    `${numRuns} simulations (${interruptedCount} interrupted by a fault), and ${discardedCount} discarded`,
  );
  assert.ok(
    interruptedCount >= numRuns / 4,
    `Only ${interruptedCount} of ${numRuns} simulations were interrupted by a fault.`,
  );
}
