// The text forms that both formats use for environment variables and standard input.
import { isMap } from "../util/values.ts";
import type { StoredStep } from "./stored-keys.ts";

type StoredFile = StoredStep["files"][number];

/** Pulumi shows a line diff only for text that is not YAML, and no YAML document starts with `@`. */
export const formatFile = ({ mode, readers, content }: StoredFile): string =>
  `@${[mode, ...readers].join(" ")}\n${content}`;

export function parseFile(path: string, text: string): StoredFile {
  const headerEnd = text.indexOf("\n");
  const [mode = "", ...readers] = text.slice(1, headerEnd).split(" ");
  return { path, mode, readers, content: text.slice(headerEnd + 1) };
}

/** Equal values must give equal text, whatever the order of their keys. */
const sortKeys = (value: unknown): unknown =>
  isMap(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;

/** One field of a JSON object on each line, which keeps a diff short. */
export function formatFields(fields: object): string {
  const lines = Object.entries(sortKeys(fields) as object).map(
    ([key, value]) => `"${key}":${JSON.stringify(value, (_, item) => sortKeys(item))}\n`,
  );
  return `@\n${lines.join("")}`;
}

export const parseFields = (text: string): Record<string, unknown> =>
  JSON.parse(`{${text.split("\n").slice(1, -1).join()}}`) as Record<string, unknown>;

const MIN_SHARED_STRING_LENGTH = 64;

/** State holds each input twice, so a long string that repeats, such as an SSH key, is written only once. */
export function stringifyDeduplicated(value: unknown): string {
  const indexes = new Map<string, number>();
  return JSON.stringify(value, (_, item: unknown) => {
    if (typeof item !== "string" || item.length < MIN_SHARED_STRING_LENGTH) return sortKeys(item);
    if (indexes.has(item)) return { $same: indexes.get(item) };
    indexes.set(item, indexes.size);
    return item;
  });
}

export function parseDeduplicated(text: string): unknown {
  const sharedStrings: string[] = [];
  return JSON.parse(text, (_, item: string | { $same?: number } | null) => {
    if (typeof item === "string" && item.length >= MIN_SHARED_STRING_LENGTH) sharedStrings.push(item);
    return typeof item === "object" && item?.$same !== undefined ? sharedStrings[item.$same] : item;
  });
}

export interface StandardInput extends Pick<StoredStep, "secrets" | "files" | "masks"> {
  /** The run options that contain credentials. */
  replaces?: unknown;
  restoreAccess?: unknown;
}

/** Joins the parts of a step. `visibleFiles` are those from the environment. */
export function assembleStep(
  environment: { job: string; order: string },
  { secrets, files, masks, replaces, restoreAccess }: StandardInput,
  visibleFiles: StoredFile[],
): StoredStep {
  const { format: _, ...job } = parseFields(environment.job);
  return {
    job,
    order: { ...parseFields(environment.order), replaces, ...(restoreAccess !== undefined && { restoreAccess }) },
    secrets,
    files: [...visibleFiles, ...files],
    masks,
  };
}
