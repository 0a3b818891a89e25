// Renders systemd's file formats, quoting values so that they are read back unchanged.
import type { ExtraEnv } from "../config/types/index.ts";

/** Quotes one argument in a value that a unit splits, as `$NAME` does on a command line. */
export const quoteSystemdArg = (text: string): string =>
  /^[\w=/:.,@+-]+$/.test(text) ? text : `"${text.replace(/["\\]/g, "\\$&")}"`;

/** An `EnvironmentFile`, which Bash can read too. */
export const renderEnvironmentFile = (variables: ExtraEnv[]): string =>
  variables.map(({ name, value = "" }) => `${name}="${value.replace(/["\\$`]/g, "\\$&")}"\n`).join("");

/** A unit file. A list repeats its key. */
export function renderUnit(sections: Record<string, Record<string, string | string[] | undefined>>): string {
  const lines = Object.entries(sections).flatMap(([section, entries]) => [
    `[${section}]`,
    ...Object.entries(entries).flatMap(([key, values = []]) => [values].flat().map((value) => `${key}=${value}`)),
  ]);
  return `${lines.join("\n")}\n`;
}
