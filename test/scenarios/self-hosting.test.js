import assert from "node:assert/strict";
import { test } from "node:test";
import { assertNodes, assertPodsWork } from "../lab/checks.js";
import { bootHosts, waitUntil, runLab, runOnHost } from "../lab/lab.js";
import { HA_HOSTS, setUpScenario } from "../lab/scenario.js";
import { runWhileWriting } from "../lab/writer.js";

const CONTROL_PLANES = HA_HOSTS.slice(0, 3);
const stack = setUpScenario(HA_HOSTS);
const runOnControlPlanes = (command) => Promise.all(CONTROL_PLANES.map((host) => runOnHost(host, command)));
const runWithWriter = (work) => runWhileWriting(stack, { host: "w1" }, work);

/** Asserts that nine control plane pods are ready and owned by `kind`, and that the hosts have the matching manifests. */
const assertOwnedBy = (kind) =>
  waitUntil(async () => {
    const { items } = await stack.get("pods", "-n", "kube-system", "-l", "tier=control-plane,component!=etcd");
    assert.deepEqual(
      items.map(({ metadata, status }) => `${metadata.ownerReferences[0].kind} ${status.containerStatuses[0].ready}`),
      Array(9).fill(`${kind} true`),
    );
    const manifests = `etcd.yaml haproxy.yaml${kind === "Node" ? " kube-apiserver.yaml kube-controller-manager.yaml kube-scheduler.yaml" : ""}`;
    assert.deepEqual(
      await runOnControlPlanes("ls /etc/kubernetes/manifests | xargs"),
      CONTROL_PLANES.map(() => manifests),
    );
  }, 180);

test("the control plane pivots with no write lost, and then refuses an upgrade", async (t) => {
  assert.match(await stack.preview({ selfHosting: true }), /selfHosting is experimental/);
  const { writeErrors } = await runWithWriter(() =>
    stack.up({ selfHosting: true }).then(() => assertOwnedBy("DaemonSet")),
  );
  t.diagnostic(`${writeErrors.length} requests failed`);
  await stack.assertNoChanges();
  await stack.assertPreviewFails({ kubernetesVersion: "1.34.3" }, /Switch selfHosting off/);
  await stack.assertPreviewFails({ kubernetesVersion: "1.34.3", selfHosting: false }, /Switch selfHosting off/);
});

test("it pivots back with the API up", async () => {
  await runWithWriter(() => stack.up({ selfHosting: false }));
  await assertOwnedBy("Node");
});

test("with its certificates in Secrets, it comes back by itself after a power cut", async () => {
  await runWithWriter(() =>
    stack.up({ selfHosting: { certificatesInSecrets: true } }).then(() => assertOwnedBy("DaemonSet")),
  );
  assert.ok((await stack.get("secret", "-n", "kube-system", "self-hosted-cp1")).data["pki_apiserver.key"]);
  await runLab("kill", ...CONTROL_PLANES);
  await bootHosts(CONTROL_PLANES);
  await assertOwnedBy("DaemonSet");
  await assertPodsWork(stack, HA_HOSTS);
});

test("it pivots back with the API down", async () => {
  await runOnControlPlanes(
    "systemctl stop pulumi-kubeadm-recover kubelet; kill $(grep -lx kube-apiserver /proc/[0-9]*/comm | cut -d/ -f3)",
  );
  await waitUntil(() => assert.rejects(stack.kubectl("get", "nodes"), /refused/));
  await stack.up({ selfHosting: false });
  await assertOwnedBy("Node");
  await assertNodes(stack, HA_HOSTS);
  assert.deepEqual((await stack.get("secrets", "-n", "kube-system")).items, []);
});
