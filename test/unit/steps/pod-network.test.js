// The pod network check, against an API whose probe pods report what a modelled network lets through.
import assert from "node:assert/strict";
import { test } from "node:test";
import { TARGETS_ANNOTATION } from "../../../lib/addons/network-probe.ts";
import { getOverlay } from "../../../lib/addons/overlay.ts";
import { selectNodePairs } from "../../../lib/policy/pod-network.ts";
import { applyObjects } from "../../../lib/steps/kubernetes/objects.ts";
import { verifyPodNetwork } from "../../../lib/steps/kubernetes/pod-network.ts";
import { createResponse, runClockUntil, useFakeClock } from "../clients/fakes.js";
import { findObject } from "../render/helpers.js";
import { createApi, createNode, createPod } from "./fakes.js";

useFakeClock();

const NAMES = ["cp1", "w1", "w2"];
const PODS_PATH = "/api/v1/namespaces/kube-system/pods";
const ROUTER_PATH = "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-router";
const ROUTE_BY_MODE = { subnet: "direct", none: "direct", ipip: "ipip", fou: "fou" };

const applyRouter = (api, settings = {}) =>
  applyObjects(api.client, [JSON.parse(JSON.stringify(findObject(settings, "DaemonSet", "kube-router")))]);

/** `network` overrides the model: `getTraffic(route, source, destination)`, `getRoute(mode)`, `modules`, `dns`. */
async function createCluster(network = {}, settings = {}) {
  const nodes = NAMES.map((name) => createNode(name));
  nodes[0].metadata.labels = { "node-role.kubernetes.io/control-plane": "" };
  const api = createApi(nodes);
  const model = {
    getTraffic: () => "ok",
    getRoute: (mode) => ROUTE_BY_MODE[mode],
    modules: ["ipip", "fou"],
    ...network,
  };
  const cluster = { api, model, log: [], createdPods: [], getOverlay: () => getOverlay(api.objects.get(ROUTER_PATH)) };
  const probePaths = () => [...api.objects.keys()].filter((path) => path.includes("/network-"));

  function readLog({ metadata, spec }) {
    const route = model.getRoute(cluster.getOverlay().mode);
    const getResult = (target) => {
      if (target.includes("@")) return model.dns ?? "ok";
      if (target === "ipip" || target === "fou") return model.modules.includes(target) ? "ok" : "missing";
      return spec.hostNetwork ? route : model.getTraffic(route, spec.nodeName, NAMES[target.split(".")[2]]);
    };
    const results = metadata.annotations[TARGETS_ANNOTATION].split(" ").map(
      (target) => `${target}=${getResult(target)}`,
    );
    return createResponse(200, `${Math.floor(Date.now() / 500)} ${results.join(" ")}\n`);
  }

  api.interceptRequest = ({ method, path, body }) => {
    if (method === "POST") {
      const { nodeName } = body.spec;
      const podIPs = [{ ip: `10.244.${NAMES.indexOf(nodeName)}.2` }];
      const name = body.metadata.generateName + cluster.createdPods.length;
      const status = model.statusByNode?.[nodeName] ?? { phase: "Running", podIPs };
      const pod = { ...body, metadata: { ...body.metadata, name, namespace: "kube-system" }, status };
      cluster.createdPods.push(pod);
      api.objects.set(`${PODS_PATH}/${name}`, pod);
      return pod;
    }
    if (method === "DELETE" && api.objects.delete(path)) return {};
    if (method === "DELETE")
      return (path.includes("Failed") || probePaths().forEach((key) => api.objects.delete(key)), {});
    if (path.includes("/log?")) return readLog(api.objects.get(path.split("/log?")[0]));
    if (path.endsWith("=kube-router")) return { items: NAMES.map((name) => createPod("router", name)) };
    if (path.endsWith("=kube-dns")) return { items: [createPod("dns", "cp1")] };
    if (path.endsWith("/services/kube-dns")) return { spec: { clusterIP: "10.96.0.10" } };
    if (path.endsWith("/networkpolicies")) return { items: model.policies ?? [] };
  };
  await applyRouter(api, settings);
  cluster.verify = async (nodeNames = NAMES) => {
    const request = { nodeNames, shouldCheckDns: true, timeoutSeconds: 30 };
    try {
      await runClockUntil(verifyPodNetwork(api.client, request, (line) => cluster.log.push(line)));
    } finally {
      assert.deepEqual(probePaths(), []);
    }
  };
  cluster.listPassedModes = () =>
    NAMES.map((name) => api.getNode(name).metadata.annotations["pulumi-kubeadm/pod-network"]);
  cluster.listOverlayFlags = () =>
    api.objects.get(ROUTER_PATH).spec.template.spec.containers[0].args.filter((arg) => arg.includes("overlay"));
  return cluster;
}

const passOnly = (expectedRoute) => ({ getTraffic: (route) => (route === expectedRoute ? "ok" : "lost") });

test("every node is paired with a control plane and a worker, in a linear number of pairs", () => {
  const nodes = Array.from({ length: 103 }, (_, index) => ({ name: `n${index}`, isControlPlane: index < 3 }));
  const isControlPlane = (name) => Number(name.slice(1)) < 3;
  for (const subjects of [nodes, nodes.slice(-1), nodes.slice(0, 1)]) {
    const pairs = selectNodePairs(subjects, nodes);
    assert.ok(pairs.length <= 2 * subjects.length);
    for (const { name } of subjects) {
      const peers = pairs.filter((pair) => pair.includes(name)).map((pair) => pair.find((other) => other !== name));
      assert.equal(new Set(peers.map(isControlPlane)).size, 2, name);
    }
  }
  assert.deepEqual(selectNodePairs([nodes[0]], [nodes[0]]), []);
});

test("a network that carries plain routes gets no overlay, and a node is checked once", async () => {
  const cluster = await createCluster({ policies: [{}] });
  await cluster.verify();
  assert.deepEqual([cluster.getOverlay(), cluster.listOverlayFlags()], [{ mode: "subnet", isFinal: true }, []]);
  assert.deepEqual(cluster.listPassedModes(), ["subnet", "subnet", "subnet"]);
  assert.equal(cluster.api.list("networkpolicies").length, 1);
  await cluster.verify();
  assert.equal(cluster.createdPods.length, 3);
});

test("a probe pod that has exited is replaced", async () => {
  const statuses = [{ phase: "Succeeded" }];
  const statusByNode = {
    get w1() {
      return statuses.shift();
    },
  };
  const cluster = await createCluster({ statusByNode });
  await cluster.verify();
  assert.deepEqual(
    cluster.createdPods.map(({ spec }) => spec.nodeName),
    [...NAMES, "w1"],
  );
});

test("auto selects the first mode that carries traffic, and later runs keep it", async () => {
  for (const [mode, flagCount] of [
    ["fou", 3],
    ["ipip", 1],
  ]) {
    const cluster = await createCluster(passOnly(mode));
    await cluster.verify();
    assert.deepEqual(cluster.listPassedModes(), [mode, mode, mode]);
    await applyRouter(cluster.api);
    assert.deepEqual([cluster.getOverlay(), cluster.listOverlayFlags().length], [{ mode, isFinal: true }, flagCount]);
  }
});

test("auto skips a mode that a kernel lacks, and names it if no other mode works", async () => {
  const cluster = await createCluster({ ...passOnly("fou"), modules: ["ipip"] });
  await assert.rejects(
    cluster.verify(),
    /lost between cp1 <-> w1, cp1 <-> w2, w1 <-> w2.*source.destination.*\n.*Open IP protocol 4.*\n.*"fou" needs the kernel modules fou and ipip, missing on cp1, w1, w2/,
  );
  assert.doesNotMatch(cluster.log.join(), /trying "fou"/);
  assert.deepEqual(cluster.listPassedModes(), [undefined, undefined, undefined]);
});

test("a cluster whose DaemonSet predates the setting keeps its mode, and the error names only the failing nodes", async () => {
  const cluster = await createCluster({ getTraffic: (_, ...pair) => (pair.includes("cp1") ? "ok" : "lost") });
  cluster.api.objects.get(ROUTER_PATH).metadata.annotations = {};
  await applyRouter(cluster.api);
  await assert.rejects(
    cluster.verify(),
    /lost between w1 <-> w2\. .*\nOr set networking.overlay to "fou", and open UDP port 5555/,
  );
  assert.deepEqual(cluster.listOverlayFlags(), []);
});

test("the mode stays open while the cluster has one node", async () => {
  const cluster = await createCluster();
  for (const name of ["w1", "w2"]) cluster.api.objects.delete(`/api/v1/nodes/${name}`);
  await cluster.verify(["cp1"]);
  assert.deepEqual([cluster.getOverlay().isFinal, cluster.createdPods.length], [false, 1]);
});

test("each cause of a failure has its own message", async () => {
  const fou = { networking: { overlay: "fou" } };
  const cases = [
    [passOnly("direct"), fou, /Open UDP port 5555 between the nodes/],
    [{ getTraffic: () => "small-only" }, fou, /Small packets pass.*full MTU do not/],
    [{ getRoute: () => "missing", modules: [] }, fou, /"fou" needs the kernel modules/],
    [{ getRoute: () => "missing", getTraffic: () => "lost" }, {}, /no routes.*cp1 <-> w1.*TCP port 179/],
    // Traffic that still takes the previous mode's routes proves nothing.
    [{ getRoute: () => "direct" }, fou, /no routes/],
    [
      { dns: "lost" },
      {},
      /pods on cp1, w1, w2 get no answer from cluster DNS \(kubernetes.default.svc.cluster.local@10.96.0.10/,
    ],
    [{ statusByNode: { w1: { phase: "Pending" } } }, {}, /pod network on w1, has not started: Pending/],
    [
      { statusByNode: { w1: { reason: "Evicted", message: "DiskPressure" } } },
      {},
      /w1 cannot be checked: DiskPressure/,
    ],
  ];
  for (const [network, settings, expectedMessage] of cases)
    await assert.rejects((await createCluster(network, settings)).verify(), expectedMessage);
});

test("a peer that is full of pods is left out, and the other peer is still tested", async () => {
  const cluster = await createCluster({ statusByNode: { w1: { reason: "OutOfpods", message: "no capacity" } } });
  await cluster.verify(["w2"]);
  assert.deepEqual(cluster.listPassedModes(), [undefined, undefined, "subnet"]);
  assert.match(cluster.log.join(), /w1 cannot be checked: no capacity/);
});

test("ignorePreflightErrors turns the check off", async () => {
  const cluster = await createCluster(passOnly("none"), { ignorePreflightErrors: ["PodNetwork"] });
  await cluster.verify();
  assert.deepEqual(cluster.createdPods, []);
});
