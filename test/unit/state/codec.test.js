import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import * as fc from "fast-check";
import { decodeStep, encodeStep, listSecretVariables, RUNNER_INTERPRETER } from "../../../lib/state/command-inputs.ts";
import { decodeRetiredKeys, decodeStash, encodeStash } from "../../../lib/state/stash.ts";
import { decodeStoredClusters } from "../../../lib/state/stored-cluster.ts";

const ACTION = "fetch-snapshot";
const INCOMPLETE_INPUTS = /did not receive all its inputs, so it changed nothing/;

const createFile = (path, content = "content\n", fields = {}) => ({
  path,
  content,
  mode: "600",
  restartTargets: ["etcd"],
  ...fields,
});

const createStep = (files, text = "text") => ({
  spec: { clusterId: "cluster-1", id: text, to: "a.db" },
  files,
  secrets: { controlPlaneTargets: ["cp1", "cp2"].map((name) => ({ name, ssh: { host: name, password: text } })) },
  runOptions: { runCount: 1, backupDirectory: text, replacedTargets: [{ name: "old", ssh: { password: text } }] },
  redactedValues: [text],
});

const sortFiles = (step) => ({ ...step, files: step.files.toSorted((a, b) => (a.path < b.path ? -1 : 1)) });

/** The environment that a process gets if a shell script starts it, as a Yarn script starts `node`. */
function passThroughShell(environment) {
  const script = `exec "$0" -p "JSON.stringify(process.env)"`;
  return JSON.parse(execFileSync("/bin/sh", ["-c", script, process.execPath], { env: environment, encoding: "utf8" }));
}

test("any text and any paths in a step are decoded as they were encoded", async () => {
  const text = fc.oneof(
    fc.string({ unit: "binary" }),
    fc.string({ minLength: 64 }),
    fc.constantFrom("line\n@\n".repeat(20), "\0"),
  );
  const path = fc
    .oneof(fc.string({ unit: "grapheme" }), fc.constantFrom("a.b", "a-b", "A/b", "a_b_"))
    .map((name) => `/${name}`);
  const file = fc.tuple(path, text, fc.constantFrom({}, { isSecret: true })).map((args) => createFile(...args));
  const property = fc.property(fc.uniqueArray(file, { selector: ({ path }) => path }), text, (files, value) => {
    const step = createStep(files, value);
    const inputs = encodeStep(ACTION, step);
    assert.deepEqual(sortFiles(decodeStep(ACTION, inputs)), sortFiles(step));
    assert.deepEqual(encodeStep(ACTION, { ...step, files: files.toReversed() }), inputs);
    for (const [name, content] of Object.entries(inputs.environment)) {
      assert.match(name, /^[a-z][a-z0-9_]*$/);
      assert.ok(!content.includes("\0"));
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});

test("a step with 25 files of 88 kB and many small ones arrives through /bin/sh", () => {
  const files = [
    ...["/etc/a.b", "/etc/a-b", "/etc/ü $x"].map((path) => createFile(path, `${path} "$HOME" \\\n\n`)),
    ...Array.from({ length: 25 }, (_, index) => createFile(`/large/${index}`, `${index}`.padEnd(88_000, "x"))),
    ...Array.from({ length: 100 }, (_, index) => createFile(`/small/${index}`, `${index}`.padEnd(25_000, "x"))),
  ];
  const step = createStep(files);
  const { environment, stdin } = encodeStep(ACTION, step);
  assert.deepEqual(
    sortFiles(decodeStep(ACTION, { environment: passThroughShell(environment), stdin })),
    sortFiles(step),
  );
});

test("a missing or altered variable, or truncated standard input, is rejected", () => {
  const { environment, stdin } = encodeStep(ACTION, createStep([createFile("/a"), createFile("/b")]));
  assert.equal(Object.keys(environment).length, 4);
  for (const [name, value] of Object.entries(environment))
    for (const altered of [undefined, "", value.slice(0, -1), value.replace(/text|content/, "other")])
      assert.throws(
        () => decodeStep(ACTION, { environment: { ...environment, [name]: altered }, stdin }),
        INCOMPLETE_INPUTS,
      );
  for (let length = 0; length < stdin.length; length++)
    assert.throws(() => decodeStep(ACTION, { environment, stdin: stdin.slice(0, length) }), INCOMPLETE_INPUTS);
});

test("a format 1 step whose files were dropped is rejected", () => {
  const { resources } = JSON.parse(
    readFileSync(new URL("../../fixtures/states/format-1/create.json", import.meta.url)),
  );
  for (const action of ["converge", "establish"]) {
    const { environment, stdin: secret } = resources.find(({ inputs }) => inputs?.create === action).inputs;
    const stdin = JSON.parse(secret.plaintext);
    assert.ok(decodeStep(action, { environment, stdin }).files.length > 0);
    const { job, order } = environment;
    assert.throws(() => decodeStep(action, { environment: { job, order }, stdin }), INCOMPLETE_INPUTS);
  }
});

test("secret files and credentials are not in the environment, and a variable with a secret value is marked", () => {
  const step = createStep([createFile("/key", "private", { isSecret: true })], "hunter2");
  const inputs = encodeStep(ACTION, { ...step, runOptions: { ...step.runOptions, backupDirectory: "/backups" } });
  assert.doesNotMatch(JSON.stringify(inputs.environment), /private|password/);
  assert.deepEqual(listSecretVariables(inputs, ["hunter2"]), ["job"]);
});

test("state from a newer format is rejected", () => {
  const inputs = encodeStep(ACTION, createStep([]));
  inputs.environment.job = inputs.environment.job.replace('"format":2', '"format":3');
  assert.throws(() => decodeStep(ACTION, inputs), /newer pulumi-kubeadm \(format 3\)/);
  assert.throws(() => decodeStash({ pulumiKubeadm: 2, cluster: "a" }), /newer pulumi-kubeadm/);
});

test("an invalid stored value is reported by its path, without its content", () => {
  const stash = encodeStash({
    clusterId: "a",
    keyVersion: { name: "ca", version: "0", key: { cert: "", key: ["private"] } },
  });
  assert.throws(
    () => decodeStash(stash),
    ({ message }) => message.includes("generation.root.key") && !message.includes("private"),
  );
  assert.equal(decodeRetiredKeys([{ name: "other" }]), undefined);
});

test("the user's own Stashes and commands are ignored, and clusters are told apart", () => {
  const createResource = (outputs) => ({ urn: "urn:pulumi:a::b::parent$type::k-id", outputs });
  const clusters = decodeStoredClusters([
    createResource(undefined),
    createResource({ input: { cluster: "other" } }),
    createResource({ create: "prepare", interpreter: RUNNER_INTERPRETER.slice(0, 2) }),
    ...["a", "b"].map((clusterId) => createResource({ input: encodeStash({ clusterId }) })),
  ]);
  assert.deepEqual(
    clusters.map(({ id, urn }) => `${id} ${urn}`),
    ["a urn:pulumi:a::b::parent::k", "b urn:pulumi:a::b::parent::k"],
  );
});
