import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { LIBRARY_DIRECTORY } from "../test/lab/stack.js";

const CLI = join(LIBRARY_DIRECTORY, "dist/cli/main.js");
const REPEAT_COUNT = 15;

/** Uses an empty environment, since extra CA certificates there would slow Node's own start. */
function measureMeanMs(args, input) {
  const startTime = performance.now();
  for (let index = 0; index < REPEAT_COUNT; index++)
    execFileSync(process.execPath, args, { input, env: {}, stdio: "pipe" });
  return (performance.now() - startTime) / REPEAT_COUNT;
}

/** Compares each command with the startup time of Node.js. */
async function benchmarkCli() {
  const file = execFileSync(process.execPath, [CLI, "config", "defaults"]);
  const commands = ["config migrate -", "config validate -", "images list", "completion bash"];
  return commands.map((command) => [
    `${command} (ms)`,
    measureMeanMs([CLI, ...command.split(" ")], command.endsWith("-") ? file : ""),
    measureMeanMs(["-e", ""]),
  ]);
}

export const COMMAND_BENCHMARKS = { cli: benchmarkCli };
