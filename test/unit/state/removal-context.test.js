import assert from "node:assert/strict";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { readRemovalContext, writeRemovalContext } from "../../../lib/state/removal-context.ts";

const CONTEXT = { controlPlanes: [], declaredAddresses: ["192.0.2.11"], drainByNodeName: { w1: false } };
const temporaryDirectory = fs.mkdtempDisposableSync(join(tmpdir(), "removal-context-"));
const contextDirectory = join(temporaryDirectory.path, `pulumi-kubeadm-${process.getuid()}`);
process.env.TMPDIR = temporaryDirectory.path;
after(() => temporaryDirectory.remove());

test("a context is read by its own cluster only, and only while it is recent", () => {
  writeRemovalContext("a", CONTEXT);
  assert.deepEqual([readRemovalContext("a"), readRemovalContext("b")], [CONTEXT, undefined]);
  const yesterday = new Date(Date.now() - 86400_000);
  fs.utimesSync(join(contextDirectory, "a.json"), yesterday, yesterday);
  assert.equal(readRemovalContext("a"), undefined);
});

test("a directory that other users can write to is rejected", () => {
  writeRemovalContext("a", CONTEXT);
  fs.chmodSync(contextDirectory, 0o777);
  assert.throws(() => readRemovalContext("a"), /must belong to this user and have mode 700/);
  assert.throws(() => writeRemovalContext("a", CONTEXT), /must belong to this user/);
});
