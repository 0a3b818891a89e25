import assert from "node:assert/strict";
import { test } from "node:test";
import { runStep } from "../../../lib/steps/registry.ts";
import { listControlPlaneTargets, updateBastionKeys } from "../../../lib/steps/removal/targets.ts";
import { runClockUntil, useFakeClock } from "../clients/fakes.js";
import {
  ADDRESSES,
  CONTROL_PLANE_NAMES,
  createCluster,
  createPod,
  getEndpoint,
  getIdentity,
  getTarget,
} from "./fakes.js";

useFakeClock();

const POD_PATH = "/api/v1/namespaces/kube-system/pods/web";

function runDelete(action, cluster, name, spec = {}) {
  const step = {
    spec: { ...getIdentity(name), ...spec },
    secrets: { ssh: getTarget(name).ssh },
  };
  if (action === "leave") {
    Object.assign(step.spec, { drain: {}, apiEndpoints: CONTROL_PLANE_NAMES.map(getEndpoint) });
    step.secrets.controlPlaneTargets = CONTROL_PLANE_NAMES.filter((other) => other !== name).map(getTarget);
  }
  return runClockUntil(runStep(action, step, cluster.dependencies));
}

function createClusterWithout(removedName) {
  const cluster = createCluster();
  cluster.declareNodes(Object.keys(ADDRESSES).filter((name) => name !== removedName));
  cluster.api.objects.set(POD_PATH, createPod("web", removedName));
  return cluster;
}

test("a control plane is drained, transfers its leadership, leaves etcd, stops and loses its Node", async () => {
  const cluster = createClusterWithout("cp1");
  await runDelete("leave", cluster, "cp1");
  assert.deepEqual(
    cluster.api.writes.map((write) => write.replace(/-[0-9a-f]{16}$/, "")),
    [
      "PATCH /api/v1/nodes/cp1",
      `POST ${POD_PATH}/eviction`,
      "DELETE /api/v1/namespaces/kube-system/configmaps/pulumi-kubeadm-node",
      "DELETE /api/v1/nodes/cp1",
    ],
  );
  assert.equal(cluster.etcd.leader, ADDRESSES.cp2);
  assert.deepEqual(
    cluster.etcd.members.map(({ ID }) => ID),
    [ADDRESSES.cp2, ADDRESSES.cp3],
  );
  assert.deepEqual(cluster.listCalls("stopNode").at(-1), ["cp1", ["etcd"]]);
  assert.equal(cluster.connectionCount, 0);
});

test("a removal that would lose the quorum changes nothing", async () => {
  const cluster = createClusterWithout("cp1");
  cluster.powerOff("cp3");
  await assert.rejects(runDelete("leave", cluster, "cp1"), /quorum requires 2.*192.0.2.3/);
  assert.deepEqual([cluster.api.writes, cluster.calls, cluster.etcd.members.length], [[], [], 3]);
});

test("a live node whose sshd is stopped is not removed", async () => {
  const cluster = createClusterWithout("w1");
  cluster.hosts.w1.failureKind = "no-answer";
  await assert.rejects(
    runDelete("leave", cluster, "w1"),
    /kubelet is still running.*no-answer failure\n.*paused: true/,
  );
  assert.deepEqual(cluster.api.writes, []);
});

test("a powered-off host is removed in one run, while its Node is still Ready", async () => {
  for (const name of ["w1", "cp1"]) {
    const cluster = createClusterWithout(name);
    cluster.powerOff(name);
    await runDelete("leave", cluster, name);
    await runDelete("reset", cluster, name);
    assert.equal(cluster.api.getNode(name), undefined);
    assert.ok(!cluster.etcd.members.some(({ ID }) => ID === ADDRESSES[name]));
    assert.match(cluster.log.at(-1), /was not reset: it is unreachable/);
  }
});

test("a paused node that refuses SSH is drained and removed through the API", async () => {
  const cluster = createClusterWithout("cp3");
  cluster.hosts.cp3.failureKind = "authentication";
  await assert.rejects(runDelete("leave", cluster, "cp3"), /authentication failure/);
  await runDelete("leave", cluster, "cp3", { isPaused: true });
  await runDelete("reset", cluster, "cp3", { isPaused: true });
  assert.deepEqual(
    [cluster.api.objects.has(POD_PATH), cluster.api.getNode("cp3"), cluster.etcd.members.length],
    [false, undefined, 2],
  );
});

test("a removal uses the current drain setting", async () => {
  const cluster = createClusterWithout("w1");
  cluster.api.objects.set(POD_PATH, createPod("web", "w1", null));
  await assert.rejects(runDelete("leave", cluster, "w1"), /set drain.force/);
  assert.equal(cluster.api.getNode("w1").spec.unschedulable, undefined);
  cluster.declareNodes(CONTROL_PLANE_NAMES, { w1: { force: true } });
  await runDelete("leave", cluster, "w1");
  assert.equal(cluster.api.getNode("w1"), undefined);
});

test("after a restore, dead nodes are removed through a control plane that has a new host key", async () => {
  const cluster = createCluster();
  ["cp2", "cp3", "w1"].forEach(cluster.powerOff);
  cluster.etcd.members.length = 1;
  cluster.hosts.cp1.hostKey = "ssh-ed25519 rebuilt";
  cluster.api.getNode("cp1").metadata.annotations["pulumi-kubeadm/machine"] = "rebuilt";
  cluster.declareNodes(["cp1"]);
  for (const name of Object.keys(ADDRESSES))
    for (const action of ["leave", "reset"]) await runDelete(action, cluster, name);
  assert.deepEqual(
    cluster.api.list("nodes").map(({ metadata }) => metadata.name),
    ["cp1"],
  );
  assert.equal(cluster.etcd.members.length, 1);
});

test("with no usable control plane a removal fails, unless the node's address is forgotten", async () => {
  const cluster = createClusterWithout("cp3");
  CONTROL_PLANE_NAMES.forEach(cluster.powerOff);
  await assert.rejects(runDelete("leave", cluster, "cp3"), /no control plane can be used:\ncp1.*\ncp2/);
  await assert.rejects(runDelete("reset", cluster, "cp3"), /cannot confirm/);
  cluster.dependencies.forgottenAddresses = [ADDRESSES.cp3];
  await runDelete("leave", cluster, "cp3");
  await runDelete("reset", cluster, "cp3");
  assert.match(cluster.log.join("\n"), /not removed from the cluster[^]*not reset/);
});

test("destroy fails on a host that cannot be used", async () => {
  for (const failureKind of ["bastion", "authentication", "client", "no-answer", "host-key"])
    for (const hasContext of [false, true]) {
      const cluster = createCluster();
      if (hasContext) cluster.declareNodes(Object.keys(ADDRESSES));
      cluster.hosts.cp1.failureKind = failureKind;
      await assert.rejects(runDelete("reset", cluster, "cp1"), /PULUMI_KUBEADM_FORGET_HOSTS=192.0.2.1 /);
    }
});

test("a stale claim does not keep a removed node in the cluster, and a declared node's claim does", async () => {
  for (const isDeclared of [false, true]) {
    const cluster = createClusterWithout(isDeclared ? undefined : "w1");
    cluster.hosts.w1.state.claims.push({ id: "other", machine: ADDRESSES.w1 });
    await runDelete("leave", cluster, "w1");
    await runDelete("reset", cluster, "w1");
    assert.equal(cluster.api.getNode("w1") !== undefined, isDeclared);
    assert.equal(cluster.listCalls("releaseClaim")[0][1].shouldIgnoreOtherClaims, !isDeclared);
  }
});

test("a reset requires its claim, finishes an incomplete reset, and names the saved etcd data", async () => {
  const cluster = createCluster();
  cluster.hosts.cp1.state.isResetIncomplete = true;
  cluster.hosts.cp1.methods.releaseClaim = ({ shouldIgnoreOtherClaims }) =>
    shouldIgnoreOtherClaims ? { kind: "reset", savedDataDirectory: "/var/lib/etcd/removed-1" } : { kind: "not-reset" };
  await runDelete("reset", cluster, "cp1");
  assert.match(cluster.log.at(-1), /erase with: rm -rf \/var\/lib\/etcd\/removed-1/);
  cluster.dependencies.previousOutput = undefined;
  await assert.rejects(runDelete("reset", cluster, "cp1"), /did not receive the host's claim/);
});

test("current control planes are tried with each stored credential, and bastions get their current host key", () => {
  const createSsh = (host, password) => ({
    host,
    password,
    hostKey: "old",
    proxy: { host: "bastion", password: "b", hostKey: "old" },
  });
  const ssh = { host: "new", hostKey: "new", proxy: { host: "bastion", port: 22, hostKey: "new" } };
  const context = { controlPlanes: [{ name: "cp2", ssh }] };
  const stored = [
    { name: "cp1", ssh: createSsh("a", "one") },
    { name: "cp2", ssh: createSsh("b", "two") },
  ];
  const targets = listControlPlaneTargets(context, stored, { name: "w1", ssh: createSsh("c", "one") });
  assert.deepEqual(
    targets.map((target) =>
      [
        target.ssh.host,
        target.ssh.hostKey,
        target.ssh.password,
        target.ssh.proxy.hostKey,
        target.ssh.proxy.password,
      ].join(),
    ),
    ["new,new,two,new,b", "new,new,one,new,b", "a,old,one,new,b", "b,old,two,new,b"],
  );
  assert.equal(
    updateBastionKeys({ host: "c", proxy: { host: "other", hostKey: "old" } }, context).proxy.hostKey,
    "old",
  );
});
