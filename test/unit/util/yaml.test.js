import assert from "node:assert/strict";
import { test } from "node:test";
import { parseYaml, toYaml, tryParseYaml } from "../../../lib/util/yaml.ts";

// These are the bytes in existing clusters' manifests. A different byte restarts a component on every host.
const PLAIN_STRINGS = ["a-b", "a:b", "a#b", "a,[b]{c}", "it's", "1.2.3", "10.0.0.1:80", "1Gi", "yEs", "...", "é😀"];
const QUOTED_STRINGS = [
  ...["--v=2", "-", "?a", "::1", "=a", "*", "@a", "[a]", "", " a", "a ", "a:", "a: b", "a #b"],
  ...["~", "null", "<<", "y", "Off", "TRUE", "089", "1_000", "0x1F", "1e999", ".inf", ".NaN", "12:70", "_:1"],
  ...["2024-13-45", "2024-1-2 3:04:05 +1", "2024-01-02T03:04:05Z"],
];
const SERIALIZED_VALUES = [
  ["'a'", "'''a'''"],
  ["a\tb", '"a\\tb"'],
  ["a\r\nb", '"a\\r\\nb"'],
  ["\u00a0\u2028\ufeff\x7f", '"\\_\\L\\uFEFF\\x7F"'],
  ["a\nb", "|-\n  a\n  b"],
  ["a \n# b\n", "|\n  a \n  # b"],
  [" a\n", "|2\n   a"],
  ["a\n\n", "|+\n  a\n"],
  ["\n", "|+\n"],
  [0.5, "0.5"],
  [1e21, "1e+21"],
  [1e-7, "1.e-7"],
  [null, "null"],
  [[], "[]"],
  [{}, "{}"],
];

test("toYaml serializes each kind of scalar to fixed bytes", () => {
  for (const [value, expected] of [
    ...PLAIN_STRINGS.map((text) => [text, text]),
    ...QUOTED_STRINGS.map((text) => [text, `'${text}'`]),
    ...SERIALIZED_VALUES,
  ]) {
    assert.equal(toYaml({ key: value }), `key: ${expected}\n`);
    assert.deepEqual(parseYaml(toYaml({ key: value })), { key: value });
  }
});

test("toYaml sorts keys, omits undefined, does not indent lists and never folds or aliases", () => {
  const shared = { z: "word ".repeat(40).trim() };
  assert.equal(
    toYaml({ b: [shared, [1], undefined], a: shared, c: undefined, B: 1, "x\ny": 2 }),
    `B: 1\na:\n  z: ${shared.z}\nb:\n- z: ${shared.z}\n- - 1\n- null\n"x\\ny": 2\n`,
  );
});

test("parseYaml returns undefined for an empty document, and throws for malformed or multiple documents", () => {
  for (const text of ["", "\n", "# comment\n", "---\n"]) assert.equal(parseYaml(text), undefined);
  assert.deepEqual(parseYaml("a: &base {k: 1}\nb: {<<: *base}"), { a: { k: 1 }, b: { k: 1 } });
  assert.throws(() => parseYaml("a: ["), { name: "YAMLException" });
  assert.throws(() => parseYaml("a: 1\n---\nb: 2"), /found 2/);
});

test("tryParseYaml returns undefined for a missing or malformed document", () => {
  assert.deepEqual([undefined, "a: [", "a: 1"].map(tryParseYaml), [undefined, undefined, { a: 1 }]);
});
