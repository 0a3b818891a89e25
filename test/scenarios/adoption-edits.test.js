// A cluster that kubeadm made, and that was then edited by hand on its hosts.
import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT, getOutput, runOnHost, startProcess, waitUntil } from "../lab/lab.js";
import { setUpScenario } from "../lab/scenario.js";

const stack = setUpScenario(["cp1", "w1"], {}, { shouldDeploy: false });

/** A pod with the name that the library's own virtual IP would have. */
const VIP_POD = JSON.stringify({
  apiVersion: "v1",
  kind: "Pod",
  metadata: { name: "kube-vip", namespace: "kube-system" },
  spec: {
    hostNetwork: true,
    containers: [{ name: "kube-vip", image: "docker.io/library/busybox:latest", command: ["sleep", "1d"] }],
  },
});

const EDIT_CONTROL_PLANE = `set -e; cd /etc/kubernetes
cat >manifests/vip.yaml
rm pki/apiserver.crt pki/apiserver.key
kubeadm init phase certs apiserver --kubernetes-version 1.33.4 --apiserver-advertise-address 10.77.0.11 --apiserver-cert-extra-sans api.example.com,192.0.2.99
sed -i '/^    - kube-scheduler$/a\\    - --v=3' manifests/kube-scheduler.yaml`;

const getVipPid = () => runOnHost("cp1", "pgrep -fx 'sleep 1d'");

test("adopt keeps added names, flags and kubelet settings, and leaves another kube-vip pod alone", async () => {
  await getOutput(startProcess(join(ROOT, "lab/kubeadm-baseline"), ["create", "1.33.4", "1", "1"]));
  await runOnHost("cp1", EDIT_CONTROL_PLANE, VIP_POD);
  await runOnHost(
    "w1",
    `cd /var/lib/kubelet; echo 'maxPods: 77' >>config.yaml; sed -i 's/ARGS="/&--v=2 /' kubeadm-flags.env`,
  );
  const vipPid = await waitUntil(getVipPid);

  fs.writeFileSync(stack.getPath("key"), stack.args.ssh.privateKey);
  const { code, stdout, output } = await stack.runCli("adopt", "--host", "10.77.0.11", "--identity", "key");
  assert.equal(code, 0, output);
  assert.match(stdout, /apiServer: { certSANs: \["api.example.com", "192.0.2.99"\] }/);
  assert.match(stdout, /scheduler: { extraArgs: { v: "3" } }/);
  assert.match(stdout, /w1: { address: "10.77.0.21", kubeletExtraArgs: { v: "2" }, kubelet: { maxPods: 77 } }/);
  assert.match(stdout, /cp1: { address: "10.77.0.11" }/);

  const source = stdout.replace("adopt: true,", `adopt: true, downloads: ${JSON.stringify(stack.args.downloads)},`);
  fs.writeFileSync(stack.getPath("Pulumi.yaml"), "name: test\nruntime: nodejs\nmain: stack.ts\n");
  await getOutput(stack.start(["pulumi", "config", "set", "--secret", "sshKey"], { input: stack.args.ssh.privateKey }));
  fs.writeFileSync(stack.getPath("stack.ts"), source.replace('"api.example.com", ', ""));
  assert.match(await stack.preview(), /apiserver.crt will no longer be valid for api.example.com$/m);

  fs.writeFileSync(stack.getPath("stack.ts"), source);
  await stack.up();
  assert.match(await stack.kubectl("--tls-server-name=api.example.com", "get", "nodes"), /w1/);
  assert.equal((await stack.get("node", "w1")).status.capacity.pods, "77");
  assert.equal(await runOnHost("cp1", "cat /etc/kubernetes/manifests/vip.yaml"), VIP_POD);
  assert.equal(await getVipPid(), vipPid);
});
