import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHmac } from "node:crypto";
import { test } from "node:test";
import { KUBELET_CONFIG, KUBELET_FLAGS } from "../../../lib/config/paths.ts";
import { parseMachineFacts } from "../../../lib/host/facts.ts";
import { renderJoinScript } from "../../../lib/host/join-script.ts";
import { findKnownKeys } from "../../../lib/host/known-hosts.ts";
import { listStaleCheckpoints } from "../../../lib/host/kubelet-checkpoints.ts";
import { parseRuntimeFacts } from "../../../lib/host/runtime-facts.ts";

const KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5";
const CRI_PLUGIN = "TYPE ID PLATFORMS STATUS\nio.containerd.grpc.v1    cri    linux/amd64    ok\n";
const parseRuntime = (facts) => parseRuntimeFacts({ criSocket: "unix:///a.sock", ...facts });

test("known_hosts is read as OpenSSH reads it", () => {
  const hashedHost = `|1|${btoa("salt")}|${createHmac("sha1", "salt").update("192.0.2.1").digest("base64")}`;
  const isTrusted = (line, port) => findKnownKeys(line, "192.0.2.1", port).trusted.length === 1;
  for (const line of [
    `192.0.2.1 ${KEY}`,
    `a.test,192.0.2.1\t${KEY} note\r\n`,
    `\uFEFF192.0.2.* ${KEY}`,
    `# note\r  ${hashedHost} ${KEY}`,
  ])
    assert.ok(isTrusted(line), line);
  for (const line of [
    `192.0.2.10 ${KEY}`,
    `#192.0.2.1 ${KEY}`,
    `*,!192.0.2.1 ${KEY}`,
    `@cert-authority * ${KEY}`,
    `[192.0.2.1]:2222 ${KEY}`,
  ])
    assert.ok(!isTrusted(line), line);
  assert.ok(isTrusted(`[192.0.2.1]:2222 ${KEY}`, 2222));
  assert.deepEqual(findKnownKeys(`@revoked * ${KEY}`, "192.0.2.1"), { trusted: [], revoked: [KEY] });
});

test("the configurations of containerd 1 and 2 give the same facts", () => {
  const version1 = `[plugins."io.containerd.grpc.v1.cri"]
    sandbox_image = "pause:3"
    cni.bin_dir = "/cni"
    registry.config_path = "/certs.d"
    containerd.default_runtime_name = "crun"
    containerd.runtimes.runc.options.SystemdCgroup = false
    containerd.runtimes.crun.options.SystemdCgroup = true`;
  const version2 = `[plugins.'io.containerd.grpc.v1.cri']
    [plugins.'io.containerd.cri.v1.images']
    pinned_images.sandbox = 'pause:3'
    registry.config_path = '/certs.d'
    [plugins.'io.containerd.cri.v1.runtime']
    cni = { bin_dir = '', bin_dirs = ['/cni'] }
    containerd.default_runtime_name = 'runc'
    containerd.runtimes.runc.options.SystemdCgroup = true`;
  for (const containerdConfig of [version1, version2])
    assert.deepEqual(parseRuntime({ containerdPlugins: CRI_PLUGIN, containerdConfig }), {
      runtime: {
        isRunning: true,
        error: undefined,
        registriesDirectory: "/certs.d",
        sandboxImage: "pause:3",
        cniDirectory: "/cni",
      },
      properties: { criSocket: "unix:///a.sock", cgroupDriver: "systemd", isRuntimeManaged: false },
    });
});

test("the cgroup driver is that of the running runtime", () => {
  const getDriver = (facts) => parseRuntime(facts).properties.cgroupDriver;
  const renderInfo = (options, config) =>
    JSON.stringify({
      config: { ...config, containerd: { defaultRuntimeName: "runc", runtimes: { runc: { options } } } },
    });
  const containerdConfig =
    "plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.runc.options.SystemdCgroup = true";
  assert.equal(getDriver({ containerdConfig, criInfo: renderInfo({ SystemdCgroup: false }) }), "cgroupfs");
  assert.equal(getDriver({ criInfo: renderInfo(null) }), "systemd");
  assert.equal(getDriver({ criInfo: renderInfo(null, { sandboxImage: "pause:3" }) }), "cgroupfs");
  assert.equal(getDriver({ crioConfig: '[crio.runtime]\ncgroup_manager = "cgroupfs"' }), "cgroupfs");
  assert.equal(getDriver({ dockerCgroupDriver: "cgroupfs\n" }), "cgroupfs");
});

test("a runtime without a working CRI plugin is not running, and says why", () => {
  assert.match(parseRuntime({ containerdPlugins: "TYPE ID PLATFORMS STATUS\n" }).runtime.error, /disabled/);
  assert.match(parseRuntime({ containerdPlugins: CRI_PLUGIN.replace("ok", "error") }).runtime.error, /"error"/);
  assert.equal(parseRuntime({ containerdPlugins: CRI_PLUGIN, containerdConfig: "[" }).runtime.isRunning, false);
  assert.equal(parseRuntime({ criSocket: "" }).properties.isRuntimeManaged, true);
});

test("a host behind systemd-resolved gives the kubelet the real name servers", () => {
  const facts = { resolvConf: "nameserver 127.0.0.53\n", resolvedConf: "nameserver 192.0.2.53\n" };
  const { hostProperties, nameServers } = parseMachineFacts(facts, "192.0.2.1");
  assert.deepEqual([hostProperties.resolvConf, nameServers], ["/run/systemd/resolve/resolv.conf", ["192.0.2.53"]]);
});

test("only a setting that a kubelet checkpoint depends on makes it stale", () => {
  const previousFiles = { [KUBELET_CONFIG]: "maxPods: 50", [KUBELET_FLAGS]: 'KUBELET_KUBEADM_ARGS="--v=1"' };
  const listStale = (changes) => listStaleCheckpoints(previousFiles, { ...previousFiles, ...changes });
  assert.deepEqual(listStale({ [KUBELET_CONFIG]: "maxPods: 60" }), []);
  assert.deepEqual(listStale({ [KUBELET_CONFIG]: "cpuManagerPolicy: static" }), ["/var/lib/kubelet/cpu_manager_state"]);
  assert.deepEqual(
    listStale({ [KUBELET_FLAGS]: 'KUBELET_KUBEADM_ARGS="--memory-manager-policy=Static --root-dir=/data"' }),
    ["/data/memory_manager_state"],
  );
});

test("the join script is valid Bash, and defines every function that it calls", () => {
  const download = { url: "https://mirror.test/a", checksumUrl: "https://mirror.test/a.sha256", directory: "/a" };
  const files = [{ path: "/file", content: "it's", mode: "600" }];
  const script = renderJoinScript({
    access: {},
    downloads: [download],
    files,
    runtime: { downloads: [], cniPlugins: download, files },
  });
  execFileSync("bash", ["-n"], { input: script });
  const calledNames = [...script.matchAll(/(?:^|'run_if_runtime_missing' )'(\w+)'/gm)].map(([, name]) => name);
  assert.ok(calledNames.length > 3);
  for (const name of calledNames) assert.match(script, new RegExp(`^${name}\\(\\)`, "m"));
});
