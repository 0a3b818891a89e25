import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

const ROOT = join(import.meta.dirname, "../../..");
const PAGES = ["README.md", "CONTRIBUTING.md", ...fs.readdirSync(join(ROOT, "docs")).map((name) => `docs/${name}`)];
const readPage = (page) => fs.readFileSync(join(ROOT, page), "utf8");

/** A sample is a whole program if it imports, and otherwise some of a cluster's arguments. */
const toProgram = (code) =>
  /^import /m.test(code)
    ? code
    : `import type { ClusterArgs } from "pulumi-kubeadm";\nexport const args: Partial<ClusterArgs> = {\n${code}};`;

test("the examples and the manual's samples compile", (t) => {
  const directory = join(ROOT, ".build/samples");
  fs.mkdirSync(directory, { recursive: true });
  t.after(() => fs.rmSync(directory, { recursive: true }));
  const samples = PAGES.flatMap((page) =>
    [...readPage(page).matchAll(/^```ts\n([^]*?)^```/gm)].map(([, code], index) => [
      `${page.replace(/\W/g, "-")}-${index}.ts`,
      code,
    ]),
  );
  assert.ok(samples.length > 10);
  for (const [name, code] of samples) fs.writeFileSync(join(directory, name), toProgram(code));
  fs.writeFileSync(
    join(directory, "tsconfig.json"),
    JSON.stringify({ extends: "../../examples/tsconfig.json", include: [".", "../../examples"] }),
  );
  const { status, stdout } = spawnSync(
    process.execPath,
    [join(ROOT, "node_modules/typescript7/bin/tsc"), "-p", directory],
    {
      encoding: "utf8",
    },
  );
  assert.equal(status, 0, stdout);
});

test("every link between pages leads to a file", () => {
  const links = PAGES.flatMap((page) =>
    [...readPage(page).matchAll(/\]\((?!https?:)([^)#]+)/g)].map(([, target]) => join(ROOT, page, "..", target)),
  );
  assert.deepEqual(
    links.filter((path) => !fs.existsSync(path)),
    [],
  );
});
