// Pools as templates, their order, single-node settings, and machines that join with a token.
import assert from "node:assert/strict";
import { test } from "node:test";
import { listRestartsDuring, renderWorkload } from "../lab/checks.js";
import { getAddress, runOnHost, waitUntil } from "../lab/lab.js";
import { setUpScenario } from "../lab/scenario.js";
import { applyUserData } from "../lab/user-data.js";

const [PREVIOUS_VERSION, VERSION] = ["1.33.4", "1.34.3"];
const TAINT = { key: "example.com/gpu", value: "true", effect: "PreferNoSchedule" };
const POOLS = {
  canary: { healthGate: "test ! -e /root/unhealthy" },
  gpu: {
    after: ["canary"],
    kubernetesVersion: PREVIOUS_VERSION,
    labels: { gpu: "a100" },
    taints: [TAINT],
    kubelet: { maxPods: 50 },
    files: [{ path: "/etc/gpu/pool.conf", content: "from the pool", mode: "0644" }],
  },
};
const declareWorker = (name, pool, settings) => ({ [name]: { address: getAddress(name), pool, ...settings } });
const CANARY = declareWorker("w1", "canary");

const stack = setUpScenario(
  ["cp1", "w1", "w2", "w3"],
  { kubernetesVersion: VERSION, pools: POOLS, workers: CANARY, bootstrapTokens: { join: { pool: "gpu" } } },
  { shouldDeploy: false },
);

const getResourceVersion = async () =>
  JSON.parse(await stack.kubectl("get", "--raw", "/api/v1/nodes?limit=1")).metadata.resourceVersion;

/** Returns every version of the Node `name` that the API has stored since `resourceVersion`. */
async function listNodeVersions(name, resourceVersion) {
  const query = `watch=1&timeoutSeconds=3&fieldSelector=metadata.name=${name}&resourceVersion=${resourceVersion}`;
  const lines = (await stack.kubectl("get", "--raw", `/api/v1/nodes?${query}`)).split("\n").filter(Boolean);
  const events = lines.map((line) => JSON.parse(line));
  assert.ok(
    events.every(({ type }) => type !== "ERROR"),
    lines.join("\n"),
  );
  return events.map(({ object }) => object);
}

/** No pod can be bound to a Node before its first version exists. */
async function assertJoinedWithPoolSettings(name, resourceVersion) {
  const [{ metadata, spec }] = await listNodeVersions(name, resourceVersion);
  assert.equal(metadata.labels.gpu, "a100");
  assert.deepEqual(
    spec.taints.find(({ key }) => key === TAINT.key),
    TAINT,
  );
  const { status } = await stack.get("node", name);
  assert.deepEqual([status.capacity.pods, status.nodeInfo.kubeletVersion], ["50", `v${PREVIOUS_VERSION}`]);
  assert.equal(await runOnHost(name, "stat -c %a /etc/gpu/pool.conf; cat /etc/gpu/pool.conf"), "644\nfrom the pool");
}

test("a worker that is added to a pool later has the pool's settings when its Node is created", async () => {
  stack.code.after = "exports.userData = cluster.bootstrapTokens.join.userData;";
  const { output } = await stack.up();
  assert.doesNotMatch(output, /-leave\b/);
  const resourceVersion = await getResourceVersion();
  await stack.up({ workers: { ...CANARY, ...declareWorker("w2", "gpu") } });
  await assertJoinedWithPoolSettings("w2", resourceVersion);
});

test("a canary's failing health gate leaves the other pool untouched in every run, and the next up resumes", async () => {
  const change = {
    kubelet: { containerLogMaxFiles: 7 },
    // The limit alone would let both workers change at once.
    maxUnavailable: 2,
    timeouts: { ...stack.args.timeouts, tlsBootstrap: "40s" },
  };
  const hasChange = async (host) =>
    /containerLogMaxFiles: 7/.test(await runOnHost(host, "cat /var/lib/kubelet/config.yaml"));
  await runOnHost("w1", "touch /root/unhealthy");
  const resourceVersion = await getResourceVersion();
  const restarts = await listRestartsDuring(["w2"], async () => {
    for (let runCount = 0; runCount < 2; runCount++) {
      const { output } = await stack.upExpectingFailure(change);
      assert.match(output, /w1.*healthGate failed/);
      assert.doesNotMatch(output, /w2-node updat/);
    }
  });
  assert.deepEqual(restarts, []);
  assert.deepEqual([await hasChange("w1"), await hasChange("w2")], [true, false]);
  assert.ok((await listNodeVersions("w2", resourceVersion)).every(({ spec }) => !spec.unschedulable));
  await runOnHost("w1", "rm /root/unhealthy");
  assert.deepEqual(
    await listRestartsDuring(["w1", "w2"], () => stack.up({ ...change, timeouts: stack.args.timeouts })),
    ["w2 kubelet"],
  );
  assert.ok(await hasChange("w2"));
});

test("a drained node loses its pods, stays cordoned through an upgrade of its own, and returns", async () => {
  const editWorker = (settings) => ({ workers: { ...CANARY, ...declareWorker("w2", "gpu", settings) } });
  const listPodNodes = async () => (await stack.get("pods", "-l", "app=pinned")).items.map(({ spec }) => spec.nodeName);
  const deployment = renderWorkload("Deployment", "pinned");
  deployment.spec.template.spec.nodeSelector = { gpu: "a100" };
  await stack.apply(deployment);
  await waitUntil(async () => assert.deepEqual(await listPodNodes(), ["w2"]));
  await stack.up(editWorker({ drained: true }));
  assert.deepEqual(await listPodNodes(), [undefined]);
  const { code, output } = await stack.runCli("status");
  assert.match(output, /w2 .*Drained/);
  assert.equal(code, 0, output);
  await stack.kubectl("uncordon", "w2");
  assert.match(await stack.preview(), /w2 will be drained, and stay cordoned\n.*its Node may be schedulable/);
  await stack.up(editWorker({ drained: true, kubernetesVersion: VERSION }));
  const { spec, status } = await stack.get("node", "w2");
  assert.deepEqual([spec.unschedulable, status.nodeInfo.kubeletVersion], [true, `v${VERSION}`]);
  await stack.up(editWorker({ kubernetesVersion: VERSION }));
  await waitUntil(async () => assert.deepEqual(await listPodNodes(), ["w2"]));
});

test("a token's machine gets its pool's settings, shows in preview and status, and is taken over in place", async () => {
  const resourceVersion = await getResourceVersion();
  await applyUserData("w3", stack.outputs.userData);
  await waitUntil(() => stack.kubectl("wait", "--for=condition=Ready", "node/w3"));
  await assertJoinedWithPoolSettings("w3", resourceVersion);
  assert.ok((await stack.assertNoChanges()).includes(`not changed: w3 (kubelet ${PREVIOUS_VERSION})`));
  assert.match((await stack.runCli("status")).output, /w3 +worker \(unlisted\)/);
  const { uid } = (await stack.get("node", "w3")).metadata;
  await stack.up({ workers: { ...stack.args.workers, ...declareWorker("w3", "gpu") } });
  const { metadata } = await stack.get("node", "w3");
  assert.deepEqual([metadata.uid, metadata.labels.gpu], [uid, "a100"]);
  assert.doesNotMatch(await stack.assertNoChanges(), /not listed/);
});
