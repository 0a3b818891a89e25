import assert from "node:assert/strict";
import { test } from "node:test";
import { assertMembers, assertNodes, assertPodsWork } from "../lab/checks.js";
import { getAddress, bootHosts, runLab, runOnHost } from "../lab/lab.js";
import { HA_HOSTS, setUpScenario } from "../lab/scenario.js";
import { runWhileWriting } from "../lab/writer.js";

const stack = setUpScenario(HA_HOSTS);
const runWithWriter = (host, work) => runWhileWriting(stack, { host }, work);

test("all five hosts are replaced by new ones in one up", async () => {
  const { cluster } = await assertMembers(HA_HOSTS.slice(0, 3));
  const newHosts = { cp1: "cp6", cp2: "cp7", cp3: "cp8", w1: "w3", w2: "w4" };
  await bootHosts(Object.values(newHosts));
  for (const [name, host] of Object.entries(newHosts))
    stack.args[name.startsWith("w") ? "workers" : "controlPlanes"][name] = { address: getAddress(host) };
  // One client on an old host and one on a new, since neither has a load balancer throughout.
  await runWithWriter("w1", () => runWithWriter("w3", () => stack.up()));
  assert.equal((await assertMembers(HA_HOSTS.slice(0, 3), "cp6")).cluster, cluster);
  await assertNodes(stack, HA_HOSTS);
  for (const host of HA_HOSTS) await runOnHost(host, "test ! -e /etc/kubernetes/pki");
  await runLab("wipe", ...HA_HOSTS);
  await assertPodsWork(stack, HA_HOSTS);
});

test("from 3 control planes back to 1", async () => {
  await runWithWriter("w3", () => stack.up({ controlPlanes: { cp3: stack.args.controlPlanes.cp3 } }));
  await assertMembers(["cp3"], "cp8");
  await assertNodes(stack, ["cp3", "w1", "w2"]);
});

test("a cluster that has existed is never initialized again", async () => {
  await runOnHost(
    "cp8",
    "systemctl stop kubelet; ctr -n k8s.io tasks list -q | xargs -n1 ctr -n k8s.io tasks kill -s KILL; rm -r /var/lib/etcd/member",
  );
  assert.match((await stack.upExpectingFailure()).output, /without a quorum.*set `restore`/);
  await runOnHost("cp8", "systemctl start kubelet; sleep 8; test ! -e /var/lib/etcd/member/wal");
});
