// Parses user-supplied YAML as Kubernetes does: with YAML 1.1's booleans and integers, but no timestamps and no base 60.
import {
  defineScalarTag,
  FAILSAFE_SCHEMA,
  legacyMapTag,
  loadAll,
  mergeTag,
  NOT_RESOLVED,
  YAMLException,
  type ScalarTagDefinition,
  type Schema,
} from "js-yaml";
import { UserError } from "./errors.ts";

export const MAX_INPUT_BYTES = 1024 * 1024;
/** More than an input of `MAX_INPUT_BYTES` can reach without aliases. */
const MAX_EXPANDED_SIZE = 2 * MAX_INPUT_BYTES;
const MAX_DEPTH = 100;

const NULL = /^(~|null|Null|NULL|)$/;
const TRUE = /^(y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/;
const FALSE = /^(n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$/;
const INTEGER = /^[-+]?(0[xX][\da-fA-F]+|0[bB][01]+|0[oO]?[0-7]+|0|[1-9]\d*)$/;
const FLOAT = /^[-+]?(\.\d+|\d+(\.\d*)?)([eE][-+]?\d+)?$/;

const stripDigitSeparators = (text: string): string => text.replace(/(?<=.)_/g, "");
const isInteger = (text: string): boolean => INTEGER.test(stripDigitSeparators(text));
const isFloat = (text: string): boolean => FLOAT.test(stripDigitSeparators(text));

/** Whether Kubernetes parses the unquoted `text` as a number. Unlike in YAML 1.2, that includes `1_000`. */
export const isNumberLike = (text: string): boolean => isInteger(text) || isFloat(text);

function parseInteger(text: string): number {
  const magnitude = Number(
    stripDigitSeparators(text)
      .replace(/^[-+]/, "")
      .replace(/^0(?=\d)/, "0o"),
  );
  return text.startsWith("-") ? -magnitude : magnitude;
}

const createScalarTag = (
  name: string,
  isMatch: (text: string) => boolean,
  parse: (text: string) => unknown,
): ScalarTagDefinition =>
  defineScalarTag(`tag:yaml.org,2002:${name}`, {
    implicit: true,
    resolve: (text) => (isMatch(text) ? parse(text) : NOT_RESOLVED),
    identify: () => false,
  });

const KUBERNETES_SCHEMA = FAILSAFE_SCHEMA.withTags(
  createScalarTag(
    "null",
    (text) => NULL.test(text),
    () => null,
  ),
  createScalarTag(
    "bool",
    (text) => TRUE.test(text) || FALSE.test(text),
    (text) => TRUE.test(text),
  ),
  createScalarTag("int", isInteger, parseInteger),
  createScalarTag("float", isFloat, (text) => Number(stripDigitSeparators(text))),
  mergeTag,
  // Converts a mapping used as a key to "[object Object]", by which `SUSPICIOUS_VALUES` detects "{{ placeholder }}".
  legacyMapTag,
);

/** Each re-indented line parses the input again, so their number is limited. */
const MAX_REINDENTED_LINES = 500;

/**
 * Like js-yaml's `loadAll`, but accepts any indentation inside a multi-line "[...]", "{...}" or quoted string, as
 * Kubernetes does. That indentation has no meaning, so a line that js-yaml rejects for it is indented further.
 */
export function loadDocuments(text: string, schema: Schema): unknown[] {
  let source = text;
  const errorsByLine = new Map<number, YAMLException>();
  while (true) {
    try {
      return loadAll(source, { schema });
    } catch (error) {
      if (!(error instanceof YAMLException) || !error.mark) throw error;
      const { line, column, position } = error.mark;
      // If indenting the line did not help, its first error has the original column.
      if (errorsByLine.has(line)) throw errorsByLine.get(line);
      // js-yaml has no error codes, and no option for this.
      if (error.reason !== "deficient indentation" || errorsByLine.size === MAX_REINDENTED_LINES) throw error;
      errorsByLine.set(line, error);
      source = source.slice(0, position - column) + " ".repeat(MAX_DEPTH) + source.slice(position - column);
    }
  }
}

/** Throws as soon as `documents`, with their aliases expanded, exceed `MAX_EXPANDED_SIZE` or `MAX_DEPTH`. */
function checkExpandedSize(documents: unknown[]): void {
  const sizes = new Map<unknown, number>();
  const getSize = (value: unknown, depth: number): number => {
    if (typeof value !== "object" || value === null) return typeof value === "string" ? value.length + 1 : 1;
    const size =
      sizes.get(value) ??
      (depth > MAX_DEPTH
        ? Infinity
        : Object.values(value).reduce<number>((sum, item) => sum + getSize(item, depth + 1), 1));
    if (size > MAX_EXPANDED_SIZE)
      throw new UserError("its aliases expand too far, or it is nested too deeply. Write the values out.");
    sizes.set(value, size);
    return size;
  };
  getSize(documents, 0);
}

/** js-yaml has no error codes. Its reason only selects the advice that follows it in the message. */
const SYNTAX_FIXES: [reason: RegExp, fix: string][] = [
  [/duplicated mapping key/, 'Keep one, or put "---" between the documents.'],
  [/\btab\b/, "Indent with spaces."],
  [/null byte|non-printable/, "Save the file as UTF-8."],
  [/maxDepth|maxTotalMergeKeys/, "Write the values out, with fewer aliases and levels."],
];

/** Artifacts of copying from a web page. The parser reports them at a later line, if at all. */
const PASTE_ARTIFACTS: [pattern: RegExp, message: string][] = [
  [/^ *```/, "a Markdown fence is not YAML. Remove the lines of backticks."],
  [/^\/\//, '"//" starts no comment in JSON or YAML. Remove the line, or start it with "#".'],
  [/^[ -]*\u00a0|:\u00a0/, "it has a non-breaking space, which is not whitespace in YAML. Replace it with a space."],
];

function createSyntaxError(text: string, { reason, mark }: YAMLException): UserError {
  for (const [pattern, message] of PASTE_ARTIFACTS) {
    const lineIndex = text.split("\n").findIndex((line) => pattern.test(line));
    if (lineIndex >= 0) return new UserError(`line ${lineIndex + 1}: ${message}`);
  }
  const fix =
    SYNTAX_FIXES.find(([pattern]) => pattern.test(reason))?.[1] ??
    "Check the indentation and quotes there and on the line before.";
  const key = mark && /duplicated/.test(reason) ? /^[\w./-]+/.exec(mark.buffer.slice(mark.position))?.[0] : undefined;
  return new UserError(
    `${mark ? `line ${mark.line + 1}, column ${mark.column + 1}: ` : ""}${reason}${key ? ` "${key}"` : ""}. ${fix}`,
  );
}

/** Input that parses, but never as intended. `inJson` detects it in the parsed documents, and `inSource` locates it. */
const SUSPICIOUS_VALUES: [inJson: string, inSource: string, message: string][] = [
  ["\ufffd", "\ufffd", "it has bytes that are not UTF-8. Save the file as UTF-8."],
  ['{"[object Object]":', "{{", "it has a template's placeholder. Fill it in, or put it in quotes."],
];

function checkSuspiciousValues(text: string, json: string): void {
  const [, inSource, message] = SUSPICIOUS_VALUES.find(([inJson]) => json.includes(inJson)) ?? [];
  if (!inSource) return;
  const lineIndex = text.split("\n").findIndex((line) => line.replace(/(^|\s)#.*/, "").includes(inSource));
  throw new UserError(lineIndex < 0 ? message : `line ${lineIndex + 1}: ${message}`);
}

/** Returns the non-empty documents of a YAML or JSON string. Aliases are expanded, so no object is shared. */
export function readDocuments(text: string): unknown[] {
  if (Buffer.byteLength(text) > MAX_INPUT_BYTES)
    throw new UserError("it is larger than 1 MiB. Check that it is the right file.");
  try {
    // Concatenated files each have their own byte order mark.
    const documents = loadDocuments(text.replace(/^\ufeff/gm, ""), KUBERNETES_SCHEMA).filter(
      (document) => document !== null && document !== undefined,
    );
    checkExpandedSize(documents);
    const json = JSON.stringify(documents);
    checkSuspiciousValues(text, json);
    return JSON.parse(json) as unknown[];
  } catch (error) {
    throw error instanceof YAMLException ? createSyntaxError(text, error) : error;
  }
}
