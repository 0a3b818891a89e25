// Previews under the real CLI that need no host.
import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT } from "../lab/lab.js";
import { Stack } from "../lab/stack.js";

// The others need a cloud, a chart repository or remote.Command.
for (const name of ["one-host", "highly-available", "dedicated-etcd", "air-gap", "adoption", "pipeline"]) {
  test(`the example ${name} previews`, async (t) => {
    const stack = await Stack.create({});
    t.after(() => stack.remove());
    fs.writeFileSync(stack.getPath("Pulumi.yaml"), "name: test\nruntime: nodejs\nmain: example.ts\n");
    fs.copyFileSync(join(ROOT, "examples", name, "index.ts"), stack.getPath("example.ts"));
    await stack.pulumi(
      "config",
      "set-all",
      "--secret",
      `sshKey=${stack.args.ssh.privateKey}`,
      "--secret",
      "mirrorPassword=example-password",
    );
    assert.match(await stack.preview(), /will join the cluster/);
  });
}

test("a stack exported in state format 1 opens, and previews newer images but no replacement or drain", async (t) => {
  const { args, state } = JSON.parse(fs.readFileSync(join(ROOT, "test/fixtures/states/format-1-export.json"), "utf8"));
  const stack = await Stack.create({});
  t.after(() => stack.remove());
  fs.writeFileSync(
    stack.getPath("Pulumi.test.yaml"),
    `encryptionsalt: ${state.deployment.secrets_providers.state.salt}\n`,
  );
  await stack.importState(state);
  stack.args = { ...args, survey: "off" };
  // The first up from a newer library updates steps in place, to install its scripts and newer images.
  const output = await stack.preview();
  assert.doesNotMatch(output, /to (create|replace|delete)|will (be drained|join)/);
  assert.match(output, /etcd.yaml: image: \S+:3.5.26-0 => \S+:3.5.33-0/);
  await stack.assertPreviewFails({ kubernetesVersion: "1.34.3" }, /a member runs 3.5.26, .* requires 3.5.32/);
  assert.match(await stack.preview({ kubernetesVersion: "1.33.5" }), /cp1.* will be drained/);
});
