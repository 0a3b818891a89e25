import assert from "node:assert/strict";
import { test } from "node:test";
import { generateCa } from "../../../lib/pki/certificates.ts";
import { configureCluster } from "../../../lib/steps/configure-cluster.ts";
import { createHostError, createResponse, runClockUntil, useFakeClock } from "../clients/fakes.js";
import { ADDRESSES, createCluster, getEndpoint, getIdentity, getTarget } from "./fakes.js";

const ca = await generateCa("kubernetes", "ECDSA-P256", 86400);
useFakeClock();

const NAMES = ["cp1", "cp2"];
const RESTORE = { isRestoring: true, replacedTargets: [getTarget("cp3")] };

function runClusterStep(cluster, runOptions = {}) {
  const controlPlaneNodes = NAMES.map((name) => ({
    ...getIdentity(name),
    endpoint: getEndpoint(name),
    nodeMetadata: { labels: {}, taints: [], addresses: [ADDRESSES[name]] },
  }));
  const step = {
    spec: { clusterId: "id", controlPlaneNodes, restoreIds: ["r1"], timeoutSeconds: 5 },
    files: [{ content: "{ apiVersion: v1, kind: ConfigMap, metadata: { name: a, namespace: b } }" }],
    secrets: { controlPlaneTargets: NAMES.map(getTarget), acceptedKeys: { ca: [ca], etcdCa: [ca] } },
    runOptions,
  };
  return runClockUntil(configureCluster(step, cluster.dependencies));
}

function createRestoredCluster({ isApiReady }) {
  const cluster = createCluster();
  for (const name of NAMES) cluster.hosts[name].state.isRestorePending = true;
  if (!isApiReady) cluster.api.interceptRequest = () => createResponse(500);
  return cluster;
}

test("the cluster step recreates a deleted Node with capacity, and records the cluster ID and restores", async () => {
  const cluster = createCluster();
  cluster.api.objects.delete("/api/v1/nodes/cp2");
  await runClusterStep(cluster, { obsoleteObjects: [{ apiVersion: "v1", kind: "Node", metadata: { name: "cp3" } }] });
  assert.deepEqual(cluster.api.getNode("cp2").status.capacity, { pods: "110" });
  assert.equal(cluster.api.getNode("cp3"), undefined);
  assert.ok(cluster.api.objects.has("/api/v1/namespaces/b/configmaps/a"));
  assert.equal(cluster.etcd.values.get("/pulumi-kubeadm/cluster-id"), "id");
  assert.deepEqual(cluster.listCalls("completeRestores"), [
    ["cp1", ["r1"]],
    ["cp2", ["r1"]],
  ]);
  assert.deepEqual([cluster.listCalls("markInitialized").length, cluster.connectionCount], [2, 0]);
});

test("a NOSPACE alarm fails the step with its fix, unless the quota was raised", async () => {
  const cluster = createCluster();
  cluster.etcd.alarms = ["1", "2"].map((memberID) => ({ memberID, alarm: "NOSPACE" }));
  await assert.rejects(runClusterStep(cluster), { message: /^etcd has a NOSPACE alarm.*quota-backend-bytes/ });
  assert.deepEqual(cluster.api.writes, []);
  await runClusterStep(cluster, { shouldClearNoSpaceAlarm: true });
  assert.deepEqual(cluster.etcd.alarms, []);
});

test("only an undeclared member that never started and is not running is removed", async () => {
  const cluster = createCluster();
  cluster.etcd.members.push(...["192.0.2.8", "192.0.2.9"].map((ID) => ({ ID, peerURLs: [`https://${ID}:2380`] })));
  cluster.etcd.runningAddresses.add("192.0.2.9");
  await runClusterStep(cluster);
  assert.deepEqual(
    cluster.etcd.members.slice(2).map(({ ID }) => ID),
    [ADDRESSES.cp3, "192.0.2.9"],
  );
});

test("a restore whose API server does not become ready is rolled back", async () => {
  const cluster = createRestoredCluster({ isApiReady: false });
  await assert.rejects(runClusterStep(cluster, RESTORE), /no API server is ready\n.*previous data is back/);
  assert.deepEqual(
    cluster.calls
      .filter(({ method }) => method !== "waitForComponents")
      .map(({ name, method, args }) => `${name} ${method} ${args}`),
    [
      "cp3 setSuperseded true",
      "cp1 rollBackRestore /var/lib/etcd",
      "cp2 rollBackRestore /var/lib/etcd",
      "cp3 setSuperseded false",
    ],
  );
  assert.equal(cluster.etcd.values.size, 0);
});

test("a restore deletes the snapshot's API server addresses, and no other key", async () => {
  const cluster = createRestoredCluster({ isApiReady: true });
  for (const key of ["/registry/masterleases/192.0.2.9", "/registry/masterleases2/a"]) cluster.etcd.values.set(key, "");
  await runClusterStep(cluster, RESTORE);
  assert.deepEqual([...cluster.etcd.values.keys()], ["/registry/masterleases2/a", "/pulumi-kubeadm/cluster-id"]);
});

test("a failed rollback leaves the replaced hosts stopped", async () => {
  const cluster = createRestoredCluster({ isApiReady: false });
  cluster.hosts.cp2.methods.rollBackRestore = () => Promise.reject(createHostError("command", "cp2"));
  await assert.rejects(runClusterStep(cluster, RESTORE), /rollback to the previous data failed:\ncp2/);
  assert.deepEqual(cluster.listCalls("setSuperseded"), [["cp3", true]]);
});

test("a restore is completed before the first write, and a later failure does not roll it back", async () => {
  const cluster = createRestoredCluster({ isApiReady: true });
  cluster.hosts.cp2.methods.completeRestores = () =>
    assert.deepEqual([cluster.api.writes, cluster.etcd.values.size], [[], 0]);
  cluster.api.interceptRequest = ({ method }) => method === "PATCH" && createResponse(422, { message: "invalid" });
  await assert.rejects(runClusterStep(cluster, RESTORE), { message: "invalid" });
  assert.deepEqual([cluster.listCalls("completeRestores").length, cluster.listCalls("rollBackRestore")], [2, []]);
});

test("neither a lost connection nor a restore that is already complete is rolled back", async () => {
  for (const kind of ["connection-lost", "command"]) {
    const cluster = createRestoredCluster({ isApiReady: false });
    cluster.hosts.cp1.state.isRestorePending = kind === "connection-lost";
    cluster.hosts.cp2.methods.waitForComponents = () => Promise.reject(createHostError(kind));
    await assert.rejects(runClusterStep(cluster, RESTORE), { kind });
    assert.deepEqual([cluster.listCalls("rollBackRestore"), cluster.listCalls("setSuperseded")], [[], [["cp3", true]]]);
  }
});

test("a replaced host that may still serve the previous data stops a restore", async () => {
  const cluster = createRestoredCluster({ isApiReady: true });
  cluster.hosts.cp3.failureKind = "bastion";
  await assert.rejects(runClusterStep(cluster, RESTORE), /cp3 may still serve[^]*FORGET_HOSTS=192.0.2.3/);
  cluster.dependencies.forgottenAddresses = [ADDRESSES.cp3];
  await runClusterStep(cluster, RESTORE);
  assert.equal(cluster.listCalls("completeRestores").length, 2);
});

test("a run that is not restoring does not confirm a pending restore", async () => {
  const cluster = createRestoredCluster({ isApiReady: true });
  await assert.rejects(runClusterStep(cluster), /a restore is pending/);
  assert.deepEqual(cluster.calls, []);
});
