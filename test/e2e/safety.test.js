// Ordinary use that must not destroy a cluster or its data.
import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gunzipSync } from "node:zlib";
import { assertNodes } from "../lab/checks.js";
import {
  assertClusterUntouched,
  assertHostReset,
  assertSecretReadable,
  createSecret,
  getKeyChecksums,
  listKeyStashes,
} from "../lab/invariants.js";
import { ROOT } from "../lab/lab.js";
import { setUpScenario } from "../lab/scenario.js";
import { disableTcpForwarding, rejectLogins, runWithFault, stopSshd } from "../lab/ssh-faults.js";
import { renderProgram } from "../lab/stack.js";

const HOSTS = ["cp1", "w1"];
const INVALID_FLAG = { apiServer: { extraArgs: { "no-such-flag": "1" } } };
const DECLARE_WORKER = `const machine = new (require("@pulumi/command").local.Command)("machine", { create: "echo 10.77.0.21" });
  new WorkerNode("w1", { cluster, address: machine.stdout });`;

async function deployCluster() {
  stack.code.after = DECLARE_WORKER;
  await stack.up();
  await createSecret(stack);
}

const stack = setUpScenario(
  HOSTS,
  { workers: {} },
  { shouldDeploy: false, isIsolated: true, initialize: deployCluster },
);

/** Runs `up` on the stack's program as an Automation API inline program that returns `returnExpression`. */
function runInlineUp(returnExpression, change = {}) {
  const script = `const { LocalWorkspace } = require("@pulumi/pulumi/automation");
    async function program() {
      const exports = {};
      ${renderProgram({ ...stack.args, ...change }, stack.code)}
      return ${returnExpression};
    }
    LocalWorkspace.selectStack({ projectName: "test", stackName: "test", program }, { workDir: process.cwd() })
      .then((stack) => stack.up({ onOutput: console.log }))
      .catch((error) => { console.error(error.message); process.exitCode = 1; });`;
  fs.writeFileSync(stack.getPath("inline.js"), script);
  return stack.start(["node", "inline.js"]).done;
}

for (const [description, returnExpression] of [
  ["nothing", "undefined"],
  ["the kubeconfig", "exports"],
]) {
  test(`an unchanged inline program that returns ${description} deletes nothing`, () =>
    assertClusterUntouched(stack, HOSTS, async () => {
      const { code, output } = await runInlineUp(returnExpression);
      assert.equal(code, 0, output);
      assert.doesNotMatch(output, /deleted/);
    }));
}

test("an inline program with a planning error fails and deletes nothing", () =>
  assertClusterUntouched(stack, HOSTS, async () => {
    const { code, output } = await runInlineUp("undefined", { kubernetesVersion: "1.32.3" });
    assert.notEqual(code, 0, output);
    assert.match(output, /downgrade/i);
  }));

test("an inline program whose step fails ends with that error and deletes nothing", () =>
  assertClusterUntouched(stack, HOSTS, async () => {
    const { code, output } = await runInlineUp("undefined", {
      images: { proxy: "registry.k8s.io/kube-proxy:missing" },
      ignorePreflightErrors: ["UpgradeImages"],
    });
    assert.notEqual(code, 0, output);
    assert.match(output, /cannot pull/);
  }));

test("with TCP forwarding disabled, a misspelt API server flag is rolled back", () =>
  runWithFault(disableTcpForwarding, "cp1", async () => {
    const { output } = await stack.upExpectingFailure(INVALID_FLAG);
    assert.match(output, /unknown flag: --no-such-flag[^]*rolled back on this host, and it is healthy again/);
    await assertSecretReadable(stack);
    await stack.up();
    await assertNodes(stack, HOSTS);
  }));

test("a destroy that fails on a rejected login keeps the keys, and the next up keeps Secrets readable", async () => {
  const [keyStashes, keyChecksums] = [await listKeyStashes(stack), await getKeyChecksums()];
  await runWithFault(rejectLogins, "cp1", () => stack.destroyExpectingFailure());
  assert.deepEqual(await listKeyStashes(stack), keyStashes);
  await stack.up();
  assert.equal(await getKeyChecksums(), keyChecksums);
  await assertSecretReadable(stack);
  await assertNodes(stack, HOSTS);
});

test("a Ready node whose sshd is stopped is not removed until it can be drained", async () => {
  stack.code = {};
  await assertClusterUntouched(stack, HOSTS, async () => {
    const { output } = await runWithFault(stopSshd, "w1", () => stack.upExpectingFailure());
    assert.match(output, /w1.*not removed/);
  });
  await stack.up();
  await assertNodes(stack, ["cp1"]);
  await assertHostReset("w1");
});

test("another cluster's snapshot is rejected before anything stops", async () => {
  const snapshot = gunzipSync(fs.readFileSync(join(ROOT, "test/fixtures/snapshots/format-1.db.gz")));
  fs.writeFileSync(stack.getPath("foreign.db"), snapshot);
  const change = { restore: { id: "foreign", from: "foreign.db" } };
  await assertClusterUntouched(stack, ["cp1"], async () => {
    await stack.assertPreviewFails(change, /snapshot/);
    assert.match((await stack.upExpectingFailure(change)).output, /snapshot/);
  });
  await assertSecretReadable(stack);
});

test("if the API does not come back after a restore, the previous data does", async () => {
  await stack.up({ backup: { fetch: { id: "own", to: "own.db" } } });
  await createSecret(stack, "after-snapshot");
  const timeouts = { ...stack.args.timeouts, controlPlaneComponentHealthCheck: "45s" };
  await stack.upExpectingFailure({ ...INVALID_FLAG, timeouts, restore: { id: "own", from: "own.db" } });
  await assertSecretReadable(stack, "after-snapshot");
  await stack.up();
  await assertSecretReadable(stack, "after-snapshot");
  await stack.assertNoChanges();
});
