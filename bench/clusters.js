// Work on real clusters, beside kubeadm on identical new hosts.
import { recreateHosts } from "../test/lab/lab.js";
import { HA_HOSTS, declareLayout } from "../test/lab/scenario.js";
import { runWhileWriting } from "../test/lab/writer.js";
import { timeKubeadm } from "./kubeadm.js";
import { getCpuRows, measurePulumi, profileUp } from "./profile.js";
import { timeReadOnlyCommands } from "./read-only.js";
import { SLOW_SSH_PORT, throttleLinks } from "./slow-links.js";
import { CURRENT_VERSION, PREVIOUS_VERSION, createStack } from "./stack.js";

async function profileUpWhileWriting(stack, hosts) {
  await stack.saveKubeconfig();
  const { result, writtenNames, writeErrors } = await runWhileWriting(stack, { host: "w1" }, () =>
    profileUp(stack, hosts),
  );
  const requestRows = [
    ["  API requests", writtenNames.length + writeErrors.length],
    ["  failed API requests", writeErrors.length],
  ];
  return { ...result, requestRows };
}

const getStageRows = ({ label, library, kubeadm }) => [
  [`${label} (s)`, library?.elapsedSeconds, kubeadm?.elapsedSeconds],
  ...(library?.phaseRows ?? []),
  ...getCpuRows(library?.cpuSeconds, kubeadm?.cpuSeconds),
  ...(library?.requestRows ?? []),
];

/**
 * Returns a benchmark of one cluster's lifecycle. A stage has a `label`, a `change` to the arguments, and optionally the
 * equivalent `action` of lab/kubeadm-baseline. `timeFinalCluster(stack)` returns more rows.
 */
const createBenchmark = (hosts, stages, { hasSlowLinks, timeFinalCluster } = {}) =>
  async function ({ withLibrary, withKubeadm }) {
    const runOnNewHosts = async (work) => {
      await recreateHosts(hosts);
      const stopRelays = hasSlowLinks && (await throttleLinks(hosts));
      await work().finally(stopRelays);
    };
    const stack = await createStack();
    if (hasSlowLinks) stack.args.ssh.port = SLOW_SSH_PORT;
    let args = stack.args;
    const results = stages.map((stage) => ({ ...stage, args: (args = { ...args, ...stage.change }) }));
    const finalRows = [];
    if (withLibrary)
      await runOnNewHosts(async () => {
        for (const stage of results) {
          stack.args = stage.args;
          stage.library = await (stage.shouldCountRequests ? profileUpWhileWriting : profileUp)(stack, hosts);
        }
        finalRows.push(...((await timeFinalCluster?.(stack)) ?? []));
        finalRows.push(["destroy (s)", (await measurePulumi(stack, "destroy", "--yes")).elapsedSeconds]);
      });
    const compared = results.filter(({ action }) => withKubeadm && action);
    if (compared.length > 0)
      await runOnNewHosts(async () => {
        for (const stage of compared) stage.kubeadm = await timeKubeadm(stack, hosts, stage);
      });
    stack.remove();
    return [...results.flatMap(getStageRows), ...finalRows];
  };

const listHostsWithWorkers = (count) => [
  ...HA_HOSTS.slice(0, 3),
  ...Array.from({ length: count }, (_, index) => `w${index + 1}`),
];
const getCreateStage = (label, hosts, kubernetesVersion = CURRENT_VERSION) => ({
  label: `create ${label} at ${kubernetesVersion}`,
  change: { ...declareLayout(hosts), kubernetesVersion },
  action: "create",
});
const UPGRADE_STAGES = [
  getCreateStage("3+2", HA_HOSTS, PREVIOUS_VERSION),
  {
    label: `upgrade 3+2 to ${CURRENT_VERSION}`,
    change: { kubernetesVersion: CURRENT_VERSION },
    action: "upgrade",
    shouldCountRequests: true,
  },
];
const LARGE_WORKER_COUNT = Number(process.env.LARGE_WORKER_COUNT ?? 20);
const LARGE_HOSTS = listHostsWithWorkers(LARGE_WORKER_COUNT + 1);
const DAY_TWO_CHANGES = {
  "fetch a snapshot": { backup: { fetch: { id: "one", to: "one.db" } } },
  "renew every certificate": { certificateValidityPeriod: "4000h" },
  restore: { restore: { id: "one", from: "one.db" } },
  "rotate all five CAs and keys": { rotate: { all: 1 } },
  "drop three old CAs and keys": {},
  "remove a worker": declareLayout(listHostsWithWorkers(1)),
  "remove a control plane": declareLayout(["cp1", "cp2", "w1"]),
};

export const CLUSTER_BENCHMARKS = {
  create: createBenchmark(
    [...HA_HOSTS, "cp4"],
    [
      getCreateStage("3+2", HA_HOSTS),
      { label: "add a control plane", change: declareLayout([...HA_HOSTS, "cp4"]), action: "add-control-plane" },
    ],
  ),
  "create-one": createBenchmark(["cp1"], [getCreateStage("1+0", ["cp1"])]),
  upgrade: createBenchmark(HA_HOSTS, [
    ...UPGRADE_STAGES,
    {
      label: "change one API server flag",
      change: { apiServer: { extraArgs: { "max-requests-inflight": "800" } } },
      action: "flag",
      shouldCountRequests: true,
    },
  ]),
  large: createBenchmark(
    LARGE_HOSTS,
    [
      getCreateStage(`3+${LARGE_WORKER_COUNT}`, LARGE_HOSTS.slice(0, -1)),
      { label: `add a worker to 3+${LARGE_WORKER_COUNT}`, change: declareLayout(LARGE_HOSTS), action: "add-worker" },
    ],
    { timeFinalCluster: (stack) => timeReadOnlyCommands(stack, `3+${LARGE_WORKER_COUNT + 1}`) },
  ),
  "day-two": createBenchmark(HA_HOSTS, [
    { label: "create 3+2", change: declareLayout(HA_HOSTS) },
    ...Object.entries(DAY_TWO_CHANGES).map(([label, change]) => ({ label, change })),
  ]),
  "slow-links": createBenchmark(HA_HOSTS, UPGRADE_STAGES, { hasSlowLinks: true }),
};
