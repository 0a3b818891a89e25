// Converts kubeadm's own documents to the layout of v1beta4.
import { isMap } from "../util/values.ts";
import type { KubeadmDocuments } from "./documents.ts";
import { FIELD_CHANGES, REMOVED_COMPONENT_FIELDS } from "./field-conversions.ts";
import { FLAG_PATHS, isAfter, JOIN, KINDS, type Kind, type Version } from "./kinds.ts";

/** A document that the file lacks is made from the fields of older ones. */
const isNewer = (versions: Map<Kind, Version>, kind: string, version: Version): boolean =>
  isAfter(versions.get(kind as Kind) ?? version, version);

function applyFieldChanges(documents: KubeadmDocuments, versions: Map<Kind, Version>): void {
  for (const { kind, field, lastVersion: until, to, rewrite } of FIELD_CHANGES) {
    const from = `${kind}.${field}`;
    const value = documents.extractField(from);
    if (value === undefined) continue;
    if (isNewer(versions, kind, until)) {
      const fix = to ? `It has moved to ${to}.` : "Remove it.";
      documents.addError(
        from,
        `is not a field of ${versions.get(kind)}: the last version with it was ${until}. ${fix}`,
      );
    } else if (rewrite) rewrite(value, documents, from);
    else documents.setField(to!, value, from);
  }
}

function convertFlagsToList(documents: KubeadmDocuments, fieldPath: string, isMapAllowed: boolean): void {
  const flags = documents.getField(fieldPath);
  if (Array.isArray(flags)) for (const flag of flags.filter(isMap)) flag.value ??= "";
  if (!isMap(flags)) return;
  if (!isMapAllowed) {
    documents.extractField(fieldPath);
    return documents.addError(
      fieldPath,
      'is a list in v1beta4. Write each flag as "- name: ..." with its "value: ...".',
    );
  }
  const list = Object.entries(flags).map(([name, value]) => ({ name, value: value ?? "" }));
  documents.replaceField(fieldPath, list);
  const path = fieldPath.split(".");
  for (const [index, { name }] of list.entries())
    for (const key of ["name", "value"]) documents.recordMove([...path, index, key], [...path, name]);
}

export function convertToCurrentVersion(documents: KubeadmDocuments, versions: Map<Kind, Version>): void {
  const controlPlane = `${JOIN}.controlPlane`;
  if (
    !isNewer(versions, JOIN, "v1alpha3") &&
    typeof documents.getField(controlPlane) === "boolean" &&
    documents.extractField(controlPlane)
  )
    documents.setField(controlPlane, {});
  applyFieldChanges(documents, versions);
  for (const fieldPath of FLAG_PATHS)
    convertFlagsToList(documents, fieldPath, !isNewer(versions, fieldPath.split(".")[0]!, "v1beta3"));
  for (const fieldPath of REMOVED_COMPONENT_FIELDS) documents.dropField(fieldPath, "The component no longer has it.");
  for (const kind of KINDS) documents.dropField(`${kind}.metadata`, "kubeadm does not read it.");
}
