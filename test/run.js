// Usage: node test/run.js SUITE [NAME...]
// Runs test/SUITE/**/*.test.js, or the files whose path contains a NAME. A skipped test fails the run, and so does a
// file with no tests. The whole unit suite must also reach the line coverage in coverage.js.
import { spawnSync } from "node:child_process";
import { existsSync, mkdtempDisposableSync, readdirSync } from "node:fs";
import { availableParallelism, tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { pipeline } from "node:stream/promises";
import { run } from "node:test";
import { spec } from "node:test/reporters";
import { checkCoverage, COVERAGE_GLOBS, isMeasuredTestFile } from "./coverage.js";
import { writeEntryFiles } from "./process-groups.js";

/** The suites that use the lab set their own timeouts. e2e files share one set of hosts; each scenario has its own. */
const LAB_SUITE_OPTIONS = {
  e2e: { concurrency: 1 },
  conformance: { concurrency: 1 },
  // One cluster with three control planes keeps two cores busy.
  scenarios: { concurrency: Number(process.env.SCENARIO_CONCURRENCY ?? Math.ceil(availableParallelism() / 2)) },
};
// The additional process uses the time in which the others wait for sockets and timers.
const DEFAULT_SUITE_OPTIONS = { concurrency: availableParallelism() + 1, timeout: 300_000 };
/** The longest files start first, so that they do not run alone at the end. */
const LONG_FILE_PATTERN = /simulation|shell|package|kills|destroy|rotation-and-restore|renewal|upgrade|hosts/;

function exitWithError(message) {
  console.error(message);
  process.exit(1);
}

function listTestFiles(suite, names) {
  const directory = join(import.meta.dirname, suite);
  if (!suite || !existsSync(directory))
    exitWithError("Usage: node test/run.js unit|parity|e2e|scenarios|conformance [NAME...]");
  const allFiles = readdirSync(directory, { recursive: true }).filter(
    (file) => file.endsWith(".test.js") && !file.includes("node_modules"),
  );
  const unmatchedName = names.find((name) => !allFiles.some((file) => file.includes(name)));
  if (unmatchedName) exitWithError(`No test file in test/${suite} has "${unmatchedName}" in its path.`);
  return allFiles
    .filter((file) => names.length === 0 || names.some((name) => file.includes(name)))
    .sort()
    .sort((a, b) => (suite === "e2e" ? 0 : LONG_FILE_PATTERN.test(b) - LONG_FILE_PATTERN.test(a)))
    .map((file) => join(directory, file));
}

const [suite = "", ...names] = process.argv.slice(2);
const files = listTestFiles(suite, names);
if (files.length === 0) exitWithError(`test/${suite} has no tests.`);

const buildScript = join(import.meta.dirname, "../scripts/build.js");
if (spawnSync(process.execPath, [buildScript, "--if-stale"], { stdio: "inherit" }).status !== 0) process.exit(1);

const errors = [];
const filesWithoutTests = new Set(files);
let coveredFiles = [];
let firstFailure;

function recordResult({ name, skip, todo, details, file, entryFile }) {
  if (skip !== undefined || todo !== undefined) errors.push(`Skipped or unfinished: ${name}`);
  if (details.error !== undefined) firstFailure ??= `${name}\n${String(details.error.message).slice(-3000)}`;
  // The runner reports a file that declares no test as one passing test.
  if (resolve(name) !== file && details.type !== "suite")
    for (const path of [file, entryFile]) filesWithoutTests.delete(path);
}

async function runFiles(testFiles, options) {
  using entryDirectory = mkdtempDisposableSync(join(tmpdir(), "test-entries-"));
  const events = run({
    files: writeEntryFiles(testFiles, entryDirectory.path),
    ...(LAB_SUITE_OPTIONS[suite] ?? DEFAULT_SUITE_OPTIONS),
    ...options,
  });
  events.on("test:pass", recordResult).on("test:fail", recordResult);
  events.on("test:coverage", ({ summary }) => (coveredFiles = summary.files));
  await pipeline(events.compose(new spec()), process.stdout, { end: false });
}

if (suite === "unit" && names.length === 0) {
  // Measured processes have no compile cache, since V8 reports less precise coverage for cached code.
  const env = { ...process.env, NODE_COMPILE_CACHE: join(import.meta.dirname, "../node_modules/.cache/compile") };
  await runFiles(
    files.filter((file) => !isMeasuredTestFile(file)),
    { env },
  );
  await runFiles(files.filter(isMeasuredTestFile), { coverage: true, coverageIncludeGlobs: COVERAGE_GLOBS });
  for (const { isSufficient, message } of checkCoverage(coveredFiles)) {
    if (isSufficient) console.log(message);
    else errors.push(message);
  }
} else {
  await runFiles(files);
}
// Tests on one cluster depend on each other, so the first failure often causes the later ones.
if (firstFailure) errors.push(`The first failure: ${firstFailure}`);
for (const file of filesWithoutTests) errors.push(`No test ran in ${file}`);
if (errors.length > 0) exitWithError(errors.join("\n"));
