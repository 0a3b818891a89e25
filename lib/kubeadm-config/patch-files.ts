import { PATCH_TARGETS, PATCH_TYPES } from "../config/patch-names.ts";
import { getErrorMessage, throwIfErrors, type Diagnostic } from "../util/errors.ts";
import { readDocuments } from "../util/read-yaml.ts";
import { formatSuggestion } from "../util/suggest.ts";
import type { Patch } from "../config/types/index.ts";

/** Hidden files, and files that are neither YAML nor JSON, are ignored without a warning. */
export const isPatchCandidate = (name: string): boolean => /^[^.].*\.(ya?ml|json)$/i.test(name);

/**
 * The patches in a directory's files, named `target[suffix][+type].yaml` or `.json`, in the order of their names. As in
 * kubeadm, a file whose name starts with no target is skipped with a warning.
 */
export function parsePatchFiles(files: Record<string, string>, onWarning: (message: string) => void): Patch[] {
  const parsePatchFile = (name: string): Patch[] => {
    const [stem = "", typeName = "strategic"] = name.replace(/\.\w+$/, "").split(/\+(.*)/s);
    const target = PATCH_TARGETS.find((known) => stem.startsWith(known));
    const type = PATCH_TYPES.find((known) => known === typeName);
    if (!target) {
      const suggestion = formatSuggestion(stem, PATCH_TARGETS);
      onWarning(`patches.directory: ${name} is ignored, since its name does not start with a target. ${suggestion}`);
      return [];
    }
    if (!/\.(yaml|json)$/.test(name)) throw new Error("kubeadm would ignore it. Rename it to end in .yaml.");
    if (!type) throw new Error(`"${typeName}" is not a type of patch. ${formatSuggestion(typeName, PATCH_TYPES)}`);
    return readDocuments(files[name]!).length > 0 ? [{ target, type, patch: files[name]! }] : [];
  };
  const diagnostics: Diagnostic[] = [];
  const names = Object.keys(files).filter(isPatchCandidate);
  const patches = names.sort().flatMap((name) => {
    try {
      return parsePatchFile(name);
    } catch (error) {
      diagnostics.push({ path: name, message: getErrorMessage(error) });
      return [];
    }
  });
  throwIfErrors("The directory of patches has problems", diagnostics);
  return patches;
}
