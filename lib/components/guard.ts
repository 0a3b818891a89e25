// Pulumi deletes every resource that a program did not register, unless the program fails. These guards turn a program
// that ends before its nodes are registered and reconciled into one that fails.
import * as pulumi from "@pulumi/pulumi";
import { getErrorMessage, UserError } from "../util/errors.ts";
import { failDeployment, getRunIdentity, holdProgramOpen, isInlineProgram, isOutputKnown } from "./pulumi-internals.ts";

const pendingWork = new Set<{ name: string }>();
const failedRuns = new WeakSet<object>();

function throwIfWorkIsPending(): void {
  const names = [...new Set([...pendingWork].map(({ name }) => name))];
  pendingWork.clear();
  if (names.length > 0)
    throw new UserError(
      `The program ended before it had deployed ${names.join(", ")}, so nothing was deleted. Unless another error explains that, it still waited for an input: look for a promise that never resolves, or a machine that waits for its own cluster.`,
    );
}

/**
 * An early error rejects the cluster's Outputs before Pulumi reads the program's exports. Without a listener, Node.js
 * then prints a PromiseRejectionHandledWarning for each.
 */
function ignoreLateHandler(): void {}

/** In an inline program a rejection is only logged, and the deletes still run. */
function failInlineProgram(name: string, error: unknown): void {
  if (failedRuns.has(getRunIdentity())) return;
  failedRuns.add(getRunIdentity());
  void pulumi.log.error(getErrorMessage(error));
  failDeployment(`${name}-failed-so-nothing-is-deleted`);
}

/** Keeps the program running until `work` has settled, and fails the program if `work` rejects or can never settle. */
export async function guardCompletion<T>(name: string, work: Promise<T>): Promise<T> {
  const entry = { name };
  const releaseProgram = holdProgramOpen();
  if (!isInlineProgram()) {
    if (!process.listeners("beforeExit").includes(throwIfWorkIsPending))
      process.prependListener("beforeExit", throwIfWorkIsPending);
    pendingWork.add(entry);
  }
  try {
    return await work;
  } catch (error) {
    if (isInlineProgram()) failInlineProgram(name, error);
    else if (!process.listeners("rejectionHandled").includes(ignoreLateHandler))
      process.on("rejectionHandled", ignoreLateHandler);
    throw error;
  } finally {
    pendingWork.delete(entry);
    releaseProgram();
  }
}

/**
 * Under `--continue-on-error` only a failing program keeps Pulumi from removing the old nodes after a step has failed.
 * A failed update keeps its ID, so its output is what tells.
 */
export async function throwUnlessSucceeded(name: string, { stdout }: { stdout: pulumi.Output<string> }): Promise<void> {
  if (!(await isOutputKnown(stdout)) && !pulumi.runtime.isDryRun())
    throw new UserError(`${name} did not reach its desired state, so no node is removed.`);
}
