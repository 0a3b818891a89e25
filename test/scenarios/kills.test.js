// Pulumi is killed at seeded points. After `pulumi cancel`, the next up must succeed.
import { test } from "node:test";
import * as fc from "fast-check";
import { assertMembers, assertNodes } from "../lab/checks.js";
import { declareLayout, setUpScenario } from "../lab/scenario.js";
import { runWhileWriting } from "../lab/writer.js";
import { UP } from "../lab/stack.js";

const ALL_HOSTS = ["cp1", "cp2", "cp3", "w1"];
const stack = setUpScenario(ALL_HOSTS, {}, { shouldDeploy: false });

/** For each operation: the resulting nodes, and the output patterns after which it is killed, one for each run. */
const OPERATIONS = {
  create: [
    ["cp1", "cp2"],
    [/-host creating/, /cp\d-node creating/, /cp\d-node created/, /applying RBAC/],
  ],
  join: [
    ALL_HOSTS,
    [
      /cp3-host creating/,
      /cp3-node creating/,
      /joining etcd/,
      /joining etcd/,
      /to catch up/,
      /starting the control plane/,
      /w1-node.*joining/,
    ],
  ],
  upgrade: [ALL_HOSTS, [/cp1-node.*restarting/, /cp2-node.*snapshot/, /draining w1/]],
  removal: [
    ["cp1", "cp2"],
    [/-membership deleting/, /draining cp3/, /draining w1/, /draining cp3/, /removing the etcd member/, /resetting/],
  ],
};
const LIFECYCLE = ["create", "join", "removal", "join", "upgrade", "removal"];
const SEQUENCE = [...LIFECYCLE, ...LIFECYCLE, ...LIFECYCLE, "create", "join"];
const delaysMs = await fc.sample(fc.noBias(fc.integer({ min: 0, max: 900 })), { seed: 7, numRuns: 20 });

for (const [index, name] of SEQUENCE.entries()) {
  const [names, patterns] = OPERATIONS[name];
  const pattern = patterns.shift();
  // The last steps of a removal are short.
  const delayMs = name === "removal" ? Math.round(delaysMs[index] / 3) : delaysMs[index];
  test(`${name}, killed ${delayMs} ms after ${pattern}`, async () => {
    if (name === "create" && index > 0) await stack.destroy();
    const kubernetesVersion = { create: "1.33.4", upgrade: "1.34.3" }[name] ?? stack.args.kubernetesVersion;
    Object.assign(stack.args, declareLayout(names), { kubernetesVersion });
    const interruptAndRerun = () => stack.interrupt(UP, pattern, { delayMs }).then(() => stack.up());
    await (name === "create" ? interruptAndRerun() : runWhileWriting(stack, { host: "cp1" }, interruptAndRerun));
    await assertMembers(names.filter((host) => host.startsWith("cp")));
    await assertNodes(stack, names, kubernetesVersion);
  });
}
