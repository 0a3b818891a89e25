// Keys when state is older than the hosts, or partly deleted.
import assert from "node:assert/strict";
import { createPrivateKey } from "node:crypto";
import { test } from "node:test";
import { ENCRYPTION_CONFIG, getPkiPath, RETIRED_ENCRYPTION_KEYS } from "../../../lib/config/paths.ts";
import { describeNodePlan } from "../../../lib/plan/summary.ts";
import { listKeyIds, validateHostKeys } from "../../../lib/policy/host-keys.ts";
import {
  applyPlan,
  ARGS,
  createAppliedState,
  declareNodes,
  formatErrors,
  listReconciledNodes,
  observeCluster,
  overrideFacts,
  planRun,
  SINGLE_NODE,
} from "./helpers.js";

const KEY_STASHES = /^k-(ca|etcdCa|frontProxyCa|serviceAccount|encryption)-/;
const ROTATION = { ...SINGLE_NODE, rotate: { all: 1, overlap: "0s" } };

const listPrivateKeys = (keyring) => keyring.map(({ name, key }) => `${name} ${key.key}`).sort();
const listKeyIdsByName = (keyring) => Object.fromEntries(keyring.map(({ name, key }) => [name, listKeyIds(name, key)]));
const getSigningKeys = ({ clusterStep }) =>
  Object.fromEntries(Object.entries(clusterStep.step.secrets.acceptedKeys).map(([name, [{ key }]]) => [name, key]));

const created = await planRun(SINGLE_NODE);
const initialState = applyPlan(created);
const initialHosts = await observeCluster(initialState);
const switched = await planRun(ROTATION, initialState);
const switchedState = applyPlan(switched);
const switchedHosts = await observeCluster(switchedState);
const dropped = await planRun(ROTATION, switchedState, { observations: switchedHosts });
const droppedHosts = await observeCluster(applyPlan(dropped));
/** Every step that holds a key is deleted, and so are the key Stashes. */
const createKeylessState = (plan) => applyPlan(plan, new RegExp(`${KEY_STASHES.source}|-(node|trust|cluster|ready)$`));

test("lost key Stashes are restored from the stored steps, with no host read and no step run", async () => {
  const plan = await planRun(SINGLE_NODE, applyPlan(created, KEY_STASHES));
  assert.deepEqual(listPrivateKeys(plan.input.keyring), listPrivateKeys(initialState.keyring));
  assert.deepEqual([plan.errors, listReconciledNodes(plan)], [[], []]);
});

test("after an interrupted destroy, keys that state has lost are copied from the hosts and nothing restarts", async () => {
  const plan = await planRun(SINGLE_NODE, createKeylessState(created), { observations: initialHosts });
  assert.equal(formatErrors(plan), "");
  assert.deepEqual(listPrivateKeys(plan.input.keyring), listPrivateKeys(initialState.keyring));
  assert.equal(plan.warnings.filter((warning) => warning.includes("is copied from cp1")).length, 5);
  assert.deepEqual([...plan.controlPlanes[0].diff.restartTargets], []);
  assert.equal(plan.controlPlanes[0].reconcileStep.step.runOptions.initialCluster, undefined);
});

test("no key is generated while a host that may hold the lost one is unreachable or paused", async () => {
  const stored = createKeylessState(created);
  const paused = { ...SINGLE_NODE, controlPlanes: { cp1: { ...ARGS.controlPlanes.cp1, paused: true } } };
  const observations = { cp1: { unreachableReason: "no answer" } };
  for (const plan of [await planRun(SINGLE_NODE, stored, { observations }), await planRun(paused, stored)])
    assert.match(formatErrors(plan), /^cp1: the stack's state lacks .*ca.*encryption.*, which this host may hold/);
});

test("a lost CA whose private key on the host is missing or another one stops the run", async () => {
  const { files } = initialHosts.cp1.facts;
  for (const key of [undefined, files[getPkiPath("etcd/ca.key")]]) {
    const observations = overrideFacts(initialHosts, { files: { ...files, [getPkiPath("ca.key")]: key } });
    const plan = await planRun(SINGLE_NODE, createKeylessState(created), { observations });
    assert.match(formatErrors(plan), /it holds keys that the stack's state does not have \(\S+\/pki\/ca.crt\)/);
  }
});

test("a checkpoint from before a rotation is rejected by the plan and by the step", async () => {
  for (const settings of [SINGLE_NODE, ROTATION])
    for (const observations of [switchedHosts, droppedHosts]) {
      const plan = await planRun(settings, initialState, { observations });
      assert.match(formatErrors(plan), /^cp1 \(192.0.2.11\): it holds keys .*encryption.yaml.*adopt: true/);
      assert.match(validateHostKeys(observations.cp1.facts, plan.controlPlanes[0].reconcileStep.step), /it holds keys/);
    }
});

test("with adopt, a checkpoint from before a rotation takes the hosts' signers and keeps them", async () => {
  for (const settings of [SINGLE_NODE, ROTATION])
    for (const observations of [switchedHosts, droppedHosts]) {
      const plan = await planRun({ ...settings, adopt: true }, initialState, { observations });
      assert.equal(formatErrors(plan), "");
      assert.deepEqual(getSigningKeys(plan), getSigningKeys(switched));
      assert.equal(validateHostKeys(observations.cp1.facts, plan.controlPlanes[0].reconcileStep.step), undefined);
      assert.deepEqual(getSigningKeys(await planRun(settings, applyPlan(plan))), getSigningKeys(switched));
    }
});

test("recovering from an older checkpoint does not accept a dropped key again", async () => {
  const plan = await planRun({ ...ROTATION, adopt: true }, initialState, { observations: droppedHosts });
  assert.deepEqual(new Set(Object.values(plan.input.keyVersions).flat()), new Set(["1"]));
});

test("keys that are lost in the middle of a rotation still open old Secrets and verify old tokens", async () => {
  const plan = await planRun(ROTATION, createKeylessState(switched), { observations: switchedHosts });
  assert.equal(formatErrors(plan), "");
  const changedPaths = plan.controlPlanes[0].diff.changes.map(({ file }) => file.path);
  assert.deepEqual(
    changedPaths.filter((path) => [ENCRYPTION_CONFIG, getPkiPath("sa.pub")].includes(path)),
    [],
  );
});

test("a retired encryption key is kept on the hosts, and recovered from them", async () => {
  const oldKey = initialState.keyring.find(({ name }) => name === "encryption").key.key;
  const { secret } = JSON.parse(oldKey)[0].secretbox.keys[0];
  const { files } = droppedHosts.cp1.facts;
  assert.deepEqual(
    [files[ENCRYPTION_CONFIG].includes(secret), files[RETIRED_ENCRYPTION_KEYS].includes(secret)],
    [false, true],
  );
  const plan = await planRun(ROTATION, createKeylessState(dropped), { observations: droppedHosts });
  assert.ok(plan.input.keyring.some(({ key }) => key.key === oldKey));
  assert.deepEqual(plan.input.keyVersions.encryption, ["1"]);
});

test("the step that drops a key accepts a host that still lists it", () => {
  assert.deepEqual(Object.values(dropped.input.keyVersions).flat(), ["1", "1", "1", "1", "1"]);
  assert.equal(validateHostKeys(switchedHosts.cp1.facts, dropped.controlPlanes[0].reconcileStep.step), undefined);
});

test("a certificate file that does not parse is drift, and not an unknown key", async () => {
  const { files, fingerprints } = initialHosts.cp1.facts;
  const path = getPkiPath("ca.crt");
  const observations = overrideFacts(initialHosts, {
    files: { ...files, [path]: "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n" },
    fingerprints: new Map([...fingerprints, [path, "600:edited"]]),
  });
  const plan = await planRun(SINGLE_NODE, initialState, { observations });
  assert.equal(formatErrors(plan), "");
  assert.match(describeNodePlan(plan.controlPlanes[0]).join("\n"), /ca.crt was edited on the host/);
});

test("the old encryption key is dropped only after a cluster step has rewritten every Secret", async () => {
  const { rewrittenKeyDigest, ...format1Spec } = switchedState.clusterStep.spec;
  assert.ok(rewrittenKeyDigest);
  const cases = {
    "the cluster step failed": [{ ...switchedState, clusterStep: initialState.clusterStep }, switchedHosts],
    "format 1 did not verify the rewrite": [
      { ...switchedState, clusterStep: { ...switchedState.clusterStep, spec: format1Spec } },
      switchedHosts,
    ],
    "state does not record a restore": [switchedState, overrideFacts(switchedHosts, { completedRestoreIds: ["a"] })],
  };
  for (const [name, [stored, observations]] of Object.entries(cases)) {
    const plan = await planRun(ROTATION, stored, { observations });
    const { willRun, step } = plan.clusterStep;
    assert.deepEqual(
      [plan.input.keyVersions.encryption, willRun, step.runOptions.shouldRewriteSecrets],
      [["1", "0"], true, true],
      name,
    );
    assert.deepEqual((await planRun(ROTATION, applyPlan(plan))).input.keyVersions.encryption, ["1"], name);
  }
});

test("no version is dropped while a host still signs with it, whatever state records", async () => {
  const plan = await planRun(ROTATION, switchedState, { observations: initialHosts });
  assert.deepEqual(plan.input.keyVersions, switched.input.keyVersions);
  assert.equal(plan.controlPlanes[0].trustStep.willRun, true);
});

test("the old CA is kept while a Node that joined by token depends on it, and that Node is named", async () => {
  const { cp1 } = switchedHosts;
  const planWithNode = (node) =>
    planRun(ROTATION, switchedState, {
      observations: { cp1: { ...cp1, registeredNodes: [...cp1.registeredNodes, node] } },
    });
  const plan = await planWithNode({ name: "spot-1", createdAtMs: 0 });
  assert.deepEqual(plan.input.keyVersions.ca, ["1", "0"]);
  assert.match(plan.warnings.join("\n"), /^ca: the old version is still accepted, until .*: spot-1$/m);
  assert.deepEqual((await planWithNode({ name: "spot-2", createdAtMs: Date.now() })).input.keyVersions.ca, ["1"]);
  assert.deepEqual((await planRun(ROTATION, switchedState)).input.keyVersions.ca, ["1", "0"]);
});

test("a rotation is rejected while a control plane is paused", async () => {
  const controlPlanes = { ...ARGS.controlPlanes, cp3: { ...ARGS.controlPlanes.cp3, paused: true } };
  const plan = await planRun({ controlPlanes, rotate: { encryption: 1 } }, await createAppliedState());
  assert.match(formatErrors(plan), /^cp3: it is paused, and every control plane must take part in a rotation/);
});

test("a CA in the last third of its lifetime gives a warning", async (context) => {
  const settings = { ...SINGLE_NODE, caCertificateValidityPeriod: "9000h" };
  const stored = await createAppliedState(settings);
  context.mock.timers.enable({ apis: ["Date"], now: Date.now() + 7000 * 3600_000 });
  assert.match((await planRun(settings, stored)).warnings.join("\n"), /^ca: it expires on .* Raise rotate.ca/m);
});

test("adoption takes the running cluster's keys, and initializes nothing", async () => {
  const observations = overrideFacts(initialHosts, { clusterId: undefined, isInitialized: false });
  const plan = await planRun({ ...SINGLE_NODE, adopt: true }, undefined, { observations });
  assert.equal(formatErrors(plan), "");
  assert.deepEqual(listKeyIdsByName(plan.input.keyring), listKeyIdsByName(initialState.keyring));
  const { isAdopting, initialCluster } = plan.controlPlanes[0].reconcileStep.step.runOptions;
  assert.deepEqual([isAdopting, initialCluster], [true, undefined]);
});

test("adoption rejects a missing key, another node name, an unlisted member and another subnet", async () => {
  const settings = { ...SINGLE_NODE, adopt: true };
  const { files, etcd } = initialHosts.cp1.facts;
  const createObservations = (fields) =>
    overrideFacts(initialHosts, { clusterId: undefined, isInitialized: false, ...fields });
  await assert.rejects(
    planRun(settings, undefined, {
      observations: createObservations({ files: { ...files, [getPkiPath("sa.key")]: "" } }),
    }),
    /sa.key is missing/,
  );
  const members = [...etcd.members, { name: "cp9", address: "192.0.2.19", isHealthy: true }];
  const plan = await planRun(
    { ...settings, controlPlanes: { first: ARGS.controlPlanes.cp1 }, networking: { serviceSubnet: "10.97.0.0/16" } },
    undefined,
    { observations: { first: createObservations({ etcd: { ...etcd, members } }).cp1 } },
  );
  assert.match(formatErrors(plan), /knows this host as cp1/);
  assert.match(formatErrors(plan), /etcd has a member cp9 at 192.0.2.19/);
  assert.match(formatErrors(plan), /networking.serviceSubnet: it is 10.96.0.0\/12/);
});

test("a worker that joined by token can be listed in workers, and another cluster's worker cannot", async () => {
  const settings = { ...SINGLE_NODE, workers: declareNodes("w", 20, 1) };
  const planWorkerFrom = async (stored, fields) => {
    const { w1 } = await observeCluster(applyPlan(await planRun(settings, stored)));
    const facts = { ...w1.facts, clusterId: undefined, isInitialized: false, claims: [], listeningPorts: [10250] };
    return planRun({ ...settings, ...fields }, initialState, { observations: { ...initialHosts, w1: { facts } } });
  };
  for (const adopt of [undefined, true]) {
    const plan = await planWorkerFrom(initialState, { adopt });
    assert.deepEqual([formatErrors(plan), plan.workers[0].reconcileStep.step.runOptions.isAdopting], ["", true]);
  }
  assert.match(formatErrors(await planWorkerFrom(undefined, { adopt: true })), /Its CA is not this cluster's/);
});

test("up generates keys of the configured algorithm, and a preview, which discards them, generates no RSA key", async () => {
  const listAlgorithms = async (isPreview) => {
    const { input } = await planRun({ encryptionAlgorithm: "RSA-2048" }, undefined, { isPreview });
    const pems = input.keyring.flatMap(({ name, key }) => (name === "encryption" ? [] : key.key));
    return pems.map((pem) => createPrivateKey(pem).asymmetricKeyType);
  };
  assert.deepEqual(await listAlgorithms(false), Array(4).fill("rsa"));
  assert.deepEqual(await listAlgorithms(true), Array(4).fill("ec"));
});
