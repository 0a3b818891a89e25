import assert from "node:assert/strict";
import { test } from "node:test";
import { assertPodsWork } from "../lab/checks.js";
import { bootHosts, runOnHost } from "../lab/lab.js";
import { setUpScenario } from "../lab/scenario.js";
import { runCloudInit } from "../lab/user-data.js";

const stack = setUpScenario(
  ["cp1"],
  { bootstrapTokens: { join: {} } },
  { shouldDeploy: false, labOptions: ["--registry", "--kubernetes=1.37.3"] },
);

test("a token's user data joins a machine with no container runtime, under cloud-init", async () => {
  stack.code.after = "exports.userData = cluster.bootstrapTokens.join.userData;";
  await Promise.all([bootHosts(["w1"], "bare-trixie"), stack.up()]);
  const { datasource, errors } = await runCloudInit("w1", stack.outputs.userData);
  assert.match(datasource, /NoCloud/);
  assert.deepEqual(errors, []);
  assert.match(await runOnHost("w1", "cloud-init schema --system"), /Valid schema/);
  await assertPodsWork(stack, ["cp1", "w1"]);
});
