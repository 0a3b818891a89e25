// Bare hosts, reached as a sudo user through a bastion, with only an authenticated mirror.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { assertNodes, assertPodsWork, isReady, renderWebPod } from "../lab/checks.js";
import { bootHosts, waitUntil, runLab, getOutput, sleep, runOnHost, startInLab } from "../lab/lab.js";
import { declareLayout, setUpScenario } from "../lab/scenario.js";

const HOSTS = ["cp1", "w1", "w2"];
const stack = setUpScenario(["cp1"], declareLayout(HOSTS), {
  shouldDeploy: false,
  kind: "bare-trixie",
  labOptions: ["--locked"],
});
const runInLab = (...args) => getOutput(startInLab(args));
const DROP_IN = "/etc/containerd/conf.d/gpu.toml";

/** Asserts that an up with `change` fails with `pattern`, and that the next up succeeds after `revertFault`. */
async function assertFault(t, change, pattern, revertFault) {
  const { output, elapsedSeconds } = await stack.upExpectingFailure(change).finally(revertFault);
  assert.match(output, pattern);
  t.diagnostic(`failed after ${elapsedSeconds.toFixed(0)} s`);
  await stack.up();
  await assertNodes(stack, HOSTS);
}

test("two Debian releases with no runtime come up, one of them a minute late", async () => {
  await Promise.all([bootHosts(["w1"], "bare-bookworm"), bootHosts(["e1"], "bare-trixie")]);
  for (const port of ["5000", "8080"])
    await runInLab("ip", "rule", "add", "to", "10.77.0.0/24", "ipproto", "tcp", "sport", port, "blackhole");
  await assert.rejects(runOnHost("w1", "curl -s --max-time 1 10.77.0.1:8080"));
  await runOnHost(
    "w1",
    "echo 'echo Welcome; echo to w1 >&2' | cat - /home/ops/.bashrc >/tmp/rc; cp /tmp/rc /home/ops/.bashrc; echo 'Authorised use only' >/etc/banner; echo 'Banner /etc/banner' >/etc/ssh/sshd_config.d/banner.conf; systemctl restart ssh",
  );
  await runOnHost("w1", "rmdir /opt && mkdir /var/opt-target && ln -s /var/opt-target /opt");
  const lateBoot = sleep(60000).then(() => bootHosts(["w2"], "bare-trixie"));
  await stack
    .up({ ssh: { ...stack.args.ssh, user: "ops", proxy: { host: "10.77.0.61" } }, runtime: { containerd: "2.1.5" } })
    .finally(() => lateBoot);
  assert.equal(
    await runOnHost("cp1", "journalctl -u ssh | grep -o 'for ops from [0-9.]*' | sort -u"),
    "for ops from 10.77.0.61",
  );
  assert.match(await runOnHost("w1", "crictl ps; kubectl version --client"), /kube-router[^]*v1.33.4/);
  await assertPodsWork(stack, HOSTS);
  await stack.assertNoChanges();
});

test("with /opt as a symbolic link, a second up keeps the runtime that the library installed", async () => {
  await stack.up({}, "--expect-no-changes");
  await runOnHost("w1", "test -L /opt && systemctl cat containerd && test -s /etc/containerd/config.toml");
});

test("a runtime added by a drop-in survives up, and an upgrade of Kubernetes and containerd", async () => {
  const runtime = `version = 3\n[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.gpu]\nruntime_type = 'io.containerd.runc.v2'\noptions = { SystemdCgroup = true }\n`;
  await runOnHost("w2", `cat >${DROP_IN} && systemctl restart containerd`, runtime);
  await stack.up({}, "--expect-no-changes");
  await stack.up({ kubernetesVersion: "1.34.3", runtime: {} });
  assert.deepEqual(
    (await stack.get("nodes")).items.map(
      ({ status }) => /2\.\d+\.\d+/.exec(status.nodeInfo.containerRuntimeVersion)[0],
    ),
    ["2.3.9", "2.3.9", "2.3.9"],
  );
  await stack.apply(
    { apiVersion: "node.k8s.io/v1", kind: "RuntimeClass", metadata: { name: "gpu" }, handler: "gpu" },
    {
      apiVersion: "v1",
      kind: "Pod",
      metadata: { name: "gpu" },
      spec: renderWebPod("gpu", { runtimeClassName: "gpu", nodeName: "w2" }).spec,
    },
  );
  await waitUntil(async () => assert.ok(isReady(await stack.get("pod", "gpu"))), 40);
  await stack.kubectl("delete", "pod", "gpu", "--wait=false");
});

test("the cluster survives a power cut of all hosts", async () => {
  await runLab("kill", ...HOSTS);
  await bootHosts(HOSTS);
  await assertPodsWork(stack, HOSTS);
  await waitUntil(() => stack.assertNoChanges(), 30);
});

test("a swapped host key", async (t) => {
  await runOnHost("w1", "cd /etc/ssh; mkdir old; mv ssh_host_* old; ssh-keygen -A; systemctl restart ssh");
  await assertFault(t, {}, /w1 \(10.77.0.21\): the SSH host key is not the one on record/, () =>
    runOnHost("w1", "cd /etc/ssh; rm ssh_host_*; mv old/* .; systemctl restart ssh"),
  );
});

test("a wrong password, and then the right one, which sudo asks for too", async (t) => {
  await runOnHost(
    "w1",
    `echo 'ops:a "good" one' | chpasswd; sed -i s/NOPASSWD:// /etc/sudoers.d/*; echo 'PasswordAuthentication yes' >/etc/ssh/sshd_config.d/00.conf; systemctl restart ssh`,
  );
  const { privateKey, ...shared } = stack.args.ssh;
  const declareWithPassword = (password) => ({ ...stack.args.workers.w1, ssh: { password } });
  stack.args.ssh = { ...shared, proxy: { ...shared.proxy, privateKey } };
  for (const node of [stack.args.controlPlanes.cp1, stack.args.workers.w2]) node.ssh = { privateKey };
  stack.args.workers.w1 = declareWithPassword('a "good" one');
  await assertFault(
    t,
    { workers: { ...stack.args.workers, w1: declareWithPassword("wrong") } },
    /w1 \(10.77.0.21\): .*(refused|rejected).*"ops"/,
  );
});

test("a refused sudo", async (t) => {
  await runOnHost("w2", "mv /etc/sudoers.d /etc/sudoers.off");
  await assertFault(t, {}, /w2 \(10.77.0.22\): cannot start a root shell: sudo/, () =>
    runOnHost("w2", "mv /etc/sudoers.off /etc/sudoers.d"),
  );
});

test("a full disk", async (t) => {
  await runOnHost(
    "w2",
    "mount -t tmpfs -o size=4k tmpfs /etc/kubernetes/haproxy; cat /dev/zero >/etc/kubernetes/haproxy/filler 2>/dev/null; true",
  );
  await assertFault(t, {}, /w2 \(10.77.0.22\): .*No space left on device/, () =>
    runOnHost("w2", "umount /etc/kubernetes/haproxy"),
  );
});

test("a corrupt download installs nothing", async (t) => {
  const directory = stack.getPath("mirror/v1.34.2/bin/linux/amd64");
  fs.mkdirSync(directory, { recursive: true });
  for (const name of ["kubelet", "kubectl"]) {
    fs.writeFileSync(`${directory}/${name}`, "damaged");
    fs.writeFileSync(`${directory}/${name}.sha256`, "0".repeat(64));
  }
  const server = startInLab(["busybox", "httpd", "-f", "-p", "8081", "-h", stack.getPath("mirror")]);
  const change = {
    downloads: { ...stack.args.downloads, kubernetes: "http://10.77.0.1:8081" },
    pools: { default: { kubernetesVersion: "1.34.2" } },
  };
  await assertFault(t, change, /w\d \(10.77.0.2\d\): \S+kube\w+ is corrupt/, () => server.child.kill());
  assert.doesNotMatch(await runOnHost("w1", "ls /opt/pulumi-kubeadm"), /1.34.2/);
});

test("a link that goes down in the middle of a step", async (t) => {
  stack.args.pools = {
    default: {
      drain: false,
      maintenance: {
        id: "slow",
        command: "[ $NODE_NAME = w2 ] || [ -e /run/started ] || { touch /run/started; sleep 100; }",
      },
    },
  };
  const linkDown = waitUntil(() => runOnHost("w1", "test -e /run/started")).then(() =>
    runInLab("ip", "link", "set", "v21", "down"),
  );
  await assertFault(t, {}, /w1 \(10.77.0.21\): the SSH connection was lost/, () =>
    linkDown.then(() => runInLab("ip", "link", "set", "v21", "up")),
  );
});
