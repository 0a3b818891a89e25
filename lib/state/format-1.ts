// Reads format 1, in which each file that is not secret is an environment variable named by its path.
import type { StepAction } from "./steps.ts";
import type { StoredStep } from "./stored-keys.ts";
import { assembleStep, parseFile, type StandardInput } from "./text-encoding.ts";

/** Returns undefined if the files did not arrive: dash drops every variable whose name is a path. */
export function readFormat1(
  action: StepAction,
  environment: { job: string; order: string } & Record<string, string | undefined>,
  stdin: StandardInput,
): StoredStep | undefined {
  const visibleFiles = Object.entries(environment).flatMap(([path, text]) =>
    path.startsWith("/") ? [parseFile(path, text!)] : [],
  );
  const step = assembleStep(environment, stdin, visibleFiles);
  const { generations, traits } = step.job as { generations?: { ca?: unknown }; traits?: { ownRuntime?: boolean } };
  const expectsFiles =
    action === "converge" ||
    (action === "establish" && generations?.ca) ||
    (action === "prepare" && traits?.ownRuntime);
  return expectsFiles && visibleFiles.length === 0 ? undefined : step;
}
