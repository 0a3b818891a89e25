// Helpers for the simulator's plain data.

/** Caches `compute` by its only argument. */
export function memoize(compute) {
  const cache = new Map();
  return (argument) => cache.getOrInsertComputed(argument, compute);
}

/** Copies plain objects and arrays. A frozen value is treated as immutable, and shared. */
export function cloneData(value) {
  if (Object.isFrozen(value)) return value;
  if (Array.isArray(value)) return value.map(cloneData);
  const copy = {};
  for (const key in value) copy[key] = cloneData(value[key]);
  return copy;
}

/** Applies a JSON merge patch, and leaves `target` unchanged. */
export function applyMergePatch(target, patch) {
  if (typeof patch !== "object" || Array.isArray(patch)) return patch;
  const result = { ...target };
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete result[key];
    else if (value !== undefined) result[key] = applyMergePatch(result[key], value);
  }
  return result;
}
