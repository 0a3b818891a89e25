// A step as the environment and standard input of a command.
import { UserError } from "../util/errors.ts";
import { containsSecret } from "../util/secrets.ts";
import { createNewerFormatError, decodeValue, type Codec } from "./codec.ts";
import { readFormat1 } from "./format-1.ts";
import { readFormat2, writeFormat2 } from "./format-2.ts";
import type { CommandInputs, Step, StepAction, StepByAction } from "./steps.ts";
import { STEP_CODECS, type StoredStep } from "./stored-keys.ts";
import { parseDeduplicated, parseFields, type StandardInput } from "./text-encoding.ts";

export const RUNNER_INTERPRETER = ["node", "-e", 'require("pulumi-kubeadm/runner")'];

export const encodeStep = (action: StepAction, step: Step): CommandInputs =>
  writeFormat2((STEP_CODECS[action] as Codec<Step>).encode(step) as StoredStep);

/** A step from state keeps its stored inputs, since Pulumi would run it again for any other text. */
export const getCommandInputs = (action: StepAction, step: Step): CommandInputs =>
  step.storedInputs ?? encodeStep(action, step);

/** The variables that Pulumi must treat as secret. Files with a secret are already in standard input. */
export const listSecretVariables = ({ environment }: CommandInputs, secretValues: string[]): string[] =>
  ["job", "order"].filter((name) => containsSecret(environment[name]!, secretValues));

interface ReceivedInputs {
  environment: Record<string, string | undefined>;
  stdin: string;
}

function readStoredStep(action: StepAction, { environment, stdin }: ReceivedInputs): StoredStep | undefined {
  const { job, order } = environment;
  if (!job || !order) return undefined;
  try {
    const { format } = parseFields(job);
    if (format === undefined) return undefined;
    if (format !== 1 && format !== 2) throw createNewerFormatError(format);
    const input = parseDeduplicated(stdin) as StandardInput;
    const variables = { ...environment, job, order };
    return format === 1 ? readFormat1(action, variables, input) : readFormat2(variables, input);
  } catch (error) {
    // Truncated JSON. Its message quotes the text, which may be secret.
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
}

/** Throws unless every input has arrived unchanged. */
export function decodeStep<Action extends StepAction>(action: Action, inputs: ReceivedInputs): StepByAction[Action] {
  const stored = readStoredStep(action, inputs);
  if (!stored)
    throw new UserError(
      `The ${action} step did not receive all its inputs, so it changed nothing. Check that the "node" on PATH passes on its environment and standard input.`,
    );
  return decodeValue(STEP_CODECS[action], stored, `${action} step`);
}
