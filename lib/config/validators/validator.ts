import { UNKNOWN, type Diagnostic } from "../../util/errors.ts";
import type { Schema } from "../schemas/build.ts";
import { listSchemaIssues } from "../schemas/issues.ts";
import { isMap, formatPath, getValueAtPath, type Path } from "../../util/values.ts";

export const isUnknown = (value: unknown): boolean => typeof value === "string" && value.includes(UNKNOWN);

const containsUnknown = (value: unknown): boolean =>
  typeof value === "object" && value !== null ? Object.values(value).some(containsUnknown) : isUnknown(value);

/** Collects diagnostics. A rule that compares settings reads only valid ones, so that one error gives one diagnostic. */
export class Validator<T> {
  readonly diagnostics: Diagnostic[] = [];
  private readonly invalidPaths: Path[] = [];

  private readonly input: unknown;
  private readonly prefix: string;

  constructor(schema: Schema<T>, input: unknown, prefix = "") {
    this.input = input;
    this.prefix = prefix;
    for (const { path, message, isAboutKey } of listSchemaIssues(schema, input)) {
      if (!isAboutKey) this.invalidPaths.push(path);
      if (isAboutKey || !isUnknown(getValueAtPath(input, path))) this.report(path, message);
    }
  }

  /** The settings. Only the paths for which `isValidAndKnown` is true are certain to have their declared type. */
  get value(): T {
    return (isMap(this.input) ? this.input : {}) as T;
  }

  /** Whether the value at each dotted path is absent, or well-formed and known. */
  isValidAndKnown(...paths: (string | Path)[]): boolean {
    return paths.every((dottedOrSplitPath) => {
      const path = typeof dottedOrSplitPath === "string" ? dottedOrSplitPath.split(".") : dottedOrSplitPath;
      const overlapsPath = (invalidPath: Path): boolean =>
        invalidPath.every((key, index) => index >= path.length || key === path[index]);
      return !this.invalidPaths.some(overlapsPath) && !containsUnknown(getValueAtPath(this.input, path));
    });
  }

  report(path: string | Path, message: string): void {
    this.diagnostics.push({
      path: formatPath(typeof path === "string" ? path.split(".") : path, this.prefix) || "settings",
      message,
    });
  }
}

/** Returns the entries of `value` whose values are objects, or none if `value` is not a map. */
export const listObjectEntries = <T>(value: Record<string, T> | undefined): [string, T][] =>
  isMap(value) ? Object.entries(value).filter(([, item]) => isMap(item)) : [];
