// The reconcile step against a scripted host, etcd and API.
import assert from "node:assert/strict";
import { mkdtempDisposableSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { HostError } from "../../../lib/host/errors.ts";
import { reconcileNode, stageRestore } from "../../../lib/steps/reconcile/index.ts";
import {
  CONTROL_PLANES,
  createHostState,
  createStep,
  createTarget,
  EMPTY_HOST_STATE,
  generateKeys,
  INITIAL_CLUSTER,
  WORKER,
} from "../policy/reconcile-fixtures.js";

const controlPlaneState = await createHostState(createStep());
const workerState = await createHostState(createStep({ node: WORKER }));
const KUBELET_EDIT = { kubelet: { maxPods: 50 } };
const SCHEDULER_EDIT = { scheduler: { extraArgs: { v: "4" } } };
const NO_ANSWER = { kind: "no-answer", reason: "connection refused" };
const OLD_ADDRESS = "192.0.2.99";

const createResponse = (body, status = 200) => ({ kind: "response", status, text: JSON.stringify(body) });

const createNode = ({ name, address }, { isReady = true, heartbeatTime = "before", bootID = "boot-0" } = {}) => ({
  metadata: { name, annotations: {} },
  spec: {},
  status: {
    addresses: [{ type: "InternalIP", address }],
    conditions: [{ type: "Ready", status: isReady ? "True" : "False", lastHeartbeatTime: heartbeatTime }],
    nodeInfo: { kubeletVersion: "v1.34.3", bootID },
  },
});

/** Records each call to the step's host in `calls`, and each API write in `writes`. */
class ScriptedCluster {
  calls = [];
  writes = [];
  alarms = [];
  forgottenAddresses = [];
  bootCount = 0;
  isLeaseRenewed = false;
  /** What the kubelet reports once the files have been applied. */
  reportedStatus = { heartbeatTime: "after" };
  interceptRequest = () => undefined;
  oldHostErrorKind;

  constructor(step, hostState) {
    Object.assign(this, { step, hostState, node: createNode(step.spec) });
  }

  listCalls = (name) => this.calls.filter(([method]) => method === name).map(([, ...args]) => args);

  respondAsEtcd({ path }) {
    const members = CONTROL_PLANES.map(({ name, address }) => ({
      ID: name,
      name,
      peerURLs: [`https://${address}:2380`],
      clientURLs: [`https://${address}:2379`],
    }));
    return createResponse(path.endsWith("member/list") ? { members } : { alarms: this.alarms });
  }

  respondAsApi({ method = "GET", path, body }) {
    const isOwnNode = path === `/api/v1/nodes/${this.step.spec.name}`;
    if (method !== "GET") {
      this.writes.push({ method, path, body });
      if (isOwnNode && method === "DELETE") this.node = undefined;
      if (isOwnNode && method === "PATCH") {
        Object.assign(this.node.metadata.annotations, body.metadata.annotations);
        Object.assign(this.node.spec, body.spec);
      }
      return createResponse({});
    }
    if (isOwnNode) return createResponse(this.node ?? {}, this.node ? 200 : 404);
    if (path.includes("/leases/")) return createResponse({ spec: { renewTime: this.isLeaseRenewed ? Date.now() : 0 } });
    const items = path.startsWith("/api/v1/nodes") ? CONTROL_PLANES.map((node) => createNode(node)) : [];
    return createResponse({ items, metadata: {} });
  }

  reportStatus() {
    const { status } = createNode(this.step.spec, { ...this.reportedStatus, bootID: `boot-${this.bootCount}` });
    this.node = { ...(this.node ?? createNode(this.step.spec)), status };
  }

  connectHost = async (target) => {
    const isOldHost = target.ssh.host === OLD_ADDRESS;
    if (isOldHost && this.oldHostErrorKind) throw new HostError(target, "cannot connect", this.oldHostErrorKind);
    let isOpen = true;
    const send = async (endpoint, request) => {
      if (!isOpen) throw new HostError(target, "the connection is closed", "connection-lost");
      const respond = () => (endpoint.port === 2379 ? this.respondAsEtcd(request) : this.respondAsApi(request));
      return this.interceptRequest(endpoint) ?? respond();
    };
    const results = {
      acquireLock: () => ({ [Symbol.asyncDispose]: async () => undefined }),
      readState: () => (isOldHost ? workerState : this.hostState),
      readFiles: () => controlPlaneState.files,
      readCapacity: () => ({ cpu: "2" }),
      canConnect: () => this.canReachApi ?? true,
      readBootId: () => `boot-${this.bootCount}`,
      applyFiles: () => this.reportStatus(),
      scheduleReboot: () => {
        this.bootCount++;
        this.reportStatus();
      },
    };
    const members = {
      ...target,
      then: undefined,
      createHttpsClient: () => ({ send }),
      [Symbol.asyncDispose]: undefined,
      [Symbol.dispose]: () => (isOpen = false),
    };
    const createMethod =
      (name) =>
      async (...args) => {
        assert.ok(isOpen, `${name} was called on a closed connection`);
        this.calls.push([name, ...args]);
        return results[name]?.();
      };
    return new Proxy(members, { get: (_, name) => (name in members ? members[name] : createMethod(name)) });
  };

  /** Runs the step on a virtual clock. */
  async runStep(testContext, run = reconcileNode) {
    const { timers } = testContext.mock;
    timers.enable({ apis: ["setTimeout", "Date"], now: Date.now() });
    const { connectHost, forgottenAddresses } = this;
    let isSettled = false;
    const result = run(this.step, { connectHost, forgottenAddresses, logProgress: () => undefined });
    void Promise.allSettled([result]).then(() => (isSettled = true));
    while ((await setImmediate(), !isSettled)) timers.tick(250);
    timers.reset();
    return result;
  }
}

test("an update restarts what changed with a rollback, and returns the earliest expiry", async (t) => {
  const cluster = new ScriptedCluster(createStep({ settings: SCHEDULER_EDIT }), controlPlaneState);
  assert.ok(Date.parse(await cluster.runStep(t)) > Date.now());
  const [[request]] = cluster.listCalls("applyFiles");
  assert.deepEqual(request.restartTargets, ["kube-scheduler"]);
  assert.equal(request.healthCheck.rollBackOnFailure, true);
  assert.match(cluster.listCalls("finishReconcile")[0][0].join(), /kubelet-.*\/kubelet/);
});

test("a failure to reach etcd or the API from a healthy host applies no file", async (t) => {
  const rejectForwarding = () => {
    throw new HostError(createTarget(CONTROL_PLANES[0]), "forwarding is forbidden", "forwarding");
  };
  const cases = [
    [rejectForwarding, /forwarding is forbidden/],
    [() => NO_ANSWER, /no etcd member answers.*connection refused/],
    [({ port }) => (port === 2379 ? undefined : NO_ANSWER), /no API server answers/],
  ];
  for (const [interceptRequest, message] of cases) {
    const cluster = new ScriptedCluster(createStep({ settings: SCHEDULER_EDIT }), controlPlaneState);
    cluster.interceptRequest = interceptRequest;
    await assert.rejects(cluster.runStep(t), message);
    assert.deepEqual(cluster.listCalls("applyFiles"), []);
  }
});

test("unknown keys and downgrades are rejected before the host is marked", async (t) => {
  const cases = [
    [{ keys: await generateKeys() }, /keys/],
    [{ settings: { kubernetesVersion: "1.33.5" } }, /downgrade/],
  ];
  for (const [options, message] of cases) {
    const cluster = new ScriptedCluster(createStep(options), controlPlaneState);
    await assert.rejects(cluster.runStep(t), message);
    assert.deepEqual(
      cluster.calls.map(([name]) => name),
      ["acquireLock", "readState"],
    );
  }
});

test("under a NOSPACE alarm a new quota is applied with no API write", async (t) => {
  const settings = { etcd: { local: { extraArgs: { "quota-backend-bytes": "8589934592" } } } };
  const cluster = new ScriptedCluster(createStep({ settings }), controlPlaneState);
  cluster.alarms = [{ memberID: "cp1", alarm: "NOSPACE" }];
  await cluster.runStep(t);
  const [[{ restartTargets, healthCheck }]] = cluster.listCalls("applyFiles");
  assert.deepEqual([restartTargets, healthCheck.pods], [["etcd", "kube-apiserver"], ["etcd"]]);
  assert.deepEqual(cluster.writes, []);
});

test("a deleted Node is registered with the host's capacity", async (t) => {
  const cluster = new ScriptedCluster(createStep({ node: WORKER }), workerState);
  cluster.node = undefined;
  await cluster.runStep(t);
  assert.deepEqual(cluster.writes.find(({ path }) => path === "/api/v1/nodes").body.status.capacity, { cpu: "2" });
  assert.deepEqual(cluster.listCalls("applyFiles")[0][0].restartTargets, ["kubelet", "haproxy"]);
  assert.equal(cluster.listCalls("releasePodAddresses").length, 1);
});

test("after a reboot the lock is taken again, and only the new connection is used", async (t) => {
  const rollout = { maintenance: { id: "kernel", command: "true", reboot: true } };
  const cluster = new ScriptedCluster(createStep({ rollout }), controlPlaneState);
  await cluster.runStep(t);
  const names = cluster.calls.map(([name]) => name);
  assert.deepEqual(names.slice(names.indexOf("scheduleReboot") + 1).slice(0, 3), [
    "readBootId",
    "acquireLock",
    "recordMaintenance",
  ]);
  assert.equal(cluster.node.spec.unschedulable, null);
});

test("a node stays cordoned until its restarted kubelet has reported", async (t) => {
  const cluster = new ScriptedCluster(createStep({ node: WORKER, settings: KUBELET_EDIT }), workerState);
  cluster.reportedStatus = { heartbeatTime: "before" };
  await assert.rejects(cluster.runStep(t), /has not reported since its kubelet restarted/);
  assert.equal(cluster.node.spec.unschedulable, true);
});

test("a node that a failed run left NotReady must become Ready", async (t) => {
  const createCluster = (isDirty) => {
    const cluster = new ScriptedCluster(createStep({ node: WORKER, settings: KUBELET_EDIT }), {
      ...workerState,
      isDirty,
    });
    cluster.node = createNode(WORKER, { isReady: false });
    cluster.reportedStatus = { heartbeatTime: "after", isReady: false };
    return cluster;
  };
  await assert.rejects(createCluster(true).runStep(t), /is not Ready/);
  await assert.doesNotReject(createCluster(false).runStep(t));
});

test("a replacement takes the Node's name only if the old machine is stopped, dead or forgotten", async (t) => {
  const oldWorker = { ...WORKER, address: OLD_ADDRESS };
  const cases = [
    [{}, true],
    [{ oldHostErrorKind: "no-answer" }, true],
    [{ oldHostErrorKind: "no-answer", isLeaseRenewed: true }, false],
    [{ oldHostErrorKind: "bastion" }, false],
    [{ oldHostErrorKind: "authentication", forgottenAddresses: [OLD_ADDRESS] }, true],
  ];
  for (const [fields, isExpectedToJoin] of cases) {
    const step = createStep({ node: WORKER, runOptions: { replacedTargets: [createTarget(oldWorker)] } });
    const cluster = Object.assign(new ScriptedCluster(step, EMPTY_HOST_STATE), { node: createNode(oldWorker) }, fields);
    if (isExpectedToJoin) await cluster.runStep(t);
    else await assert.rejects(cluster.runStep(t), /PULUMI_KUBEADM_FORGET_HOSTS=192\.0\.2\.99/);
    const isNodeDeleted = cluster.writes.some(({ method, path }) => method === "DELETE" && path.endsWith("/nodes/w1"));
    assert.equal(isNodeDeleted, isExpectedToJoin);
    assert.equal(cluster.listCalls("stopNode").length, fields.oldHostErrorKind ? 0 : 1);
  }
});

test("a replacement that cannot reach the API leaves the previous machine running", async (t) => {
  const oldWorker = { ...WORKER, address: OLD_ADDRESS, machine: OLD_ADDRESS };
  const step = createStep({ node: WORKER, runOptions: { replacedTargets: [createTarget(oldWorker)] } });
  const fields = { node: createNode(oldWorker), canReachApi: false };
  const cluster = Object.assign(new ScriptedCluster(step, EMPTY_HOST_STATE), fields);
  await assert.rejects(cluster.runStep(t), /cannot connect to any API server/);
  assert.deepEqual([cluster.listCalls("stopNode"), cluster.writes], [[], []]);
});

test("a restore is staged with nothing stopped, and then committed without marking the host", async (t) => {
  using directory = mkdtempDisposableSync(join(tmpdir(), "restore-"));
  const restore = { id: "r 1", from: join(directory.path, "snapshot.db"), requestedAtSeconds: 1 };
  writeFileSync(restore.from, "snapshot");
  const step = createStep({ runOptions: { restore, initialCluster: INITIAL_CLUSTER } });
  const listChanges = async (run, hostState) => {
    const cluster = new ScriptedCluster(step, hostState);
    await cluster.runStep(t, run);
    const changes = ["applyFiles", "stageRestore", "commitRestore", "markInitialized"];
    return cluster.calls.map(([name]) => name).filter((name) => changes.includes(name));
  };
  const stagedState = { ...controlPlaneState, isInitialized: false, stagedRestoreId: restore.id };
  assert.deepEqual(await listChanges(stageRestore, controlPlaneState), ["stageRestore"]);
  assert.deepEqual(await listChanges(stageRestore, EMPTY_HOST_STATE), ["applyFiles", "stageRestore"]);
  assert.deepEqual(await listChanges(stageRestore, stagedState), ["stageRestore"]);
  assert.deepEqual(await listChanges(stageRestore, { ...stagedState, restoreId: restore.id }), []);
  assert.deepEqual(await listChanges(reconcileNode, stagedState), ["commitRestore", "applyFiles"]);
  assert.deepEqual(await listChanges(reconcileNode, { ...stagedState, restoreId: restore.id }), ["applyFiles"]);
});

test("the staging step rolls back a pending restore that is no longer requested", async (t) => {
  const step = createStep({ runOptions: { shouldRollBackRestore: true } });
  const cluster = new ScriptedCluster(step, { ...controlPlaneState, isRestorePending: true });
  await cluster.runStep(t, stageRestore);
  assert.equal(cluster.listCalls("rollBackRestore").length, 1);
  assert.deepEqual(cluster.listCalls("applyFiles"), []);
});
