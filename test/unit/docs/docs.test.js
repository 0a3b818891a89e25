import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { REFERENCE_PATH, renderReference } from "../../../scripts/reference.js";
import { COMMANDS } from "../../../lib/cli/commands.ts";
import { applyDefaults } from "../../../lib/config/defaults.ts";

const page = readFileSync(REFERENCE_PATH, "utf8");

test("the reference is what the types give", async () => {
  assert.ok(page === (await renderReference()), "docs/reference.md is stale. Run: node scripts/reference.js");
});

test("the reference gives the defaults that the library fills in", () => {
  const { kubernetesVersion: _, declaredRuntime: __, ...defaults } = applyDefaults({ kubernetesVersion: "1.34.3" });
  const defaultValues = Object.entries(defaults).flatMap(([key, value]) =>
    typeof value === "object" ? Object.entries(value) : [[key, value]],
  );
  const rows = page.split("\n");
  for (const [key, value] of defaultValues) {
    const documentsDefault = (row) =>
      row.startsWith(`| \`${key}\` |`) && row.includes(`| \`${JSON.stringify(value)}\` |`);
    assert.ok(rows.some(documentsDefault), `${key} is not documented as ${value}`);
  }
});

test("the CLI's page has every command and option", () => {
  const text = readFileSync(join(REFERENCE_PATH, "../cli.md"), "utf8");
  const words = COMMANDS.flatMap(({ name, options = [] }) => [
    name,
    ...options.map(({ flags }) => flags.split(" ")[0]),
  ]);
  assert.deepEqual(
    words.filter((word) => !text.includes(word)),
    [],
  );
});
