// Reads and writes format 2. Small files that are not secret travel in the environment, where preview shows their diff,
// under names that every shell passes on. Standard input has the rest, and a digest of those variables.
import { computeDigest } from "../util/hash.ts";
import type { CommandInputs } from "./steps.ts";
import type { StoredStep } from "./stored-keys.ts";
import {
  assembleStep,
  formatFields,
  formatFile,
  parseFile,
  stringifyDeduplicated,
  type StandardInput,
} from "./text-encoding.ts";

/** Windows limits one variable to 32 KiB, and macOS the whole environment to 1 MiB. */
const MAX_VARIABLE_BYTES = 30_000;
const MAX_ENVIRONMENT_BYTES = 200_000;

interface Format2Input extends StandardInput {
  /** The paths of the files in the environment, sorted. */
  paths: string[];
  digest: string;
}

/** Paths that differ only in punctuation or case are told apart by trailing underscores. */
function listVariableNames(paths: string[]): string[] {
  const names = new Set<string>();
  for (const path of paths) {
    let name = `file${path.toLowerCase().replace(/[^a-z0-9]/g, "_")}`;
    while (names.has(name)) name += "_";
    names.add(name);
  }
  return [...names];
}

const computeEnvironmentDigest = (environment: Record<string, string | undefined>, fileNames: string[]): string =>
  computeDigest(["job", "order", ...fileNames].map((name) => environment[name]?.toWellFormed()));

export function writeFormat2({
  job,
  order: { replaces, restoreAccess, ...order },
  secrets,
  files,
  masks = [],
}: StoredStep): CommandInputs {
  const visibleFiles: StoredStep["files"] = [];
  const hiddenFiles: StoredStep["files"] = [];
  let remainingBytes = MAX_ENVIRONMENT_BYTES;
  for (const file of files.toSorted((a, b) => (a.path < b.path ? -1 : 1))) {
    const size = Buffer.byteLength(file.content);
    const isVisible =
      !file.secret && size <= Math.min(MAX_VARIABLE_BYTES, remainingBytes) && !file.content.includes("\0");
    if (isVisible) remainingBytes -= size;
    (isVisible ? visibleFiles : hiddenFiles).push(file);
  }
  const paths = visibleFiles.map(({ path }) => path);
  const names = listVariableNames(paths);
  const environment = {
    job: formatFields({ format: 2, ...job }),
    order: formatFields(order),
    ...Object.fromEntries(visibleFiles.map((file, index) => [names[index]!, formatFile(file)])),
  };
  const digest = computeEnvironmentDigest(environment, names);
  const stdin: Format2Input = { secrets, files: hiddenFiles, replaces, restoreAccess, masks, paths, digest };
  return { environment, stdin: stringifyDeduplicated(stdin) };
}

/** Returns undefined if a variable is missing or was altered. */
export function readFormat2(
  environment: { job: string; order: string } & Record<string, string | undefined>,
  stdin: StandardInput,
): StoredStep | undefined {
  const { paths, digest } = stdin as Format2Input;
  const names = listVariableNames(paths);
  if (computeEnvironmentDigest(environment, names) !== digest) return undefined;
  const visibleFiles = paths.map((path, index) => parseFile(path, environment[names[index]!]!));
  return assembleStep(environment, stdin, visibleFiles);
}
