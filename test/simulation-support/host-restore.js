// The methods of `HostClient` that take snapshots and replace etcd's data. Snapshots are real files.
import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { COMPONENTS, STATIC_PODS } from "../../lib/config/node.ts";
import { getManifestPath, KUBELET_CONFIG } from "../../lib/config/paths.ts";
import {
  createCluster,
  findBootstrappedCluster,
  findRunningMember,
  getEtcdVersion,
  parseInitialCluster,
} from "./etcd-cluster.js";
import { stopProcesses } from "./host-operations.js";
import { writeFiles } from "./machine.js";
import { encodeSnapshot } from "./snapshot-file.js";
import { cloneData } from "./values.js";
import { ROOT_CA_PATH } from "./world.js";

const decodeBase64 = (text = "") => Buffer.from(text, "base64").toString();

/** Returns the file's bytes, and records its store in `world.snapshots`. */
export function encodeMemberSnapshot(world, machine) {
  const { members, store } = findRunningMember(world, machine).cluster;
  const bytes = encodeSnapshot({
    clusterVersion: getEtcdVersion(machine.processes.etcd).replace(/\d+$/, "0"),
    peerUrls: members.map(({ address }) => `https://${address}:2380`),
    revisions: [
      { key: "/revision", value: String(store.revision) },
      { key: "/registry/configmaps/kube-system/kube-root-ca.crt", value: store.objects[ROOT_CA_PATH]?.data["ca.crt"] },
      ...Object.entries(store.keyValues).map(([key, { value }]) => ({
        key: decodeBase64(key),
        value: decodeBase64(value),
      })),
      ...Object.entries(store.encryptionKeyByPath).map(([path, key]) => ({
        key: path,
        value: `k8s:enc:${key.replace(/[^:]*$/, "data")}`,
      })),
    ],
  });
  world.snapshots[hash("sha256", bytes)] = cloneData(store);
  return bytes;
}

function setEtcdDataAside({ machine }) {
  const directory = machine.etcdData && "/var/lib/etcd-previous";
  stopProcesses(machine, ["kubelet", "etcd", ...COMPONENTS]);
  writeFiles(machine, [], [getManifestPath("etcd")]);
  machine.etcdData = undefined;
  return directory;
}

function stageRestore({ machine, createError }, { restoreId, snapshot, sha256, podManifest }) {
  const actualSha256 = hash("sha256", readFileSync(snapshot.path));
  if ((sha256 ?? actualSha256) !== actualSha256) throw createError("the snapshot changed after it was validated");
  if (!machine.files[KUBELET_CONFIG])
    throw createError("the kubelet is not configured, so the snapshot cannot be unpacked");
  const findFlag = (name) => new RegExp(`--${name}=([^\\s"']+)`).exec(podManifest)[1];
  machine.stagedRestore = {
    restoreId,
    sha256: actualSha256,
    initialCluster: findFlag("initial-cluster"),
    token: findFlag("initial-cluster-token"),
  };
  machine.isKubeletEnabled = true;
}

function commitRestore(context, restoreId) {
  const { world, machine, createError } = context;
  const { stagedRestore, etcdData, files, recordedFingerprints, marks } = machine;
  if (stagedRestore?.restoreId !== restoreId) throw createError(`the restore ${restoreId} is not staged`);
  machine.beforeRestore ??= { etcdData, files, recordedFingerprints, restoreId: marks.restoreId };
  const directory = setEtcdDataAside(context);
  const peers = parseInitialCluster(stagedRestore.initialCluster);
  const begun = findBootstrappedCluster(world, peers, stagedRestore.token);
  const isInUse = begun && Object.values(world.machines).some((other) => other.etcdData?.clusterId === begun.id);
  const cluster = isInUse
    ? begun
    : createCluster(world, peers, stagedRestore.token, world.snapshots[stagedRestore.sha256]);
  const member = Object.assign(
    cluster.members.find(({ address }) => address === machine.address),
    { hasStarted: true },
  );
  Object.assign(machine, { stagedRestore: undefined, etcdData: { clusterId: cluster.id, memberId: member.id } });
  marks.restoreId = restoreId;
  return directory;
}

function rollBackRestore({ world, machine }) {
  if (!machine.beforeRestore) return;
  const { restoreId, ...previous } = machine.beforeRestore;
  stopProcesses(machine, ["kubelet", ...STATIC_PODS]);
  Object.assign(machine, previous, { beforeRestore: undefined, isKubeletEnabled: !!previous.etcdData });
  machine.marks.restoreId = restoreId;
  if (previous.etcdData) world.liveClusterId = previous.etcdData.clusterId;
}

export const RESTORE_CHANGES = {
  setEtcdDataAside,
  stageRestore,
  commitRestore,
  rollBackRestore,
  completeRestores({ machine }, restoreIds) {
    machine.beforeRestore = undefined;
    machine.marks.completedRestoreIds = [...new Set([...machine.marks.completedRestoreIds, ...restoreIds])];
  },
  takeSnapshot({ machine, createError }, kind, directory) {
    if (!machine.processes.etcd) throw createError("etcd is not running");
    return `${directory}/${kind}.db`;
  },
  downloadFile({ world, machine }, _path, output) {
    const bytes = encodeMemberSnapshot(world, machine);
    output.write(bytes);
    return hash("sha256", bytes);
  },
};
