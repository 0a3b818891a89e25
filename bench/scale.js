// Stacks with 50 and 500 workers, of which one is real.
import { declareNodes, recreateHosts } from "../test/lab/lab.js";
import { getCpuRows, measurePulumi, profileUp } from "./profile.js";
import { createStack } from "./stack.js";
import { RECORDED_WORKER, addStandInWorkers } from "./stand-in-workers.js";

const CONTROL_PLANES = ["cp1", "cp2", "cp3"];
const HOSTS = [...CONTROL_PLANES, "w1", "w2"];
const WORKER_COUNTS = [50, 500];

async function createRecordedCluster() {
  await recreateHosts(HOSTS);
  const stack = await createStack({
    controlPlanes: declareNodes(...CONTROL_PLANES),
    workers: { [RECORDED_WORKER.name]: { address: RECORDED_WORKER.address } },
    networking: { podSubnet: "10.240.0.0/14" },
    // The stand-ins send no heartbeat.
    controllerManager: { extraArgs: { "node-monitor-grace-period": "24h" } },
  });
  await stack.up();
  return stack;
}

async function timeUp(stack, label) {
  const { elapsedSeconds, cpuSeconds } = await profileUp(stack, HOSTS);
  return [[`${label} (s)`, elapsedSeconds], ...getCpuRows(cpuSeconds)];
}

async function benchmarkScale() {
  const stack = await createRecordedCluster();
  const rows = [];
  for (const count of WORKER_COUNTS) {
    await using _standIns = await addStandInWorkers(stack, count - 1);
    // The ready step runs once for the added workers.
    await stack.up();
    const { elapsedSeconds, peakMiB } = await measurePulumi(stack, "preview", "--expect-no-changes");
    rows.push([`preview of 3+${count} (s)`, elapsedSeconds], ["  peak memory (MiB)", peakMiB]);
    if (count !== WORKER_COUNTS.at(-1)) continue;
    rows.push(...(await timeUp(stack, `up of 3+${count} that changes nothing`)));
    Object.assign(stack.args.workers, declareNodes("w2"));
    rows.push(...(await timeUp(stack, `add a worker to 3+${count}`)));
  }
  stack.remove();
  return rows;
}

export const SCALE_BENCHMARKS = { scale: benchmarkScale };
