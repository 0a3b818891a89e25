import { applyPatch, type Operation } from "fast-json-patch";
import { getErrorMessage, UserError } from "../util/errors.ts";
import { readDocuments } from "../util/read-yaml.ts";
import type { KubernetesObject, Patch } from "../config/types/index.ts";
import { isMap } from "../util/values.ts";
import { applyMergePatch, applyStrategicPatch } from "./merge.ts";

function applyJsonPatch(object: unknown, operations: unknown): unknown {
  if (!Array.isArray(operations))
    throw new Error('it must be a list of operations, such as [{ op: "add", path, value }]');
  return operations.reduce((current, operation: Operation, index) => {
    try {
      return applyPatch(current, [operation], true).newDocument;
    } catch (cause) {
      // After its first line, fast-json-patch's message prints the whole object.
      throw new Error(
        `operation ${index} (${operation?.op} ${operation?.path}): ${getErrorMessage(cause).split("\n")[0]}`,
        {
          cause,
        },
      );
    }
  }, object);
}

function applyDocument(object: unknown, document: unknown, type: NonNullable<Patch["type"]>): unknown {
  if (type === "json") return applyJsonPatch(object, document);
  if (!isMap(document)) throw new Error('it must be an object. A list of operations needs the type "json"');
  return type === "merge" ? applyMergePatch(object, document) : applyStrategicPatch(object, document);
}

/** A string may hold several patches, and so may a list, unless it is the list of one JSON patch. */
function listPatchDocuments({ patch, type }: Patch): unknown[] {
  if (typeof patch === "string") return readDocuments(patch);
  const copy: unknown = JSON.parse(JSON.stringify(patch));
  return Array.isArray(copy) && type !== "json" && !copy.some((item) => isMap(item) && "op" in item) ? copy : [copy];
}

/** Applies the patches for one target, in order. */
export function applyPatches(target: Patch["target"], object: KubernetesObject, patches: Patch[]): KubernetesObject {
  return patches.reduce((current, patch, index) => {
    if (patch.target !== target) return current;
    const { type = "strategic" } = patch;
    try {
      const copy: unknown = JSON.parse(JSON.stringify(current));
      const patched = listPatchDocuments(patch).reduce((value, document) => applyDocument(value, document, type), copy);
      if (!isMap(patched) || patched.kind !== object.kind) throw new Error(`the result is no longer a ${object.kind}`);
      return patched as KubernetesObject;
    } catch (cause) {
      throw new UserError(
        `patches[${index}], a ${type} patch for ${target}, cannot be applied: ${getErrorMessage(cause)}`,
        {
          cause,
        },
      );
    }
  }, object);
}
