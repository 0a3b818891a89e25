// Files, kubelets and maintenance on the nodes of a running cluster.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { assertNodes, getProcessIds, listRestartsDuring } from "../lab/checks.js";
import { bootHosts, declareNodes, getAddress, pollDuring, runOnHost, sleep, waitUntil } from "../lab/lab.js";
import { setUpScenario } from "../lab/scenario.js";

const WORKERS = ["w1", "w2"];
const HOSTS = ["cp1", ...WORKERS];
const stack = setUpScenario(HOSTS, {}, { isIsolated: true });

/** Returns the arguments that declare both workers, each with its additional settings. */
const withWorkers = (w1 = {}, w2 = {}) => ({
  workers: { w1: { address: getAddress("w1"), ...w1 }, w2: { address: getAddress("w2"), ...w2 } },
});

test("the CoreDNS replicas of a new cluster run on different nodes", async () => {
  const { items } = await stack.get("pods", "-n", "kube-system", "-l", "k8s-app=kube-dns");
  const nodeNames = items.filter(({ metadata }) => !metadata.deletionTimestamp).map(({ spec }) => spec.nodeName);
  assert.equal(new Set(nodeNames).size, 2, nodeNames.join());
});

test("removing a files entry restores the file that it replaced, and deletes one that it created", async () => {
  const readHostsFile = () => runOnHost("w1", "stat -c '%a %U' /etc/hosts && cat /etc/hosts");
  const original = await readHostsFile();
  for (const name of ["first", "second"]) {
    const content = `127.0.0.1 localhost\n10.77.0.21 w1 ${name}\n`;
    await stack.up(withWorkers({ files: ["/etc/hosts", "/etc/created"].map((path) => ({ path, content })) }));
    assert.equal(await runOnHost("w1", "cat /etc/hosts"), content.trim());
  }
  await stack.up(withWorkers());
  assert.equal(await readHostsFile(), original);
  await runOnHost("w1", "test ! -e /etc/created");
});

test("steps receive every file when node is a dash script, as under a Yarn script", async () => {
  stack.pathPrefix = stack.getPath("wrappers");
  fs.mkdirSync(stack.pathPrefix);
  fs.writeFileSync(`${stack.pathPrefix}/node`, `#!/bin/dash\nexec "${process.execPath}" "$@"\n`, { mode: 0o755 });
  const change = {
    ...withWorkers({ files: [{ path: "/etc/wrapped", content: "delivered" }] }),
    users: { wrapped: { clusterRole: "view" } },
  };
  const restarts = await listRestartsDuring(HOSTS, () => stack.up(change).finally(() => delete stack.pathPrefix));
  assert.deepEqual(restarts, []);
  assert.equal(await runOnHost("w1", "cat /etc/wrapped"), "delivered");
  assert.match(await stack.kubectl("get", "clusterrolebindings", "-o", "name"), /wrapped/);
  await stack.assertNoChanges();
});

test("25 files of 88 kB reach the host, and can be removed again", async () => {
  const files = Array.from({ length: 25 }, (_, index) => ({
    path: `/etc/large/${index}`,
    content: `${index}\n`.padEnd(88_000, "x"),
  }));
  await stack.up(withWorkers({ files }));
  assert.equal(await runOnHost("w1", "cat /etc/large/{0..24}"), files.map(({ content }) => content).join(""));
  await stack.up(withWorkers());
  await runOnHost("w1", "test ! -e /etc/large/0");
});

test("preview predicts the kubelet restart that replaces a missing client certificate", async () => {
  await runOnHost("w1", "rm /var/lib/kubelet/pki/kubelet-client-*");
  assert.match(await stack.preview(), /w1 .*restart.* kubelet/);
  assert.deepEqual(await listRestartsDuring(HOSTS, () => stack.up()), ["w1 kubelet"]);
  await assertNodes(stack, HOSTS);
});

test("the kubelet stays up after a change of cpuManagerPolicy, which invalidates its checkpoint", async () => {
  await stack.up(withWorkers({ kubelet: { cpuManagerPolicy: "static", reservedSystemCPUs: "0" } }));
  const { kubelet: processId } = await getProcessIds("w1");
  assert.ok(processId);
  await sleep(5000);
  assert.equal((await getProcessIds("w1")).kubelet, processId);
  assert.match(await runOnHost("w1", "cat /var/lib/kubelet/cpu_manager_state"), /"static"/);
  await assertNodes(stack, HOSTS);
  await stack.up(withWorkers());
});

test("workers in different pools are disrupted one at a time by default", async () => {
  const appendTime = "date +%s%3N >>/root/disruption-times";
  const pool = { beforeDrain: appendTime, maintenance: { id: "timed", command: `sleep 3; ${appendTime}` } };
  await stack.up({ ...withWorkers({ pool: "a" }, { pool: "b" }), pools: { a: pool, b: pool } });
  const readInterval = async (host) => (await runOnHost(host, "cat /root/disruption-times")).split("\n").map(Number);
  const [first, second] = (await Promise.all(WORKERS.map(readInterval))).sort((a, b) => a[0] - b[0]);
  assert.ok(first[1] <= second[0], `The intervals ${first} and ${second} overlap`);
});

test("a finished maintenance does not run again when a node moves to another pool and back", async () => {
  const createPool = (id) => ({ drain: false, maintenance: { id, command: `echo ${id} >>/root/maintenance-ids` } });
  const pools = { a: createPool("one"), b: createPool("two") };
  for (const pool of ["a", "b", "a"]) await stack.up({ ...withWorkers({ pool }), pools });
  assert.equal(await runOnHost("w1", "cat /root/maintenance-ids"), "one\ntwo");
});

test("the host lock is held again after a maintenance reboot", async () => {
  const healthGate = "{ flock --nonblock /var/lib/pulumi-kubeadm/step.lock echo free || echo held; } >/root/lock-state";
  const pools = { a: { drain: false, maintenance: { id: "reboot", reboot: true }, healthGate } };
  // A lab host that reboots only powers off.
  await pollDuring(stack.up({ ...withWorkers({ pool: "a" }), pools }), () => bootHosts(["w1"]), 2000);
  assert.equal(await runOnHost("w1", "cat /root/lock-state"), "held");
  await waitUntil(() => assertNodes(stack, HOSTS), 30);
});

test("status reports a NotReady Node that the stack does not list", async () => {
  await stack.apply({ apiVersion: "v1", kind: "Node", metadata: { name: "unlisted" } });
  const { code, output } = await stack.runCli("status");
  await stack.kubectl("delete", "node", "unlisted");
  assert.equal(code, 2, output);
  assert.match(output, /attention:[^]*unlisted/);
});

test("status shows a paused node as paused", async () => {
  await stack.up({ workers: { ...declareNodes("w1"), w2: { address: getAddress("w2"), paused: true } } });
  const { output } = await stack.runCli("status");
  assert.match(output, /w2 .*paused/i);
  assert.doesNotMatch(output, /unreachable/i);
});
