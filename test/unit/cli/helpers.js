import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { BUILD_DIR } from "../../built.js";

const CLI_PATH = join(BUILD_DIR, "cli/main.js");

/** `args` is an array, or a space-separated string. */
function runCli(args, input = "") {
  return new Promise((resolve) => {
    const argv = [CLI_PATH, ...(Array.isArray(args) ? args : args.split(" "))];
    const child = execFile(process.execPath, argv, (error, stdout, stderr) =>
      resolve({ status: error ? (error.code ?? error.signal) : 0, stdout, stderr }),
    );
    // The CLI may stop reading before the input ends.
    child.stdin.on("error", () => {}).end(input);
  });
}

/** The directory is deleted when the test `t` ends. */
function createTemporaryDirectory(t) {
  const directory = mkdtempSync(join(tmpdir(), "pulumi-kubeadm-"));
  t.after(() => rmSync(directory, { recursive: true }));
  return directory;
}

export { runCli, CLI_PATH, createTemporaryDirectory };
