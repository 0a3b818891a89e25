// The entry point of every step: `node -e 'require("pulumi-kubeadm/runner")' ACTION`. It is bundled as CommonJS, which has
// no top-level await.
import { text } from "node:stream/consumers";
import { connectHost } from "../host/connect.ts";
import { decodeStep } from "../state/command-inputs.ts";
import { readRemovalContext } from "../state/removal-context.ts";
import { getErrorMessage } from "../util/errors.ts";
import { normalizeHost } from "../util/network.ts";
import { redactSecrets } from "../util/secrets.ts";
import { isStepAction, runStep } from "./registry.ts";
import { describeStepResult } from "./results.ts";

/** A failure quotes logs and users' commands, which may repeat a secret. */
let redactedValues: string[] = [];

/** Standard output is reserved for what a step passes to its next run. */
const logProgress = (line: string): void => void process.stderr.write(`${redactSecrets(line, redactedValues)}\n`);

async function runRequestedStep(): Promise<void> {
  // Once Pulumi has exited, nothing records the result. Operations that must not be interrupted finish on the host.
  const parentPid = process.ppid;
  setInterval(() => process.ppid !== parentPid && process.exit(1), 1000);
  const action = process.argv.at(-1)!;
  if (!isStepAction(action))
    throw new Error(
      `Unknown step "${action}". This stack may have been written by a newer pulumi-kubeadm. Upgrade the package.`,
    );
  const step = decodeStep(action, { environment: process.env, stdin: await text(process.stdin) });
  redactedValues = step.redactedValues ?? [];
  const output = await runStep(action, step, {
    connectHost: (target, criSocket) => connectHost(target, { criSocket }),
    logProgress,
    previousOutput: process.env.PULUMI_COMMAND_STDOUT || undefined,
    readRemovalContext,
    forgottenAddresses: (process.env.PULUMI_KUBEADM_FORGET_HOSTS?.match(/[^,\s]+/g) ?? []).map(normalizeHost),
  });
  const result = describeStepResult(action, step);
  if (result) logProgress(result);
  if (output) process.stdout.write(output);
}

function describeError(error: unknown): string {
  // A step failed, and releasing its lock or connection then failed too.
  if (error instanceof SuppressedError) return `${describeError(error.suppressed)}\n${describeError(error.error)}`;
  return error instanceof TypeError ? error.stack! : getErrorMessage(error);
}

const flushAndExit = (exitCode: number): void =>
  void process.stdout.write("", () => process.stderr.write("", () => process.exit(exitCode)));

runRequestedStep().then(
  () => flushAndExit(0),
  (error: unknown) => {
    logProgress(describeError(error));
    flushAndExit(1);
  },
);
