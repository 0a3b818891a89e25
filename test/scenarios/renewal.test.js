import assert from "node:assert/strict";
import { test } from "node:test";
import { assertNodes, listRestartsDuring } from "../lab/checks.js";
import { waitUntil, sleep, runOnHost } from "../lab/lab.js";
import { setUpScenario } from "../lab/scenario.js";
import { runWhileWriting } from "../lab/writer.js";

const CONTROL_PLANES = ["cp1", "cp2", "cp3"];
const HOSTS = [...CONTROL_PLANES, "w1"];
const KUBELET_CERT = "/var/lib/kubelet/pki/kubelet-client-current.pem";
const stack = setUpScenario(
  HOSTS,
  {
    certificateValidityPeriod: "195s",
    controllerManager: { extraArgs: { "cluster-signing-duration": "100s" } },
    users: { operator: { clusterRole: "cluster-admin", validity: "1h" } },
  },
  { shouldDeploy: false },
);
const runOnControlPlanes = (command) => Promise.all(CONTROL_PLANES.map((host) => runOnHost(host, command)));
const getExpiry = async (command, host) =>
  Date.parse((await runOnHost(host, `${command} | openssl x509 -noout -enddate`)).split("=")[1]);
const getServedExpiries = () =>
  Promise.all(
    CONTROL_PLANES.map((host) => getExpiry("openssl s_client -connect localhost:6443 </dev/null 2>/dev/null", host)),
  );
const sleepUntil = (time) => sleep(Math.max(0, time - Date.now()));
const DISABLE_RENEWAL =
  "mkdir -p /run/systemd/system/pulumi-kubeadm-renew.service.d; printf '[Unit]\\nConditionPathExists=/run/renew\\n' >/run/systemd/system/pulumi-kubeadm-renew.service.d/off.conf";

test("an up in the last third renews, and restarts only what reads the certificates", async (t) => {
  await runOnControlPlanes(DISABLE_RENEWAL);
  stack.code.after = "exports.kubeconfig = cluster.userKubeconfigs.operator;";
  await stack.up();
  const before = await getServedExpiries();
  await sleepUntil(Math.max(...before) - 64000);
  const restarted = await listRestartsDuring(HOSTS, async () =>
    t.diagnostic(`renewed in ${(await stack.up()).elapsedSeconds.toFixed(0)} s`),
  );
  assert.deepEqual(
    restarted,
    CONTROL_PLANES.flatMap((host) =>
      ["etcd", "kube-apiserver", "kube-controller", "kube-scheduler"].map((name) => `${host} ${name}`),
    ),
  );
  assert.ok(Math.min(...(await getServedExpiries())) > Math.max(...before) + 60000);
});

test("a kubelet restarts after its first certificate has expired, and keeps the one that it rotated to", async () => {
  for (const host of HOSTS)
    assert.match(
      await runOnHost(host, "cat /etc/kubernetes/kubelet.conf"),
      new RegExp(`client-certificate: ${KUBELET_CERT}`),
    );
  const first = await getExpiry("cat $(ls /var/lib/kubelet/pki/kubelet-client-2*.pem | head -n 1)", "w1");
  await sleepUntil(first + 1000);
  assert.ok((await getExpiry(`cat ${KUBELET_CERT}`, "w1")) > first);
  await runOnHost("w1", "systemctl restart kubelet");
  await waitUntil(() => runOnHost("w1", "curl -fs localhost:10248/healthz"), 20);
  assert.doesNotMatch(await stack.preview(), /k-w1-node/);
});

test("an up brings the cluster back after everything has expired", async () => {
  await sleepUntil(Math.max(...(await getServedExpiries())) + 2000);
  await assert.rejects(stack.kubectl("get", "nodes"), /expired/);
  await runOnHost("w1", "systemctl stop kubelet");
  await sleepUntil((await getExpiry(`cat ${KUBELET_CERT}`, "w1")) + 1000);
  assert.match(await stack.preview(), /new certificates \(expired\)/);
  await stack.up({ certificateValidityPeriod: "270s", controllerManager: {} });
  await assertNodes(stack, HOSTS);
});

test("control planes renew by themselves, one at a time, and the next up agrees", async () => {
  await runOnControlPlanes("touch /run/renew");
  const before = await getServedExpiries();
  const { writeErrors } = await runWhileWriting(stack, { host: "w1" }, () => sleepUntil(Math.max(...before) + 5000));
  assert.deepEqual(writeErrors, []);
  assert.ok(Math.min(...(await getServedExpiries())) > Math.max(...before));
  await assertNodes(stack, HOSTS);
  assert.doesNotMatch(await stack.preview(), /-node update/);
});
