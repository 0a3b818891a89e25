// Hosts with their own kernel, under QEMU, and a network that filters as clouds do.
import assert from "node:assert/strict";
import { afterEach } from "node:test";
import { bootHosts, runLab, runOnHost, waitUntil } from "./lab.js";

const BOOT_TIMEOUT_SECONDS = 900;

/** The options of `lab settings` for a cluster with emulated hosts, which have no registry configured. */
export const EMULATED_LAB_OPTIONS = ["--registry", "--kubernetes=1.37.3"];

/** The `timeouts` of a cluster with emulated hosts. */
export const EMULATED_TIMEOUTS = { controlPlaneComponentHealthCheck: "15m", tlsBootstrap: "15m" };

/** Boots emulated hosts. `variant` is "ufw", "firewalld" or "selinux". With none, they have no active firewall. */
export const bootEmulatedHosts = (names, variant) => bootHosts(names, variant ? `vm-${variant}` : "vm");

/** Reboots an emulated host from inside, and returns when it has booted again. */
export async function rebootEmulatedHost(name) {
  const readBootId = "cat /proc/sys/kernel/random/boot_id";
  const previousBootId = await runOnHost(
    name,
    `${readBootId} && systemd-run --quiet --on-active=1 --timer-property=AccuracySec=1 systemctl reboot`,
  );
  await waitUntil(async () => {
    const bootId = await runOnHost(name, `sleep 3 && systemctl is-active --quiet multi-user.target && ${readBootId}`);
    assert.notEqual(bootId, previousBootId, `${name} has not rebooted`);
  }, BOOT_TIMEOUT_SECONDS);
}

/** Prints the logs of the hosts in `names` after a failed test, since a rerun takes many minutes. */
export function printLogsOnFailure(names) {
  const readLogs = `grep -hs 'avc: *denied' /var/log/audit/audit.log | tail -n 30; systemctl --failed
    journalctl --unit kubelet --unit containerd --lines 30 --output cat | cut -c1-300; tail -n 8 /var/log/pods/*/*/*.log || true`;
  afterEach(async (t) => {
    if (t.passed) return;
    console.log(t.error?.cause ?? t.error);
    for (const name of names) console.log(name, await runOnHost(name, readLogs).catch(String));
  });
}

/** While enabled, the bridge drops IP-in-IP, and packets between hosts of any kind that have a pod's address. */
export const setCloudFilter = (isEnabled) => runLab("filter", isEnabled ? "on" : "off");
