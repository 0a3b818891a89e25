// Upstream's conformance tests, on a cluster with the default settings and the library's own containerd.
// CONFORMANCE_FOCUS is a regular expression that selects some of them.
import assert from "node:assert/strict";
import { existsSync, readFileSync, symlinkSync } from "node:fs";
import { test } from "node:test";
import { runLab } from "../lab/lab.js";
import { setUpScenario } from "../lab/scenario.js";

const VERSION = "1.37.3";
/** Ten processes saturate two cores so far that a webhook's first call can miss its test's deadline of 30 s. */
const PROCESS_COUNT = 6;
process.env.LAB_VERSIONS = VERSION;

const stack = setUpScenario(
  ["cp1", "w1", "w2"],
  { encryptionAlgorithm: undefined, timeouts: undefined },
  { kind: "bare-trixie", labOptions: ["--registry", `--kubernetes=${VERSION}`] },
);

test("every conformance test passes", async (t) => {
  await runLab("build", "test-images");
  const [ginkgo, suite, kubectl] = await Promise.all(
    ["ginkgo", "e2e", "kubectl"].map((name) => runLab("path", name, VERSION)),
  );
  const reportPath = stack.getPath("report.json");
  // Ginkgo recognizes a compiled suite by its extension.
  symlinkSync(suite, stack.getPath("e2e.test"));
  const { child, done } = stack.start([
    ginkgo,
    ...["--no-color", "--silence-skips", "--timeout=2h", `--procs=${PROCESS_COUNT}`, "--json-report=report.json"],
    ...["--label-filter=Conformance", `--focus=${process.env.CONFORMANCE_FOCUS ?? "."}`],
    ...["e2e.test", "--", `--kubeconfig=${stack.getPath("kubeconfig")}`, `--kubectl-path=${kubectl}`],
  ]);
  if (process.env.VERBOSE) child.stdout.pipe(process.stderr);
  const { code, output } = await done;
  assert.ok(existsSync(reportPath), output.slice(-3000));
  const [{ SpecReports: reports }] = JSON.parse(readFileSync(reportPath, "utf8"));
  const results = reports.filter(({ LeafNodeType, NumAttempts }) => LeafNodeType === "It" && NumAttempts > 0);
  const { passed = [], other = [] } = Object.groupBy(results, ({ State }) => (State === "passed" ? "passed" : "other"));
  t.diagnostic(`${passed.length} of ${results.length} passed`);
  assert.deepEqual(
    other.map(({ State, LeafNodeText, Failure }) => `${State}: ${LeafNodeText}: ${Failure?.Message.slice(0, 300)}`),
    [],
  );
  assert.equal(code, 0, output.slice(-3000));
  assert.notEqual(passed.length, 0);
});
