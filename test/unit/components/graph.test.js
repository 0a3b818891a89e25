// The shape of the resource graph, under Pulumi's mocks.
import assert from "node:assert/strict";
import net from "node:net";
import { test } from "node:test";
import * as pulumi from "@pulumi/pulumi";
import { retryStateRead } from "../../../lib/components/read-state.ts";
import { BootstrapToken, Cluster, ControlPlaneNode, EtcdCluster, WorkerNode } from "../../../lib/index.ts";
import { getUrnName, listAncestors, runProgram } from "./mocks.js";

const COMMON_ARGS = { kubernetesVersion: "1.34.3", encryptionAlgorithm: "ECDSA-P256" };
const CP1 = { cp1: { address: "192.0.2.11" } };
const CONTROL_PLANES = ["k-cp1", "cp2"];
const NODES = [...CONTROL_PLANES, "k-w1", "late"];

const createProgram = (args) => () => {
  const cluster = new Cluster(
    "k",
    {
      ...COMMON_ARGS,
      ssh: { password: "plain-password" },
      controlPlanes: CP1,
      workers: { w1: { address: "192.0.2.21" } },
      ...args,
    },
    { protect: true },
  );
  new ControlPlaneNode("cp2", { cluster, address: pulumi.output("192.0.2.12") });
  new WorkerNode("late", { cluster, address: cluster.ready.apply(() => "192.0.2.22"), pool: args?.pools && "b" });
};

const { resources: created } = await runProgram(createProgram());
const runUpdate = async (args) => (await runProgram(createProgram(args), { state: [...created.values()] })).resources;
const rotated = await runUpdate({ rotate: { all: 1 }, kubelet: { maxPods: 50 }, pools: { b: {} } });
const restored = await runUpdate({ restore: { id: "a", from: "a.db" }, backup: { fetch: { id: "a", to: "b.db" } } });

const dependsOn = (resources, name, dependency) => listAncestors(resources, name).has(dependency);
const listStashNames = (resources) =>
  [...resources].filter(([, { type }]) => type === "pulumi:index:Stash").map(([name]) => name);

test("a node has three steps, and the one that changes it has no delete", () => {
  for (const node of NODES)
    assert.deepEqual(
      [...created]
        .filter(([name]) => name.startsWith(`${node}-`))
        .map(([name, { inputs }]) => [name, inputs.create, inputs.delete])
        .sort(),
      [
        [`${node}-host`, "prepare", "reset"],
        [`${node}-membership`, undefined, "leave"],
        [`${node}-node`, "converge", undefined],
      ],
    );
});

test("a control plane declared on its own initializes the cluster with the others", () => {
  assert.match(
    created.get("k-cp1-node").inputs.environment.order,
    /cp1=https:\/\/192.0.2.11:2380,cp2=https:\/\/192.0.2.12:2380/,
  );
  assert.deepEqual(
    [dependsOn(created, "cp2-node", "k-cp1-node"), dependsOn(created, "k-cp1-node", "cp2-node")],
    [false, false],
  );
});

test("a password and the keys are only in inputs that are secret", () => {
  const stringifyInputs = (replacer) =>
    JSON.stringify(
      [...created.values()].map(({ inputs }) => inputs),
      replacer,
    );
  assert.match(stringifyInputs(), /plain-password/);
  assert.doesNotMatch(
    stringifyInputs((_, value) => (pulumi.runtime.isRpcSecret(value) ? null : value)),
    /plain-password|PRIVATE KEY|secretbox/,
  );
});

test("a destroy resets every host before it deletes a key", () => {
  assert.deepEqual([listStashNames(created).length, listStashNames(rotated).length], [7, 12]);
  for (const resources of [created, rotated])
    for (const node of NODES) {
      for (const stash of listStashNames(resources))
        assert.ok(dependsOn(resources, `${node}-host`, stash), `${node} ${stash}`);
      assert.ok(dependsOn(resources, `${node}-membership`, `${node}-host`));
      assert.equal(getUrnName(resources.get(`${node}-membership`).deletedWith), "k-id");
    }
});

test("control planes change one at a time, and all accept a new key before any signs with it", () => {
  const order = ["k-cp1-trust", "cp2-trust", "k-cp1-node", "cp2-node", "k-cluster", "k-w1-node", "k-ready"];
  for (const [index, name] of order.slice(1).entries()) assert.ok(dependsOn(rotated, name, order[index]), name);
});

test("a restore is staged on every member before any member's data is replaced", () => {
  for (const node of CONTROL_PLANES)
    for (const other of CONTROL_PLANES) {
      assert.ok(dependsOn(restored, `${node}-node`, `${other}-restore`));
      assert.ok(!dependsOn(restored, `${node}-node`, `${other}-node`));
    }
});

test("a resource with a delete depends on no resource of another node, unless its arguments do", () => {
  for (const resources of [created, rotated, restored])
    for (const node of NODES.filter((name) => name !== "late")) {
      const steps = [...listAncestors(resources, `${node}-membership`)].filter(
        (name) => resources.get(name).inputs.interpreter,
      );
      assert.deepEqual(steps, [`${node}-host`]);
    }
});

test("protect covers hosts and keys, and no resource that a later run deletes by itself", () => {
  const listUnprotected = (resources) =>
    [...resources]
      .filter(([, { protect }]) => !protect)
      .map(([name]) => name)
      .sort();
  assert.deepEqual(listUnprotected(created), []);
  assert.deepEqual(listUnprotected(rotated), [
    "cp2-trust",
    "k-ca-0",
    "k-cp1-trust",
    "k-etcdCa-0",
    "k-frontProxyCa-0",
    "k-serviceAccount-0",
  ]);
  assert.deepEqual(listUnprotected(restored), ["cp2-restore", "k-cp1-restore", "k-snapshot"]);
});

test("a worker that is planned late waits for the drain of a worker in another pool", () => {
  assert.ok(rotated.get("late-node").dependencies.map(getUrnName).includes("k-w1-node"));
});

const MOCK_SETUPS = {
  "in preview, with a call mock that throws": { isPreview: true, call: () => assert.fail("unknown call") },
  "in an update, with a call mock that returns its inputs": { call: ({ inputs }) => inputs },
  "in an update, with an organization": { organization: "acme" },
};

for (const [description, options] of Object.entries(MOCK_SETUPS))
  test(`under mocks ${description}, no socket is opened and every output resolves`, async (context) => {
    const connect = context.mock.method(net.Socket.prototype, "connect", () => assert.fail("a socket was opened"));
    const { result: values } = await runProgram(() => {
      const etcd = new EtcdCluster("store", { ...COMMON_ARGS, members: { e1: { address: "192.0.2.31" } } });
      const cluster = new Cluster("k", { ...COMMON_ARGS, controlPlanes: CP1, etcd: { external: etcd.client } });
      const token = new BootstrapToken("token", { cluster });
      const outputs = [cluster, cluster.controlPlanes.cp1, token, etcd, etcd.client]
        .flatMap(Object.entries)
        .filter(([name, value]) => pulumi.Output.isInstance(value) && name !== "urn");
      return new Promise((resolve) => pulumi.all(Object.fromEntries(outputs)).apply(resolve));
    }, options);
    assert.deepEqual(
      Object.keys(values).filter((name) => values[name] === undefined),
      [],
    );
    assert.deepEqual([values.ready, values.nodeName, connect.mock.callCount()], [true, "cp1", 0]);
    assert.match(values.kubeconfig, /server: https:\/\/192.0.2.11:6443/);
  });

test("a failed read of the state is retried, and its error is thrown after the last attempt", async (context) => {
  const delaysMs = [];
  context.mock.method(globalThis, "setTimeout", (callback, delayMs) => (delaysMs.push(delayMs), callback()));
  const rejectRead = () => Promise.reject(new Error("failed to load checkpoint: EOF"));
  assert.deepEqual(await retryStateRead(async () => (delaysMs.length < 2 ? rejectRead() : [])), []);
  assert.deepEqual(delaysMs, [20, 40]);
  await assert.rejects(retryStateRead(rejectRead), /failed to load checkpoint/);
});

test("a host depends on the resource that its address comes from, and no dependsOn is wrapped in an Output", async () => {
  const wrappedNames = [];
  const recordWrapped = ({ name, opts }) => void (pulumi.Output.isInstance(opts.dependsOn) && wrappedNames.push(name));
  const { resources } = await runProgram(() => {
    const machine = new pulumi.Stash("machine", { input: 1 });
    const workers = { w1: { address: machine.urn.apply(() => "192.0.2.21") } };
    new Cluster("k", { ...COMMON_ARGS, controlPlanes: CP1, workers }, { transformations: [recordWrapped] });
  });
  assert.ok(dependsOn(resources, "k-w1-host", "machine"));
  assert.deepEqual(wrappedNames, []);
});
