// Fake servers behind the HttpsClient interface, and a fake clock.
import { afterEach, beforeEach, mock } from "node:test";
import { HostError } from "../../../lib/host/errors.ts";

/** Replaces `setTimeout` and `Date` in every test of the calling file. The time starts at 0. */
export function useFakeClock() {
  beforeEach(() => mock.timers.enable({ apis: ["setTimeout", "Date"] }));
  afterEach(() => mock.timers.reset());
}

/** Advances the fake clock until `promise` settles, and returns it. */
export async function runClockUntil(promise) {
  let isSettled = false;
  void Promise.allSettled([promise]).then(() => (isSettled = true));
  for (;;) {
    await new Promise(setImmediate);
    if (isSettled) return promise;
    mock.timers.tick(250);
  }
}

export const advanceClock = (milliseconds) =>
  runClockUntil(new Promise((resolve) => setTimeout(resolve, milliseconds)));

export const createResponse = (status, body = {}) => ({
  kind: "response",
  status,
  text: typeof body === "string" ? body : JSON.stringify(body),
});

export const NO_ANSWER = { kind: "no-answer", reason: "connection refused" };

export const createHostError = (kind, name = "cp1") =>
  new HostError({ name, ssh: { host: name } }, `${kind} failure`, kind);

/** `handleRequest` returns an `HttpResult`, a body to send with status 200, or undefined for status 404. */
export function createHttpsClient(handleRequest) {
  const requests = [];
  const send = async (endpoint, httpRequest) => {
    const request = { ...endpoint, ...httpRequest, method: httpRequest.method ?? "GET" };
    requests.push(request);
    const result = await handleRequest(request);
    if (result === undefined) return createResponse(404, { message: "not found" });
    return ["response", "no-answer", "tls-error"].includes(result.kind) ? result : createResponse(200, result);
  };
  return { requests, send };
}

/** An etcd cluster whose member IDs are their addresses. Tests change its fields. */
export function createEtcd(addresses) {
  const etcd = {
    members: addresses.map((address) => ({
      ID: address,
      name: `member-${address}`,
      peerURLs: [`https://${address}:2380`],
    })),
    runningAddresses: new Set(addresses),
    leader: addresses[0],
    alarms: [],
    values: new Map(),
    lockLease: undefined,
  };
  const removeMatches = (list, isMatch) => ((etcd[list] = etcd[list].filter((item) => !isMatch(item))), {});
  const handlers = {
    "maintenance/status": () => ({ leader: etcd.leader }),
    "maintenance/transfer-leadership": ({ targetID }) => ((etcd.leader = targetID), {}),
    "maintenance/alarm": ({ action, memberID }) =>
      action === "GET" ? { alarms: etcd.alarms } : removeMatches("alarms", (alarm) => alarm.memberID === memberID),
    "kv/range": () => ({ kvs: etcd.lockLease && [{ lease: etcd.lockLease }] }),
    "kv/put": ({ key, value }) => (etcd.values.set(atob(key), atob(value)), {}),
    "kv/deleterange": ({ key, range_end: end }) => {
      for (const name of etcd.values.keys()) if (name >= atob(key) && name < atob(end)) etcd.values.delete(name);
      return {};
    },
    "kv/txn": ({ success }) =>
      etcd.lockLease
        ? { responses: [{ response_range: { kvs: [{ lease: etcd.lockLease }] } }] }
        : ((etcd.lockLease = success[0].request_put.lease), { succeeded: true }),
    "lease/grant": () => ({ ID: "7" }),
    "lease/keepalive": () => ({}),
    "lease/revoke": ({ ID }) => (etcd.lockLease === ID && (etcd.lockLease = undefined), {}),
    "cluster/member/list": () => ({ members: etcd.members }),
    "cluster/member/add": (member) => (etcd.members.push({ ID: "new", ...member }), {}),
    "cluster/member/promote": ({ ID }) => ((etcd.members.find((member) => member.ID === ID).isLearner = false), {}),
    "cluster/member/remove": ({ ID }) => removeMatches("members", (member) => member.ID === ID),
  };
  etcd.handleRequest = ({ host, path, body }) => {
    const operation = path.slice("/v3/".length);
    if (!etcd.runningAddresses.has(host)) return NO_ANSWER;
    if (etcd.alarms.length > 0 && ["kv/put", "lease/grant"].includes(operation))
      return createResponse(429, { message: "etcdserver: mvcc: database space exceeded" });
    return handlers[operation](body);
  };
  return etcd;
}
