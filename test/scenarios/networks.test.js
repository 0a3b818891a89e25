import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { assertNodes, assertPodsWork } from "../lab/checks.js";
import { runOnHost } from "../lab/lab.js";
import { setUpScenario } from "../lab/scenario.js";

const HOSTS = ["cp1", "w1"];

describe("IPv6 only", () => {
  const args = {
    controlPlanes: { cp1: { address: "fd77::11" } },
    workers: { w1: { address: "FD77:0::21" } },
    networking: { podSubnet: "fd00:10::/104", serviceSubnet: "fd00:20::/108" },
  };
  const stack = setUpScenario(HOSTS, args, { kind: "ipv6", labOptions: ["--ipv6"] });

  test("pods work, each node with a /120", async () => {
    await assertNodes(stack, HOSTS);
    await assertPodsWork(stack, HOSTS);
    assert.match((await stack.get("node", "w1")).spec.podCIDR, /^fd00:10::.*\/120$/);
    await stack.assertNoChanges();
  });
});

describe("an endpoint that does not answer yet", () => {
  const stack = setUpScenario(
    ["cp1"],
    { controlPlaneEndpoint: "10.77.0.200", cloudProvider: "external" },
    { shouldDeploy: false },
  );

  test("a sandbox image that cannot be pulled is named before anything starts", async () => {
    const replaceInConfig = (from, to) =>
      runOnHost("cp1", `sed -i 's/${from}/${to}/' /etc/containerd/config.toml && systemctl restart containerd`);
    await replaceInConfig("pause:", "absent:");
    assert.match(
      (await stack.upExpectingFailure()).output,
      /cannot pull \S+absent:\S+, the sandbox image that the runtime's own configuration names/,
    );
    await replaceInConfig("absent:", "pause:");
  });

  test("the first control plane comes up without it, and waits for no cloud controller", async () => {
    await stack.up();
    const { spec } = await stack.get("node", "cp1", "--server=https://10.77.0.11:6443");
    assert.ok(spec.taints.some(({ key }) => key === "node.cloudprovider.kubernetes.io/uninitialized"));
  });
});
