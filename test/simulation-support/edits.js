// The changes that a user makes to a program. `index` selects a node or a variant, modulo their number.
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { DATABASE_SIZE_BYTES } from "./host-facts.js";
import { BAD_FLAG } from "./machine.js";
import { provisionMachine } from "./world.js";

export const selectItem = (items, index) => items[index % items.length];

const provisionNewAddress = ({ world }) =>
  provisionMachine(world, `192.0.2.${11 + Object.keys(world.machines).length}`).address;

export function addNode(stack, group) {
  const { program, world } = stack;
  const address = provisionNewAddress(stack);
  const number = Object.keys(world.machines).length;
  const pool = group === "workers" && program.pools ? { pool: selectItem(["even", "odd"], number) } : {};
  if (group === "controlPlanes" || !program.isDedicatedEtcd)
    program[group][`${group === "workers" ? "w" : "cp"}${number}`] = { address, ...pool };
}

function editNode(group, edit) {
  return (stack, index) => {
    const name = selectItem(Object.keys(stack.program[group]), index);
    if (name) edit(stack, stack.program[group], name);
  };
}

function removeNode(stack, nodes, name) {
  if (nodes !== stack.program.controlPlanes || Object.keys(nodes).length > 1) delete nodes[name];
}

const moveNode = (stack, nodes, name) => void (nodes[name].address = provisionNewAddress(stack));

function rebuildNode(stack, nodes, name) {
  const machine = provisionMachine(stack.world, nodes[name].address);
  nodes[name].instanceId = `instance-${machine.serial}`;
  stack.instanceIdByAddress = { ...stack.instanceIdByAddress, [machine.address]: nodes[name].instanceId };
  stack.hasLostData ||= nodes === stack.program.controlPlanes;
}

function getExtraArgs({ program }, component) {
  if (component === "kubelet") return (program.kubeletExtraArgs ??= {});
  const settings = component === "etcd" ? ((program.etcd ??= {}).local ??= {}) : (program[component] ??= {});
  return (settings.extraArgs ??= {});
}

const setFlag = (component, name) => (stack) =>
  void (getExtraArgs(stack, component)[name] = String(10_000 + stack.world.nextSerial++));

const FLAG_COMPONENTS = ["apiServer", "etcd", "scheduler", "kubelet"];
const KEY_NAMES = ["ca", "etcdCa", "serviceAccount", "frontProxyCa", "all"];

function rotateKey({ program }, name) {
  program.rotate = { ...program.rotate, [name]: (program.rotate?.[name] ?? 0) + 1 };
}

export function removeBadFlags(stack) {
  if (stack.hasBadFlag) for (const component of FLAG_COMPONENTS) delete getExtraArgs(stack, component)[BAD_FLAG];
}

export const EDITS = {
  none: () => undefined,
  addControlPlane: (stack) => addNode(stack, "controlPlanes"),
  removeControlPlane: editNode("controlPlanes", removeNode),
  moveControlPlane: editNode("controlPlanes", moveNode),
  rebuildControlPlane: editNode("controlPlanes", rebuildNode),
  addWorker: (stack) => addNode(stack, "workers"),
  removeWorker: editNode("workers", removeNode),
  moveWorker: editNode("workers", moveNode),
  rebuildWorker: editNode("workers", rebuildNode),
  pauseControlPlane: editNode("controlPlanes", (_stack, nodes, name) => (nodes[name].paused = true)),
  toggleWorkerDrain: editNode("workers", (_stack, nodes, name) => (nodes[name].drained = !nodes[name].drained)),
  rebootWorker: editNode("workers", ({ world }, nodes, name) => {
    nodes[name].maintenance = { id: `maintenance-${world.nextSerial++}`, reboot: true };
  }),
  orderPools: ({ program }) => void (program.pools && (program.pools.even.after = ["odd"])),
  setApiServerFlag: setFlag("apiServer", "max-requests-inflight"),
  setEtcdFlag: setFlag("etcd", "snapshot-count"),
  setKubeletFlag: setFlag("kubelet", "max-open-files"),
  setBadFlag(stack, index) {
    setFlag(selectItem(FLAG_COMPONENTS, index), BAD_FLAG)(stack);
    stack.hasBadFlag = true;
  },
  raiseQuota: (stack) => void (getExtraArgs(stack, "etcd")["quota-backend-bytes"] = String(2 * DATABASE_SIZE_BYTES)),
  // From etcd 3.5 to 3.6.
  upgrade: ({ program }) => void (program.kubernetesVersion = "1.34.3"),
  rotateEncryptionKey: (stack) => rotateKey(stack, "encryption"),
  rotateOtherKey: (stack, index) => rotateKey(stack, selectItem(KEY_NAMES, index)),
  restore({ program, world, snapshotPath }) {
    if (snapshotPath) program.restore = { id: `restore-${world.nextSerial++}`, from: snapshotPath };
  },
  cancelRestore: ({ program }) => void delete program.restore,
  maintain({ program, world }, index) {
    program.maintenance = { id: `maintenance-${world.nextSerial++}`, command: "true", reboot: index % 3 > 0 };
    Object.assign(program, { beforeDrain: "true", healthGate: "true" });
  },
  toggleToken({ program }) {
    if (!program.isDedicatedEtcd) program.tokens = program.tokens?.autoscaler ? {} : { autoscaler: {} };
  },
  fetchSnapshot({ program, directory }) {
    const id = randomUUID();
    program.backup = { fetch: { id, to: join(directory, `${id}.db`) } };
  },
};

export function applyEdit(stack, { kind, index }) {
  stack.trace.push(`edit: ${kind} ${index}`);
  EDITS[kind](stack, index);
}
