import { isDeepStrictEqual } from "node:util";
import { throwIfErrors, type Diagnostic } from "../util/errors.ts";
import type { Fields } from "../config/types/index.ts";
import { isMap, formatPath, getValueAtPath, type Path } from "../util/values.ts";

/** A path that starts with a document's kind. As a string, its keys are separated by dots. */
export type FieldPath = string | Path;

const toPath = (fieldPath: FieldPath): Path => (typeof fieldPath === "string" ? fieldPath.split(".") : fieldPath);

/** Documents that are being converted. Errors and warnings name each field by its path in the original file. */
export class KubeadmDocuments {
  /** The fields of each document, by kind. */
  readonly byKind: Fields = {};
  /** The fields that were dropped or changed, or need review. */
  readonly warnings: Diagnostic[] = [];
  private readonly errors: Diagnostic[] = [];
  private readonly moves: { currentPath: Path; originalPath: Path }[] = [];

  getField(fieldPath: FieldPath): unknown {
    return getValueAtPath(this.byKind, toPath(fieldPath));
  }

  /** Removes a field and returns its value. */
  extractField(fieldPath: FieldPath): unknown {
    const path = toPath(fieldPath);
    const [parent, value] = [this.getField(path.slice(0, -1)), this.getField(path)];
    if (isMap(parent)) Reflect.deleteProperty(parent, path.at(-1)!);
    return value;
  }

  /** Sets a field, and creates its parent objects. `origin` is the field that the value came from. */
  setField(fieldPath: FieldPath, value: unknown, origin: FieldPath = fieldPath): void {
    const path = toPath(fieldPath);
    const parent = path
      .slice(0, -1)
      .reduce<unknown>((map, key) => (isMap(map) ? (map[String(key)] ??= {}) : undefined), this.byKind);
    const existing = this.getField(path);
    if (!isMap(parent) || (existing !== undefined && !isDeepStrictEqual(existing, value)))
      return this.addError(origin, `cannot become ${formatPath(path)}, which the file sets in another way. Keep one.`);
    parent[String(path.at(-1))] = value;
    this.recordMove(path, origin);
  }

  replaceField(fieldPath: FieldPath, value: unknown): void {
    this.extractField(fieldPath);
    this.setField(fieldPath, value);
  }

  /** Records that the value at `currentPath` came from `originalPath`. */
  recordMove(currentPath: FieldPath, originalPath: FieldPath): void {
    this.moves.push({ currentPath: toPath(currentPath), originalPath: toPath(originalPath) });
  }

  dropField(fieldPath: FieldPath, reason: string): void {
    if (this.extractField(fieldPath) !== undefined) this.addWarning(fieldPath, `is left out. ${reason}`);
  }

  addWarning(fieldPath: FieldPath, message: string): void {
    this.warnings.push({ path: this.formatOriginalPath(fieldPath), message });
  }

  addError(fieldPath: FieldPath, message: string): void {
    this.errors.push({ path: this.formatOriginalPath(fieldPath), message });
  }

  /** Throws the errors found so far, if there are any. */
  throwIfErrors(): void {
    throwIfErrors("The kubeadm file has problems", this.errors);
  }

  private formatOriginalPath(fieldPath: FieldPath): string {
    const undoMove = (path: Path, { currentPath, originalPath }: { currentPath: Path; originalPath: Path }): Path =>
      currentPath.every((key, index) => key === path[index])
        ? [...originalPath, ...path.slice(currentPath.length)]
        : path;
    return formatPath(this.moves.reduceRight(undoMove, toPath(fieldPath)));
  }
}
