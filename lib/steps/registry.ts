import type { StepAction, StepByAction } from "../state/steps.ts";
import type { StepDependencies } from "./dependencies.ts";

/** A returned string becomes the command's standard output, which Pulumi passes to the step's next run. */
type StepFunction<Action extends StepAction> = (
  step: StepByAction[Action],
  dependencies: StepDependencies,
) => Promise<string | void>;

/** Each step runs in its own process, which loads only that step's modules. */
const STEP_LOADERS: { [Action in StepAction]: () => Promise<StepFunction<Action>> } = {
  prepare: async () => (await import("./prepare-host.ts")).prepareHost,
  reset: async () => (await import("./reset-host.ts")).resetHost,
  "stage-restore": async () => (await import("./reconcile/index.ts")).stageRestore,
  converge: async () => (await import("./reconcile/index.ts")).reconcileNode,
  leave: async () => (await import("./remove-node.ts")).removeNode,
  establish: async () => (await import("./configure-cluster.ts")).configureCluster,
  "await-ready": async () => (await import("./wait-for-ready.ts")).waitForReady,
  "fetch-snapshot": async () => (await import("./fetch-snapshot.ts")).fetchSnapshot,
  "back-up": async () => (await import("./run-backup.ts")).runBackup,
  "grant-token": async () => (await import("./token.ts")).grantToken,
  "revoke-token": async () => (await import("./token.ts")).revokeToken,
};

export const isStepAction = (value: string): value is StepAction => Object.hasOwn(STEP_LOADERS, value);

export async function runStep<Action extends StepAction>(
  action: Action,
  step: StepByAction[Action],
  dependencies: StepDependencies,
): Promise<string | void> {
  const run = await STEP_LOADERS[action]();
  return run(step, dependencies);
}
