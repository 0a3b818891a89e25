// A cluster that the library created, under a new stack and then under kubeadm.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { assertNodes, assertPodsWork, deployWeb, listPodIdentities } from "../lab/checks.js";
import { waitUntil, runLab, runOnHost } from "../lab/lab.js";
import { setUpScenario } from "../lab/scenario.js";

const stack = setUpScenario(["cp1", "w1"], { kubernetesVersion: "1.32.3", encryptionAlgorithm: undefined });

test("is adopted after its state is lost", async () => {
  await deployWeb(stack);
  await stack.kubectl("create", "secret", "generic", "kept", "--from-literal=a=b");
  const before = await listPodIdentities(stack);
  await stack.pulumi("stack", "rm", "--force", "--yes");
  await stack.pulumi("stack", "init", "test");
  await stack.up({ adopt: true });
  assert.deepEqual(await listPodIdentities(stack), before);
  assert.equal((await stack.get("secret", "kept")).data.a, btoa("b"));
  await stack.assertNoChanges();
});

test("is upgraded by kubeadm", async () => {
  const kubeadm = fs.readFileSync(await runLab("path", "kubeadm", "1.33.4"));
  const installKubelet = `rm /usr/local/bin/kubelet; curl -fsSo /usr/local/bin/kubelet ${stack.args.downloads.kubernetes}/v1.33.4/bin/linux/amd64/kubelet; chmod +x /usr/local/bin/kubelet`;
  for (const [host, subcommand] of [
    ["cp1", "apply -y v1.33.4"],
    ["w1", "node"],
  ]) {
    await runOnHost(host, "cat >/usr/local/bin/kubeadm && chmod +x /usr/local/bin/kubeadm", kubeadm);
    await runOnHost(
      host,
      `kubeadm upgrade ${subcommand} --ignore-preflight-errors=SystemVerification,CoreDNSUnsupportedPlugins,CoreDNSMigration --skip-phases=addon/coredns`,
    );
  }
  const getApiServerHash = async () =>
    (await stack.get("-n", "kube-system", "pod", "kube-apiserver-cp1")).metadata.annotations[
      "kubernetes.io/config.hash"
    ];
  const previousHash = await getApiServerHash();
  // The kubelets come last: one of a new minor recreates the static pods, and kubeadm fails while the API server is down.
  for (const host of ["w1", "cp1"]) await runOnHost(host, `set -e; ${installKubelet}; systemctl restart kubelet`);
  await waitUntil(async () => assert.notEqual(await getApiServerHash(), previousHash));
  await waitUntil(() => assertNodes(stack, ["cp1", "w1"], "1.33.4"));
  assert.match(await waitUntil(() => stack.kubectl("get", "--raw=/version")), /"v1.33.4/);
  assert.equal((await waitUntil(() => stack.get("secret", "kept"))).data.a, btoa("b"));
  await assertPodsWork(stack, ["cp1", "w1"]);
});
