// Pulumi keeps a step's last line in its row, so each step ends with a line that states its result.
import type { StepAction, StepByAction } from "../state/steps.ts";

/** The other steps have several possible results, and log their own. */
const RESULT_FORMATTERS: { [Action in StepAction]?: (step: StepByAction[Action]) => string } = {
  prepare: ({ spec }) => (spec.isPaused ? "paused" : "prepared"),
  establish: () => "configured",
  "await-ready": ({ runOptions: { nodeNames } }) =>
    nodeNames.length === 0
      ? "no node was checked"
      : `${nodeNames.length === 1 ? "1 node" : `${nodeNames.length} nodes`} Ready`,
};

export const describeStepResult = <Action extends StepAction>(
  action: Action,
  step: StepByAction[Action],
): string | undefined => RESULT_FORMATTERS[action]?.(step);
