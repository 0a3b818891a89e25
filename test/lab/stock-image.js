// The tests of emulated Debian 13 workers with cgroup v2, zram swap, no curl and an active firewall, and no setting for any
// of that. The control plane is a namespace host, since each emulated host needs a whole core.
import assert from "node:assert/strict";
import { test } from "node:test";
import {
  bootEmulatedHosts,
  EMULATED_LAB_OPTIONS,
  EMULATED_TIMEOUTS,
  printLogsOnFailure,
  rebootEmulatedHost,
} from "./emulated.js";
import { bootHosts, declareNodes, getAddress, runOnHost, waitUntil } from "./lab.js";
import { setUpScenario } from "./scenario.js";

export const EMULATED_TIMEOUT_SECONDS = 600;
/** A login to a busy emulated host takes about as long as the default of 8 s. */
const DIAL_TIMEOUT_SECONDS = 60;

const READ_SETTINGS = "cat /proc/sys/vm/max_map_count; ls -d /sys/module/dummy /usr/bin/tree";
const POOL = {
  labels: { disk: "fast" },
  packages: ["tree"],
  kernelModules: ["dummy"],
  sysctls: { "vm.max_map_count": "262144" },
};
/** By variant of `bootEmulatedHosts`. */
const FIREWALLS = {
  ufw: { name: "ufw", listRulesCommand: "ufw show added; iptables -S INPUT" },
  firewalld: { name: "firewalld", listRulesCommand: "firewall-cmd --get-policies; firewall-cmd --list-sources" },
  selinux: { name: "nftables", listRulesCommand: "nft list table inet filter" },
};

async function bootWorker(name, variant) {
  await bootEmulatedHosts([name], variant);
  const dropIn = `[Service]\nExecStartPre=-sh -c "(${READ_SETTINGS}) >>/run/kubelet-starts"\n`;
  const directory = "/etc/systemd/system/kubelet.service.d";
  await runOnHost(name, `mkdir -p ${directory} && cat >${directory}/test.conf`, dropIn);
}

async function assertWorkerWorks(stack, name, variant) {
  const connect = `timeout 3 bash -c ': <>/dev/tcp/${getAddress(name)}/10250' && echo open || echo closed`;
  await waitUntil(async () => assert.equal(await runOnHost("cp1", connect), "open"), EMULATED_TIMEOUT_SECONDS);
  assert.equal(await runOnHost("e1", connect), "closed");
  const output = await runOnHost(
    name,
    `stat -f -c %T /sys/fs/cgroup; tail -n +2 /proc/swaps; head -n 3 /run/kubelet-starts
    cat /sys/fs/selinux/enforce 2>/dev/null || true`,
  );
  const expected = ["cgroup2fs", "262144", "/sys/module/dummy", "/usr/bin/tree"];
  assert.deepEqual(output.split("\n"), variant === "selinux" ? [...expected, "1"] : expected);
  assert.equal((await stack.get("node", name)).metadata.labels.disk, "fast");
}

/**
 * `variants` has the variant of each worker, by name. `initialize(stack)` runs before the first `up`, and
 * `assertNetworkWorks(stack)` after it and after the reboot. `args` are further cluster arguments.
 */
export function declareStockImageTests(variants, { args, initialize, assertNetworkWorks }) {
  const names = Object.keys(variants);
  const forEachWorker = (callback) => Promise.all(names.map((name) => callback(name, variants[name])));
  const stack = setUpScenario(
    ["cp1"],
    { workers: declareNodes(...names), pools: { default: POOL }, timeouts: EMULATED_TIMEOUTS, ...args },
    { labOptions: EMULATED_LAB_OPTIONS, shouldDeploy: false, initialize },
  );
  printLogsOnFailure(names);

  async function assertClusterWorks() {
    await forEachWorker((name, variant) => assertWorkerWorks(stack, name, variant));
    await assertNetworkWorks(stack);
  }

  test("workers have their pool's settings before their kubelets start, and only nodes reach them", async () => {
    stack.args.ssh.perDialTimeout = DIAL_TIMEOUT_SECONDS;
    await Promise.all([forEachWorker(bootWorker), bootHosts(["e1"])]);
    const output = await stack.previewAndUp();
    assert.match(output, /install the required packages curl/);
    assert.match(output, /turn swap off, and mask dev-zram0.swap/);
    for (const variant of Object.values(variants))
      assert.match(output, new RegExp(`${FIREWALLS[variant].name}: accept TCP .*10250`));
    await assertClusterWorks();
  });

  test("they survive a reboot, and the next preview has no change", async () => {
    await forEachWorker(rebootEmulatedHost);
    await assertClusterWorks();
    await stack.assertNoChanges();
  });

  test("a reset closes the firewall, and brings swap back", async () => {
    const listRules = (name, variant) => runOnHost(name, FIREWALLS[variant].listRulesCommand);
    for (const rules of await forEachWorker(listRules)) assert.match(rules, /pulumi/);
    await stack.destroy();
    for (const rules of await forEachWorker(listRules)) assert.doesNotMatch(rules, /pulumi|10\.244\./);
    await forEachWorker((name) =>
      waitUntil(async () => assert.match(await runOnHost(name, "cat /proc/swaps"), /zram0/), 60),
    );
  });
}
