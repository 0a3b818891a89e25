import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { isDeepStrictEqual } from "node:util";
import { runCli, createTemporaryDirectory } from "../unit/cli/helpers.js";
import { CONFIGURATIONS, renderDocuments } from "./configurations.js";
import { snapshotDirectory } from "./snapshot.js";
import { DIFFERENCES } from "./differences.js";
import { runKubeadm, VERSIONS } from "./kubeadm.js";

const PHASES = ["certs all", "kubeconfig all", "etcd local", "control-plane all"];
const usedDifferences = new Set();

function writeConfig(path, documents) {
  const texts = Object.values(documents).map((document) => JSON.stringify(document));
  fs.writeFileSync(path, `---\n${texts.join("\n---\n")}\n`);
}

async function renderWithKubeadm(root, version, configuration) {
  writeConfig(join(root, "kubeadm.yaml"), renderDocuments(configuration, version, configuration.patches && "/patches"));
  for (const directory of configuration.caDirectories ?? []) fs.mkdirSync(join(root, directory), { recursive: true });
  for (const phase of PHASES) await runKubeadm(version, root, `init phase ${phase}`);
  return snapshotDirectory(join(root, "etc/kubernetes"));
}

async function renderWithLibrary(root, version, configuration) {
  const [configPath, outputDirectory, { patches, caDirectories }] = [
    join(root, "library.yaml"),
    join(root, "out"),
    configuration,
  ];
  writeConfig(configPath, renderDocuments(configuration, version, patches && join(root, "patches")));
  const args = [
    "render",
    "--config",
    configPath,
    "--out",
    outputDirectory,
    ...(caDirectories ? ["--ca-dirs", ...caDirectories] : []),
  ];
  const { status, stderr } = await runCli(args);
  assert.equal(status, 0, stderr);
  return snapshotDirectory(outputDirectory);
}

async function assertParity(t, version, configuration) {
  const root = createTemporaryDirectory(t);
  fs.mkdirSync(join(root, "patches"));
  for (const [name, text] of Object.entries(configuration.patches ?? {}))
    fs.writeFileSync(join(root, "patches", name), text);
  const [expected, actual] = await Promise.all(
    [renderWithKubeadm, renderWithLibrary].map((run) => run(root, version, configuration)),
  );
  for (const [name, apply] of Object.entries(DIFFERENCES)) {
    const before = JSON.stringify(expected);
    apply(expected, renderDocuments(configuration, version), actual);
    if (JSON.stringify(expected) !== before) usedDifferences.add(name);
  }
  assert.deepEqual(Object.keys(actual).sort(), Object.keys(expected).sort());
  const listDifferingFiles = (files) =>
    Object.entries(files).filter(([path]) => !isDeepStrictEqual(actual[path], expected[path]));
  assert.deepEqual(Object.fromEntries(listDifferingFiles(actual)), Object.fromEntries(listDifferingFiles(expected)));
}

for (const version of VERSIONS) {
  for (const [name, configuration] of Object.entries(CONFIGURATIONS))
    test(`render writes what kubeadm ${version} does, for ${name}`, (t) => assertParity(t, version, configuration));
}

test("each allowed difference is needed, and is documented", () => {
  const page = fs.readFileSync(join(import.meta.dirname, "../../docs/kubeadm-differences.md"), "utf8");
  const [, section] = page.split(/^## /m);
  const documented = [...section.matchAll(/^\| \*\*(.+?)\*\*/gm)].map(([, name]) => name);
  const hasAffectedVersion = VERSIONS.some((version) => /^1\.3[56]\./.test(version));
  assert.deepEqual(
    Object.keys(DIFFERENCES).filter((name) => !usedDifferences.has(name)),
    hasAffectedVersion ? [] : ["The kubelet client keeps its group"],
  );
  assert.deepEqual(documented.sort(), Object.keys(DIFFERENCES).sort());
});
