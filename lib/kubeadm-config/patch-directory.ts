import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { getErrorMessage, UserError } from "../util/errors.ts";
import type { CommonSettings, Patch } from "../config/types/index.ts";
import { isPatchCandidate, parsePatchFiles } from "./patch-files.ts";

function readDirectoryFiles(directory: string): Record<string, string> {
  try {
    const names = readdirSync(directory).filter(
      (name) => isPatchCandidate(name) && statSync(join(directory, name)).isFile(),
    );
    return Object.fromEntries(names.map((name) => [name, readFileSync(join(directory, name), "utf8")]));
  } catch (cause) {
    throw new UserError(
      `patches.directory cannot be read: ${getErrorMessage(cause)}. Give a directory on this machine.`,
    );
  }
}

/** The setting `patches` as a list, with its directory read if it names one. */
export const readPatches = (
  patches: CommonSettings["patches"],
  onWarning = (message: string): void => console.warn(`warning: ${message}`),
): Patch[] | undefined =>
  patches && !Array.isArray(patches) ? parsePatchFiles(readDirectoryFiles(patches.directory), onWarning) : patches;
