// The pod network check on namespace hosts, whose kernel has no overlay.
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertPodsWork } from "../lab/checks.js";
import { setCloudFilter } from "../lab/emulated.js";
import { runOnHost } from "../lab/lab.js";
import { setUpScenario } from "../lab/scenario.js";

const LARGE_PACKET_RULE = "PREROUTING -i eth0 -s 10.244.0.0/16 -m length --length 1400: -j DROP";

const stack = setUpScenario(["cp1", "w1"], {}, { shouldDeploy: false });

const getOverlayRecord = async () => {
  const { annotations } = (await stack.get("-n", "kube-system", "daemonset", "kube-router")).metadata;
  return [annotations["pulumi-kubeadm/overlay"], annotations["pulumi-kubeadm/overlay-final"]];
};
const assertNoProbePods = async () =>
  assert.deepEqual((await stack.get("pods", "-A", "-l", "pulumi-kubeadm/network-probe")).items, []);

test("up fails and names the overlay when the network drops packets with pod addresses", async () => {
  await setCloudFilter(true);
  const { output } = await stack.upExpectingFailure();
  assert.match(output, /pod traffic is lost between cp1 <-> w1/);
  assert.match(
    output,
    /networking.overlay "fou" needs the kernel modules fou and ipip, missing on cp1, w1.*UDP port 5555/,
  );
});

test("up fails when only small packets pass", async () => {
  await setCloudFilter(false);
  await runOnHost("w1", `iptables -t raw -A ${LARGE_PACKET_RULE}`);
  const { output } = await stack.upExpectingFailure();
  assert.match(output, /Small packets pass between pods on cp1 <-> w1/);
});

test("the next up passes once the network carries pod traffic, and keeps the mode", async () => {
  await runOnHost("w1", `iptables -t raw -D ${LARGE_PACKET_RULE}`);
  await stack.up();
  assert.deepEqual(await getOverlayRecord(), ["subnet", "true"]);
  await assertNoProbePods();
  await assertPodsWork(stack, ["cp1", "w1"]);
});

test("kube-router has no admin port", async () => {
  const listeningPorts = await runOnHost("w1", "ss -Hltn");
  assert.match(listeningPorts, /:179 /);
  assert.doesNotMatch(listeningPorts, /:50051 /);
});
