import assert from "node:assert/strict";
import { test } from "node:test";
import { getPkiPath } from "../../../lib/config/paths.ts";
import { canResumeJoin, decideEtcdAction, listBlockingMembers } from "../../../lib/policy/etcd-action.ts";
import {
  CONTROL_PLANES,
  createHostState,
  createMember,
  createStep,
  EMPTY_HOST_STATE,
  expireCertificate,
  generateKeys,
  INITIAL_CLUSTER,
  KEYS,
} from "./reconcile-fixtures.js";

const step = createStep();
const initStep = createStep({ runOptions: { initialCluster: INITIAL_CLUSTER } });
const healthyHost = await createHostState(step);
const NO_QUORUM = { kind: "no-quorum", cause: "192.0.2.11: connection refused" };
const PEERS = CONTROL_PLANES.slice(1).map((node) => createMember(node));
const createQuorum = (ownFields) => ({
  kind: "quorum",
  members: [...(ownFields ? [createMember(CONTROL_PLANES[0], ownFields)] : []), ...PEERS],
});
const decideKind = (step, hostState, etcd) => decideEtcdAction({ step, hostState, etcd }).kind;

test("an initial member with no data initializes, also after its peers have formed a quorum", () => {
  assert.equal(decideKind(initStep, EMPTY_HOST_STATE, NO_QUORUM), "init");
  assert.equal(decideKind(initStep, EMPTY_HOST_STATE, createQuorum({ isStarted: false })), "init");
  assert.equal(decideKind(initStep, EMPTY_HOST_STATE, createQuorum({})), "join");
});

test("a host that has data or was initialized never initializes a cluster", () => {
  const observations = [undefined, NO_QUORUM, createQuorum(), createQuorum({}), createQuorum({ isStarted: false })];
  for (const fields of [{ hasEtcdData: true }, { isInitialized: true }, { hasEtcdData: true, isInitialized: true }]) {
    for (const etcd of observations)
      assert.notEqual(decideKind(initStep, { ...EMPTY_HOST_STATE, ...fields }, etcd), "init");
  }
});

test("with no data and no quorum, a host that is no initial member fails with the cause", () => {
  const action = decideEtcdAction({ step, hostState: EMPTY_HOST_STATE, etcd: NO_QUORUM });
  assert.match(action.message, /cannot join \(192\.0\.2\.11: connection refused\)/);
});

test("with a quorum, a voter is updated and any other host joins", () => {
  assert.equal(decideKind(step, healthyHost, createQuorum({})), "update");
  assert.equal(decideKind(initStep, healthyHost, createQuorum({})), "update");
  assert.equal(decideKind(initStep, { ...healthyHost, isInitialized: false }, createQuorum({})), "start");
  assert.equal(decideKind(step, healthyHost, createQuorum({ isLearner: true })), "join");
  assert.equal(decideKind(step, healthyHost, createQuorum()), "join");
  assert.equal(decideKind(step, { ...healthyHost, hasEtcdData: false }, createQuorum({})), "join");
});

test("a member whose peer URL has a hostname is found by its client URL", () => {
  assert.equal(decideKind(step, healthyHost, createQuorum({ address: "cp1.example" })), "update");
});

test("no answer from etcd is not a lost quorum while the host's own health check passes", async () => {
  const action = decideEtcdAction({ step, hostState: healthyHost, etcd: NO_QUORUM });
  assert.equal(action.kind, "fail");
  assert.match(action.message, /connection refused/);
  const rotatingStep = createStep({ keys: { ...KEYS, etcdCa: [...(await generateKeys()).etcdCa, ...KEYS.etcdCa] } });
  assert.equal(decideKind(rotatingStep, healthyHost, NO_QUORUM), "fail");
  const adoptedHost = { ...healthyHost, fingerprints: new Map(), recordedFingerprints: new Map() };
  assert.equal(decideKind(createStep({ runOptions: { isAdopting: true } }), adoptedHost, NO_QUORUM), "fail");
});

test("a member starts without waiting if it is unhealthy or its certificate has expired", async () => {
  assert.equal(decideKind(step, { ...healthyHost, unhealthyComponents: ["etcd"] }, NO_QUORUM), "start");
  const expiredHost = await expireCertificate(healthyHost, step, getPkiPath("etcd/server.crt"));
  assert.equal(decideKind(step, expiredHost, NO_QUORUM), "start");
});

test("a restore needs no observation", () => {
  const runOptions = { restore: { id: "r 1" }, initialCluster: INITIAL_CLUSTER };
  const action = decideEtcdAction({ step: createStep({ runOptions }), hostState: healthyHost });
  assert.deepEqual(action, { kind: "restore", ...runOptions });
});

test("a join keeps the data of a listed voter or a started learner", () => {
  const createOwn = (fields) => createMember(CONTROL_PLANES[0], fields);
  assert.equal(canResumeJoin(createOwn({ isLearner: true }), true), true);
  assert.equal(canResumeJoin(createOwn({ isStarted: false }), true), true);
  assert.equal(canResumeJoin(createOwn({ isLearner: true, isStarted: false }), true), false);
  assert.equal(canResumeJoin(createOwn(), false), false);
  assert.equal(canResumeJoin(undefined, true), false);
});

test("a join may remove learners and obsolete voters, and no declared or foreign voter", () => {
  const members = [
    ...CONTROL_PLANES.map((node) => createMember(node)),
    createMember({ name: "departing", address: "192.0.2.14" }),
    createMember({ name: "foreign", address: "192.0.2.15" }),
    createMember({ name: "", address: "192.0.2.16" }),
    createMember({ name: "learner", address: "192.0.2.17" }, { isLearner: true }),
  ];
  const blocking = listBlockingMembers(members, createStep({ runOptions: { departingAddresses: ["192.0.2.14"] } }));
  assert.deepEqual(Object.fromEntries(blocking.map(({ member, mustBeDown }) => [member.address, mustBeDown])), {
    "192.0.2.11": true,
    "192.0.2.14": true,
    "192.0.2.16": true,
    "192.0.2.17": false,
  });
});
