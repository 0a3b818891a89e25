// Steps and stored values as Pulumi resources.
import { Command } from "@pulumi/command/local/command.js";
import * as pulumi from "@pulumi/pulumi";
import type { StepResource } from "../plan/resources.ts";
import { getCommandInputs, listSecretVariables, RUNNER_INTERPRETER } from "../state/command-inputs.ts";
import { encodeStash, type StashValue } from "../state/stash.ts";
import { containsSecret } from "../util/secrets.ts";
import { declareWithoutStackTraces } from "./pulumi-internals.ts";

export type { Command };

/** Declares a command that starts the library's runner. */
export function declareStep(
  name: string,
  { step, trigger, create, delete: deleteAction }: Pick<StepResource, "step" | "trigger" | "create" | "delete">,
  secretValues: string[],
  opts: pulumi.CustomResourceOptions,
): Command {
  const inputs = getCommandInputs((create ?? deleteAction)!, step);
  const secretVariables = listSecretVariables(inputs, secretValues).map(
    (variable) => [variable, pulumi.secret(inputs.environment[variable]!)] as const,
  );
  const args = {
    create,
    delete: deleteAction,
    interpreter: RUNNER_INTERPRETER,
    environment: { ...inputs.environment, ...Object.fromEntries(secretVariables) },
    stdin: pulumi.secret(inputs.stdin),
    logging: "stderr" as const,
    triggers:
      trigger === undefined ? undefined : [containsSecret(trigger, secretValues) ? pulumi.secret(trigger) : trigger],
  };
  return declareWithoutStackTraces(() => new Command(name, args, opts));
}

export function declareStash(name: string, value: StashValue, opts: pulumi.CustomResourceOptions): pulumi.Stash {
  const input = encodeStash(value);
  const args = { input: value.keyVersion || value.stash ? pulumi.secret(input) : input };
  return declareWithoutStackTraces(() => new pulumi.Stash(name, args, opts));
}
