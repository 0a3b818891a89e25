// A cluster that kubeadm made.
import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { assertMembers, assertNodes, assertPodsWork, deployWeb, callEtcd, listPodIdentities } from "../lab/checks.js";
import { ROOT, waitUntil, getOutput, runOnHost, startProcess } from "../lab/lab.js";
import { HA_HOSTS, setUpScenario } from "../lab/scenario.js";
import { runWhileWriting } from "../lab/writer.js";

const CONTROL_PLANES = HA_HOSTS.slice(0, 3);

const stack = setUpScenario(HA_HOSTS, {}, { shouldDeploy: false });

test("adopt writes its stack, and the first preview shows a hand-edited flag", async () => {
  await getOutput(startProcess(join(ROOT, "lab/kubeadm-baseline"), ["create", "1.33.4", "3", "2"]));
  stack.outputs = { kubeconfig: await runOnHost("cp1", "cat /etc/kubernetes/admin.conf") };
  fs.writeFileSync(stack.getPath("kubeconfig"), stack.outputs.kubeconfig);
  await deployWeb(stack);
  await stack.kubectl("create", "secret", "generic", "old", "--from-literal=a=plain");
  await runOnHost(
    "cp2",
    "sed -i '/^    - kube-scheduler$/a\\    - --v=3' /etc/kubernetes/manifests/kube-scheduler.yaml",
  );
  await stack.assertPreviewFails({}, /belongs to another cluster.*set `adopt`/);

  fs.writeFileSync(stack.getPath("key"), stack.args.ssh.privateKey);
  const source = await getOutput({ done: stack.runCli("adopt", "--host", "10.77.0.12", "--identity", "key") });
  fs.writeFileSync(stack.getPath("Pulumi.yaml"), "name: test\nruntime: nodejs\nmain: stack.ts\n");
  fs.writeFileSync(
    stack.getPath("stack.ts"),
    source.replace("adopt: true,", `adopt: true, downloads: ${JSON.stringify(stack.args.downloads)},`),
  );
  await getOutput(stack.start(["pulumi", "config", "set", "--secret", "sshKey"], { input: stack.args.ssh.privateKey }));
  const preview = await stack.preview();
  assert.match(preview, /kube-scheduler.yaml: --v: 3 => \(none\)/);
  assert.doesNotMatch(preview, /be drained|will join/);
});

test("up takes over its CA and etcd, encrypts its Secrets, and restarts no workload", async () => {
  const captureState = async () => [
    await listPodIdentities(stack),
    await assertMembers(CONTROL_PLANES),
    await runOnHost("cp3", "cd /etc/kubernetes/pki; sha256sum ca.* sa.key etcd/ca.*"),
  ];
  const before = await captureState();
  await runWhileWriting(stack, { host: "w1", server: "https://10.77.0.11:6443" }, () => stack.up());
  assert.deepEqual(await captureState(), before);
  const { kvs } = await callEtcd("cp1", "kv/range", { key: btoa("/registry/secrets/default/old") });
  assert.match(atob(kvs[0].value), /^k8s:enc:secretbox/);
});

test("the library upgrades it", async () => {
  fs.writeFileSync(
    stack.getPath("stack.ts"),
    fs.readFileSync(stack.getPath("stack.ts"), "utf8").replace("1.33.4", "1.34.3"),
  );
  await stack.up();
  await waitUntil(() => assertNodes(stack, HA_HOSTS, "1.34.3"), 30);
  await assertPodsWork(stack, HA_HOSTS);
  await stack.assertNoChanges();
});
