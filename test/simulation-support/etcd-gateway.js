// etcd's JSON gateway. Like the real one, it omits fields that have their zero value.
import {
  addMember,
  findRunningMember,
  getEtcdVersion,
  getPeerAddress,
  hasQuorumAt,
  isMemberConnected,
  listVoters,
} from "./etcd-cluster.js";

const reply = (body) => ({ kind: "response", status: 200, text: JSON.stringify(body) });
const fail = (status, code, message) => ({
  kind: "response",
  status,
  text: JSON.stringify({ code, message: `etcdserver: ${message}` }),
});

const encodeMember = ({ id, name, address, isLearner, hasStarted }) => ({
  ID: id,
  name: name || undefined,
  peerURLs: [`https://${address}:2380`],
  clientURLs: hasStarted ? [`https://${address}:2379`] : undefined,
  isLearner: isLearner || undefined,
});

function revokeLease(cluster, leaseId) {
  delete cluster.leases[leaseId];
  for (const [key, { lease }] of Object.entries(cluster.store.keyValues))
    if (lease === leaseId) delete cluster.store.keyValues[key];
}

const readRange = ({ keyValues }, { key }) => (keyValues[key] ? { kvs: [{ key, ...keyValues[key] }], count: "1" } : {});
const putKey = ({ keyValues }, { key, value, lease }) => void (keyValues[key] = { value, lease });
const NO_SPACE = fail(429, 8, "mvcc: database space exceeded");

/** The requests that a member answers without a quorum. */
const LOCAL_HANDLERS = {
  "maintenance/status": ({ world, machine, cluster, member }) =>
    reply({
      header: { cluster_id: cluster.id, member_id: member.id },
      version: getEtcdVersion(machine.processes.etcd),
      leader: hasQuorumAt(world, machine) ? cluster.leaderId : undefined,
      isLearner: member.isLearner || undefined,
      errors: cluster.hasNoSpaceAlarm ? [`memberID:${member.id} alarm:NOSPACE `] : undefined,
    }),
};

const HANDLERS = {
  "cluster/member/list": ({ cluster, member }) =>
    reply({ header: { cluster_id: cluster.id, member_id: member.id }, members: cluster.members.map(encodeMember) }),
  "cluster/member/add": ({ world, machine, cluster }, { peerURLs, isLearner = false }) => {
    const address = getPeerAddress(peerURLs[0]);
    if (!listVoters(cluster).every((voter) => isMemberConnected(world, machine, voter)))
      return fail(503, 14, "unhealthy cluster");
    if (cluster.members.some((member) => member.address === address)) return fail(400, 9, "Peer URLs already exists");
    if (isLearner && cluster.members.some((member) => member.isLearner))
      return fail(400, 9, "too many learner members in cluster");
    return reply({ member: encodeMember(addMember(world, cluster, { address, isLearner })) });
  },
  "cluster/member/promote": ({ world, machine, cluster }, { ID }) => {
    const member = cluster.members.find(({ id }) => id === ID);
    if (!member) return fail(404, 5, "member not found");
    if (!member.isLearner) return fail(400, 9, "can only promote a learner member");
    if (!isMemberConnected(world, machine, member))
      return fail(400, 9, "can only promote a learner member which is in sync with leader");
    member.isLearner = false;
    return reply({});
  },
  // etcd's own quorum check is left out, so that it cannot hide a fault in the library's.
  "cluster/member/remove": ({ cluster }, { ID }) => {
    if (!cluster.members.some(({ id }) => id === ID)) return fail(404, 5, "member not found");
    cluster.members = cluster.members.filter(({ id }) => id !== ID);
    return reply({});
  },
  "maintenance/transfer-leadership": ({ cluster, member }, { targetID }) => {
    if (cluster.leaderId !== member.id) return fail(400, 9, "not leader");
    if (!listVoters(cluster).some(({ id }) => id === targetID)) return fail(400, 9, "bad leader transferee");
    cluster.leaderId = targetID;
    return reply({});
  },
  "maintenance/alarm": ({ cluster }, { action }) => {
    const alarms = cluster.hasNoSpaceAlarm ? [{ memberID: cluster.members[0].id, alarm: "NOSPACE" }] : undefined;
    if (action === "DEACTIVATE") cluster.hasNoSpaceAlarm = false;
    return reply({ alarms });
  },
  "lease/grant": ({ world, cluster }, { TTL }) => {
    if (cluster.hasNoSpaceAlarm) return NO_SPACE;
    const ID = String(world.nextSerial++);
    cluster.leases[ID] = { ttlMs: TTL * 1000, renewedAtMs: Date.now() };
    return reply({ ID, TTL: String(TTL) });
  },
  "lease/keepalive": ({ cluster }, { ID }) => {
    const lease = cluster.leases[ID];
    if (lease) lease.renewedAtMs = Date.now();
    return reply({ result: { ID, TTL: lease && String(lease.ttlMs / 1000) } });
  },
  "lease/revoke": ({ cluster }, { ID }) => {
    if (!cluster.leases[ID]) return fail(404, 5, "requested lease not found");
    revokeLease(cluster, ID);
    return reply({});
  },
  "kv/range": ({ cluster }, body) => reply(readRange(cluster.store, body)),
  "kv/put": ({ cluster }, body) =>
    cluster.hasNoSpaceAlarm ? NO_SPACE : reply({ header: putKey(cluster.store, body) }),
  "kv/deleterange": ({ cluster: { store } }, { key, range_end: end }) => {
    for (const name of Object.keys(store.keyValues))
      if (atob(name) >= atob(key) && atob(name) < atob(end)) delete store.keyValues[name];
    return reply({});
  },
  "kv/txn": ({ cluster }, { compare, success, failure }) => {
    if (cluster.hasNoSpaceAlarm) return NO_SPACE;
    if (cluster.store.keyValues[compare[0].key])
      return reply({ responses: [{ response_range: readRange(cluster.store, failure[0].request_range) }] });
    const put = success[0].request_put;
    if (!cluster.leases[put.lease]) return fail(404, 5, "requested lease not found");
    putKey(cluster.store, put);
    return reply({ succeeded: true, responses: [{ response_put: {} }] });
  },
};

/** Answers a request to the running member on `machine`. */
export function handleEtcdRequest(world, machine, { path, body = {} }) {
  const context = { world, machine, ...findRunningMember(world, machine) };
  const method = path.replace("/v3/", "");
  if (LOCAL_HANDLERS[method]) return LOCAL_HANDLERS[method](context);
  if (!HANDLERS[method]) throw new TypeError(`The simulated etcd does not implement ${path}.`);
  if (context.member.isLearner) return fail(503, 14, "rpc not supported for learner");
  const isSerializable = body.serializable || (method === "cluster/member/list" && !body.linearizable);
  if (!isSerializable && !hasQuorumAt(world, machine))
    return { kind: "no-answer", reason: "timed out", isTimeout: true };
  for (const [id, { ttlMs, renewedAtMs }] of Object.entries(context.cluster.leases))
    if (Date.now() > renewedAtMs + ttlMs) revokeLease(context.cluster, id);
  return HANDLERS[method](context, body);
}
