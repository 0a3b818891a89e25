const MIN_RANGE_LENGTH = 4;
const collator = new Intl.Collator("en", { numeric: true });

/** `name` with its trailing number increased by one, at the same width or wider. */
const incrementName = (name: string): string =>
  name.replace(/\d+$/, (digits) => String(BigInt(digits) + 1n).padStart(digits.length, "0"));

/** Sorts `names`, and abbreviates consecutively numbered ones: "db, w1 to w60". No name is omitted otherwise. */
export function formatNameList(names: string[]): string {
  const ranges: string[][] = [];
  for (const name of names.toSorted(collator.compare)) {
    const range = ranges.at(-1);
    if (range && incrementName(range.at(-1)!) === name) range.push(name);
    else ranges.push([name]);
  }
  return ranges
    .flatMap((range) => (range.length >= MIN_RANGE_LENGTH ? `${range[0]} to ${range.at(-1)}` : range))
    .join(", ");
}
