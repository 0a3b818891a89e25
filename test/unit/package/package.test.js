// Uses the built package from a project that has it in node_modules, as users do.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { BUILD_DIR } from "../../built.js";

const ROOT = join(import.meta.dirname, "../../..");
const EXPORT_NAMES = "BootstrapToken, Cluster, ControlPlaneNode, EtcdCluster, WorkerNode, fromKubeadmConfig";
const PROGRAM = `import { ${EXPORT_NAMES}, type ClusterArgs } from "pulumi-kubeadm";
export const exported = [${EXPORT_NAMES}];
export const args: ClusterArgs = { kubernetesVersion: "1.34.3", maxUnavailable: "10%" };
// @ts-expect-error Fails to compile if the declarations resolve to any.
new Cluster("prod", { kubernetesVersion: "1.34.3", networking: { podSubnet: 1 } });
`;

const project = fs.mkdtempDisposableSync(join(tmpdir(), "package-"));
after(() => project.remove());

const packageDirectory = join(project.path, "node_modules/pulumi-kubeadm");
fs.cpSync(BUILD_DIR, join(packageDirectory, "dist"), { recursive: true });
fs.cpSync(join(ROOT, "package.json"), join(packageDirectory, "package.json"));
// Only the declared dependencies are resolvable, so an import of a development dependency fails.
const { dependencies, peerDependencies } = JSON.parse(fs.readFileSync(join(ROOT, "package.json"), "utf8"));
for (const name of [...Object.keys({ ...dependencies, ...peerDependencies }), "@types/node"]) {
  const linkPath = join(project.path, "node_modules", name);
  fs.mkdirSync(join(linkPath, ".."), { recursive: true });
  fs.symlinkSync(join(ROOT, "node_modules", name), linkPath);
}
for (const name of ["index.ts", "index.cts", "index.mts"]) fs.writeFileSync(join(project.path, name), PROGRAM);

function runNode(...args) {
  const env = { ...process.env, NODE_V8_COVERAGE: "" };
  const { status, stdout, stderr } = spawnSync(process.execPath, args, { cwd: project.path, env, encoding: "utf8" });
  assert.equal(status, 0, stdout + stderr);
  return stdout.trim();
}

test("require loads the package without the ES module loader", () => {
  const script = 'Object.keys(require("pulumi-kubeadm")).sort().join(", ")';
  assert.equal(runNode("--no-experimental-require-module", "--print", script), EXPORT_NAMES);
});

test("import provides each named export", () => {
  const script = `import { ${EXPORT_NAMES} } from "pulumi-kubeadm"; console.log(typeof Cluster);`;
  assert.equal(runNode("--input-type=module", "--eval", script), "function");
});

test("the package has every host script", () => {
  assert.deepEqual(fs.readdirSync(join(BUILD_DIR, "host/scripts")), fs.readdirSync(join(ROOT, "lib/host/scripts")));
});

const COMPILER_OPTIONS = ["--noEmit", "--strict", "--skipLibCheck", "--target", "es2020"];

for (const module of ["node16", "nodenext"]) {
  test(`the declarations compile with module ${module}, from CommonJS and from an ES module`, () => {
    const tsc = join(ROOT, "node_modules/typescript7/bin/tsc");
    assert.equal(runNode(tsc, ...COMPILER_OPTIONS, "--module", module, "index.cts", "index.mts"), "");
  });
}

// TypeScript 7 no longer has this module resolution, which `pulumi new typescript` has long configured.
test("the declarations compile with module commonjs and moduleResolution node", () => {
  const { bin } = JSON.parse(fs.readFileSync(join(ROOT, "node_modules/typescript/package.json"), "utf8"));
  const tsc = join(ROOT, "node_modules/typescript", Object.values(bin)[0]);
  const compilerOptions = {
    module: "commonjs",
    moduleResolution: "node",
    ignoreDeprecations: "6.0",
    // Parsing the declarations of the peers would take several seconds, and the tests above cover them.
    paths: { "@pulumi/kubernetes": ["./empty.d.ts"], "@pulumi/command": ["./empty.d.ts"] },
  };
  fs.writeFileSync(join(project.path, "empty.d.ts"), "export {};");
  fs.writeFileSync(join(project.path, "commonjs.json"), JSON.stringify({ compilerOptions, files: ["index.ts"] }));
  assert.equal(runNode(tsc, ...COMPILER_OPTIONS, "--project", "commonjs.json"), "");
});
