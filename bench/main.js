// Usage: npm run bench -- [BENCHMARK ...] [--runs N] [--kubeadm-runs N]
// Times the library and kubeadm, and prints medians. docs/speed.md has the method.
// Set LIBRARY_DIRECTORY to time another built checkout.
import { parseArgs } from "node:util";
import { runLab } from "../test/lab/lab.js";
import { BACKUP_BENCHMARKS } from "./backup.js";
import { CLUSTER_BENCHMARKS } from "./clusters.js";
import { COMMAND_BENCHMARKS } from "./commands.js";
import { RECOVERY_BENCHMARKS } from "./recovery.js";
import { SCALE_BENCHMARKS } from "./scale.js";
import { UNCHANGED_BENCHMARKS } from "./unchanged.js";

const BENCHMARKS = {
  ...CLUSTER_BENCHMARKS,
  ...UNCHANGED_BENCHMARKS,
  ...SCALE_BENCHMARKS,
  ...COMMAND_BENCHMARKS,
  ...BACKUP_BENCHMARKS,
  ...RECOVERY_BENCHMARKS,
};

const getMedian = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];

function formatSamples(values) {
  const median = getMedian(values).toPrecision(3);
  return values.length > 1 ? `${median} (${values.map((value) => value.toPrecision(3)).join(", ")})` : median;
}

/** A row is [label, library's value, baseline value]. A row with an indented label is a detail of the last one without. */
function indexRows(rows) {
  let heading;
  return new Map(rows.map((row) => [row[0].startsWith(" ") ? heading + row[0] : (heading = row[0]), row]));
}

/** A run may lack either value of a row, or the whole row. */
function formatReport(runs) {
  const tables = runs.map(indexRows);
  return [...tables[0]].flatMap(([key, [label]]) => {
    const [library, baseline] = [1, 2].map((column) => tables.flatMap((table) => table.get(key)?.[column] ?? []));
    const parts = [
      library.length > 0 && formatSamples(library),
      baseline.length > 0 && `baseline ${formatSamples(baseline)}`,
      library.length > 0 && baseline.length > 0 && `ratio ${(getMedian(library) / getMedian(baseline)).toFixed(2)}`,
    ].filter(Boolean);
    return parts.length > 0 ? `${label}: ${parts.join(", ")}` : [];
  });
}

const options = { runs: { type: "string", default: "3" }, "kubeadm-runs": { type: "string" } };
const { values, positionals } = parseArgs({ options, allowPositionals: true });
const unknownName = positionals.find((name) => !BENCHMARKS[name]);
if (unknownName)
  throw new Error(`Unknown benchmark ${unknownName}. Choose from: ${Object.keys(BENCHMARKS).join(", ")}`);
const [libraryRunCount, kubeadmRunCount] = [values.runs, values["kubeadm-runs"] ?? values.runs].map(Number);
const runCount = Math.max(libraryRunCount, kubeadmRunCount);
if (!(runCount > 0)) throw new Error("--runs and --kubeadm-runs take numbers, and one must be above 0.");

try {
  for (const name of positionals.length > 0 ? positionals : Object.keys(BENCHMARKS)) {
    const runs = [];
    for (let index = 0; index < runCount; index++) {
      runs.push(await BENCHMARKS[name]({ withLibrary: index < libraryRunCount, withKubeadm: index < kubeadmRunCount }));
      for (const line of formatReport(runs.slice(-1))) console.error(`[${name}, run ${index + 1}] ${line}`);
    }
    console.log(formatReport(runs).join("\n"));
  }
} finally {
  await runLab("down");
}
