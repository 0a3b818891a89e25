// The prepare, ready, snapshot and token steps, and how they select a control plane.
import assert from "node:assert/strict";
import { mkdtempDisposableSync, readdirSync, readFileSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { connectToAnyControlPlane } from "../../../lib/steps/access.ts";
import { runStep } from "../../../lib/steps/registry.ts";
import { sleep } from "../../../lib/util/clock.ts";
import { computeDigest, computeSha256 } from "../../../lib/util/hash.ts";
import { advanceClock, createHostError, runClockUntil, useFakeClock } from "../clients/fakes.js";
import {
  CONTROL_PLANE_NAMES,
  createCluster,
  createNode,
  createPod,
  getEndpoint,
  getIdentity,
  getTarget,
} from "./fakes.js";

useFakeClock();

const controlPlaneTargets = CONTROL_PLANE_NAMES.map(getTarget);
const apiEndpoints = CONTROL_PLANE_NAMES.map(getEndpoint);

test("a slow control plane is overtaken after a second, and every other connection is closed", async () => {
  const cluster = createCluster();
  cluster.powerOff("cp2");
  {
    const use = async ({ name }) => (name === "cp1" ? sleep(5000) : name);
    using controlPlane = await runClockUntil(connectToAnyControlPlane(cluster.dependencies, controlPlaneTargets, use));
    assert.deepEqual([controlPlane.result, Date.now(), cluster.connectionCount], ["cp3", 1000, 1]);
  }
  await advanceClock(5000);
  assert.equal(cluster.connectionCount, 0);
  await assert.rejects(connectToAnyControlPlane(cluster.dependencies, [], assert.fail), /no control plane can be used/);
});

function runPrepareStep(cluster, spec) {
  const [kubelet, crictl, cniPlugins] = ["kubelet", "crictl", "cni-plugins"].map((name) => ({
    directory: `/opt/pulumi-kubeadm/${name}-1`,
  }));
  const step = {
    spec: { ...getIdentity("w1"), hostProperties: {}, downloads: [kubelet, crictl], cniPlugins, images: [], ...spec },
    files: [],
    secrets: { ssh: getTarget("w1").ssh },
    runOptions: {},
  };
  return runClockUntil(runStep("prepare", step, cluster.dependencies));
}

test("images are pulled after crictl is downloaded, and during the other downloads", async () => {
  const cluster = createCluster();
  const events = [];
  cluster.hosts.w1.methods.pullImages = () => events.push("pull");
  cluster.hosts.w1.methods.downloadBinaries = async ([{ directory }]) => {
    await sleep(directory.includes("crictl") ? 1000 : 5000);
    events.push(directory.split("/").at(-1));
  };
  assert.equal(await runPrepareStep(cluster), "claim");
  assert.deepEqual(events, ["crictl-1", "pull", "kubelet-1"]);
});

test("a host with no runtime gets a new claim, containerd, images and CNI plugins, in that order", async () => {
  const cluster = createCluster();
  cluster.dependencies.previousOutput = undefined;
  const claimId = await runPrepareStep(cluster, { hostProperties: { isRuntimeManaged: true } });
  assert.match(claimId, /^[0-9a-f]{32}$/);
  assert.equal(cluster.calls[0].args[0].claimId, claimId);
  assert.deepEqual(
    cluster.calls.map(({ method }) => method),
    ["addClaim", "downloadBinaries", "ensureRuntimeStarted", "pullImages", "installCniPlugins"],
  );
});

test("a paused node keeps its claim without a connection", async () => {
  const cluster = createCluster();
  cluster.hosts.w1.failureKind = "authentication";
  assert.equal(await runPrepareStep(cluster, { isPaused: true }), "claim");
});

test("the ready step names a node that is not Ready, and spreads CoreDNS once all are", async () => {
  const cluster = createCluster();
  const { objects } = cluster.api;
  const step = {
    spec: {
      apiEndpoints,
      timeoutSeconds: 5,
      workloads: [
        { apiVersion: "apps/v1", kind: "Deployment", metadata: { name: "coredns", namespace: "kube-system" } },
      ],
    },
    secrets: { controlPlaneTargets },
    runOptions: { nodeNames: ["cp1", "w1"], hasServingCertificates: true },
  };
  const addPod = (name, nodeName) =>
    void objects.set(`/api/v1/namespaces/kube-system/pods/${name}`, createPod(name, nodeName));
  addPod("a", "cp1");
  addPod("b", "cp1");
  cluster.api.interceptRequest = ({ method }) => method === "POST" && addPod("c", "w1");
  objects.set("/api/v1/nodes/w1", createNode("w1", { isReady: false }));
  await assert.rejects(runClockUntil(runStep("await-ready", step, cluster.dependencies)), {
    message: "after 5 s, w1 is not Ready: no network",
  });
  objects.set("/api/v1/nodes/w1", createNode("w1"));
  await runClockUntil(runStep("await-ready", step, cluster.dependencies));
  assert.deepEqual(
    cluster.api.list("pods").map(({ spec }) => spec.nodeName),
    ["cp1", "w1"],
  );
});

function runSnapshotStep(path, downloadFile) {
  const cluster = createCluster();
  cluster.etcd.alarms = [{ memberID: "1", alarm: "NOSPACE" }];
  cluster.hosts.cp1.methods.waitForPod = () => Promise.reject(createHostError("command"));
  cluster.hosts.cp2.methods.downloadFile = downloadFile;
  const step = { spec: { to: path }, secrets: { controlPlaneTargets }, runOptions: { backupDirectory: "/backups" } };
  return runStep("fetch-snapshot", step, cluster.dependencies);
}

test("a snapshot is fetched from a healthy member under a NOSPACE alarm, and is never overwritten", async () => {
  using directory = mkdtempDisposableSync(join(tmpdir(), "snapshot-"));
  const path = join(directory.path, "new", "etcd.db");
  await runSnapshotStep(path, (_, output) => (output.end("data"), computeSha256("data")));
  await assert.rejects(runSnapshotStep(path, assert.fail), /already exists/);
  assert.deepEqual([readFileSync(path, "utf8"), statSync(path).mode & 0o777], ["data", 0o600]);
});

test("a corrupted or interrupted snapshot leaves no file", async () => {
  using directory = mkdtempDisposableSync(join(tmpdir(), "snapshot-"));
  const path = join(directory.path, "etcd.db");
  await assert.rejects(
    runSnapshotStep(path, (_, output) => (output.write("dat"), computeSha256("data"))),
    /corrupted/,
  );
  await assert.rejects(
    runSnapshotStep(path, () => Promise.reject(createHostError("connection-lost"))),
    { kind: "connection-lost" },
  );
  assert.deepEqual(readdirSync(directory.path), []);
});

test("a token is granted with its owner's label, and revoked by that label through a rebuilt control plane", async () => {
  const cluster = createCluster();
  const step = {
    spec: { name: "join", apiEndpoints },
    secrets: { controlPlaneTargets: [getTarget("cp1")], token: "abcdef.0123456789abcdef" },
  };
  await runStep("grant-token", step, cluster.dependencies);
  const [{ data, metadata }] = cluster.api.list("secrets");
  assert.deepEqual(
    [atob(data["token-id"]), metadata.labels],
    ["abcdef", { "pulumi-kubeadm/token": computeDigest("join") }],
  );
  cluster.hosts.cp1.hostKey = "ssh-ed25519 rebuilt";
  cluster.declareNodes(["cp1"]);
  await runStep("revoke-token", step, cluster.dependencies);
  assert.equal(
    cluster.api.writes.at(-1),
    `DELETE /api/v1/namespaces/kube-system/secrets?fieldSelector=metadata.name=bootstrap-token-abcdef&labelSelector=pulumi-kubeadm/token=${computeDigest("join")}`,
  );
});
