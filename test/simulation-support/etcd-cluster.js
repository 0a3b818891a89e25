// etcd's bootstrap rules and quorum. It deliberately shares no logic with the library.
import { getManifestPath } from "../../lib/config/paths.ts";
import { canReach, getPodFlags, getTlsIdentity } from "./machine.js";
import { canHandshake } from "./tls.js";
import { cloneData } from "./values.js";

export const createStore = () => ({ revision: 1, objects: {}, encryptionKeyByPath: {}, keyValues: {} });

export const getPeerAddress = (peerUrl) => new URL(peerUrl).hostname;
export const getEtcdVersion = (files) => /image: \S*:v?(\d+\.\d+\.\d+)/.exec(files[getManifestPath("etcd")].content)[1];
export const listVoters = (cluster) => cluster.members.filter(({ isLearner }) => !isLearner);

export const parseInitialCluster = (initialCluster) =>
  initialCluster
    .split(",")
    .map((entry) => ({ name: entry.split("=")[0], address: getPeerAddress(entry.split("=")[1]) }));

export function addMember(world, cluster, fields) {
  const member = { id: String(world.nextSerial++), name: "", isLearner: false, hasStarted: false, ...fields };
  cluster.members.push(member);
  return member;
}

/** etcd derives a cluster's ID from its token and its initial peers. */
const getBootstrapKey = (peers, token) => `${token} ${peers.map(({ address }) => address).sort()}`;

export function createCluster(world, peers, token, snapshot) {
  const cluster = {
    id: String(world.nextSerial++),
    bootstrapKey: getBootstrapKey(peers, token),
    isRestored: !!snapshot,
    hasHadQuorum: false,
    members: [],
    leases: {},
    store: snapshot ? cloneData(snapshot) : createStore(),
  };
  for (const peer of peers) addMember(world, cluster, peer);
  world.etcdClusters[cluster.id] = cluster;
  return cluster;
}

export const findBootstrappedCluster = (world, peers, token) =>
  Object.values(world.etcdClusters).findLast(({ bootstrapKey }) => bootstrapKey === getBootstrapKey(peers, token));

/** The cluster and member of a machine whose etcd is running. */
export function findRunningMember(world, machine) {
  if (!machine?.processes.etcd) return undefined;
  const cluster = world.etcdClusters[machine.etcdData.clusterId];
  const member = cluster.members.find(({ id }) => id === machine.etcdData.memberId);
  return member && { cluster, member };
}

const getPeerIdentity = (files) => getTlsIdentity(files, "etcd/ca.crt", "etcd/peer.crt");

function canContactPeer(machine, files, peer) {
  if (!peer?.processes.etcd || !canReach(machine, peer)) return false;
  return peer === machine || canHandshake(getPeerIdentity(files), getPeerIdentity(peer.processes.etcd));
}

export function isMemberConnected(world, machine, member) {
  const peer = world.machines[member.address];
  return peer?.etcdData?.memberId === member.id && canContactPeer(machine, machine.processes.etcd, peer);
}

/** Whether the machine's member is a voter that is connected to a majority of the voters. */
export function hasQuorumAt(world, machine) {
  const { cluster, member } = findRunningMember(world, machine) ?? {};
  if (!member || member.isLearner) return false;
  const voters = listVoters(cluster);
  return 2 * voters.filter((voter) => isMemberConnected(world, machine, voter)).length > voters.length;
}

export const listQuorumMembers = (world, cluster) =>
  cluster.members.filter(({ id, address }) => {
    const machine = world.machines[address];
    return machine?.etcdData?.memberId === id && hasQuorumAt(world, machine);
  });

/** The cluster that a member without data enters, or undefined if the member exits. */
function bootstrapMember(world, machine, flags) {
  const peers = parseInitialCluster(flags["initial-cluster"]);
  const contacted = peers
    .map(({ address }) => world.machines[address])
    .filter((peer) => canContactPeer(machine, machine.files, peer))
    .flatMap((peer) => findRunningMember(world, peer)?.cluster ?? []);
  const canEnter = ({ members }) =>
    members.some(({ address, hasStarted }) => address === machine.address && !hasStarted);
  if (flags["initial-cluster-state"] === "existing") {
    const isListed = ({ address }) => peers.some((peer) => peer.address === address);
    return contacted.find(
      (cluster) => canEnter(cluster) && cluster.members.length === peers.length && cluster.members.every(isListed),
    );
  }
  const cluster = findBootstrappedCluster(world, peers, "");
  if (cluster && !cluster.hasHadQuorum) return cluster;
  if (cluster && canEnter(cluster)) return cluster;
  // A peer that answers reports that this member has already been bootstrapped.
  if (contacted.includes(cluster)) return undefined;
  world.hasReusedBootstrapFlags ||= !machine.marks.isInitialized && machine.bootstrapFlags === flags;
  return createCluster(world, peers, "");
}

/** Returns whether the machine's etcd starts from its current manifest and data. */
export function tryStartMember(world, machine) {
  if (!machine.etcdData) {
    const flags = getPodFlags(machine.files, "etcd");
    const cluster = bootstrapMember(world, machine, flags);
    if (!cluster) return false;
    const member = cluster.members.find(({ address }) => address === machine.address);
    Object.assign(member, { name: flags.name, hasStarted: true });
    machine.etcdData = { clusterId: cluster.id, memberId: member.id };
    machine.bootstrapFlags = flags;
  }
  return world.etcdClusters[machine.etcdData.clusterId].members.some(({ id }) => id === machine.etcdData.memberId);
}
