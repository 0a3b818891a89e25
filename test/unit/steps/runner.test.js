// The runner as a process.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdtempDisposableSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, test } from "node:test";
import { DEFAULT_HOST_PROPERTIES } from "../../../lib/config/node.ts";
import { encodeStep } from "../../../lib/state/command-inputs.ts";

const RUNNER_PATH = join(import.meta.dirname, "../../../lib/steps/runner.ts");
const IDENTITY = { clusterId: "id", name: "w1", role: "worker", address: "127.0.0.1", machine: "m", criSocket: "s" };

/** Stands in for a host that closes every connection. */
const server = createServer((socket) => socket.destroy())
  .listen(0, "127.0.0.1")
  .unref();
await once(server, "listening");
const SSH = { host: "127.0.0.1", port: server.address().port, password: "password" };

async function runRunner(action, { environment, stdin }, variables = {}) {
  using directory = mkdtempDisposableSync(join(tmpdir(), "runner-"));
  const env = { NODE_V8_COVERAGE: process.env.NODE_V8_COVERAGE, TMPDIR: directory.path, ...environment, ...variables };
  return await new Promise((resolve) => {
    const child = execFile(process.execPath, [RUNNER_PATH, action], { env }, (error, stdout, stderr) =>
      resolve({ exitCode: error?.code ?? 0, stdout, stderr }),
    );
    child.stdin.end(stdin);
  });
}

const PREPARE_INPUTS = encodeStep("prepare", {
  spec: {
    ...IDENTITY,
    hostProperties: DEFAULT_HOST_PROPERTIES,
    downloads: [],
    images: [],
    pullPolicy: "Never",
    serialPulls: false,
    isPaused: true,
  },
  files: [],
  secrets: { ssh: SSH },
  runOptions: { runCount: 0 },
});

describe("the runner", { concurrency: true }, () => {
  test("prints exactly what the step returns, and logs its result", async () => {
    assert.deepEqual(await runRunner("prepare", PREPARE_INPUTS, { PULUMI_COMMAND_STDOUT: "claim" }), {
      exitCode: 0,
      stdout: "claim",
      stderr: "paused\n",
    });
  });

  test("runs no step whose inputs are incomplete", async () => {
    const { exitCode, stdout, stderr } = await runRunner("prepare", PREPARE_INPUTS, { order: undefined });
    assert.deepEqual([exitCode, stdout], [1, ""]);
    assert.match(stderr, /did not receive all its inputs/);
  });

  test("rejects an unknown action", async () => {
    const { exitCode, stderr } = await runRunner("toString", { stdin: "" });
    assert.equal(exitCode, 1);
    assert.match(stderr, /Unknown step "toString"/);
  });

  test("reads forgotten addresses and redacts secret values", async () => {
    const inputs = encodeStep("reset", {
      spec: {
        ...IDENTITY,
        name: "hunter2",
        hostProperties: DEFAULT_HOST_PROPERTIES,
        downloads: [],
        images: [],
        pullPolicy: "Never",
        serialPulls: false,
      },
      files: [],
      secrets: { ssh: SSH },
      runOptions: { runCount: 0 },
      redactedValues: ["hunter2"],
    });
    const { exitCode, stderr } = await runRunner("reset", inputs, {
      PULUMI_KUBEADM_FORGET_HOSTS: "192.0.2.1, 127.0.0.1",
    });
    assert.match(stderr, /^warning: \[secret\] \(127.0.0.1\) was not reset/);
    assert.equal(exitCode, 0);
  });
});
