import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { assertMembers, assertNodes, assertPodsWork, renderWorkload } from "../lab/checks.js";
import { bootHosts, waitUntil, runLab, sleep, runOnHost } from "../lab/lab.js";
import { assertNoLeak, collectCommandLinesDuring, readKeyFragments } from "../lab/leaks.js";
import { HA_HOSTS, declareLayout, setUpScenario } from "../lab/scenario.js";
import { Stack } from "../lab/stack.js";
import { applyUserData } from "../lab/user-data.js";

const VERSION = "1.37.3";
// This also selects the kubectl on PATH.
process.env.LAB_VERSIONS = VERSION;

const stack = setUpScenario(
  HA_HOSTS,
  { bootstrapTokens: { scale: { ttl: "2h", description: "for the autoscaler" } }, encryptionAlgorithm: undefined },
  { shouldDeploy: false, labOptions: [`--kubernetes=${VERSION}`] },
);
/** Omits the ID file that containerd creates on its first status request. */
const listChangedFiles = (host) =>
  runOnHost(
    host,
    "find /etc /opt /usr /run/pulumi-kubeadm /var/lib -newer /run/mark -not -path '/var/lib/systemd*' -not -name containerd -not -path '*.introspection*' 2>/dev/null; true",
  );
let commandLines;

test("the first preview works with addresses still unknown, and changes no host", async () => {
  await sleep(3000); // for the last units of the boot
  await Promise.all(HA_HOSTS.map((host) => runOnHost(host, "touch /run/mark")));
  stack.code.before = `const machine = (name, address) => new (require("@pulumi/command").local.Command)(name, { create: "echo " + address }).stdout;
    args.controlPlanes.cp3.address = machine("vm3", "10.77.0.13");
    args.workers.w2.address = machine("vm5", "10.77.0.22");`;
  stack.code.after = `exports.join = cluster.bootstrapTokens.scale.joinCommand;
    exports.userData = cluster.bootstrapTokens.scale.userData;
    const { kind, apiVersion, ...app } = ${JSON.stringify(renderWorkload("Deployment", "declared", {}))};
    new (require("@pulumi/kubernetes").apps.v1.Deployment)("declared", app, { provider: cluster.provider });`;
  const output = await stack.preview({}, "--diff", "--show-full-output");
  assert.match(output, /cp3 will join the cluster/);
  assertNoLeak(output);
  assert.deepEqual(
    await Promise.all(HA_HOSTS.map(listChangedFiles)),
    HA_HOSTS.map(() => ""),
  );
});

test("one up gives five Ready nodes and a Deployment declared through the provider", async () => {
  commandLines = await collectCommandLinesDuring(() => stack.up());
  await assertNodes(stack, HA_HOSTS, VERSION);
  await assertMembers(["cp1", "cp2", "cp3"]);
  assert.equal((await stack.get("deployment", "declared")).status.readyReplicas, 1);
});

test("a worker's kubelet reaches the API only through its load balancer", async () => {
  const peers = await runOnHost(
    "w1",
    `ss -Htnp '( dport = :6443 or dport = :7443 )' | awk '/"kubelet"/ {print $5}' | sort -u`,
  );
  assert.equal(peers, "127.0.0.1:7443");
});

test("pods on every node reach a Service by name, and logs and exec work", () => assertPodsWork(stack, HA_HOSTS));

test("another up changes nothing, in whatever order the nodes are listed", async () => {
  await stack.up({}, "--expect-no-changes");
  await stack.up(declareLayout(HA_HOSTS.toReversed()), "--expect-no-changes");
});

test("no key or token shows in state, a diff, a failure or a process list, and workers hold no key", async () => {
  const fragments = await readKeyFragments("cp1");
  assert.match(commandLines, /pulumi-kubeadm\/runner/);
  assertNoLeak(commandLines, fragments);
  assertNoLeak(await stack.pulumi("stack", "export"), fragments);
  assertNoLeak(
    await stack.preview({ rotate: { all: 1 }, scheduler: { extraArgs: { v: "2" } } }, "--diff", "--show-full-output"),
    fragments,
  );
  const { output } = await stack.upExpectingFailure({
    images: { apiServer: "registry.k8s.io/kube-apiserver:missing" },
    ignorePreflightErrors: ["UpgradeImages"],
  });
  assert.match(output, /cp\d \(10\.77\.0\.1\d\): cannot pull registry.k8s.io\/kube-apiserver:missing/);
  assertNoLeak(output, fragments);
  assert.equal(
    await runOnHost("w1", "cd /etc/kubernetes; ls . pki | xargs"),
    ".: haproxy kubelet.conf manifests pki tmp pki: ca.crt",
  );
});

test("a Secret's value is not in etcd's files, where a ConfigMap's is", async () => {
  await stack.kubectl("create", "secret", "generic", "hidden", "--from-literal=a=needle-in-secret");
  await stack.kubectl("create", "configmap", "shown", "--from-literal=a=needle-in-configmap");
  assert.equal(
    await runOnHost("cp1", "grep -rhoa 'needle-in-[a-z]*' /var/lib/etcd | cut -c1-16 | sort -u"),
    "needle-in-config",
  );
});

test("kubeadm reads the cluster, and joins a worker with a token's command", async () => {
  const kubeadm = readFileSync(await runLab("path", "kubeadm", VERSION));
  const installKubeadm = (host) =>
    runOnHost(host, "cat >/usr/local/bin/kubeadm && chmod +x /usr/local/bin/kubeadm", kubeadm);
  await bootHosts(["w3"]);
  await Promise.all(["cp1", "w3"].map(installKubeadm));
  const expiry = await runOnHost("cp1", "kubeadm certs check-expiration");
  assert.doesNotMatch(expiry, /MISSING|Falling back/i);
  assert.equal(expiry.match(/ 364d /g).length, 11);
  const tokens = (await runOnHost("cp1", "kubeadm token list")).split("\n").slice(1);
  assert.deepEqual(
    tokens.map((line) => line.includes("for the autoscaler")),
    [true],
  );
  const unit = await runOnHost("w1", "cat /etc/systemd/system/kubelet.service");
  await runOnHost("w3", "cat >/etc/systemd/system/kubelet.service", unit);
  await runOnHost(
    "w3",
    `curl -fsSo /usr/local/bin/kubelet ${stack.args.downloads.kubernetes}/v${VERSION}/bin/linux/amd64/kubelet && chmod +x /usr/local/bin/kubelet && sysctl -qw net.ipv4.ip_forward=1`,
  );
  await runOnHost("w3", "bash", `${stack.outputs.join} --ignore-preflight-errors=SystemVerification`);
});

test("a token's user data joins a machine, and both such nodes serve logs", async () => {
  await bootHosts(["w4"]);
  await applyUserData("w4", stack.outputs.userData);
  await assertPodsWork(stack, [...HA_HOSTS, "w3", "w4"], "w2");
  await runLab("wipe", "w3", "w4");
  await stack.kubectl("delete", "node", "w3", "w4");
  await stack.kubectl("delete", "daemonset/probe", "deployment/target", "--wait=false");
  await stack.kubectl("delete", "pods", "-A", "--field-selector=spec.nodeName=w3", "--force");
  await stack.kubectl("delete", "pods", "-A", "--field-selector=spec.nodeName=w4", "--force");
});

test("upstream's e2e_kubeadm suite passes, except for the kubeadm-certs Secret, which the library does not create", async (t) => {
  const options = ["--kubeconfig", stack.getPath("kubeconfig"), "--ginkgo.no-color", "--ginkgo.skip", "copy-certs"];
  const { code, output } = await stack.start([await runLab("path", "e2e_kubeadm", VERSION), ...options]).done;
  assert.equal(code, 0, output);
  t.diagnostic(/^SUCCESS.*/m.exec(output)[0]);
  // The fourth skipped spec requires a dual-stack cluster.
  assert.match(output, /35 Passed \| 0 Failed \| 0 Pending \| 4 Skipped/);
});

test("a second stack is refused these hosts, and leaves them untouched", async (t) => {
  const otherStack = await Stack.create(declareLayout(["cp1"]));
  t.after(() => otherStack.remove());
  assert.match((await otherStack.upExpectingFailure()).output, /cp1 \(10.77.0.11\): it belongs to another cluster/);
  await otherStack.destroy();
  await assertMembers(["cp1", "cp2", "cp3"]);
});

test("workers stay Ready with a control plane off", async () => {
  const getReadyTransitions = async () =>
    (await stack.get("nodes", "w1", "w2", "--server=https://10.77.0.12:6443")).items
      .map(({ status }) => status.conditions.find(({ type }) => type === "Ready"))
      .map(({ status, lastTransitionTime }) => [status, lastTransitionTime]);
  const before = await getReadyTransitions();
  await runLab("kill", "cp1");
  // By the time that the dead node is marked, a worker that had lost the API would be too.
  await waitUntil(async () =>
    assert.match(await stack.kubectl("get", "node", "cp1", "--server=https://10.77.0.12:6443"), /NotReady/),
  );
  await sleep(12000);
  assert.deepEqual(await getReadyTransitions(), before);
  assert.match(await stack.preview(), /cp1 is unreachable/);
});

test("every host comes back after a power cut of all", async () => {
  await runLab("kill", ...HA_HOSTS);
  await bootHosts(HA_HOSTS);
  await assertPodsWork(stack, HA_HOSTS);
  await waitUntil(() => assertNodes(stack, HA_HOSTS));
  await waitUntil(() => stack.assertNoChanges(), 30);
});

test("destroy leaves the hosts clean, and up works on them again, one step at a time", async () => {
  assert.match(await stack.destroy(), /kept for root in (\/var\/lib\/etcd-removed-\w+) \(erase with: rm -rf \1\)/);
  const listLeftovers =
    "find /etc/kubernetes /var/lib/kubelet /var/lib/etcd -type f 2>/dev/null; grep /var/lib/kubelet /proc/mounts; ctr -n k8s.io containers list -q";
  assert.deepEqual(
    await Promise.all(HA_HOSTS.map((host) => runOnHost(host, listLeftovers))),
    HA_HOSTS.map(() => ""),
  );
  assert.equal(await runOnHost("cp2", "cd /var/lib/etcd-removed-*; stat -c %a .; ls"), "700\nencryption.yaml\nmember");
  stack.code = {};
  const hosts = ["cp1", "cp2", "w1"];
  await stack.up(declareLayout(hosts), "--parallel", "1");
  await assertNodes(stack, hosts);
});
