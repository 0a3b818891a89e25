import assert from "node:assert/strict";
import { test } from "node:test";
import { createHostFile } from "../../../lib/config/node.ts";
import { getManifestPath, getPkiPath, KUBELET_CONFIG } from "../../../lib/config/paths.ts";
import { ETCD_MANIFEST, HEALTH_FILE, listDesiredFiles } from "../../../lib/policy/desired-files.ts";
import { validateNoDowngrade } from "../../../lib/policy/downgrade.ts";
import { diffNode, listUpdatedFiles } from "../../../lib/policy/node-diff.ts";
import { listNamedComponents } from "../../../lib/policy/restarts.ts";
import {
  CONTROL_PLANES,
  createHostState,
  createStep,
  EMPTY_HOST_STATE,
  expireCertificate,
  issueFiles,
  WORKER,
  writeFiles,
} from "./reconcile-fixtures.js";

const step = createStep();
const hostState = await createHostState(step);
const workerStep = createStep({ node: WORKER });
const workerState = await createHostState(workerStep);
const QUOTA = { etcd: { local: { extraArgs: { "quota-backend-bytes": "8589934592" } } } };
const NO_DISRUPTION = { restarts: [], willDrain: false };

const getDisruption = ({ restartTargets, willDrain }) => ({ restarts: listNamedComponents(restartTargets), willDrain });
const diffControlPlane = (input) => diffNode({ step, appliedStep: step, hostState, ...input });
const diffWorker = (input) => diffNode({ step: workerStep, appliedStep: workerStep, hostState: workerState, ...input });
const editFile = (state, path, edit, options) =>
  writeFiles(state, [createHostFile(path, edit(state.files[path]))], options);

test("an unchanged healthy host has no change and no reason", () => {
  for (const diff of [diffControlPlane(), diffWorker(), diffControlPlane({ hostState: undefined })]) {
    assert.deepEqual([diff.changes, diff.removedPaths, diff.reconcileReasons], [[], [], []]);
    assert.deepEqual(getDisruption(diff), NO_DISRUPTION);
  }
});

test("a format 1 host gets the new scripts and health file with no restart and no drain", () => {
  const format1State = editFile(hostState, HEALTH_FILE, (content) => content.replace(/^haproxy .*\n/m, ""));
  const diff = diffControlPlane({ hostState: { ...format1State, areScriptsCurrent: false } });
  assert.deepEqual(diff.reconcileReasons, [
    `${HEALTH_FILE} is not up to date on the host`,
    "the library's scripts on the host are outdated",
  ]);
  assert.deepEqual([...diff.restartTargets], []);
  assert.equal(diff.willDrain, false);
});

test("certificates that the host has renewed are no change", async () => {
  const diff = diffControlPlane({ hostState: writeFiles(hostState, await issueFiles(step)) });
  assert.deepEqual([diff.reconcileReasons, getDisruption(diff)], [[], NO_DISRUPTION]);
});

test("a new, wiped or uninitialized host joins", () => {
  assert.deepEqual(diffNode({ step }), { kind: "join", reconcileReasons: [] });
  assert.deepEqual(diffNode({ step, hostState: EMPTY_HOST_STATE }), { kind: "join", reconcileReasons: [] });
  assert.deepEqual(diffControlPlane({ hostState: EMPTY_HOST_STATE }).reconcileReasons, ["the host has been wiped"]);
  assert.deepEqual(diffControlPlane({ hostState: { ...hostState, isInitialized: false, isDirty: true } }), {
    kind: "join",
    reconcileReasons: ["an earlier step did not finish"],
  });
});

test("an edit has the same effect whether it is compared with state, the host, or both", () => {
  const cases = [
    [{ scheduler: { extraArgs: { v: "4" } } }, { restarts: ["kube-scheduler"], willDrain: false }],
    [{ apiServer: { certSANs: ["api.example"] } }, { restarts: ["kube-apiserver"], willDrain: false }],
    [QUOTA, { restarts: ["etcd", "kube-apiserver"], willDrain: false }],
    [{ kubelet: { maxPods: 50 } }, { restarts: ["kubelet"], willDrain: true }],
  ];
  for (const [settings, expected] of cases) {
    for (const input of [{}, { hostState: undefined }, { appliedStep: undefined }])
      assert.deepEqual(getDisruption(diffControlPlane({ step: createStep({ settings }), ...input })), expected);
  }
});

test("a new API port restarts the readers of the kubeconfigs", () => {
  const diff = diffControlPlane({ step: createStep({ node: { ...CONTROL_PLANES[0], bindPort: 7000 } }) });
  assert.ok(diff.restartTargets.has("kube-scheduler"));
});

test("a host that is ahead of state is a reason to run", async () => {
  const files = [{ path: "/etc/example", content: "x" }];
  const newerStep = createStep({ settings: { scheduler: { extraArgs: { v: "4" } }, files } });
  const diff = diffControlPlane({ hostState: await createHostState(newerStep) });
  assert.deepEqual(diff.reconcileReasons, [
    `${getManifestPath("kube-scheduler")} is not up to date on the host`,
    "/etc/example is not up to date on the host",
  ]);
  assert.deepEqual(diff.removedPaths, ["/etc/example"]);
  assert.deepEqual(getDisruption(diff).restarts, ["kube-scheduler"]);
});

test("drift is repaired, and a manifest's formatting needs no restart", () => {
  const diffEdited = (path) =>
    diffControlPlane({ hostState: editFile(hostState, path, (text) => `${text}# x\n`, { isRecorded: false }) });
  assert.deepEqual(diffEdited(KUBELET_CONFIG).reconcileReasons, [`${KUBELET_CONFIG} was edited on the host`]);
  assert.deepEqual(getDisruption(diffEdited(KUBELET_CONFIG)), { restarts: ["kubelet"], willDrain: true });
  assert.equal(diffEdited(ETCD_MANIFEST).changes[0].isDrifted, true);
  assert.deepEqual(getDisruption(diffEdited(ETCD_MANIFEST)), NO_DISRUPTION);
  assert.deepEqual(getDisruption(diffEdited(getPkiPath("apiserver.key"))).restarts, ["kube-apiserver"]);
});

test("the previous content of a secret file is marked, with or without state", () => {
  const editedState = editFile(hostState, getPkiPath("encryption.yaml"), (content) => `${content}# x\n`);
  for (const appliedStep of [step, undefined])
    assert.equal(diffControlPlane({ hostState: editedState, appliedStep }).changes[0].wasSecret, true);
});

test("etcd keeps its bootstrap flags until it restarts, except those that initialize a single member", async () => {
  const getFlags = (step, state) =>
    listUpdatedFiles(step, state)
      .find(({ path }) => path === ETCD_MANIFEST)
      .content.match(/--initial-cluster-state=\w+/g);
  assert.deepEqual(getFlags(step, hostState), ["--initial-cluster-state=new"]);
  assert.deepEqual(getFlags(createStep({ settings: QUOTA }), hostState), ["--initial-cluster-state=existing"]);
  const loneState = await createHostState(step, {}, { initialCluster: "cp1=https://192.0.2.11:2380", state: "new" });
  assert.deepEqual(getFlags(step, loneState), ["--initial-cluster-state=existing"]);
});

test("an expired certificate is reissued and restarts its readers", async () => {
  const diff = diffControlPlane({ hostState: await expireCertificate(hostState, step, getPkiPath("apiserver.crt")) });
  assert.deepEqual(diff.reconcileReasons, ["new certificates (expired): apiserver.crt"]);
  assert.equal(diff.hasExpiredCertificate, true);
  assert.deepEqual(getDisruption(diff), { restarts: ["kube-apiserver"], willDrain: false });
});

test("a missing Node is a reason, and restarts the kubelet and the load balancer", () => {
  const diff = diffWorker({ isNodeMissing: true });
  assert.deepEqual(diff.reconcileReasons, ["its Node object is missing"]);
  assert.deepEqual(getDisruption(diff), { restarts: ["haproxy", "kubelet"], willDrain: false });
});

test("the load balancer has a health check on nodes that run it", () => {
  const getHealthFile = (step) => listDesiredFiles(step).find(({ path }) => path === HEALTH_FILE).content;
  const kubeletLine = "kubelet http://127.0.0.1:10248/healthz\n";
  assert.equal(getHealthFile(workerStep), `${kubeletLine}haproxy tcp://127.0.0.1:7443\n`);
  assert.equal(
    getHealthFile(createStep({ node: WORKER, settings: { controlPlaneEndpoint: "api.example" } })),
    kubeletLine,
  );
});

test("a missing kubelet certificate restarts the kubelet", () => {
  const diff = diffWorker({ hostState: { ...workerState, kubeletClientCert: undefined } });
  assert.deepEqual(getDisruption(diff), { restarts: ["kubelet"], willDrain: false });
});

test("a maintenance that the host has ever completed does not run again", () => {
  const diffMaintenance = (id) =>
    diffWorker({
      step: createStep({ node: WORKER, rollout: { maintenance: { id } } }),
      hostState: { ...workerState, completedMaintenanceIds: ["first", "second"] },
    });
  assert.deepEqual([diffMaintenance("first").willMaintain, diffMaintenance("first").willDrain], [false, false]);
  assert.deepEqual([diffMaintenance("third").willMaintain, diffMaintenance("third").willDrain], [true, true]);
});

test("an adoption drains only for another kubelet version", () => {
  const diffAdoption = (kubeletVersion) =>
    diffNode({
      step: createStep({ node: WORKER, runOptions: { isAdopting: true } }),
      hostState: { ...EMPTY_HOST_STATE, kubeletClientCert: workerState.kubeletClientCert, kubeletVersion },
    });
  assert.deepEqual(getDisruption(diffAdoption("1.34.3")), { restarts: ["haproxy", "kubelet"], willDrain: false });
  assert.equal(diffAdoption("1.34.1").willDrain, true);
});

test("a restore, its rollback and a rejoin restart the control plane without a drain", () => {
  const settings = { kubelet: { maxPods: 50 } };
  const inputs = [
    { step: createStep({ settings, runOptions: { restore: { id: "r 1" } } }) },
    {
      step: createStep({ settings, runOptions: { shouldRollBackRestore: true } }),
      hostState: { ...hostState, isRestorePending: true },
    },
    { step: createStep({ settings }), hostState: { ...hostState, hasEtcdData: false } },
  ];
  const restarts = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet"];
  for (const input of inputs) assert.deepEqual(getDisruption(diffControlPlane(input)), { restarts, willDrain: false });
});

test("a downgrade across a minor from the host's versions is rejected", () => {
  const createVersionStep = (kubernetesVersion, node) => createStep({ node, settings: { kubernetesVersion } });
  assert.equal(validateNoDowngrade(hostState, createVersionStep("1.34.1")), undefined);
  assert.match(validateNoDowngrade(hostState, createVersionStep("1.33.5")), /kube-apiserver 1\.34\.3, and 1\.33\.5/);
  assert.match(validateNoDowngrade(workerState, createVersionStep("1.33.5", WORKER)), /kubelet 1\.34\.3/);
  const olderEtcdStep = createStep({ settings: { etcd: { local: { imageTag: "3.5.26-0" } } } });
  assert.match(validateNoDowngrade(hostState, olderEtcdStep), /etcd 3\.6\.\d+, and 3\.5\.26/);
  assert.equal(validateNoDowngrade({ ...EMPTY_HOST_STATE, kubeletVersion: "1.36.0" }, workerStep), undefined);
});
