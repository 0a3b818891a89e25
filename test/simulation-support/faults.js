// The faults of machines and of the network, which occur between runs.
import { getManifestPath } from "../../lib/config/paths.ts";
import { deleteObject, getNodePath } from "./api-store.js";
import { selectItem } from "./edits.js";
import { createMachine, writeFiles } from "./machine.js";
import { assertInvariant } from "./stack.js";
import { getLiveCluster, settleWorld } from "./world.js";

/** Longer than a Node takes to become NotReady. */
const DETECTION_DELAY_MS = 60_000;

/** `healFaults` ends these. */
export const TRANSIENT_FAULTS = {
  powerOff: (machine) =>
    Object.assign(machine, { isPoweredOn: false, processes: {}, bootCount: machine.bootCount + 1 }),
  partition: (machine) => (machine.isPartitioned = true),
  stopSsh: (machine) => (machine.isSshRunning = false),
  forbidForwarding: (machine) => (machine.isForwardingAllowed = false),
};

/** The library has to repair these. */
export const PERMANENT_FAULTS = {
  wipeHost(machine, stack) {
    stack.hasLostData ||= !!machine.etcdData;
    stack.world.machines[machine.address] = createMachine(machine.address, machine.serial);
  },
  wipeEtcdData(machine, stack) {
    stack.hasLostData ||= !!machine.etcdData;
    // The machine boots without its data disk.
    Object.assign(machine, { etcdData: undefined, processes: {}, bootCount: machine.bootCount + 1 });
  },
  deleteManifest: (machine) => writeFiles(machine, [], [getManifestPath("etcd"), getManifestPath("haproxy")]),
  deleteKubeletCertificate: (machine) => delete machine.kubeletCert,
  deleteNode(machine, { world }) {
    if (getLiveCluster(world)) deleteObject(getLiveCluster(world).store, getNodePath(machine.marks.nodeName));
  },
};

function advanceTime(stack) {
  const { world } = stack;
  const [cluster, clusterCount] = [getLiveCluster(world), Object.keys(world.etcdClusters).length];
  settleWorld(world);
  world.clock.nowMs += DETECTION_DELAY_MS;
  settleWorld(world);
  const hasNoNewCluster = !cluster || Object.keys(world.etcdClusters).length === clusterCount;
  assertInvariant(
    stack,
    hasNoNewCluster,
    "single cluster: a manifest that the library left started a second etcd cluster",
  );
}

export function injectFaults(stack, faults) {
  for (const { kind, index } of faults) {
    const machine = selectItem(Object.values(stack.world.machines), index);
    stack.trace.push(`fault: ${kind} ${machine.address}`);
    (TRANSIENT_FAULTS[kind] ?? PERMANENT_FAULTS[kind])(machine, stack);
  }
  if (faults.length > 0) advanceTime(stack);
}

export function healFaults(stack) {
  stack.trace.push("healed");
  for (const machine of Object.values(stack.world.machines))
    Object.assign(machine, { isPoweredOn: true, isPartitioned: false, isSshRunning: true, isForwardingAllowed: true });
  advanceTime(stack);
}
