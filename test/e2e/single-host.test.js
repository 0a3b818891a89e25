// One host, from the tarball, in a TypeScript project outside the checkout.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { assertNodes, assertPodsWork } from "../lab/checks.js";
import { installPackage, packTarball } from "../lab/install.js";
import { waitUntil, runOnHost } from "../lab/lab.js";
import { setUpScenario } from "../lab/scenario.js";
import { runWhileWriting } from "../lab/writer.js";
import { kubeRouter } from "../../lib/addons/kube-router.ts";
import { applyDefaults } from "../../lib/config/defaults.ts";

const stack = setUpScenario(
  ["cp1"],
  { controlPlanes: { cp1: { address: "10.77.0.11", taints: [] } }, cni: "none", dns: { imageTag: "v1.12.0" } },
  { shouldDeploy: false, isLinked: false },
);
const runStatus = (...options) => stack.start(["node_modules/.bin/pulumi-kubeadm", "status", ...options]).done;

function writeProgram() {
  const network = kubeRouter.renderObjects(applyDefaults(stack.args), { credentials: "" });
  const classes = {
    ServiceAccount: "core.v1",
    DaemonSet: "apps.v1",
    ClusterRole: "rbac.v1",
    ClusterRoleBinding: "rbac.v1",
  };
  const objects = network.map(
    (object) =>
      `new k8s.${classes[object.kind]}.${object.kind}("network", ${JSON.stringify(object)}, { provider: cluster.provider });`,
  );
  const source = `import * as k8s from "@pulumi/kubernetes";
    import { Cluster } from "pulumi-kubeadm";
    const cluster = new Cluster("solo", ${JSON.stringify(stack.args)});
    ${objects.join("\n")}
    export const kubeconfig = cluster.kubeconfig;`;
  fs.writeFileSync(stack.getPath("index.ts"), source);
}

test("it comes up with a pod network from the same stack, and runs pods", async () => {
  await installPackage(stack.directory, await packTarball(stack.directory));
  stack.source = null;
  fs.rmSync(stack.getPath("index.js"));
  fs.writeFileSync(stack.getPath("Pulumi.yaml"), "name: test\nruntime: nodejs\n");
  writeProgram();
  await stack.up();
  await assertPodsWork(stack, ["cp1"]);
});

test("it upgrades across etcd 3.6, with no drain and no write lost", async () => {
  Object.assign(stack.args, { kubernetesVersion: "1.34.3", dns: undefined });
  writeProgram();
  const { result } = await runWhileWriting(stack, { host: "cp1" }, () => stack.up());
  assert.doesNotMatch(result.output, /draining/);
  // The upgrade changes CoreDNS's image.
  const { status } = await stack.get("-n", "kube-system", "deployment", "coredns");
  assert.deepEqual([status.replicas, status.updatedReplicas, status.availableReplicas], [2, 2, 2]);
  await waitUntil(() => assertNodes(stack, ["cp1"], "1.34.3"), 30);
});

test("status shows the cluster, and says when it needs attention", async () => {
  const { code, output } = await runStatus();
  assert.equal(code, 0, output);
  assert.match(output, /cp1 +control-plane +10.77.0.11 +Ready +1.34.3 +healthy 3.6.\d+ +\d{4}-[^]*Last backup: \d{4}/);
  await runOnHost("cp1", "echo >>/var/lib/kubelet/config.yaml");
  const drifted = await runStatus("--json");
  assert.deepEqual(
    [drifted.code, JSON.parse(drifted.stdout)[0].attention],
    [2, ["cp1: /var/lib/kubelet/config.yaml was changed on the host"]],
  );
});
