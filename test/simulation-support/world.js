// All simulated machines and etcd clusters, as plain data that `cloneData` can copy.
import { getPkiPath } from "../../lib/config/paths.ts";
import { findServedStore, isApiServerReady, listEncryptionKeys, listObjects, putObject } from "./api-store.js";
import { listQuorumMembers } from "./etcd-cluster.js";
import { expireNodes, isNodeReady, reportNode, requestKubeletCertificate, syncProcesses } from "./kubelet.js";
import { createMachine } from "./machine.js";

/** It is written once, when the first API server becomes ready, and must stay readable. */
export const USER_SECRET_PATH = "/api/v1/namespaces/default/secrets/user-secret";
export const ROOT_CA_PATH = "/api/v1/namespaces/kube-system/configmaps/kube-root-ca.crt";

export const createWorld = () => ({
  clock: { nowMs: Date.UTC(2030, 0, 1) },
  nextSerial: 1,
  machines: {},
  etcdClusters: {},
  /** The cluster that last reached its first quorum, or that a rollback returned to. */
  liveClusterId: undefined,
  /** The store in each snapshot file, by the file's SHA-256. */
  snapshots: {},
});

/** Puts a new machine at `address`, in place of any that was there. */
export const provisionMachine = (world, address) =>
  (world.machines[address] = createMachine(address, world.nextSerial++));

export const getLiveCluster = (world) => world.etcdClusters[world.liveClusterId];

function electLeader(world, cluster) {
  const members = listQuorumMembers(world, cluster);
  if (members.length === 0) return;
  if (!members.some(({ id }) => id === cluster.leaderId)) cluster.leaderId = members[0].id;
  if (!cluster.hasHadQuorum) world.liveClusterId = cluster.id;
  cluster.hasHadQuorum = true;
}

/** Users write Secrets through every API server, so a key is in use as soon as any server encrypts with it. */
function writeUserObjects(store, machine) {
  const files = machine.processes["kube-apiserver"];
  const [key] = listEncryptionKeys(files);
  const path = `/api/v1/namespaces/default/secrets/written-on-${machine.address}`;
  if (store.encryptionKeyByPath[path] !== key) putObject(store, path, {}, key);
  if (store.objects[ROOT_CA_PATH]) return;
  putObject(store, ROOT_CA_PATH, { data: { "ca.crt": files[getPkiPath("ca.crt")].content } });
  putObject(store, USER_SECRET_PATH, {}, key);
}

/** Keeps one replicated pod on each Node that accepts pods. */
function schedulePods(store) {
  for (const [, node] of listObjects(store, "/api/v1/nodes")) {
    const path = `/api/v1/namespaces/default/pods/app-${node.metadata.name}`;
    if (store.objects[path] || node.spec.unschedulable || node.spec.taints?.length || !isNodeReady(node)) continue;
    putObject(store, path, {
      metadata: { ownerReferences: [{ kind: "ReplicaSet", controller: true }] },
      spec: { nodeName: node.metadata.name },
      status: { phase: "Running" },
    });
  }
}

/** Lets every process react to the last change, and to the time that has passed. */
export function settleWorld(world) {
  const machines = Object.values(world.machines);
  // An etcd member that starts can be the peer that another one needs.
  while (machines.filter((machine) => syncProcesses(world, machine)).length > 0);
  for (const cluster of Object.values(world.etcdClusters)) electLeader(world, cluster);
  const stores = new Set();
  for (const machine of machines) {
    if (!isApiServerReady(world, machine)) continue;
    const store = findServedStore(world, machine);
    stores.add(store);
    writeUserObjects(store, machine);
  }
  for (const machine of machines) {
    requestKubeletCertificate(world, machine);
    reportNode(world, machine);
  }
  for (const store of stores) {
    expireNodes(store);
    schedulePods(store);
  }
}
