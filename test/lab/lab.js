// Controls the lab's hosts, for tests and benchmarks.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export { sleep };
export const ROOT = join(import.meta.dirname, "../..");
export const CACHE_DIRECTORY = process.env.LAB ?? "/var/tmp/pulumi-kubeadm-lab";

// Each scenario file has a lab instance of its own, so that files can run concurrently.
const scenarioName = /\/(?:scenarios|conformance)\/([a-z-]+)\.test\.js$/.exec(process.argv[1] ?? "")?.[1];
if (scenarioName) process.env.LAB_INSTANCE = (process.env.LAB_INSTANCE ?? "") + scenarioName.replaceAll("-", "");

const LAB_COMMAND = join(ROOT, "lab/lab");
const INSTANCE_SUFFIX = process.env.LAB_INSTANCE ? `_${process.env.LAB_INSTANCE}` : "";
const NAMESPACE = `lab${INSTANCE_SUFFIX}`;
export const HOSTS_DIRECTORY = join(CACHE_DIRECTORY, `hosts${INSTANCE_SUFFIX}`);

/** Starts a process. `done` resolves to its exit `code`, `stdout`, both streams as `output`, and `elapsedSeconds`. */
export function startProcess(command, args, { input = "", ...options } = {}) {
  const startTime = performance.now();
  const child = spawn(command, args, options);
  const result = { stdout: "", output: "" };
  child.stdout.setEncoding("utf8").on("data", (text) => ((result.stdout += text), (result.output += text)));
  child.stderr.setEncoding("utf8").on("data", (text) => (result.output += text));
  // A process may exit without reading its input. Its exit code reports any failure.
  child.stdin.on("error", () => {});
  if (input !== null) child.stdin.end(input);
  const done = new Promise((resolve, reject) => {
    child
      .on("error", reject)
      .on("close", (code) => resolve({ ...result, code, elapsedSeconds: (performance.now() - startTime) / 1000 }));
  });
  return { child, result, done };
}

/** Returns the standard output of a started process, and fails unless its exit code is 0. */
export async function getOutput({ done }) {
  const { code, stdout, output } = await done;
  assert.equal(code, 0, output);
  return stdout.trim();
}

export const runLab = (...args) => getOutput(startProcess(LAB_COMMAND, args));

/** The environment of `lab run`, which also creates the network if it does not exist. */
let labEnvironment;

/** Starts a process in the lab's network namespace, or in that of `host`. */
export function startInLab(args, { env, host, pathPrefix, ...options } = {}) {
  if (!existsSync(`/run/netns/${NAMESPACE}`)) labEnvironment = undefined;
  labEnvironment ??= Object.fromEntries(
    execFileSync(LAB_COMMAND, ["run", "env", "-0"], { encoding: "utf8" })
      .split("\0")
      .filter(Boolean)
      .map((line) => line.split(/=(.*)/s, 2)),
  );
  return startProcess("ip", ["netns", "exec", host ? `${NAMESPACE}-${host}` : NAMESPACE, ...args], {
    ...options,
    env: { ...labEnvironment, PATH: [pathPrefix, labEnvironment.PATH].filter(Boolean).join(":"), ...env },
  });
}

/** Returns the last octet of a host's address: 11 for cp1, 21 for w1 and 61 for e1. */
export function getHostNumber(name) {
  const [, role, index] = /^([a-z]+)(\d+)$/.exec(name);
  return { cp: 10, w: 20, e: 60 }[role] + Number(index);
}

export const getAddress = (name) => `10.77.0.${getHostNumber(name)}`;
export const declareNodes = (...names) =>
  Object.fromEntries(names.map((name) => [name, { address: getAddress(name) }]));
export const bootHosts = (names, kind = "") =>
  runLab("up", ...names.map((name) => `${name}:${getHostNumber(name)}:${kind}`));
export const getLabSettings = async (...options) => JSON.parse(await runLab("settings", ...options));

/** Runs a shell command as root over SSH, and returns its standard output. */
export const runOnHost = (name, command, input) =>
  getOutput(startProcess(LAB_COMMAND, ["ssh", getHostNumber(name), command], { input }));

/** Like `runOnHost`, but without SSH, for a host whose sshd is stopped or rejects logins. */
export const runOnConsole = (name, command) => runLab("console", name, "bash", "-c", command);

/** Deletes every host, and boots the hosts in `names`. */
export async function recreateHosts(names, kind) {
  await runLab("down");
  await bootHosts(names, kind);
}

/** Calls `check` until it stops throwing, and returns its result. Throws its last error after `timeoutSeconds`. */
export async function waitUntil(check, timeoutSeconds = 120) {
  for (const deadline = Date.now() + timeoutSeconds * 1000; ; await sleep(500)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

/** Calls `poll` every `intervalMs` until `promise` settles, and returns its result. */
export async function pollDuring(promise, poll, intervalMs = 500) {
  let isPending = true;
  const markSettled = () => (isPending = false);
  promise.then(markSettled, markSettled);
  for (; isPending; await sleep(intervalMs)) await poll();
  return promise;
}
