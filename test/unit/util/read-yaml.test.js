import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { MAX_INPUT_BYTES, readDocuments } from "../../../lib/util/read-yaml.ts";
import { toYaml } from "../../../lib/util/yaml.ts";

const parseScalar = (text) => readDocuments(`value: ${text}`)[0].value;

test("scalars are read as Kubernetes reads them", () => {
  for (const word of ["y", "Yes", "ON", "true"]) assert.equal(parseScalar(word), true);
  for (const word of ["n", "no", "Off", "FALSE"]) assert.equal(parseScalar(word), false);
  assert.deepEqual(["06443", "6_443", "0x192b", "-010", "1e3", "~"].map(parseScalar), [
    3363,
    6443,
    6443,
    -8,
    1000,
    null,
  ]);
  for (const text of ["12:30", "2024-01-02", "yEs", "1.2.3", "_1"]) assert.equal(parseScalar(text), text);
  assert.deepEqual(readDocuments("y: 1"), [{ true: 1 }]);
});

test("a string that looks like another type is quoted when written", () => {
  for (const text of ["no", "on", "y", "true", "0644", "1_000", "1e3", "0o17", "~", "<<", ""]) {
    assert.match(toYaml({ value: text }), /^value: (['"]).*\1\n$/);
    assert.deepEqual(readDocuments(toYaml({ [text]: text })), [{ [text]: text }]);
  }
});

test("any string that is written is read back unchanged", async () => {
  const numberLike = fc.string({ unit: fc.constantFrom(..."0189_.-+exob:"), maxLength: 5 });
  const unicode = fc.string({ unit: "grapheme", maxLength: 8 }).filter((text) => !text.includes("\ufffd"));
  const property = fc.property(fc.oneof(numberLike, fc.string(), unicode), (value) =>
    assert.deepEqual(readDocuments(toYaml({ value })), [{ value }]),
  );
  await fc.assert(property, { seed: 1, numRuns: 3000 });
});

test("a file reads the same with byte order marks, CRLF, comments or empty documents", () => {
  const clean = "a: |\n  x\n---\nb: 2\n";
  const variants = [
    `\ufeff${clean}`,
    clean.replace("---", "\ufeff---"),
    clean.replaceAll("\n", "\r\n"),
    `---\n---\n${clean}---\n# the end, caf\ufffd`,
  ];
  for (const text of variants) assert.deepEqual(readDocuments(text), [{ a: "x\n" }, { b: 2 }]);
});

test("aliases and merges are written out, so that no two parts are one object", () => {
  const [{ a, b, c }] = readDocuments("a: &base {k: 1}\nb: *base\nc: {<<: *base, m: 2}");
  assert.deepEqual([b, c], [{ k: 1 }, { k: 1, m: 2 }]);
  assert.notEqual(a, b);
});

test("a file that cannot be read is rejected with its line and its cause", () => {
  for (const [text, message] of [
    ["a: 1\na: 2", /line 2.*duplicated mapping key "a"/],
    ["a:\n\tb: 1", /line 2.*Indent with spaces/],
    ["a: 1\nb:\u00a02\nc: 3", /line 2: .*non-breaking space/],
    ["```yaml\na: 1\n```", /line 1: a Markdown fence/],
    ['// exported\n{"a": 1, "b": 2}', /line 1: "\/\/" starts no comment/],
    ["a: 1\nb: {{ address }}", /line 2: .*placeholder/],
    [Buffer.from("a: 1\nb: café", "latin1").toString(), /line 2: .*UTF-8/],
    [Buffer.from("\ufeffa: 1", "utf16le").toString(), /UTF-8/],
    ["a: 1\n\x1a", /UTF-8/],
  ]) {
    assert.throws(() => readDocuments(text), message);
  }
});

test("input over 1 MiB, alias bombs, cycles and deep nesting are rejected", () => {
  assert.deepEqual(readDocuments("#".repeat(MAX_INPUT_BYTES)), []);
  assert.throws(() => readDocuments("#".repeat(MAX_INPUT_BYTES + 1)), /larger than 1 MiB/);
  const levels = Array.from({ length: 30 }, (_, n) => `l${n + 1}: &l${n + 1} [${`*l${n},`.repeat(9)}]`);
  for (const text of [["l0: &l0 x", ...levels].join("\n"), "a: &a [*a]", "[".repeat(100_000)])
    assert.throws(() => readDocuments(text), /Write the values out/);
});

test("lines inside brackets, braces and quotes may have any indentation, as in Kubernetes", () => {
  for (const [text, expected] of [
    ["a:\n  b: [\n  1,\n  2\n]", [1, 2]],
    ['a:\n  b: {\n"c": 1\n}', { c: 1 }],
    ['a:\n  b: "x\n  y"', "x y"],
  ])
    assert.deepEqual(readDocuments(`${text}\nz: 1`), [{ a: { b: expected }, z: 1 }]);
  assert.throws(() => readDocuments("a: [1\nb: 2\nc: 3"), /line 2.*Check the indentation and quotes/);
});
