// The ways in which a Pulumi program can wipe a live host by accident. None may.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { afterEach } from "node:test";
import { assertNodes, getProcessIds, listRestartsDuring } from "../lab/checks.js";
import { bootHosts, waitUntil, runLab, declareNodes, runOnHost } from "../lab/lab.js";
import { declareLayout, setUpScenario } from "../lab/scenario.js";
import { createWritingTest } from "../lab/writer.js";
import { changeHostKey, runWithFault } from "../lab/ssh-faults.js";

const HOSTS = ["cp1", "cp2", "cp3", "w1"];
const stack = setUpScenario(HOSTS);
const test = createWritingTest(stack, { host: "cp1" });
const getUrn = (type, name) => `urn:pulumi:test::test::${type}::${name}`;
const getChildUrn = (type, name) => getUrn(`kubeadm:index:Cluster$kubeadm:index:${type}`, name);
const getStepUrn = (type, name) => getChildUrn(`${type}$command:local:Command`, name);
const assertNothingRestarts = async (work) => {
  const before = await Promise.all(HOSTS.map(getProcessIds));
  await work();
  assert.deepEqual(await Promise.all(HOSTS.map(getProcessIds)), before);
  await assertNodes(stack, HOSTS);
};
const assertUpFails = (code, change, pattern, ...options) =>
  assertNothingRestarts(async () => {
    stack.code = code;
    assert.match((await stack.upExpectingFailure(change, ...options)).output, pattern);
  });

afterEach(() => (stack.code = {}));

test("an input that never resolves", async () => {
  await assertUpFails({ before: "args.workers.w1.address = new Promise(() => {});" }, {}, /still waited for an input/);
  const after = `new WorkerNode("w1", { cluster, address: new Promise(() => {}) });`;
  await assertUpFails({ after }, { workers: {} }, /deployed w1,.*still waited for an input/, "--continue-on-error");
});

test("a control plane declared after an await", () =>
  assertUpFails(
    { after: `cluster.kubeconfig.apply(() => new ControlPlaneNode("late", { cluster, address: "10.77.0.14" }));` },
    {},
    /late is declared too late/,
  ));

test("a renamed node, also with --target on its old name", async () => {
  const workers = { other: stack.args.workers.w1 };
  await assertUpFails({}, { workers }, /10.77.0.21 is the node w1, and a node cannot be renamed/);
  await assertUpFails(
    {},
    { workers },
    /cannot be renamed/,
    "--target",
    getChildUrn("WorkerNode", "k-w1"),
    "--target-dependents",
  );
});

test("a node moved out of workers, which the printed alias then allows", async () => {
  const declareWorker = (opts) => `new WorkerNode("w1", { cluster, address: "10.77.0.21" }, ${opts});`;
  const aliases = `aliases: ["${getChildUrn("WorkerNode", "k-w1")}"]`;
  await assertNothingRestarts(async () => {
    await stack.up(); // drops the empty components that the refused runs left
    stack.code.after = declareWorker("{}");
    const { code, output } = await stack.runWithChange({ workers: {} }, "up", "--yes");
    assert.ok(code !== 0 && output.includes(aliases), output);
    stack.code.after = declareWorker(`{ ${aliases} }`);
    await stack.preview({ workers: {} }, "--expect-no-changes");
  });
});

test("a renamed cluster, which the printed alias then allows", async () => {
  const aliases = `["${getUrn("kubeadm:index:Cluster", "k")}"]`;
  stack.code = { name: "renamed", before: `opts.aliases = ${aliases};` };
  await stack.assertNoChanges();
  await assertUpFails({ name: "renamed" }, {}, /belong to the cluster k of this stack.*aliases/);
});

test("a rename with a wrong alias replaces every resource and resets no host", () =>
  assertNothingRestarts(async () => {
    const ca = await runOnHost("cp1", "cat /etc/kubernetes/pki/ca.crt");
    for (const name of ["renamed", "k"]) {
      stack.code = { name, before: `opts.aliases = [{ name: "typo" }];` };
      assert.match((await stack.up()).output, /not reset: .*another resource has it now/);
    }
    assert.equal(await runOnHost("cp1", "cat /etc/kubernetes/pki/ca.crt"), ca);
  }));

test("a new instanceId on the same machine, also after a failed up and a revert", () =>
  assertNothingRestarts(async () => {
    await stack.upExpectingFailure({
      workers: { w1: { ...stack.args.workers.w1, instanceId: "a" } },
      images: { proxy: "registry.k8s.io/kube-proxy:missing" },
      ignorePreflightErrors: ["UpgradeImages"],
    });
    await stack.up();
    await stack.up({ workers: { w1: { ...stack.args.workers.w1, instanceId: "b" } } });
  }));

test("a new SSH key", () =>
  assertNothingRestarts(async () => {
    const { ssh: originalSsh } = stack.args;
    execFileSync("ssh-keygen", ["-q", "-t", "ecdsa", "-N", "a phrase", "-f", stack.getPath("key")]);
    for (const host of HOSTS)
      await runOnHost(host, "cat >>/root/.ssh/authorized_keys", readFileSync(stack.getPath("key.pub")));
    await stack.up({ ssh: { privateKey: readFileSync(stack.getPath("key"), "utf8"), privateKeyPassword: "a phrase" } });
    await stack.up({ ssh: originalSsh });
  }));

test("protect holds against destroy, --exclude-protected and a removed entry", () =>
  assertNothingRestarts(async () => {
    stack.code.before = "opts.protect = true;";
    await stack.up();
    assert.notEqual((await stack.runWithChange({}, "destroy", "--yes", "--skip-preview")).code, 0);
    await stack.destroy("--exclude-protected");
    assert.match((await stack.upExpectingFailure({ workers: {} })).output, /protected/);
    stack.code = {};
    await stack.up();
  }));

test("PULUMI_SKIP_CHECKPOINTS is refused", async () => {
  const { code, output } = await stack.start(["pulumi", "preview"], { env: { PULUMI_SKIP_CHECKPOINTS: "true" } }).done;
  assert.notEqual(code, 0);
  assert.match(output, /PULUMI_SKIP_CHECKPOINTS is set/);
});

test("refresh changes nothing, and --target changes one node", async () => {
  await stack.pulumi("refresh", "--yes", "--skip-preview", "--expect-no-changes");
  const change = { scheduler: { extraArgs: { v: "2" } } };
  const runTargetedUp = async () =>
    assert.equal(
      (
        await stack.runWithChange(
          change,
          "up",
          "--yes",
          "--skip-preview",
          "--target",
          getStepUrn("ControlPlaneNode", "k-cp2-node"),
        )
      ).code,
      0,
    );
  assert.deepEqual(await listRestartsDuring(HOSTS, runTargetedUp), ["cp2 kube-scheduler"]);
  assert.deepEqual(await listRestartsDuring(HOSTS, () => stack.up()), ["cp2 kube-scheduler"]);
});

test("the same drift is repaired twice, and the preview after it is clean", async () => {
  for (let round = 0; round < 2; round++) {
    await runOnHost("w1", "rm /etc/kubernetes/haproxy/haproxy.cfg");
    await stack.up();
    await runOnHost("w1", "test -s /etc/kubernetes/haproxy/haproxy.cfg");
    await stack.assertNoChanges();
  }
});

test("an unreachable host keeps its pinned key", async () => {
  await runLab("kill", "w1");
  await stack.up();
  await bootHosts(["w1"]);
  await runWithFault(changeHostKey, "w1", () => stack.assertPreviewFails({}, /w1 .*host key/));
  await waitUntil(() => assertNodes(stack, HOSTS));
});

test("a failed join under --continue-on-error does not remove the node that it was to replace", async () => {
  await bootHosts(["w2"]);
  await runOnHost("w2", "iptables -I OUTPUT -p tcp --dport 6443 -j REJECT");
  const change = { workers: declareNodes("w2"), timeouts: { ...stack.args.timeouts, tlsBootstrap: "5s" } };
  assert.match(
    (await stack.upExpectingFailure(change, "--continue-on-error")).output,
    /w2 .*the kubelet got no certificate/,
  );
  await runOnHost("w1", "systemctl is-active kubelet");
  await stack.up();
  await assertNodes(stack, HOSTS);
});

test("destroying one control plane with its dependents removes only it", async () => {
  await stack.destroy("--target", getChildUrn("ControlPlaneNode", "k-cp3"), "--target-dependents");
  await runOnHost("cp3", "test ! -e /etc/kubernetes/pki");
  await assertNodes(stack, ["cp1", "cp2", "w1"]);
  await stack.up(declareLayout(["cp1", "cp2", "w1"]));
  await assertNodes(stack, ["cp1", "cp2", "w1"]);
});
