// Runs that change nothing, beside a stack with one resource, and the size of the state.
import { readFileSync } from "node:fs";
import { recreateHosts } from "../test/lab/lab.js";
import { HA_HOSTS, declareLayout } from "../test/lab/scenario.js";
import { measurePulumi } from "./profile.js";
import { timeReadOnlyCommands } from "./read-only.js";
import { createStack } from "./stack.js";

function getStateSizeRows(stack) {
  const { checkpoint } = JSON.parse(readFileSync(stack.getPath("state/.pulumi/stacks/test/test.json"), "utf8"));
  const resources = checkpoint.latest.resources.filter(({ urn }) => urn.includes("::k-w1"));
  const getKilobytes = (value) => JSON.stringify(value).length / 1000;
  const values = resources.flatMap(({ inputs = {}, outputs = {} }) => [inputs, outputs]);
  const [all, secret, plaintext] = [resources, values.map((v) => v.stdin), values.map((v) => v.environment)].map(
    getKilobytes,
  );
  return [
    ["state for each worker (kB)", all],
    ["  SSH credentials, host keys and the CA certificate", secret],
    ["  files and settings", plaintext],
    ["  Pulumi's own fields", all - secret - plaintext],
  ];
}

let deployedStacks;

async function deployStacks() {
  await recreateHosts(HA_HOSTS);
  const stacks = [await createStack(declareLayout(HA_HOSTS)), await createStack()];
  stacks[1].source = 'new (require("@pulumi/command").local.Command)("one", { create: "true" });';
  for (const stack of stacks) await stack.up();
  process.once("exit", () => stacks.forEach((stack) => stack.remove()));
  return stacks;
}

async function benchmarkUnchanged() {
  const stacks = await (deployedStacks ??= deployStacks());
  const upSeconds = [];
  for (const stack of stacks) upSeconds.push((await measurePulumi(stack, "up", "--yes")).elapsedSeconds);
  return [
    ["up of 3+2 that changes nothing, against a stack with one resource (s)", ...upSeconds],
    ...getStateSizeRows(stacks[0]),
  ];
}

async function benchmarkReadOnly() {
  const [stack] = await (deployedStacks ??= deployStacks());
  return timeReadOnlyCommands(stack, "3+2");
}

export const UNCHANGED_BENCHMARKS = { unchanged: benchmarkUnchanged, "read-only": benchmarkReadOnly };
