// The line coverage that the whole unit suite must reach.
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { transformSync } from "esbuild";

const MIN_LINE_COVERAGE_PERCENT = 90;
const COVERED_DIRECTORIES = ["lib/policy", "lib/state", "lib/steps"];
const ROOT = join(import.meta.dirname, "..");

export const COVERAGE_GLOBS = COVERED_DIRECTORIES.map((directory) => join(ROOT, directory, "**/*.ts"));

/** Measuring makes a test take up to twice as long, so it is limited to the tests that reach most of those lines. */
export const isMeasuredTestFile = (path) =>
  /\/unit\/(plan\/|policy\/|state\/(codec|removal)|steps\/(?!runner)|simulation\/examples)/.test(path);

/** Node does not report a file that no test loads. Its lines count as uncovered, unless it has only types. */
function measureUnloadedFile(path) {
  const source = readFileSync(path, "utf8");
  const hasCode = transformSync(source, { loader: "ts" }).code.trim() !== "";
  return { coveredLineCount: 0, totalLineCount: hasCode ? source.trimEnd().split("\n").length : 0 };
}

/** Returns a message for each directory, and whether it meets the minimum. `files` is from a test:coverage event. */
export function checkCoverage(files) {
  return COVERED_DIRECTORIES.map((directory) => {
    const counts = globSync(join(ROOT, directory, "**/*.ts")).map(
      (path) => files.find((file) => file.path === path) ?? measureUnloadedFile(path),
    );
    const sumCounts = (key) => counts.reduce((sum, count) => sum + count[key], 0);
    const percent = (100 * sumCounts("coveredLineCount")) / sumCounts("totalLineCount");
    return {
      isSufficient: percent >= MIN_LINE_COVERAGE_PERCENT,
      message: `Line coverage of ${directory}: ${percent.toFixed(2)}% (minimum ${MIN_LINE_COVERAGE_PERCENT}%)`,
    };
  });
}
