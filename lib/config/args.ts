import type { Arg, ExtraArgs } from "./types/index.ts";

export function toArgList(args: ExtraArgs = []): Arg[] {
  return Array.isArray(args) ? args : Object.entries(args).map(([name, value]) => ({ name, value }));
}

/** Returns the effective value of the flag `name`, which is its last occurrence. */
export const findArgValue = (args: ExtraArgs | undefined, name: string): string | undefined =>
  toArgList(args).findLast((arg) => arg.name === name)?.value;

/** Compares by code unit, so that the order does not depend on a locale. */
export const compareByName = (a: { name: string }, b: { name: string }): number =>
  a.name < b.name ? -1 : +(a.name > b.name);

/** Returns the `defaults` that are not overridden, sorted by name, followed by `overrides` in their original order. */
export function mergeArgs(defaults: Record<string, string | undefined>, overrides: ExtraArgs | undefined): Arg[] {
  const overrideArgs = toArgList(overrides);
  const remainingDefaults = Object.entries(defaults).flatMap(([name, value]) =>
    value === undefined || overrideArgs.some((arg) => arg.name === name) ? [] : [{ name, value }],
  );
  return [...remainingDefaults.sort(compareByName), ...overrideArgs];
}

/** The flags on a command line, in `--name=value` form. */
export function parseArgs(commandLine: string[]): Arg[] {
  return commandLine.flatMap((word) => {
    const [, name, value = "true"] = /^--([^=]+)(?:=(.*))?$/s.exec(word) ?? [];
    return name ? [{ name, value }] : [];
  });
}
