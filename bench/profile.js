// Where the time and the CPU of one run go.
import { existsSync, globSync, readFileSync } from "node:fs";
import { HOSTS_DIRECTORY, getOutput, pollDuring } from "../test/lab/lab.js";

/** Each ends with the last line of Pulumi's output that matches. */
const PHASES = {
  "downloads and pulls": /-host (creat|updat)ed/,
  "control planes": /k-cp\d+-node (creat|updat)ed/,
  "API and add-ons": /k-cluster (creat|updat)ed/,
  workers: /k-w\d+-node (creat|updat)ed/,
  readiness: /k-ready (creat|updat)ed/,
};

/** Returns the CPU seconds that a host has used, from its cgroup of either version. */
function getHostCpuSeconds(host) {
  const directories = readFileSync(`${HOSTS_DIRECTORY}/${host}/cgroups`, "utf8").trim().split("\n");
  const v1 = directories.map((directory) => `${directory}/cpuacct.usage`).find(existsSync);
  if (v1) return readFileSync(v1, "utf8") / 1e9;
  return /usage_usec (\d+)/.exec(readFileSync(`${directories[0]}/cpu.stat`, "utf8"))[1] / 1e6;
}

const sum = (values) => values.reduce((a, b) => a + b, 0);

/** Unlike `os.cpus()`, this includes software interrupts, as the hosts' cgroups do. */
function getMachineCpuSeconds() {
  const [user, nice, system, , , irq, softirq] = readFileSync("/proc/stat", "utf8").match(/\d+/g).map(Number);
  return (user + nice + system + irq + softirq) / 100;
}

/** Returns a function that returns the CPU seconds used since this call, on `hosts` and on the rest of the machine. */
export function startCpuMeter(hosts) {
  const sampleSeconds = () => ({
    onHosts: sum(hosts.map(getHostCpuSeconds)),
    total: getMachineCpuSeconds(),
  });
  const start = sampleSeconds();
  return () => {
    const end = sampleSeconds();
    const onHosts = end.onHosts - start.onHosts;
    return { onHosts, offHosts: end.total - start.total - onHosts };
  };
}

export const getCpuRows = (library, baseline) => [
  ["  CPU on the hosts", library?.onHosts, baseline?.onHosts],
  ["  CPU off the hosts", library?.offHosts, baseline?.offHosts],
];

/**
 * Returns the seconds of a whole `pulumi up --yes`, rows for its phases, and its CPU seconds. With TIMELINE set, it
 * prints each line of Pulumi's output after the elapsed and the CPU seconds.
 */
export async function profileUp(stack, hosts) {
  const readCpuSeconds = startCpuMeter(hosts);
  const startTime = performance.now();
  const endSeconds = {};
  const up = stack.start(["pulumi", "up", "--yes", "--non-interactive"]);
  up.child.stdout.on("data", (text) => {
    const now = (performance.now() - startTime) / 1000;
    if (/command:local:Command \S+ (creat|updat|delet)ing/.test(text)) endSeconds.start ??= now;
    for (const [phase, pattern] of Object.entries(PHASES)) if (pattern.test(text)) endSeconds[phase] = now;
    if (!process.env.TIMELINE) return;
    const prefix = [now, ...Object.values(readCpuSeconds())].map((seconds) => seconds.toFixed(1)).join("\t");
    for (const line of text.match(/.*\w.*/g) ?? []) console.error(`${prefix}\t${line}`);
  });
  await getOutput(up);
  const cpuSeconds = readCpuSeconds();
  let last = endSeconds.start ?? 0;
  const phaseRows = [["  preview and host facts", last]];
  for (const phase of Object.keys(PHASES)) {
    phaseRows.push([`  ${phase}`, Math.max(0, (endSeconds[phase] ?? 0) - last)]);
    last += phaseRows.at(-1)[1];
  }
  return { elapsedSeconds: (await up.done).elapsedSeconds, phaseRows, cpuSeconds };
}

/** Returns the resident KiB of a process and its descendants. */
function getTreeResidentKib(pid) {
  try {
    const [, kib = 0] = /VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8")) ?? [];
    const childIds = globSync(`/proc/${pid}/task/*/children`).flatMap(
      (path) => readFileSync(path, "utf8").match(/\d+/g) ?? [],
    );
    return Number(kib) + sum(childIds.map(getTreeResidentKib));
  } catch (error) {
    if (!["ENOENT", "ESRCH"].includes(error.code)) throw error;
    return 0;
  }
}

/** Returns the elapsed seconds of a Pulumi command, and the peak of the summed resident sizes of its processes. */
export async function measurePulumi(stack, ...args) {
  const started = stack.start(["pulumi", ...args, "--non-interactive"]);
  let peakKib = 0;
  await pollDuring(getOutput(started), () => (peakKib = Math.max(peakKib, getTreeResidentKib(started.child.pid))), 250);
  return { elapsedSeconds: (await started.done).elapsedSeconds, peakMiB: peakKib / 1024 };
}
