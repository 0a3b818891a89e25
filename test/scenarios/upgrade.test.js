import assert from "node:assert/strict";
import { test } from "node:test";
import {
  assertMembers,
  assertNodes,
  assertPodsWork,
  renderDisruptionBudget,
  deployWeb,
  listRestartsDuring,
  renderWorkload,
} from "../lab/checks.js";
import { bootHosts, waitUntil, pollDuring, runOnHost } from "../lab/lab.js";
import { HA_HOSTS, setUpScenario } from "../lab/scenario.js";
import { runWhileWriting } from "../lab/writer.js";

const CONTROL_PLANES = HA_HOSTS.slice(0, 3);
const MANIFESTS = "/etc/kubernetes/manifests";
const stack = setUpScenario(HA_HOSTS, { kubernetesVersion: "1.32.3" });
let serviceAddress;

async function assertNoRequestFails(work) {
  serviceAddress ??= await deployWeb(stack);
  const { writeErrors, serviceErrors, slowestWriteMs } = await runWhileWriting(
    stack,
    { host: "w1", serviceAddress },
    work,
  );
  assert.deepEqual({ writeErrors, serviceErrors }, { writeErrors: [], serviceErrors: [] });
  return slowestWriteMs;
}

test("preview refuses what a running cluster cannot take", async () => {
  await stack.assertPreviewFails({ kubernetesVersion: "1.34.3" }, /skips a minor. Upgrade to 1.33 first/);
  await stack.assertPreviewFails({ kubernetesVersion: "1.31.4" }, /downgrade from 1.32.3/);
  await stack.assertPreviewFails({ pools: { default: { kubernetesVersion: "1.33.4" } } }, /newer than the cluster's/);
  await stack.assertPreviewFails(
    { networking: { serviceSubnet: "10.97.0.0/16", dnsDomain: "k8s.test" } },
    /serviceSubnet: it is 10.96.0.0\/12[^]*dnsDomain: it is cluster.local/,
  );
});

test("1.32 to 1.33 fails no request, moves workers last, and keeps what users changed", async (t) => {
  const corefile = `${(await stack.get("-n", "kube-system", "configmap", "coredns")).data.Corefile}corp.test:53 {\n    forward . 10.77.0.1\n}\n`;
  await stack.kubectl(
    "-n",
    "kube-system",
    "patch",
    "configmap",
    "coredns",
    "-p",
    JSON.stringify({ data: { Corefile: corefile } }),
  );
  await stack.kubectl("-n", "kube-system", "scale", "deployment", "coredns", "--replicas=3");
  await stack.kubectl("label", "node", "w1", "foreign=kept");
  await stack.kubectl("taint", "node", "cp1", "foreign=kept:PreferNoSchedule");
  const slowestWriteMs = await assertNoRequestFails(async () => {
    const { output } = await stack.up({ kubernetesVersion: "1.33.4" });
    const order = [...output.matchAll(/k-(cp|w|cluster)\d?(?:-node)? (updating|updated) /g)].map(([, kind]) => kind);
    assert.deepEqual(
      order.filter((kind, index) => kind !== order[index - 1]),
      ["cp", "cluster", "w"],
    );
  });
  t.diagnostic(`slowest write: ${slowestWriteMs} ms`);
  await assertNodes(stack, HA_HOSTS, "1.33.4");
  // This leaves a Deployment on w2 that tolerates a cordon, which the later drains must get past.
  await assertPodsWork(stack, HA_HOSTS);
  assert.equal((await stack.get("-n", "kube-system", "configmap", "coredns")).data.Corefile, corefile);
  assert.equal((await stack.get("-n", "kube-system", "deployment", "coredns")).spec.replicas, 3);
  assert.equal((await stack.get("node", "w1")).metadata.labels.foreign, "kept");
  assert.ok((await stack.get("node", "cp1")).spec.taints.some(({ key }) => key === "foreign"));
});

test("a new flag and SAN show in preview, restart only the API servers, and leave no temporary file among the manifests", async () => {
  const apiServer = { extraArgs: { "max-requests-inflight": "800" }, certSANs: ["b.test", "a.test"] };
  assert.match(
    await stack.preview({ apiServer }),
    /cp1, cp2, cp3 will restart kube-apiserver\n[^]*--max-requests-inflight: \(none\) => 800/,
  );
  const watched = runOnHost("cp1", `until [ -e /run/stop ]; do ls -A ${MANIFESTS}; sleep 0.05; done | sort -u | xargs`);
  const restarted = await listRestartsDuring(HA_HOSTS, () =>
    assertNoRequestFails(() => stack.up({ apiServer })).finally(() => runOnHost("cp1", "touch /run/stop")),
  );
  assert.deepEqual(
    restarted,
    CONTROL_PLANES.map((host) => `${host} kube-apiserver`),
  );
  assert.equal(
    await watched,
    "etcd.yaml haproxy.yaml kube-apiserver.yaml kube-controller-manager.yaml kube-scheduler.yaml",
  );
  assert.match(
    await runOnHost("cp1", `ls /etc/kubernetes/tmp/*${MANIFESTS}/kube-apiserver.yaml`),
    /pulumi-kubeadm-\d{8}T/,
  );
  assert.match(
    await runOnHost(
      "w1",
      "openssl s_client -connect 10.77.0.13:6443 </dev/null 2>/dev/null | openssl x509 -noout -text",
    ),
    /DNS:a.test, DNS:b.test/,
  );
  await stack.preview({ apiServer: { ...apiServer, certSANs: ["a.test", "b.test"] } }, "--expect-no-changes");
});

test("a copy of one of our manifests stops the run", async () => {
  await runOnHost("cp3", `cp ${MANIFESTS}/haproxy.yaml ${MANIFESTS}/haproxy.yaml.bak`);
  await stack
    .assertPreviewFails({}, /cp3 .*haproxy.yaml.bak in \/etc\/kubernetes\/manifests defines haproxy a second time/)
    .finally(() => runOnHost("cp3", `rm ${MANIFESTS}/haproxy.yaml.bak`));
});

test("across etcd 3.6, a blocked drain names pod and budget, uncordons the node, and resumes", async () => {
  const members = await assertMembers(CONTROL_PLANES);
  await stack.apply(
    renderWorkload("Deployment", "stuck", {}, { nodeSelector: { "kubernetes.io/hostname": "w1" } }),
    renderDisruptionBudget("stuck", 1),
  );
  await stack.kubectl("rollout", "status", "deploy/stuck");
  Object.assign(stack.args, { kubernetesVersion: "1.34.3", pools: { default: { drain: { timeout: "15s" } } } });
  await assertNoRequestFails(async () => {
    const { output } = await stack.upExpectingFailure();
    assert.match(
      output,
      /w1 was not drained.*default\/stuck-\S+ cannot be evicted.*The disruption budget stuck needs 1 healthy/,
    );
    const { items } = await stack.get("nodes", "w1", "w2");
    assert.deepEqual(
      items.map(({ spec, status }) => [spec.unschedulable, status.nodeInfo.kubeletVersion.slice(0, 5)]),
      [
        [undefined, "v1.33"],
        [undefined, "v1.33"],
      ],
    );
    await stack.kubectl("delete", "pdb/stuck", "deploy/stuck");
    assert.deepEqual(await listRestartsDuring(CONTROL_PLANES, () => stack.up({ pools: {} })), []);
  });
  await assertNodes(stack, HA_HOSTS, "1.34.3");
  assert.deepEqual(await assertMembers(CONTROL_PLANES), members);
  await runOnHost("cp1", "ls /var/backups/etcd/before-change-*.db");
  await assertPodsWork(stack, HA_HOSTS);
});

test("maintenance rolls once through a pool with its hooks, and skips a paused host", async () => {
  const renderLogCommand = (hookName) => `echo ${hookName} $NODE_NAME >>/root/log`;
  const pool = {
    maintenance: { id: "one", command: renderLogCommand("command"), reboot: true },
    beforeDrain: renderLogCommand("before"),
    healthGate: renderLogCommand("gate"),
  };
  const getBootId = () => runOnHost("w2", "cat /proc/sys/kernel/random/boot_id");
  const before = await getBootId();
  stack.args.workers.w1.paused = true;
  const up = runWhileWriting(stack, { host: "w1" }, () => stack.up({ pools: { default: pool } }));
  // A lab host that reboots only powers off.
  await pollDuring(up, () => bootHosts(["w2"]), 2000);
  assert.notEqual(await getBootId(), before);
  assert.equal(await runOnHost("w2", "cat /root/log"), "before w2\ncommand w2\ngate w2");
  await runOnHost("w1", "test ! -e /root/log");
  await assertNodes(stack, HA_HOSTS);
  await waitUntil(() => stack.assertNoChanges(), 10);
});
