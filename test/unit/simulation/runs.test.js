// Random simulations of several whole runs, with the real planner.
import { test } from "node:test";
import { scenario } from "../../simulation-support/arbitraries.js";
import { checkSimulations } from "../../simulation-support/property.js";
import { simulateScenario } from "../../simulation-support/scenario.js";

test("random edits and faults keep every invariant, and converge once healed", (context) =>
  checkSimulations(context, 30, scenario, async (choices) =>
    (await simulateScenario(choices)).results.some(({ error }) => error),
  ));
