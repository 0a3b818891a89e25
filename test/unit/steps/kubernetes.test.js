// The operations that steps perform on the Kubernetes API.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { spreadDnsReplicas } from "../../../lib/steps/kubernetes/dns.ts";
import { drainNode } from "../../../lib/steps/kubernetes/drain.ts";
import { runReleasingControllerLease } from "../../../lib/steps/kubernetes/lease.ts";
import { isNodeAlive } from "../../../lib/steps/kubernetes/liveness.ts";
import { applyNodeMetadata, uncordonNode, waitForNode } from "../../../lib/steps/kubernetes/nodes.ts";
import { applyObjects } from "../../../lib/steps/kubernetes/objects.ts";
import { rewriteResources } from "../../../lib/steps/kubernetes/rewrite.ts";
import { waitForRollouts } from "../../../lib/steps/kubernetes/rollouts.ts";
import { createResponse, runClockUntil, useFakeClock } from "../clients/fakes.js";
import { createApi, createClient, createNode, createPod } from "./fakes.js";

useFakeClock();

const ignoreProgress = () => {};

describe("the controller manager's Lease", () => {
  async function runChange(
    holderIdentity,
    { isRenewing, change = async () => {}, waitForProcessExit = async () => {} } = {},
  ) {
    const spec = { holderIdentity, renewTime: 0 };
    const client = createClient(({ method, body }) => {
      if (method === "GET") return { spec };
      if (isRenewing) spec.renewTime++;
      for (const { op, path, value } of body) {
        const field = path.split("/").at(-1);
        if (op === "test" && spec[field] !== value) return createResponse(422);
        spec[field] = value;
      }
      return {};
    });
    const host = { findPodPid: async () => 7, waitForProcessExit };
    const error = await runClockUntil(runReleasingControllerLease(client, host, "cp1", () => change(spec))).catch(
      String,
    );
    return [spec.holderIdentity, error];
  }

  test("is released once its process has exited, while the change still runs", async () => {
    const change = async (spec) => {
      await new Promise((resolve) => setTimeout(resolve, 10_000));
      assert.equal(spec.holderIdentity, "");
    };
    assert.deepEqual(await runChange("cp1_a", { change }), ["", undefined]);
  });

  test("stays with another host, and with a live leader that has the same hostname", async () => {
    assert.deepEqual(await runChange("cp10_a"), ["cp10_a", undefined]);
    assert.deepEqual(await runChange("cp1_a", { isRenewing: true }), ["cp1_a", undefined]);
  });

  test("stays if the change fails before the process exits", async () => {
    const options = {
      change: () => Promise.reject(new Error("full disk")),
      waitForProcessExit: () => new Promise(() => {}),
    };
    assert.deepEqual(await runChange("cp1_a", options), ["cp1_a", "Error: full disk"]);
  });
});

describe("Nodes", () => {
  const createDesiredNode = (labels, taints) => ({
    name: "w1",
    machine: "m",
    capacity: { pods: "110" },
    nodeMetadata: { labels, taints, addresses: ["192.0.2.21"] },
  });

  test("a new Node is not Ready, has capacity, and has a ConfigMap with its names", async () => {
    const api = createApi();
    await applyNodeMetadata(api.client, createDesiredNode({}, []));
    const { capacity, conditions } = api.getNode("w1").status;
    assert.deepEqual([capacity, conditions[0].status], [{ pods: "110" }, "False"]);
    assert.deepEqual(api.list("configmaps")[0].data, { node: "w1", names: "w1 192.0.2.21" });
  });

  test("an update removes only the labels and taints that the library set", async () => {
    const api = createApi();
    const otherTaint = { key: "other", effect: "NoSchedule" };
    await applyNodeMetadata(api.client, createDesiredNode({ own: "1" }, [{ key: "own", effect: "NoSchedule" }]));
    const { metadata, spec } = api.getNode("w1");
    metadata.labels.other = "1";
    spec.taints.push(otherTaint);
    await applyNodeMetadata(api.client, createDesiredNode({}, []));
    assert.deepEqual([metadata.labels, spec.taints], [{ other: "1" }, [otherTaint]]);
  });

  test("waitForNode requires the exact version, a new boot ID, a new heartbeat and readiness", async () => {
    const node = createNode("w1", { isReady: false });
    node.status.nodeInfo = { kubeletVersion: "v1.37.10", bootID: "old" };
    node.status.conditions[0].lastHeartbeatTime = "t1";
    const waitFor = (expected) => waitForNode(createApi([node]).client, "w1", { version: "1.37.10", ...expected }, 0);
    await assert.rejects(waitFor({ version: "1.37.1" }), /has not registered/);
    await assert.rejects(waitFor({ bootId: "new" }), /since its reboot/);
    await assert.rejects(waitFor({ previousHeartbeatTime: "t1" }), /since its kubelet restarted/);
    await assert.rejects(waitFor({ isReady: true }), /not Ready: no network/);
    await waitFor({ previousHeartbeatTime: "t0" });
  });

  test("a Node is alive only if it is Ready and its Lease is renewed", async () => {
    const api = createApi([createNode("cp1"), createNode("cp2", { isReady: false }), createNode("w1")]);
    api.stoppedKubelets.add("w1");
    assert.equal(await isNodeAlive(api.client, "cp2"), false);
    assert.deepEqual([await runClockUntil(isNodeAlive(api.client, "cp1")), Date.now()], [true, 10_000]);
    assert.deepEqual([await runClockUntil(isNodeAlive(api.client, "w1")), Date.now()], [false, 35_000]);
  });

  test("a drain that a disruption budget blocks fails and uncordons the node", async () => {
    const api = createApi([createNode("cp1"), createNode("w1")], [createPod("web", "w1")]);
    api.interceptRequest = ({ method }) => method === "POST" && createResponse(429, { message: "budget" });
    await assert.rejects(
      runClockUntil(drainNode(api.client, "w1", { timeout: "3s" }, ignoreProgress)),
      /web cannot be evicted: budget/,
    );
    assert.equal(api.getNode("w1").spec.unschedulable, undefined);
  });

  const createEndpoint = (uid, ready) => ({ targetRef: { uid }, conditions: { ready } });
  for (const [title, willContainersKeepRunning, endpoints, isAwaited] of [
    ["that the Service has replaced", true, [createEndpoint("dns", false), createEndpoint("other", true)], false],
    ["that the Service still uses", true, [createEndpoint("dns", true), createEndpoint("other", true)], true],
    ["that was the only ready one", true, [createEndpoint("dns", false), createEndpoint("other", false)], true],
    ["before a change that stops containers", false, [createEndpoint("other", true)], true],
  ])
    test(`a drain ${isAwaited ? "waits" : "does not wait"} for an evicted CoreDNS pod ${title}`, async () => {
      const pod = createPod("dns", "w1");
      pod.metadata.labels = { "k8s-app": "kube-dns" };
      const api = createApi([createNode("cp1"), createNode("w1")], [pod]);
      api.interceptRequest = ({ path }) => {
        if (path.includes("/endpointslices")) return { items: [{ endpoints }, { endpoints: null }] };
        return path.endsWith("/eviction") && Object.assign(pod.metadata, { deletionTimestamp: "now" });
      };
      const options = { timeout: "3s", willContainersKeepRunning };
      const drained = runClockUntil(drainNode(api.client, "w1", options, ignoreProgress));
      await (isAwaited ? assert.rejects(drained, /dns is still terminating/) : drained);
      assert.equal(pod.metadata.deletionTimestamp, "now");
    });

  test("a drain keeps DaemonSet pods and the user's own cordon", async () => {
    const pods = [createPod("web", "w1"), createPod("agent", "w1", "DaemonSet")];
    const api = createApi([createNode("cp1"), createNode("w1", { unschedulable: true })], pods);
    await runClockUntil(drainNode(api.client, "w1", { disableEviction: true }, ignoreProgress));
    await uncordonNode(api.client, "w1");
    assert.deepEqual(api.writes, ["DELETE /api/v1/namespaces/kube-system/pods/web"]);
  });
});

describe("the rewrite of encrypted objects", () => {
  const createSecret = (name) => ({ metadata: { name, namespace: "ns", resourceVersion: "1" } });

  test("fails on a Secret whose namespace is gone, and skips one that was deleted or changed", async () => {
    const statuses = { orphan: 404, deleted: 404, changed: 409, normal: 200 };
    const client = createClient(({ method, path }) => {
      const name = path.split("/").at(-1);
      if (method === "PUT") return createResponse(statuses[name], { message: 'namespaces "ns" not found' });
      if (path.includes("?")) return { items: Object.keys(statuses).map(createSecret), metadata: {} };
      return name === "deleted" ? undefined : createSecret(name);
    });
    await assert.rejects(
      rewriteResources(client, ["secrets"]),
      /required:\n {2}- secrets ns\/orphan: namespaces "ns" not found\nIf .*recreate the namespace/,
    );
  });

  test("resumes an expired page token with its replacement", async () => {
    const pages = {
      "": { items: [createSecret("a")], metadata: { continue: "expired" } },
      expired: createResponse(410, { metadata: { continue: "new" } }),
      new: { items: [createSecret("b")], metadata: {} },
    };
    const writtenPaths = [];
    const client = createClient(({ method, path }) => {
      if (path === "/apis/example.com") return { preferredVersion: { groupVersion: "example.com/v2" } };
      return method === "PUT" ? (writtenPaths.push(path), {}) : pages[path.split("continue=")[1]];
    });
    await rewriteResources(client, ["keys.example.com"]);
    assert.deepEqual(
      writtenPaths,
      ["a", "b"].map((name) => `/apis/example.com/v2/namespaces/ns/keys/${name}`),
    );
    await assert.rejects(rewriteResources(client, ["*.*"]), /wildcard/);
    await assert.rejects(rewriteResources(client, ["keys.missing"]), /group does not exist/);
  });
});

describe("CoreDNS replicas", () => {
  /** `placements` are the nodes that the scheduler selects for the replacement pods. */
  async function spreadReplicas(otherNode, placements, interceptEviction = () => undefined) {
    const api = createApi([createNode("cp1"), otherNode], [createPod("a", "cp1"), createPod("b", "cp1")]);
    api.interceptRequest = ({ method }) => {
      if (method !== "POST") return undefined;
      const pod = createPod(`new-${placements.length}`, placements.shift());
      setTimeout(() => api.objects.set(`/api/v1/namespaces/kube-system/pods/${pod.metadata.name}`, pod), 1000);
      return interceptEviction();
    };
    await runClockUntil(spreadDnsReplicas(api.client, ignoreProgress, 30));
    return [
      api
        .list("pods")
        .map(({ spec }) => spec.nodeName)
        .join(),
      api.writes.length,
    ];
  }

  test("on one node are spread over two", async () => {
    assert.deepEqual(await spreadReplicas(createNode("w1"), ["cp1", "w1"]), ["cp1,w1", 2]);
  });

  test("stay without an error if the scheduler keeps selecting that node, or the eviction is refused", async () => {
    assert.deepEqual(await spreadReplicas(createNode("w1"), ["cp1", "cp1", "cp1"]), ["cp1,cp1", 3]);
    assert.deepEqual(await spreadReplicas(createNode("w1"), [], () => createResponse(429)), ["cp1,cp1", 0]);
  });

  test("are not evicted if no other node can run one", async () => {
    for (const options of [
      { isReady: false },
      { unschedulable: true },
      { taints: [{ key: "gpu", effect: "NoSchedule" }] },
    ])
      assert.deepEqual(await spreadReplicas(createNode("w1", options), []), ["cp1,cp1", 0]);
  });
});

describe("add-ons", () => {
  const metadata = { name: "coredns", namespace: "kube-system" };
  const deployment = { apiVersion: "apps/v1", kind: "Deployment", metadata, spec: {} };

  test("keep the user's Corefile and replica count", async () => {
    const api = createApi();
    const applyCorefile = (Corefile) =>
      applyObjects(api.client, [deployment, { apiVersion: "v1", kind: "ConfigMap", metadata, data: { Corefile } }]);
    await applyCorefile("first");
    await applyCorefile("second");
    const [[{ data }], [{ spec }]] = [api.list("configmaps"), api.list("deployments")];
    assert.deepEqual([data.Corefile, spec.replicas], ["second", 2]);
    [data.Corefile, spec.replicas] = ["edited", 5];
    await applyCorefile("third");
    assert.deepEqual([data.Corefile, spec.replicas], ["edited", 5]);
  });

  test("that crash fail the rollout with their log, unless a node is not Ready", async () => {
    const pod = createPod("coredns-a", "cp1");
    const api = createApi([createNode("cp1")], [pod]);
    api.objects.set("/apis/apps/v1/namespaces/kube-system/deployments/coredns", {
      metadata,
      spec: { replicas: 2 },
      status: {},
    });
    api.interceptRequest = ({ path }) => {
      pod.status.containerStatuses = [{ ready: false, restartCount: Math.floor(Date.now() / 3000) }];
      return path.includes("/log?") && createResponse(200, "loop detected");
    };
    await assert.rejects(
      runClockUntil(waitForRollouts(api.client, [deployment], ignoreProgress, 60)),
      /keeps exiting.*\nloop detected/,
    );
    api.objects.set("/api/v1/nodes/w1", createNode("w1", { isReady: false }));
    const log = [];
    await waitForRollouts(api.client, [deployment], (line) => log.push(line), 60);
    assert.match(log[0], /not waiting.*w1/);
  });
});
