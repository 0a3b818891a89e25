// Writes YAML, and parses the YAML files of hosts and clusters. For user input, see read-yaml.ts.
import { CORE_SCHEMA, dump, mergeTag, SCALAR_STYLE, strTag, YAMLException, type ScalarLayout } from "js-yaml";
import { isNumberLike, loadDocuments } from "./read-yaml.ts";

// A different byte in a manifest restarts its component, so the quoting rules are fixed here and do not follow
// js-yaml's defaults, which change between its releases.
const NEEDS_ESCAPE = /[^\n\x20-\x7e\xa1-\ud7ff\ue000-\ufffd\u{10000}-\u{10ffff}]|[\u2028\u2029\ufeff]/u;
const NEEDS_QUOTES = [
  // Indicator characters, and spaces at either end.
  /^[-?:,[\]{}#&*!|=>'"%@` ]|[: ]$|: | #/,
  // Null, the merge key and YAML 1.1's booleans.
  /^(|~|null|Null|NULL|<<|true|True|TRUE|false|False|FALSE|y|Y|yes|Yes|YES|on|On|ON|n|N|no|No|NO|off|Off|OFF)$/,
  // Infinity, NaN and base 60 numbers.
  /^(\+?\.(inf|Inf|INF)|\.(nan|NaN|NAN)|\+?[\d_]+(:[\d_]+)+(\.[\d_]*)?)$/,
  // Dates and timestamps.
  /^\d{4}-(\d\d-\d\d|\d\d?-\d\d?([Tt]| +)\d\d?:\d\d:\d\d(\.\d*)?( *(Z|[-+]\d\d?(:\d\d)?))?)$/,
];

function selectScalarStyle(layout: ScalarLayout): void {
  const { tag, value } = layout.node;
  if (tag !== strTag.tagName) {
    // js-yaml writes 1e21 as "1.e+21".
    Object.assign(layout.node, { value: value.replace(".e+", "e+") });
    return;
  }
  const isMultiline = value.includes("\n");
  if (NEEDS_ESCAPE.test(value) || (isMultiline && layout.isKey)) layout.style = SCALAR_STYLE.DOUBLE_QUOTED;
  else if (isMultiline) layout.style = SCALAR_STYLE.LITERAL_BLOCK;
  else if (isNumberLike(value) || NEEDS_QUOTES.some((pattern) => pattern.test(value)))
    layout.style = SCALAR_STYLE.SINGLE_QUOTED;
  // js-yaml writes a key that has a line break in the explicit "? key" form. Passing it on already escaped avoids that.
  if (isMultiline && layout.isKey) {
    Object.assign(layout.node, { value: dump(value, { forceQuotes: true, quoteStyle: "double" }).trimEnd() });
    layout.style = SCALAR_STYLE.PLAIN;
  }
}

/** Serializes `value` as YAML that Kubernetes reads back unchanged. Keys are sorted, so equal values give equal bytes. */
export function toYaml(value: unknown): string {
  const text = dump(value, {
    sortKeys: true,
    noRefs: true,
    lineWidth: -1,
    seqNoIndent: true,
    skipInvalid: true,
    scalarStyleRules: [selectScalarStyle],
  });
  // js-yaml appends a document end marker when the last value ends with a blank line. It is optional.
  return text.replace(/(?<=\n\n)\.\.\.\n$/, "");
}

const PARSE_SCHEMA = CORE_SCHEMA.withTags(mergeTag);

/** Parses one YAML document. Returns undefined if `text` is empty, and throws if it is malformed. `T` is not checked. */
export function parseYaml<T = unknown>(text: string): T | undefined {
  const documents = loadDocuments(text, PARSE_SCHEMA);
  if (documents.length > 1) throw new YAMLException(`expected one YAML document, found ${documents.length}`);
  return (documents[0] ?? undefined) as T | undefined;
}

/** Like `parseYaml`, but returns undefined if `text` is missing or malformed. */
export function tryParseYaml<T = unknown>(text?: string): T | undefined {
  try {
    return parseYaml<T>(text ?? "");
  } catch (error) {
    if (error instanceof YAMLException) return undefined;
    throw error;
  }
}
