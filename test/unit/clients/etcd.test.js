import assert from "node:assert/strict";
import { test } from "node:test";
import { EtcdApiClient } from "../../../lib/clients/etcd.ts";
import { probeExternalEtcd } from "../../../lib/clients/external-etcd.ts";
import {
  advanceClock,
  createEtcd,
  createHostError,
  createHttpsClient,
  createResponse,
  NO_ANSWER,
  runClockUntil,
  useFakeClock,
} from "./fakes.js";

useFakeClock();

const ADDRESSES = ["192.0.2.1", "192.0.2.2", "192.0.2.3"];

function createFixture(interceptRequest = () => undefined) {
  const etcd = createEtcd(ADDRESSES);
  const httpsClient = createHttpsClient((request) => interceptRequest(request) ?? etcd.handleRequest(request));
  return { etcd, requests: httpsClient.requests, client: new EtcdApiClient(httpsClient, ADDRESSES) };
}

test("a forwarding failure is an error from every etcd probe, and never a lost quorum", async () => {
  const { client } = createFixture(() => Promise.reject(createHostError("forwarding")));
  const member = { id: "1", address: ADDRESSES[0] };
  for (const runProbe of [
    () => client.findQuorum(),
    () => client.probeMember(member.address),
    () => client.isRunning(member.address),
    () => client.listHealthyMembers([member]),
    () => client.listMembers(),
    () => client.hasNoSpaceAlarm(),
    () => client.transferLeadership(member, [member]),
  ])
    await assert.rejects(runProbe, { kind: "forwarding" });
});

test("findQuorum tells a stopped member from a running member that cannot serve reads", async () => {
  const { client } = createFixture(({ host, path }) => {
    if (host === ADDRESSES[2]) return { kind: "tls-error", reason: "bad certificate" };
    return host === ADDRESSES[0] || path === "/v3/kv/range" ? NO_ANSWER : undefined;
  });
  const { kind, probes } = await client.findQuorum();
  assert.equal(kind, "no-quorum");
  assert.deepEqual(
    [...probes.values()].map((probe) => probe.kind),
    ["no-answer", "unhealthy", "unhealthy"],
  );
  await assert.rejects(runClockUntil(client.listMembers()), /etcd has no quorum .*192.0.2.3: bad certificate/);
});

test("a request moves to another voter when the selected one stops", async () => {
  const { client, etcd } = createFixture();
  await client.findQuorum();
  etcd.runningAddresses.delete(ADDRESSES[0]);
  const members = await runClockUntil(client.listMembers());
  assert.deepEqual(await client.listHealthyMembers(members), members.slice(1));
});

test("members are added, promoted and removed under the lock, and no keepalive follows its release", async () => {
  const { client, etcd, requests } = createFixture();
  {
    await using _lock = await client.acquireMembershipLock();
    await client.addLearner("192.0.2.4");
    const members = await client.listMembers();
    await client.promoteMember(members[3]);
    await client.removeMember(members[0]);
    await advanceClock(7000);
  }
  await advanceClock(20_000);
  assert.deepEqual(
    etcd.members.map(({ ID, isLearner }) => [ID, !!isLearner]),
    [
      [ADDRESSES[1], false],
      [ADDRESSES[2], false],
      ["new", false],
    ],
  );
  assert.equal(etcd.lockLease, undefined);
  assert.equal(requests.filter(({ path }) => path === "/v3/lease/keepalive").length, 2);
});

test("the lock waits for its other holder", async () => {
  const { client, etcd } = createFixture();
  etcd.lockLease = "other";
  setTimeout(() => (etcd.lockLease = undefined), 5000);
  await using _lock = await runClockUntil(client.acquireMembershipLock());
  assert.equal(etcd.lockLease, "7");
  assert.ok(Date.now() >= 5000);
});

test("no member changes after the lock has expired", async () => {
  const { client, etcd } = createFixture();
  await using _lock = await client.acquireMembershipLock();
  const [member] = await client.listMembers();
  etcd.lockLease = "other";
  await assert.rejects(client.removeMember(member), /lock expired/);
  await assert.rejects(client.addLearner("192.0.2.4"), /lock expired/);
  await assert.rejects(client.promoteMember(member), /lock expired/);
  assert.equal(etcd.members.length, 3);
});

test("a leadership transfer tries each candidate, and returns a warning if none accepts", async () => {
  const { client, etcd } = createFixture(({ body }) =>
    body.targetID === ADDRESSES[1] ? createResponse(500, { message: "bad leader transferee" }) : undefined,
  );
  const [leader, second, third] = await client.listMembers();
  assert.match(await client.transferLeadership(leader, [second]), /could not transfer.*bad leader transferee/);
  assert.equal(await client.transferLeadership(leader, [second, third]), undefined);
  assert.equal(etcd.leader, third.id);
  assert.equal(await client.transferLeadership(second, [leader]), undefined);
  assert.equal(etcd.leader, third.id);
});

test("under a NOSPACE alarm a write fails without retries, and succeeds once every member is disarmed", async () => {
  const { client, etcd } = createFixture();
  etcd.alarms = ADDRESSES.map((memberID) => ({ memberID, alarm: "NOSPACE" }));
  assert.equal(await client.hasNoSpaceAlarm(), true);
  await assert.rejects(client.acquireMembershipLock(), /quota-backend-bytes/);
  await client.disarmNoSpaceAlarms();
  await client.putValue("/key", "value");
  assert.deepEqual([etcd.alarms, etcd.values.get("/key")], [[], "value"]);
});

test("probeExternalEtcd reports versions, errors and missing files, and propagates a HostError", async () => {
  const results = [{ etcdserver: "3.6.4" }, NO_ANSWER, createResponse(502, "Bad Gateway")];
  const endpoints = ADDRESSES.map((address) => `https://${address}:2379`);
  const createHost = (handleRequest) => ({
    readFiles: async () => ({ "/ca": "CA" }),
    createHttpsClient: (credentials) => (assert.equal(credentials.ca, "CA"), createHttpsClient(handleRequest)),
  });
  const host = createHost((request) => results[ADDRESSES.indexOf(request.host)]);
  assert.deepEqual(await probeExternalEtcd(host, { endpoints, caFile: "/ca" }), {
    missingFiles: [],
    versions: ["3.6.4"],
    errors: [
      `${endpoints[1]}: connection refused`,
      `${endpoints[2]}: GET /version returned status 502 and no etcd version`,
    ],
  });
  assert.deepEqual(await probeExternalEtcd(host, { endpoints, keyFile: "/key" }), {
    missingFiles: ["/key"],
    versions: [],
    errors: [],
  });
  const brokenHost = createHost(() => Promise.reject(createHostError("forwarding")));
  await assert.rejects(probeExternalEtcd(brokenHost, { endpoints, caFile: "/ca" }), { kind: "forwarding" });
});
