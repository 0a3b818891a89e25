// The output of the scripts' `print_fact`, and helpers to parse its values.

export type RawFacts = Record<string, string | undefined>;

export function parseRawFacts(output: string): RawFacts {
  const fields = output.split("\0");
  return Object.fromEntries(fields.flatMap((value, index) => (index % 2 ? [[fields[index - 1]!, value]] : [])));
}

/** The facts whose names start with `prefix`, by the rest of their names. */
export function selectFacts(facts: RawFacts, prefix: string): Record<string, string> {
  return Object.fromEntries(
    Object.entries(facts).flatMap(([name, value = ""]) =>
      name.startsWith(prefix) ? [[name.slice(prefix.length), value]] : [],
    ),
  );
}

export const splitWords = (value = ""): string[] => value.split(/\s+/).filter(Boolean);
export const splitLines = (value = ""): string[] => value.split("\n").filter(Boolean);
