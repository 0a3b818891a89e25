// JSON merge patches (RFC 7386), and Kubernetes' strategic ones, which merge some lists by a key.
import type { Fields } from "../config/types/index.ts";
import { isMap } from "../util/values.ts";

/** The lists of pods and their controllers that merge, by field. Any other list is replaced whole. */
const MERGE_KEYS = new Map(
  Object.entries({
    containers: "name",
    initContainers: "name",
    ephemeralContainers: "name",
    env: "name",
    volumes: "name",
    imagePullSecrets: "name",
    resourceClaims: "name",
    schedulingGates: "name",
    volumeMounts: "mountPath",
    volumeDevices: "devicePath",
    ports: "containerPort",
    hostAliases: "ip",
    topologySpreadConstraints: "topologyKey",
    ownerReferences: "uid",
  }),
);

export function applyMergePatch(original: unknown, patch: unknown): unknown {
  if (!isMap(patch)) return patch;
  const merged = new Map(Object.entries(isMap(original) ? original : {}));
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) merged.delete(key);
    else merged.set(key, applyMergePatch(merged.get(key), value));
  }
  return Object.fromEntries(merged);
}

const toArray = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

function getMergeKeyValue(field: string, item: unknown): unknown {
  const key = MERGE_KEYS.get(field);
  if (!key) return item;
  if (!isMap(item) || item[key] === undefined)
    throw new Error(`each entry of ${field} needs its ${key}, by which the list is merged`);
  return item[key];
}

/** Kubernetes' order: patched items keep the patch's order, and precede the others unless the original had them later. */
function orderMergedItems(field: string, items: unknown[], patchItems: unknown[], original: unknown[]): unknown[] {
  const findItemIndex = (list: unknown[], item: unknown): number =>
    list.findIndex((other) => getMergeKeyValue(field, other) === getMergeKeyValue(field, item));
  const patched = items
    .filter((item) => findItemIndex(patchItems, item) >= 0)
    .sort((a, b) => findItemIndex(patchItems, a) - findItemIndex(patchItems, b));
  const others = items.filter((item) => findItemIndex(patchItems, item) < 0);
  const ordered: unknown[] = [];
  while (patched.length > 0 && others.length > 0) {
    const index = findItemIndex(original, others[0]);
    ordered.push((index >= 0 && index < findItemIndex(original, patched[0]) ? others : patched).shift());
  }
  return [...ordered, ...patched, ...others];
}

function mergeList(field: string, original: unknown[], patch: unknown[]): unknown[] {
  const hasDirective = (item: unknown, directive: string): boolean => isMap(item) && item.$patch === directive;
  const entries = patch.filter((item) => !hasDirective(item, "replace") && !hasDirective(item, "delete"));
  if (field === "finalizers")
    return orderMergedItems(field, [...new Set([...original, ...entries])], entries, original);
  if (!MERGE_KEYS.has(field) || patch.some((item) => hasDirective(item, "replace"))) return entries;
  const deletedIds = patch.filter((item) => hasDirective(item, "delete")).map((item) => getMergeKeyValue(field, item));
  const merged = original.filter((item) => !deletedIds.includes(getMergeKeyValue(field, item)));
  for (const entry of entries) {
    const id = getMergeKeyValue(field, entry);
    const index = merged.findIndex((item) => getMergeKeyValue(field, item) === id);
    merged[index < 0 ? merged.length : index] = applyStrategicPatch(merged[index], entry as Fields);
  }
  return orderMergedItems(field, merged, entries, original);
}

function applyListDirective(merged: Map<string, unknown>, original: Fields, key: string, value: unknown): void {
  const [directive, field = ""] = key.split("/");
  const items = toArray(merged.get(field));
  if (directive === "$setElementOrder")
    merged.set(field, orderMergedItems(field, items, toArray(value), toArray(original[field])));
  else if (directive === "$deleteFromPrimitiveList")
    merged.set(
      field,
      items.filter((item) => !toArray(value).includes(item)),
    );
  else
    throw new Error(`${key} is not a directive. Use $patch, $retainKeys, $setElementOrder or $deleteFromPrimitiveList`);
}

/** Returns undefined for a patch that deletes the map. */
export function applyStrategicPatch(
  original: unknown,
  { $patch = "merge", $retainKeys, ...patch }: Fields,
): Fields | undefined {
  if ($patch === "delete") return undefined;
  if ($patch !== "merge" && $patch !== "replace") throw new Error("$patch must be replace or delete");
  const base = isMap(original) && $patch === "merge" ? original : {};
  const merged = new Map(Object.entries(base).filter(([key]) => !$retainKeys || toArray($retainKeys).includes(key)));
  for (const [key, value] of Object.entries(patch).filter(([name]) => !name.startsWith("$"))) {
    const baseValue = merged.get(key);
    if (isMap(value) && Array.isArray(baseValue)) throw new Error(`${key} must be a list`);
    const mergedValue = isMap(value)
      ? applyStrategicPatch(baseValue, value)
      : Array.isArray(value)
        ? mergeList(key, toArray(baseValue), value)
        : value;
    if (mergedValue === null || mergedValue === undefined) merged.delete(key);
    else merged.set(key, mergedValue);
  }
  for (const [key, value] of Object.entries(patch))
    if (key.startsWith("$")) applyListDirective(merged, base, key, value);
  return Object.fromEntries(merged);
}
