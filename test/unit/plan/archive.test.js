import assert from "node:assert/strict";
import { test } from "node:test";
import { findBindingGroup } from "../../../lib/pki/user-groups.ts";
import { ResourcePlan } from "../../../lib/plan/resources.ts";
import { validateRestoreImage } from "../../../lib/policy/restore.ts";
import { decodeArchiveMetadata } from "../../../lib/state/archive.ts";
import { decodeStep, encodeStep } from "../../../lib/state/command-inputs.ts";
import { createEmptyCluster } from "../../../lib/state/stored-cluster.ts";
import {
  applyPlan,
  ARGS,
  CLUSTER_ID,
  createHostFacts,
  findNodePlan,
  formatErrors,
  observeCluster,
  overrideFacts,
  planRun,
} from "./helpers.js";

const s3 = { bucket: "bucket", prefix: "/prod/", accessKeyId: "id", secretAccessKey: "s3-secret" };
const SETTINGS = { backup: { recipients: ["age1recipient"], s3 }, users: { ann: { clusterRole: "view" } } };
const restore = { id: "outage", from: "s3://bucket/prod/latest", identity: "the-identity" };
const LOCATION = "s3://bucket/prod/20270101T000000Z-cluster-1.tar.age";
const CONTROL_PLANE_NAMES = Object.keys(ARGS.controlPlanes);

const created = await planRun(SETTINGS);
const stored = applyPlan(created);
const healthyHosts = await observeCluster(stored);

const findBackupFile = (plan, nodeName, name) =>
  findNodePlan(plan, nodeName).reconcileStep.step.files.find(({ path }) => path.endsWith(`/backup/${name}`));
const TEXTS = {
  manifest: findBackupFile(created, "cp1", "manifest.json").content,
  keys: findBackupFile(created, "cp1", "keys.json").content,
};

/** Plans a restore of the archive that the hosts of `created` write. */
function planRestore(settings, cluster = createEmptyCluster("new"), { summary, onRequest, ...options } = {}) {
  const inspectArchive = async (request) => ({
    location: onRequest?.(request) ?? LOCATION,
    createdAt: "2027-01-01T00:00:00Z",
    texts: TEXTS,
    fileKey: "the-file-key",
    summary: {
      ...{ sha256: "digest", hasValidTrailer: true, peerAddresses: [], caCertificates: [], encryptedSamples: [] },
      nodeNames: ["cp1", "cp9", "w1", "w2"],
      ...summary,
    },
  });
  return planRun({ ...SETTINGS, restore, ...settings }, cluster, { inspectArchive, ...options });
}

const listKeys = ({ input }) => new Set(input.keyring.map(({ name, version, key }) => `${name} ${version} ${key.key}`));

test("backups are scheduled by default, and only recipients or a command add files and a step", async () => {
  const listBackupPaths = (plan) =>
    plan.controlPlanes[0].reconcileStep.step.files.map(({ path }) => path).filter((path) => path.includes("backup"));
  const [byDefault, disabled] = [await planRun({}, stored), await planRun({ backup: { schedule: false } }, stored)];
  assert.match(listBackupPaths(byDefault).join(), /^[^,]*backup.service,[^,]*backup.timer$/);
  assert.deepEqual([byDefault.backupStep, listBackupPaths(disabled)], [undefined, []]);
  assert.ok(["keys.json", "s3.env"].every((name) => findBackupFile(created, "cp2", name).isSecret));
  assert.match(findBackupFile(created, "cp2", "s3.env").content, /^S3_DIRECTORY="bucket\/prod\/"$/m);
  assert.equal(findBackupFile(created, "w1", "keys.json"), undefined);
});

test("a rotation takes a backup, and hosts archive the new keys before any of them uses one", async () => {
  assert.equal((await planRun(SETTINGS, stored)).backupStep.willRun, false);
  const plan = await planRun({ ...SETTINGS, rotate: { encryption: 1 } }, stored);
  assert.equal(plan.backupStep.willRun, true);
  const keys = plan.controlPlanes[0].trustStep.step.files.find(({ path }) => path.endsWith("keys.json")).content;
  assert.equal(JSON.parse(keys).filter(({ name }) => name === "encryption").length, 2);
});

test("a new stack takes the archive's ID, keys and users, and keeps a surviving worker", async () => {
  const plan = await planRestore({}, undefined, { observations: { w1: healthyHosts.w1 } });
  assert.deepEqual([formatErrors(plan), plan.input.stored.id], ["", CLUSTER_ID]);
  assert.deepEqual(listKeys(plan), listKeys(created));
  const getGroup = ({ stash }) => findBindingGroup(stash.clientCertificates.ann.cert);
  assert.equal(getGroup(plan), getGroup(created));
  assert.match(
    plan.warnings[0],
    /from s3:\S+cluster-1.tar.age: cluster kubernetes \(cluster-1\) as of 2027.*1\.33\.4$/,
  );
  assert.match(plan.warnings[1], /does not list cp9\./);
  assert.deepEqual(plan.clusterStep.step.runOptions.restoreCleanup.staleNodes, [
    { name: "cp9", isReplaced: false },
    { name: "w2", isReplaced: true },
  ]);
  const { willDrain, restartTargets } = findNodePlan(plan, "w1").diff;
  assert.deepEqual([willDrain, [...restartTargets]], [false, ["kubelet"]]);
});

test("state never has the identity, and has the file key only in secret input", async () => {
  const plan = await planRestore();
  assert.ok(
    !JSON.stringify(new ResourcePlan(plan).resources.map(({ step, value }) => step ?? value)).includes(
      restore.identity,
    ),
  );
  const inputs = encodeStep("stage-restore", plan.controlPlanes[0].stageRestoreStep.step);
  assert.doesNotMatch(JSON.stringify(inputs.environment), /the-file-key|s3-secret/);
  assert.equal(decodeStep("stage-restore", inputs).runOptions.restoreAccess.fileKey, "the-file-key");
  const completed = await planRun({ ...SETTINGS, restore: { ...restore, identity: undefined } }, applyPlan(plan));
  assert.deepEqual(
    new ResourcePlan(completed).resources.filter(({ willRun }) => willRun),
    [],
  );
  await assert.rejects(planRestore({ restore: { ...restore, identity: undefined } }), /Set restore.identity/);
});

test("a new stack with a rotated program signs with new keys, and accepts the archive's", async () => {
  const { errors, input, clusterStep } = await planRestore({ rotate: { all: 1 } });
  assert.deepEqual(
    [errors, input.keyVersions.ca, clusterStep.step.runOptions.shouldRewriteSecrets],
    [[], ["1", "0"], true],
  );
});

test("a first run that stored only some keys gets the others from the archive", async () => {
  const partial = { ...createEmptyCluster(CLUSTER_ID), keyring: stored.keyring.slice(0, 2) };
  assert.deepEqual(listKeys(await planRestore({}, partial)), listKeys(created));
});

test("another cluster needs force, and then takes only the archive's encryption keys", async () => {
  const other = applyPlan(await planRun({}, createEmptyCluster("other")));
  assert.match(formatErrors(await planRestore({}, other)), /the archive is of cluster cluster-1, expected other/);
  const { errors, input } = await planRestore({ restore: { ...restore, force: true } }, other);
  assert.deepEqual([errors, input.stored.id, input.keyVersions.ca], [[], "other", ["0"]]);
  assert.match(input.keyVersions.encryption.join(), /^0,recovered\w+$/);
});

test("settings and versions that do not fit the archive are rejected", async () => {
  for (const [settings, pattern, summary] of [
    [{ networking: { serviceSubnet: "10.32.0.0/16" } }, /serviceSubnet: it is 10.96.0.0\/12 in the archive/],
    [{ kubernetesVersion: "1.32.9" }, /from Kubernetes 1.33.4, which is newer/],
    [{ kubernetesVersion: "1.35.0" }, /1.35.0 may not read its objects/],
    [
      { etcd: { local: { imageTag: "3.7.0-0" } } },
      /reads only that of the previous minor/,
      { clusterVersion: "3.5.0" },
    ],
  ])
    assert.match(formatErrors(await planRestore(settings, undefined, { summary })), pattern);
  const images = ["3.6.4-0", "3.6.5-0", "3.5.21-0"].map((tag) => `registry.k8s.io/etcd:${tag}`);
  assert.deepEqual(
    images.map((image) => validateRestoreImage(image).length),
    [1, 0, 0],
  );
});

test("an archive of a newer format, or with invalid keys, is rejected without quoting them", () => {
  assert.throws(
    () => decodeArchiveMetadata({ ...TEXTS, manifest: '{"format":2}' }, "a"),
    /needs a newer pulumi-kubeadm/,
  );
  assert.throws(() => decodeArchiveMetadata({ ...TEXTS, keys: "[private" }, "a"), {
    message: "a: its keys.json is not valid at (root). Use another archive.",
  });
});

/** The state and hosts after `plan` has stored its Stash, and has replaced the data of cp2 only. */
function interruptRestore(plan, observations) {
  const restoreId = plan.controlPlanes[0].reconcileStep.step.runOptions.restore.id;
  const state = { ...stored, stash: applyPlan(plan).stash };
  return { state, observations: overrideFacts(observations, { restoreId, isRestorePending: true }, ["cp2"]) };
}

test("once one member has an archive's data, latest stays that archive, and other data is rejected", async () => {
  const { state, observations } = interruptRestore(await planRestore({}, stored), healthyHosts);
  const onRequest = ({ from }) => assert.equal(from, LOCATION);
  assert.equal(formatErrors(await planRestore({}, state, { observations, onRequest })), "");
  const changed = await planRestore({}, state, { observations, summary: { sha256: "other" } });
  assert.match(formatErrors(changed), /some members already have other data for this restore/);
});

test("a member is a source only with data and without a quorum, and is exported anew until a member has its data", async () => {
  const planFrom = (name, observations, state = stored) =>
    planRun({ ...SETTINGS, restore: { id: "quorum", from: `member://${name}` } }, state, { observations });
  const survivors = {
    ...overrideFacts(healthyHosts, { etcd: undefined }, CONTROL_PLANE_NAMES),
    cp3: { facts: createHostFacts(ARGS.controlPlanes.cp3.address) },
  };
  assert.match(formatErrors(await planFrom("cp1", healthyHosts)), /etcd has a quorum/);
  assert.match(formatErrors(await planFrom("cp3", survivors)), /cp3 has no etcd data/);
  assert.match(formatErrors(await planFrom("w1", survivors)), /w1 is not one of cp1, cp2, cp3/);
  assert.match(
    formatErrors(await planFrom("cp1", overrideFacts(survivors, { isSuperseded: true }, ["cp1"]))),
    /outdated/,
  );
  const plan = await planFrom("cp1", survivors);
  assert.equal(formatErrors(plan), "");
  const stagingSteps = new ResourcePlan(plan).resources.filter(({ suffix }) => suffix === "restore");
  assert.equal(stagingSteps[0].step.spec.name, "cp1");
  assert.deepEqual(
    stagingSteps.map(({ dependsOn }) => dependsOn.includes(stagingSteps[0])),
    [false, true, true],
  );
  const getExportId = ({ controlPlanes }) =>
    controlPlanes[0].stageRestoreStep.step.runOptions.restoreAccess.member.exportId;
  const { state, observations } = interruptRestore(plan, survivors);
  assert.notEqual(getExportId(await planFrom("cp1", survivors, state)), getExportId(plan));
  assert.equal(getExportId(await planFrom("cp1", observations, state)), getExportId(plan));
});

test("members are defragmented if that frees much and all are healthy, which can clear a NOSPACE alarm", async () => {
  const { members } = healthyHosts.cp1.facts.etcd;
  const planUpkeep = async (sizeMiB, inUseMiB, fields) => {
    const etcd = { members, databaseSizeBytes: sizeMiB * 2 ** 20, databaseInUseBytes: inUseMiB * 2 ** 20, ...fields };
    const observations = overrideFacts(healthyHosts, { etcd }, CONTROL_PLANE_NAMES);
    const { clusterStep, warnings } = await planRun(SETTINGS, stored, { observations });
    const { fragmentedAddresses = [], shouldClearNoSpaceAlarm = false } = clusterStep.step.runOptions;
    return [clusterStep.willRun, fragmentedAddresses.length, shouldClearNoSpaceAlarm, warnings.length];
  };
  assert.deepEqual(await planUpkeep(90, 10), [false, 0, false, 0]);
  assert.deepEqual(await planUpkeep(1000, 600), [false, 0, false, 0]);
  assert.deepEqual(await planUpkeep(1800, 1790), [false, 0, false, 1]);
  assert.deepEqual(await planUpkeep(1000, 400), [true, 3, false, 3]);
  assert.deepEqual(await planUpkeep(2048, 1500, { hasNoSpaceAlarm: true }), [true, 3, true, 4]);
  const degraded = members.with(2, { ...members[2], isHealthy: false });
  assert.deepEqual(await planUpkeep(1000, 400, { members: degraded }), [false, 0, false, 0]);
});
