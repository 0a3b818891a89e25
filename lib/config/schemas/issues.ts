import { findClosestMatch } from "../../util/suggest.ts";
import { isMap, type Path } from "../../util/values.ts";
import * as z from "./zod.ts";

export interface SchemaIssue {
  path: Path;
  message: string;
  /** Whether the error is about the last key of `path`, and not about its value. */
  isAboutKey: boolean;
}

const TYPE_DESCRIPTIONS: Record<string, string> = {
  string: "a string",
  number: "a number",
  boolean: "true or false",
  array: "a list",
  object: "an object",
  record: "an object",
};

function describeType(value: unknown): string {
  if (value === null) return "null";
  if (Array.isArray(value)) return "a list";
  return isMap(value) ? "an object" : `a ${typeof value}`;
}

/** Never quotes the value, which may be a secret. */
function formatIssue(issue: z.core.$ZodRawIssue): string {
  const { input } = issue;
  if (input === undefined) return "is required.";
  if (issue.code === "invalid_value") {
    const values = issue.values.map(String);
    const match = typeof input === "string" && findClosestMatch(input, values);
    return `must be one of ${values.map((value) => `"${value}"`).join(", ")}.${match ? ` Did you mean "${match}"?` : ""}`;
  }
  if (issue.code !== "invalid_type") return "is not valid.";
  const needsQuotes = issue.expected === "string" && ["number", "boolean"].includes(typeof input);
  const hasNeedlessQuotes =
    ["number", "boolean"].includes(issue.expected) &&
    typeof input === "string" &&
    /^(-?[0-9.]+|true|false)$/.test(input);
  const fix = needsQuotes ? " Put it in quotes." : hasNeedlessQuotes ? " Remove the quotes." : "";
  return `must be ${TYPE_DESCRIPTIONS[issue.expected] ?? issue.expected}, not ${describeType(input)}.${fix}`;
}

export function listSchemaIssues(schema: z.ZodMiniType, value: unknown): SchemaIssue[] {
  return (z.safeParse(schema, value, { error: formatIssue }).error?.issues ?? []).map((issue) => ({
    path: issue.path,
    message: issue.message,
    isAboutKey: issue.code === "custom" && issue.params?.isAboutKey === true,
  }));
}
