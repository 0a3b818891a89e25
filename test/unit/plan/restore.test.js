import assert from "node:assert/strict";
import { test } from "node:test";
import {
  applyPlan,
  ARGS,
  CLUSTER_ID,
  createAppliedState,
  findNodePlan,
  formatErrors,
  listReconciledNodes,
  observeCluster,
  overrideFacts,
  planRun,
} from "./helpers.js";

const restore = { id: "outage", from: "outage.db" };
const CONTROL_PLANE_NAMES = Object.keys(ARGS.controlPlanes);
const SUMMARY = {
  sha256: "digest",
  hasValidTrailer: true,
  clusterId: CLUSTER_ID,
  peerAddresses: [],
  caCertificates: [],
  encryptedSamples: [],
};
const stored = await createAppliedState();
const healthyHosts = await observeCluster(stored);
const restoring = await planRun({ restore }, stored, { observations: healthyHosts, snapshotSummary: SUMMARY });
const memberRestore = restoring.controlPlanes[0].reconcileStep.step.runOptions.restore;
/** The run stored its Stash, and then failed. */
const interruptedState = { ...stored, stash: restoring.stash };
const PENDING = { restoreId: memberRestore.id, isRestorePending: true };
const CONFIRMED = { restoreId: memberRestore.id, completedRestoreIds: [restore.id] };

test("a restore gives every member the validated file's digest, and reruns every worker", () => {
  assert.deepEqual([restoring.errors, restoring.startsTogether, memberRestore.sha256], [[], true, "digest"]);
  for (const { stageRestoreStep, reconcileStep } of restoring.controlPlanes)
    for (const { step } of [stageRestoreStep, reconcileStep]) assert.deepEqual(step.runOptions.restore, memberRestore);
  assert.deepEqual(listReconciledNodes(restoring), ["cp1", "cp2", "cp3", "w1", "w2"]);
});

test("another cluster's snapshot is rejected unless restore.force is set", async () => {
  const options = { snapshotSummary: { ...SUMMARY, clusterId: "other" } };
  assert.match(formatErrors(await planRun({ restore }, stored, options)), /the snapshot is of cluster other/);
  assert.equal(formatErrors(await planRun({ restore: { ...restore, force: true } }, stored, options)), "");
});

test("a restore is rejected together with a rotation or a paused member", async () => {
  assert.match(formatErrors(await planRun({ restore, rotate: { ca: 1 } }, stored)), /a rotation cannot be part/);
  const controlPlanes = { ...ARGS.controlPlanes, cp2: { ...ARGS.controlPlanes.cp2, paused: true } };
  assert.match(formatErrors(await planRun({ restore, controlPlanes }, stored)), /cp2 is paused/);
});

test("a finished restore is not repeated from an older checkpoint, and is recorded again", async () => {
  const hostRecords = {
    "format 2": CONFIRMED,
    "format 1": { restoreId: memberRestore.id },
    "a later restore": { restoreId: "later digest", completedRestoreIds: [restore.id, "later"] },
  };
  for (const [name, fields] of Object.entries(hostRecords)) {
    const plan = await planRun({ restore }, stored, {
      observations: overrideFacts(healthyHosts, fields, CONTROL_PLANE_NAMES),
    });
    assert.deepEqual([plan.isRestoring, plan.errors, listReconciledNodes(plan)], [false, [], []], name);
    assert.ok(applyPlan(plan).clusterStep.spec.restoreIds.includes(restore.id), name);
  }
});

test("an interrupted restore resumes with the same ID and request time", async (context) => {
  context.mock.timers.enable({ apis: ["Date"], now: Date.now() + 60_000 });
  const observations = overrideFacts(healthyHosts, PENDING, ["cp1"]);
  const plan = await planRun({ restore }, interruptedState, { observations, snapshotSummary: SUMMARY });
  assert.deepEqual(plan.controlPlanes[0].reconcileStep.step.runOptions.restore, memberRestore);
});

test("a confirmed restore finishes its remaining steps only with the members that it had", async () => {
  const observations = overrideFacts(healthyHosts, CONFIRMED, CONTROL_PLANE_NAMES);
  const { cp1, cp2 } = ARGS.controlPlanes;
  assert.equal((await planRun({ restore }, interruptedState, { observations })).isRestoring, true);
  assert.equal(
    (await planRun({ restore, controlPlanes: { cp1, cp2 } }, interruptedState, { observations })).isRestoring,
    false,
  );
});

test("an unconfirmed restore that is no longer requested is rolled back on the hosts that have it", async () => {
  const observations = overrideFacts(healthyHosts, PENDING, ["cp1", "cp3"]);
  const plan = await planRun({}, interruptedState, { observations });
  assert.deepEqual([plan.errors, listReconciledNodes(plan)], [[], ["cp1", "cp3"]]);
  assert.equal(findNodePlan(plan, "cp3").reconcileStep.step.runOptions.shouldRollBackRestore, true);
  const stagedNames = plan.controlPlanes
    .filter(({ stageRestoreStep }) => stageRestoreStep?.willRun)
    .map(({ observed }) => observed.node.name);
  assert.deepEqual(stagedNames, ["cp1", "cp3"]);
  assert.match(plan.warnings.join(), /previous data will be put back/);
  const blocked = await planRun({}, interruptedState, {
    observations: { ...observations, cp2: { unreachableReason: "no answer" } },
  });
  assert.match(formatErrors(blocked), /^cp2: an unfinished restore must be rolled back on every member/);
});

test("a restore that is confirmed on some hosts is never rolled back on the others", async () => {
  const observations = overrideFacts(overrideFacts(healthyHosts, CONFIRMED, ["cp1"]), PENDING, ["cp2", "cp3"]);
  assert.match(
    formatErrors(await planRun({}, interruptedState, { observations })),
    /"outage" is confirmed on some hosts only/,
  );
  const resumed = await planRun({ restore }, interruptedState, { observations });
  assert.deepEqual([resumed.isRestoring, resumed.errors], [true, []]);
});

test("a restore onto other machines deletes the old control planes' Nodes, and supersedes their hosts", async () => {
  const plan = await planRun({ restore, controlPlanes: { cp1: { address: "192.0.2.31" } }, workers: {} }, stored);
  const { obsoleteObjects, replacedTargets } = plan.clusterStep.step.runOptions;
  assert.equal(formatErrors(plan), "");
  assert.deepEqual(
    obsoleteObjects.map(({ kind, metadata }) => `${kind}/${metadata.name}`),
    ["Node/cp2", "Node/cp3"],
  );
  assert.deepEqual(
    replacedTargets.map(({ ssh }) => ssh.host),
    ["192.0.2.11", "192.0.2.12", "192.0.2.13"],
  );
  assert.equal(plan.readyStep.step.runOptions.hasAbsentNodes, true);
});
