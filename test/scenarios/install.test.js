import assert from "node:assert/strict";
import fs from "node:fs";
import { describe, test } from "node:test";
import { assertNodes, assertPodsWork } from "../lab/checks.js";
import { createGitUrl, installPackage, packTarball, runCommand } from "../lab/install.js";
import { setUpScenario } from "../lab/scenario.js";

const OPTIONS = { shouldDeploy: false, isLinked: false };

describe("from a git URL, with npm, as CommonJS", () => {
  const stack = setUpScenario(["cp1"], {}, OPTIONS);

  test("a cluster comes up", async () => {
    await installPackage(stack.directory, await createGitUrl(stack.directory));
    await stack.up();
    await assertNodes(stack, ["cp1"]);
  });
});

describe("from the tarball, with pnpm, as an ES module", () => {
  const hosts = ["cp1", "w1"];
  const stack = setUpScenario(hosts, {}, OPTIONS);

  test("a cluster comes up and runs pods", async () => {
    const tarballPath = await packTarball(stack.directory);
    assert.deepEqual(
      (await runCommand(stack.directory, "tar", "-tf", tarballPath))
        .split("\n")
        .filter((path) => !/^package\/(dist\/.*\.(js|ts|sh)|dist\/package\.json|docs\/.*\.md)$/.test(path))
        .sort(),
      ["CHANGELOG.md", "LICENSE", "README.md", "dist/THIRD-PARTY-NOTICES.txt", "package.json"].map(
        (name) => `package/${name}`,
      ),
    );
    fs.writeFileSync(stack.getPath("package.json"), JSON.stringify({ type: "module", main: "index.js" }));
    await installPackage(stack.directory, tarballPath, "pnpm");
    stack.source = `import { Cluster } from "pulumi-kubeadm";
      export const { kubeconfig } = new Cluster("k", ${JSON.stringify(stack.args)});
      export const nodeVersion = process.version;`;
    await stack.up();
    assert.match(stack.outputs.nodeVersion, /^v26\./);
    await assertNodes(stack, hosts);
    await assertPodsWork(stack, hosts);
  });
});
