import assert from "node:assert/strict";
import { test } from "node:test";
import { applyHostFiles } from "../../../lib/cli/adopted-hosts.ts";
import { createAppliedState, declareNodes, observeCluster } from "../plan/helpers.js";

const SETTINGS = {
  kubernetesVersion: "1.33.4",
  controlPlanes: declareNodes("cp", 10, 2),
  workers: declareNodes("w", 20, 1),
};

async function readFiles(settings) {
  const observations = await observeCluster(await createAppliedState({ ...SETTINGS, ...settings }));
  return Object.fromEntries(Object.entries(observations).map(([name, { facts }]) => [name, facts.files]));
}

test("what the hosts run replaces what the ConfigMaps say, unless the control planes disagree", async () => {
  const volume = { name: "oidc", hostPath: "/etc/oidc", mountPath: "/oidc", readOnly: true };
  const kubeletExtraArgs = { "root-dir": "/data/my k8s" };
  const edits = {
    apiServer: {
      certSANs: ["api.example.com"],
      extraArgs: { "oidc-ca-file": "/oidc/ca.crt", v: "4" },
      extraVolumes: [volume],
    },
    etcd: { local: { peerCertSANs: ["192.0.2.99"] } },
    controlPlanes: { ...SETTINGS.controlPlanes, cp2: { address: "192.0.2.12", bindPort: 7000 } },
    workers: { w1: { address: "192.0.2.21", kubeletExtraArgs, kubelet: { maxPods: 77 } } },
  };
  const files = await readFiles(edits);
  const schedulerPath = "/etc/kubernetes/manifests/kube-scheduler.yaml";
  files.cp2 = { ...files.cp2, [schedulerPath]: files.cp2[schedulerPath].replace("profiling=false", "profiling=true") };
  const { settings, warnings } = applyHostFiles(
    { ...SETTINGS, apiServer: { extraArgs: { v: "2", "removed-by-hand": "1" } } },
    new Map(Object.entries(files)),
  );
  assert.deepEqual(settings.apiServer, edits.apiServer);
  assert.deepEqual(settings.etcd.local.peerCertSANs, ["192.0.2.99"]);
  assert.deepEqual(
    [settings.etcd.local.extraArgs, settings.controllerManager.extraArgs, settings.scheduler.extraArgs],
    [undefined, undefined, undefined],
  );
  assert.equal(settings.controlPlanes.cp2.bindPort, 7000);
  assert.deepEqual([settings.workers.w1.kubeletExtraArgs, settings.workers.w1.kubelet.maxPods], [kubeletExtraArgs, 77]);
  assert.match(JSON.stringify(warnings), /^\[{"path":"kube-scheduler","message":"--profiling differs by host[^{]*$/);
});

test("kubeadm's own kubelet flags are dropped, however the others are written", () => {
  const flags =
    'KUBELET_KUBEADM_ARGS="--pod-infra-container-image=a --cloud-provider=external --v 2 --fail-swap-on"\r\n';
  const { settings } = applyHostFiles(SETTINGS, new Map([["w1", { "/var/lib/kubelet/kubeadm-flags.env": flags }]]));
  assert.deepEqual(
    [settings.cloudProvider, settings.workers.w1.kubeletExtraArgs],
    ["external", { v: "2", "fail-swap-on": "true" }],
  );
});
