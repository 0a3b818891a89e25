import assert from "node:assert/strict";
import { mkdirSync, mkdtempDisposableSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { readPatches } from "../../../lib/kubeadm-config/patch-directory.ts";

function createTemporaryDirectory(t) {
  const directory = mkdtempDisposableSync(join(tmpdir(), "patches-"));
  t.after(() => directory.remove());
  return directory.path;
}

function createPatchDirectory(t, files) {
  const directory = createTemporaryDirectory(t);
  mkdirSync(join(directory, "old.yaml"));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(directory, name), text);
  return { directory };
}

test("a directory's patches come in the order of their names, with the target and type that those give", (t) => {
  const files = { "kube-scheduler2+json.json": "[]", "etcd.yaml": "a: 1", "etcd0.yaml": "# none", "README.md": "x" };
  assert.deepEqual(readPatches(createPatchDirectory(t, files)), [
    { target: "etcd", type: "strategic", patch: "a: 1" },
    { target: "kube-scheduler", type: "json", patch: "[]" },
  ]);
});

test("a missing directory and each misnamed patch are rejected by name", (t) => {
  assert.throws(
    () => readPatches({ directory: join(createTemporaryDirectory(t), "none") }),
    /patches.directory cannot be read.*none/,
  );
  const files = { "etcd.yml": "a: 1", "etcd+merg.yaml": "a: 1" };
  assert.throws(() => readPatches(createPatchDirectory(t, files)), /"merge"\?\n.*end in .yaml/);
});

test("a file that names no target is skipped with a warning, whatever it contains", (t) => {
  const files = { "etcd.yaml": "a: 1", "kube-apiservr.yaml": "a: 1", "kustomization.yml": "{{ x", "values.json": "" };
  const patches = createPatchDirectory(t, files);
  symlinkSync("missing", join(patches.directory, ".#etcd.yaml"));
  const warnings = [];
  assert.deepEqual(
    readPatches(patches, (message) => warnings.push(message)),
    [{ target: "etcd", type: "strategic", patch: "a: 1" }],
  );
  assert.match(
    warnings.join("\n"),
    /^.*kube-apiservr.yaml is ignored.*"kube-apiserver"\?\n.*kustomization.yml is ignored.*\n.*values.json is ignored.*$/,
  );
});
