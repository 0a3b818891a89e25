// Accessors for untyped data.

export type Path = readonly PropertyKey[];

export const isMap = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

export const getValueAtPath = (root: unknown, path: Path): unknown =>
  path.reduce(
    (value, key) => (typeof value === "object" && value !== null ? Reflect.get(value, key) : undefined),
    root,
  );

/** A path as JavaScript would write it, such as `files[0].path`. */
export function formatPath(path: Path, prefix = ""): string {
  const formatKey = (key: PropertyKey): string =>
    typeof key === "number"
      ? `[${key}]`
      : /^[\w-]+$/.test(String(key))
        ? `.${String(key)}`
        : `[${JSON.stringify(key)}]`;
  return (prefix + path.map(formatKey).join("")).replace(/^\./, "");
}
