import { isDeepStrictEqual } from "node:util";
import type { HostFile } from "../config/node.ts";
import { encodeStep } from "../state/command-inputs.ts";
import type { Step, StepAction, StepByAction } from "../state/steps.ts";
import { containsSecret, findSecrets } from "../util/secrets.ts";

export interface PlannedStep<S extends Step = Step> {
  step: S;
  /** Whether Pulumi will find its inputs changed. */
  willRun: boolean;
}

export type DesiredInputs<S extends Step> = Pick<S, "spec" | "files" | "secrets"> & {
  runOptions: Omit<S["runOptions"], "runCount">;
};

export const markSecretFiles = (files: HostFile[], secretValues: string[]): HostFile[] =>
  files.map((file) => (containsSecret(file.content, secretValues) ? { ...file, isSecret: true } : file));

/** Repeats the stored step if only its run options would differ, unless `shouldRerun`. */
export function diffStep<Action extends StepAction, S extends Step = StepByAction[Action]>(
  action: Action,
  { spec, files, secrets, runOptions }: DesiredInputs<NoInfer<S>>,
  {
    stored,
    secretValues,
    shouldRerun,
  }: { stored: NoInfer<S> | undefined; secretValues: string[]; shouldRerun?: boolean },
): PlannedStep<S> {
  const texts = [JSON.stringify(spec), ...files.map(({ content }) => content)];
  const redactedValues = [...new Set(texts.flatMap((text) => findSecrets(text, secretValues)))].sort();
  const createStep = (options: Step["runOptions"]): S =>
    ({ spec, files, secrets, redactedValues, runOptions: options }) as S;
  const isUnchanged = (step: S): boolean =>
    isDeepStrictEqual(encodeStep(action, createStep(step.runOptions)), encodeStep(action, step));
  if (stored && !shouldRerun && isUnchanged(stored)) return { step: stored, willRun: false };
  return { step: createStep({ ...runOptions, runCount: (stored?.runOptions.runCount ?? 0) + 1 }), willRun: true };
}
