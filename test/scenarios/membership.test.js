import assert from "node:assert/strict";
import { test } from "node:test";
import { assertMembers, assertNodes, callEtcd, listRestartsDuring } from "../lab/checks.js";
import { getAddress, bootHosts, waitUntil, runLab, pollDuring, runOnHost } from "../lab/lab.js";
import { declareLayout, setUpScenario } from "../lab/scenario.js";
import { runWhileWriting } from "../lab/writer.js";

const stack = setUpScenario(["cp1", "w1"]);
const runWithWriter = (work, host = "w1") => runWhileWriting(stack, { host }, work);
const deployLayout = (names) => stack.up(declareLayout(names));
let clusterId;

async function assertCluster(names, host) {
  const { cluster } = await assertMembers(
    names.filter((name) => name.startsWith("cp")),
    host,
  );
  assert.equal(cluster, (clusterId ??= cluster));
  await assertNodes(stack, names);
}

test("a join that cannot reach its peers leaves the cluster writable, and is removed with its entry", async () => {
  await assertCluster(["cp1", "w1"]);
  await bootHosts(["cp2"]);
  await runOnHost(
    "cp2",
    "iptables -I INPUT -p tcp --dport 2380 -j DROP; iptables -I OUTPUT -p tcp --dport 2380 -j DROP",
  );
  const timeouts = { ...stack.args.timeouts, controlPlaneComponentHealthCheck: "15s" };
  const { writeErrors, result } = await runWithWriter(() =>
    stack.upExpectingFailure({ ...declareLayout(["cp1", "cp2", "w1"]), timeouts }),
  );
  assert.match(result.output, /cp2 \(10.77.0.12\): .*etcd/);
  assert.deepEqual(writeErrors, []);
  await runOnHost("cp2", "iptables -F INPUT; iptables -F OUTPUT; systemctl stop kubelet");
  await stack.up();
  await assertCluster(["cp1", "w1"]);
});

test("from 1 to 5 control planes, with never two learners, past a member that was added and never started", async () => {
  const names = ["cp1", "cp2", "cp3", "cp4", "cp5", "w1"];
  await bootHosts(names);
  await callEtcd("cp1", "cluster/member/add", { peerURLs: ["https://10.77.0.12:2380"], isLearner: true });
  const learnerCounts = new Set();
  await pollDuring(
    runWithWriter(() => deployLayout(names)),
    async () => {
      learnerCounts.add(
        (await callEtcd("cp1", "cluster/member/list")).members.filter((member) => member.isLearner).length,
      );
    },
  );
  assert.deepEqual([...learnerCounts].sort(), [0, 1]);
  await assertCluster(names);
});

test("back to 3, with one of the two dead", async () => {
  await runLab("wipe", "cp5");
  const { result } = await runWithWriter(() => deployLayout(["cp1", "cp2", "cp3", "w1"]));
  assert.match(result.output, /draining cp4[^]*removing the etcd member[^]*cp4: reset/);
  await assertCluster(["cp1", "cp2", "cp3", "w1"]);
  await runOnHost("cp4", "test ! -e /etc/kubernetes/pki");
});

test("adding a worker touches no other host, with no token left over, though it cannot reach one API server", async () => {
  await bootHosts(["w2"]);
  await runOnHost("w2", "iptables -I OUTPUT -p tcp -d 10.77.0.11 --dport 6443 -j REJECT");
  const names = ["cp1", "cp2", "cp3", "w1", "w2"];
  const restarted = await listRestartsDuring(names.slice(0, 4), async () =>
    assert.doesNotMatch((await runWithWriter(() => deployLayout(names))).result.output, /k-(cp\d|w1)-\w+ updat/),
  );
  assert.deepEqual(restarted, []);
  assert.match(
    await runOnHost("w2", "journalctl -u kubelet"),
    /certificatesigningrequests.*10.77.0.11:6443.*connection refused/,
  );
  assert.deepEqual((await stack.get("secrets", "-n", "kube-system")).items, []);
  await assertCluster(names);
});

test("preview refuses to rebuild a quorum of machines, or to move a member", async () => {
  stack.code.before = `const id = new (require("@pulumi/command").local.Command)("image", { create: "echo new" }).stdout;
    args.controlPlanes.cp1.instanceId = args.controlPlanes.cp2.instanceId = id;`;
  await stack
    .assertPreviewFails({}, /would be rebuilt or have no data, which leaves 3 members without a quorum/)
    .finally(() => (stack.code = {}));
  const controlPlanes = {
    ...stack.args.controlPlanes,
    cp3: { address: "10.77.0.99", ssh: { host: getAddress("cp3") } },
  };
  await stack.assertPreviewFails({ controlPlanes }, /10.77.0.13.*cannot move/);
});

test("the first control plane is powered off and replaced in one up", async () => {
  await runLab("kill", "cp1");
  await stack.assertPreviewFails(
    declareLayout(["cp1", "cp2", "w1", "w2"]),
    /removing cp3 would lose its quorum while cp1 is down/,
  );
  await stack.assertPreviewFails({ survey: "required" }, /cp1 \(10.77.0.11\): SSH does not answer/);
  assert.match(await stack.preview({ survey: "off" }), /survey is off, so these were not checked/);
  await runWithWriter(() => deployLayout(["cp2", "cp3", "cp4", "w1", "w2"]));
  await assertCluster(["cp2", "cp3", "cp4", "w1", "w2"]);
});

test("a wiped host comes back at the same address once it has a new instanceId", async () => {
  await runLab("wipe", "cp1", "cp3");
  await bootHosts(["cp3"]);
  await stack.assertPreviewFails({}, /cp3 \(10.77.0.13\): the SSH host key is not the one on record.*new instanceId/);
  stack.args.controlPlanes.cp3.instanceId = "rebuilt";
  await runWithWriter(() => stack.up());
  await waitUntil(() => assertCluster(["cp2", "cp3", "cp4", "w1", "w2"]), 30);
});
