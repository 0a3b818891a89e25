// Runs the test files of some unit test directories in one process each. For these files, loading lib/ and compiling it
// costs more than the tests do. They must restore what they change in the process, and declare no hook for every test.
import { writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { pathToFileURL } from "node:url";

const SHARED_PROCESS_PATTERN = /\/unit\/(config|kubeadm-config|os|plan|policy|render|upgrade|util)$/;

/** Returns the paths to run for `files`. A shared process has a generated entry file in `entryDirectory`. */
export function writeEntryFiles(files, entryDirectory) {
  const groups = Map.groupBy(files, (file) => (SHARED_PROCESS_PATTERN.test(dirname(file)) ? dirname(file) : file));
  return [...groups].map(([directory, groupFiles]) => {
    if (groupFiles.length === 1) return groupFiles[0];
    const entryPath = join(entryDirectory, `${basename(directory)}.mjs`);
    writeFileSync(entryPath, groupFiles.map((file) => `import ${JSON.stringify(pathToFileURL(file))};\n`).join(""));
    return entryPath;
  });
}
