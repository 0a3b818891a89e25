import assert from "node:assert/strict";
import { test } from "node:test";
import {
  applyPlan,
  ARGS,
  CLUSTER_ID,
  createAppliedState,
  createHostFacts,
  declareNodes,
  formatErrors,
  observeCluster,
  planRun,
} from "./helpers.js";

const { cp1, cp2, cp3 } = ARGS.controlPlanes;
const listInitialClusters = ({ controlPlanes }) =>
  controlPlanes.map(({ reconcileStep }) => reconcileStep.step.runOptions.initialCluster);
const UNREACHABLE = { unreachableReason: "no answer" };

test("a new cluster's members start together, and no later run initializes one", async () => {
  const all = "cp1=https://192.0.2.11:2380,cp2=https://192.0.2.12:2380,cp3=https://192.0.2.13:2380";
  assert.deepEqual(listInitialClusters(await planRun()), [all, all, all]);
  assert.deepEqual(
    listInitialClusters(await planRun({ controlPlanes: declareNodes("new", 30, 3) }, await createAppliedState())),
    [undefined, undefined, undefined],
  );
});

test("an interrupted initialization keeps its members, and a host added since joins them", async () => {
  const first = "cp1=https://192.0.2.11:2380";
  const observations = {
    cp1: { facts: createHostFacts(cp1.address, { clusterId: CLUSTER_ID, initialCluster: first }) },
  };
  assert.deepEqual(listInitialClusters(await planRun({}, undefined, { observations })), [first, undefined, undefined]);
});

test("one machine may be rebuilt in place, and two of three may not", async () => {
  const stored = await createAppliedState();
  const rebuildNode = (node) => ({ ...node, instanceId: "new" });
  assert.equal(formatErrors(await planRun({ controlPlanes: { cp1: rebuildNode(cp1), cp2, cp3 } }, stored)), "");
  assert.match(
    formatErrors(await planRun({ controlPlanes: { cp1: rebuildNode(cp1), cp2: rebuildNode(cp2), cp3 } }, stored)),
    /cp1, cp2 would be rebuilt/,
  );
});

test("machines whose successors are not known yet count as lost, and those at known new addresses do not", async () => {
  const stored = await createAppliedState();
  const unknown = { address: "[unknown]" };
  assert.match(
    formatErrors(await planRun({ controlPlanes: { cp1: unknown, cp2: unknown, cp3 } }, stored)),
    /without a quorum/,
  );
  assert.equal(formatErrors(await planRun({ controlPlanes: declareNodes("cp", 30, 3) }, stored)), "");
});

test("with a member down, another is neither removed nor restarted", async () => {
  const stored = await createAppliedState();
  const observations = { cp1: UNREACHABLE };
  assert.match(
    formatErrors(await planRun({ controlPlanes: { cp1, cp2 } }, stored, { observations })),
    /removing cp3 would lose its quorum while cp1 is down/,
  );
  assert.match(
    formatErrors(await planRun({ kubernetesVersion: "1.34.3" }, stored, { observations })),
    /restarting a member would lose its quorum/,
  );
  assert.equal(formatErrors(await planRun({ controlPlanes: { cp2, cp3 } }, stored)), "");
});

test("a restore is planned once, and never in a stack without the cluster's keys", async () => {
  const restore = { id: "a", from: "a.db" };
  assert.match(formatErrors(await planRun({ restore })), /lacks the keys/);
  const first = await planRun({ restore }, await createAppliedState());
  const later = applyPlan(await planRun({}, applyPlan(first)));
  assert.deepEqual([first.isRestoring, (await planRun({ restore }, later)).isRestoring], [true, false]);
});

test("a rotation trusts both, switches, and drops the old only after the overlap", async () => {
  const rotating = await planRun({ rotate: { all: 1 } }, await createAppliedState());
  const [{ trustStep, reconcileStep }] = rotating.controlPlanes;
  assert.deepEqual(
    [trustStep.step.spec.keyVersions.ca, reconcileStep.step.spec.keyVersions.ca],
    [
      ["0", "1"],
      ["1", "0"],
    ],
  );
  const waiting = await planRun({ rotate: { all: 1 } }, applyPlan(rotating));
  assert.deepEqual(waiting.input.keyVersions, {
    ca: ["1", "0"],
    etcdCa: ["1"],
    frontProxyCa: ["1"],
    serviceAccount: ["1", "0"],
    encryption: ["1"],
  });
  const observations = { cp1: { registeredNodes: [] } };
  const done = await planRun({ rotate: { overlap: "0s" } }, applyPlan(waiting), { observations });
  assert.deepEqual(Object.values(done.input.keyVersions).flat(), ["1", "1", "1", "1", "1"]);
  const restoring = await planRun({ restore: { id: "a", from: "a.db" } }, applyPlan(done));
  assert.deepEqual(
    [restoring.input.keyVersions.encryption, restoring.clusterStep.step.runOptions.shouldRewriteSecrets],
    [["1", "0"], true],
  );
});

test("an interrupted rotation resumes, and drops nothing while one node has not switched", async () => {
  const before = await createAppliedState();
  const rotate = { all: 1, overlap: "0s" };
  const stored = applyPlan(await planRun({ rotate }, before));
  stored.nodes.set("cp3", before.nodes.get("cp3"));
  const resumed = await planRun({ rotate }, stored);
  assert.deepEqual(
    resumed.controlPlanes.map(({ trustStep }) => !!trustStep),
    [false, false, true],
  );
  assert.deepEqual(resumed.input.keyVersions.encryption, ["1", "0"]);
});

test("a dead member that is being removed still votes while the others restart", async () => {
  const stored = await createAppliedState();
  const {
    cp1: { facts },
  } = await observeCluster(stored);
  const members = facts.etcd.members.map((member) => ({ ...member, isHealthy: member.name !== "cp3" }));
  const options = { observations: { cp1: { facts: { ...facts, etcd: { ...facts.etcd, members } } } } };
  const controlPlanes = { cp1, cp2 };
  assert.equal(formatErrors(await planRun({ controlPlanes }, stored, options)), "");
  assert.match(
    formatErrors(await planRun({ controlPlanes, kubernetesVersion: "1.34.3" }, stored, options)),
    /restarting a member would lose its quorum while cp3 is down/,
  );
});

test("a running control plane is removed only before a rotation, or once it has the new keys", async () => {
  const stored = await createAppliedState();
  const rotate = { encryption: 1 };
  const settings = { controlPlanes: { cp1, cp2 }, rotate };
  assert.match(formatErrors(await planRun(settings, stored)), /^cp3: a running control plane cannot be removed/);
  assert.equal(formatErrors(await planRun(settings, applyPlan(await planRun({ rotate }, stored)))), "");
});
