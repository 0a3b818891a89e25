// How what is read from the hosts changes a plan.
import assert from "node:assert/strict";
import { test } from "node:test";
import { describeNodePlan } from "../../../lib/plan/summary.ts";
import {
  applyPlan,
  ARGS,
  createAppliedState,
  createHostFacts,
  declareNodes,
  findNodePlan,
  formatErrors,
  listReconciledNodes,
  observeCluster,
  overrideFacts,
  planRun,
  SINGLE_NODE,
} from "./helpers.js";

const UNREACHABLE = { unreachableReason: "no answer" };
const CONTROL_PLANE_NAMES = Object.keys(ARGS.controlPlanes);
const stored = await createAppliedState();
const healthyHosts = await observeCluster(stored);

const planWith = (observations, settings) => planRun(settings, stored, { observations });
const describeNode = (plan, name) => describeNodePlan(findNodePlan(plan, name));

test("healthy hosts run no step", async () => {
  const plan = await planWith(healthyHosts);
  assert.deepEqual([plan.errors, plan.warnings, listReconciledNodes(plan)], [[], [], []]);
  assert.deepEqual([plan.clusterStep.willRun, plan.readyStep.willRun], [false, false]);
});

test("an older checkpoint does not permit a downgrade from the hosts' versions", async () => {
  for (const kubernetesVersion of ["1.34.3", "1.33.9"]) {
    const observations = await observeCluster(applyPlan(await planRun({ kubernetesVersion }, stored)));
    const errors = formatErrors(await planWith(observations));
    assert.match(errors, new RegExp(`^w1: it runs ${kubernetesVersion}, .* the state is older than the host`, "m"));
    assert.equal(/kubernetesVersion: 1.33.4 is a downgrade from 1.34.3/.test(errors), kubernetesVersion === "1.34.3");
    const recovery = await planWith(observations, { kubernetesVersion });
    assert.equal(formatErrors(recovery), "");
    assert.deepEqual(
      [...recovery.controlPlanes, ...recovery.workers].flatMap(({ diff }) => [...diff.restartTargets]),
      [],
    );
  }
});

test("a checkpoint that is two minors behind the hosts does not count as a skipped minor", async () => {
  const settings = { ...SINGLE_NODE, kubernetesVersion: "1.35.0" };
  const older = await createAppliedState(SINGLE_NODE);
  const observations = await observeCluster(applyPlan(await planRun(settings, older)));
  assert.equal(formatErrors(await planRun(settings, older, { observations })), "");
});

test("a worker whose patch upgrade failed may go back, and none may go back a minor", async () => {
  const planWithKubelet = (kubeletVersion) =>
    planWith(overrideFacts(healthyHosts, { kubeletVersion, isDirty: true }, ["w1"]));
  assert.equal(formatErrors(await planWithKubelet("1.33.9")), "");
  assert.match(formatErrors(await planWithKubelet("1.34.3")), /^w1: its kubelet is 1.34.3, and cannot go back/);
});

test("a node that is added again deletes the claims of its earlier removal, and a node in state deletes none", async () => {
  const getStaleClaimIds = (plan) => findNodePlan(plan, "w2").prepareStep.step.runOptions.staleClaimIds;
  const withoutWorker = applyPlan(await planRun({ workers: declareNodes("w", 20, 1) }, stored));
  assert.deepEqual(getStaleClaimIds(await planRun({}, withoutWorker, { observations: healthyHosts })), ["claim-w2"]);
  assert.equal(getStaleClaimIds(await planWith(healthyHosts, { kubernetesVersion: "1.33.9" })), undefined);
});

test("a host that lost its claim is prepared again, and a wiped host also joins again", async () => {
  const plan = await planWith({
    ...overrideFacts(healthyHosts, { claims: [] }, ["w1"]),
    w2: { facts: createHostFacts("192.0.2.22") },
  });
  assert.deepEqual(
    plan.workers.map(({ prepareStep }) => prepareStep.willRun),
    [true, true],
  );
  assert.deepEqual(describeNode(plan, "w2"), ["w2 will join the cluster", "  the host has been wiped"]);
});

test("a NOSPACE alarm is reported, and cleared by a larger quota", async () => {
  const etcd = { ...healthyHosts.cp1.facts.etcd, hasNoSpaceAlarm: true, databaseSizeBytes: 2 ** 31 - 4096 };
  const observations = overrideFacts(healthyHosts, { etcd }, CONTROL_PLANE_NAMES);
  const unchanged = await planWith(observations);
  assert.match(unchanged.warnings.join(), /NOSPACE alarm and refuses writes.*Raise quota-backend-bytes/);
  assert.deepEqual([unchanged.clusterStep.willRun, unchanged.isAlarmKept], [false, true]);
  const raised = await planWith(observations, {
    etcd: { local: { extraArgs: { "quota-backend-bytes": String(2 ** 32) } } },
  });
  assert.deepEqual([raised.errors, raised.clusterStep.step.runOptions.shouldClearNoSpaceAlarm], [[], true]);
  assert.equal(describeNode(raised, "cp1")[0], "cp1 will restart etcd, kube-apiserver");
  const edited = await planWith(observations, { apiServer: { extraArgs: { v: "2" } } });
  assert.match(edited.errors[0].message, /kube-apiserver.yaml would change while etcd has a NOSPACE alarm/);
});

test("a NOSPACE alarm is cleared with unchanged settings once the database has shrunk", async () => {
  const etcd = { ...healthyHosts.cp1.facts.etcd, hasNoSpaceAlarm: true };
  const { clusterStep } = await planWith(overrideFacts(healthyHosts, { etcd }, CONTROL_PLANE_NAMES));
  assert.deepEqual([clusterStep.willRun, clusterStep.step.runOptions.shouldClearNoSpaceAlarm], [true, true]);
});

test("a deleted Node object reruns its node's step, and the preview says so", async () => {
  const registeredNodes = healthyHosts.cp1.registeredNodes.filter(({ name }) => name !== "w1");
  const plan = await planWith({ ...healthyHosts, cp1: { ...healthyHosts.cp1, registeredNodes } });
  assert.deepEqual(listReconciledNodes(plan), ["w1"]);
  assert.deepEqual(describeNode(plan, "w1"), ["w1 will restart haproxy, kubelet", "  its Node object is missing"]);
});

test("the preview names the kubelet restart that a missing kubelet certificate causes", async () => {
  const plan = await planWith(overrideFacts(healthyHosts, { kubeletClientCert: undefined }, ["w1"]));
  assert.deepEqual(describeNode(plan, "w1"), [
    "w1 will restart kubelet",
    "  the kubelet gets a new certificate (missing)",
  ]);
});

test("outdated scripts rerun every node's step, and restart nothing", async () => {
  const plan = await planWith(overrideFacts(healthyHosts, { areScriptsCurrent: false }));
  for (const name of stored.nodes.keys())
    assert.deepEqual(describeNode(plan, name), [
      `${name} will restart nothing`,
      "  the library's scripts on the host are outdated",
    ]);
});

test("a preview rejects an upgrade that up would reject for an unreachable worker", async () => {
  const observations = { ...healthyHosts, w1: UNREACHABLE };
  for (const isPreview of [true, false]) {
    const plan = await planRun({ kubernetesVersion: "1.34.3" }, stored, { observations, isPreview });
    assert.match(
      formatErrors(plan),
      /^w1 \(192.0.2.21\): no answer. Bring it back, set `paused` on it, or remove it.$/,
    );
    assert.equal(formatErrors(await planRun({}, stored, { observations, isPreview })), "");
  }
});

test("only a preview tolerates an unreachable new machine, or having no route to any host", async () => {
  const cases = [
    [{ workers: declareNodes("w", 20, 3) }, { ...healthyHosts, w3: UNREACHABLE }, /^w3 /],
    [{}, Object.fromEntries(stored.nodes.keys().map((name) => [name, UNREACHABLE])), /^cp1 /],
  ];
  for (const [settings, observations, pattern] of cases) {
    assert.equal(formatErrors(await planRun(settings, stored, { observations })), "");
    assert.match(formatErrors(await planRun(settings, stored, { observations, isPreview: false })), pattern);
  }
});

test("every host whose read fails is reported", async () => {
  await assert.rejects(planWith({ cp1: new Error("cp1 refused"), w2: new Error("w2 refused") }), {
    message: "cp1 refused\nw2 refused",
  });
});

test("an unhealthy control plane is repaired first, then one joins, and then the others change", async () => {
  const observations = overrideFacts(healthyHosts, { unhealthyComponents: ["etcd"] }, ["cp3"]);
  const plan = await planWith(observations, { controlPlanes: declareNodes("cp", 10, 4) });
  assert.deepEqual(listReconciledNodes(plan).slice(0, 4), ["cp3", "cp4", "cp1", "cp2"]);
});

test("control planes that are all wiped never start a new etcd without a restore", async () => {
  const wipedHosts = Object.entries(ARGS.controlPlanes).map(([name, { address }]) => [
    name,
    { facts: createHostFacts(address) },
  ]);
  const plan = await planWith(Object.fromEntries(wipedHosts));
  assert.match(formatErrors(plan), /^etcd: cp1, cp2, cp3 would be rebuilt or have no data/);
});
