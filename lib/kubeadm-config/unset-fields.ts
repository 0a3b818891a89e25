import { isMap } from "../util/values.ts";

/** The keys under which an empty string is a meaningful value. */
const KEYS_THAT_KEEP_EMPTY_STRINGS = /^(resolvConf|\w*[eE]xtraArgs)$/;

/** Removes the nulls and empty strings with which kubeadm prints a field that is not set. Zeros and `[]` stay. */
export function removeUnsetFields(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(removeUnsetFields);
  if (!isMap(value)) return value;
  return Object.fromEntries(
    Object.entries(value).flatMap(([key, item]) => {
      if (item === null) return [];
      if (KEYS_THAT_KEEP_EMPTY_STRINGS.test(key)) return [[key, item]];
      return item === "" ? [] : [[key, removeUnsetFields(item)]];
    }),
  );
}
