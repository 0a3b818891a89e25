import assert from "node:assert/strict";
import { test } from "node:test";
import { createContainerdFacts, IMAGES, renderContainerdDump } from "./images.js";
import { address, planOnImage } from "./plan-on-image.js";

const EXPECTED_PACKAGES = {
  ubuntuMinimal: ["Debian", "iptables"],
  rocky9: ["Red Hat", "tar", "iptables-nft", "container-selinux"],
  alma10: ["Red Hat", "iptables-nft", "kernel-modules-extra-6.12.0-124.52.2.el10_1.x86_64"],
  fedora: ["Red Hat"],
  amazonLinux: ["Red Hat", "iptables-nft"],
  openSuse: ["SUSE", "tar", "iptables"],
  flatcar: ["Flatcar"],
  fedoraCoreOs: ["Fedora CoreOS"],
};

for (const [name, expected] of Object.entries(EXPECTED_PACKAGES))
  test(`${name} passes preflight, and gets its family's packages and the required modules`, async () => {
    const { family, errors, setup } = await planOnImage(IMAGES[name]);
    assert.deepEqual([errors, family, ...(setup.packages ?? [])], ["", ...expected]);
    const required = ["overlay", "br_netfilter", "nf_conntrack", "ip_set"];
    assert.deepEqual(setup.kernelModules, name === "rocky9" ? required : [...required, "fou"]);
  });

test("the preview lists each change, and an ignored check leaves its part to the user", async () => {
  const { preview } = await planOnImage({ ...IMAGES.rocky9, swapUnits: IMAGES.fedora.swapUnits, confinedCurl: "yes" });
  for (const line of [
    "install the required packages tar, iptables-nft, container-selinux",
    "turn swap off, and mask dev-zram0.swap",
    "AppArmor: allow curl",
    `firewalld: accept TCP 179, 10250, 6443 from ${address}`,
    "firewalld: forward all traffic from 10.244.0.0/16",
  ])
    assert.ok(preview.includes(line), `${line}\n${preview}`);
  const ignoring = await planOnImage(IMAGES.rocky9, { ignorePreflightErrors: ["Tools", "firewall", "KernelModules"] });
  assert.deepEqual([ignoring.setup, ignoring.firewall], [{ packages: ["container-selinux"] }, undefined]);
});

test("swap that a patch allows stays on, and masked units are unmasked", async () => {
  const patches = [{ target: "kubeletconfiguration", patch: { failSwapOn: false } }];
  const { setup } = await planOnImage({ ...IMAGES.fedora, maskedSwapUnits: "a.swap\n" }, { patches });
  assert.deepEqual([setup.swapUnits, setup.shouldUnmaskSwap], [undefined, true]);
});

test("nothing is written under a read-only /usr", async () => {
  const flatcar = await planOnImage(IMAGES.flatcar, { registries: { "ghcr.io": { username: "user" } } });
  assert.deepEqual([flatcar.errors, flatcar.readFile("/usr/local/bin/kubelet")], ["", undefined]);
  assert.match(flatcar.readFile("/kubelet.service"), /^ExecStart=\/opt\/bin\/kubelet /m);
  assert.match(flatcar.readFile("/kubelet/config.yaml"), /volumePluginDir: \/opt\/libexec\//);
  assert.doesNotMatch(flatcar.readFile("/kube-controller-manager.yaml"), /\/usr\/libexec/);
  const coreOs = await planOnImage(IMAGES.fedoraCoreOs, { packages: ["tree"] });
  assert.deepEqual(coreOs.setup.containerd.changes, ["start", "systemd-cgroup", "cni-directory"]);
  assert.match(coreOs.errors, /\[Packages\] the library cannot install packages on Fedora CoreOS/);
});

test("static pods are unconfined only where an enforcing runtime would label them", async () => {
  assert.doesNotMatch((await planOnImage(IMAGES.flatcar)).readFile("/etcd.yaml"), /spc_t/);
  assert.match((await planOnImage({ ...IMAGES.flatcar, selinux: "1" })).readFile("/etcd.yaml"), /type: spc_t/);
});

test("a preinstalled containerd is changed only on a joining host, and only as far as the settings allow", async () => {
  const docker = createContainerdFacts(
    `disabled_plugins = ["io.containerd.grpc.v1.cri"]\n${renderContainerdDump("", false)}`,
    {
      containerdPlugins: "",
    },
  );
  const joining = await planOnImage(docker);
  assert.deepEqual([joining.errors, joining.setup.containerd.changes], ["", ["enable-cri", "systemd-cgroup"]]);
  assert.match(joining.readFile("/kubelet/config.yaml"), /cgroupDriver: systemd/);
  const keeping = await planOnImage(docker, { kubelet: { cgroupDriver: "cgroupfs" } });
  assert.deepEqual([keeping.errors, keeping.setup.containerd.changes], ["", ["enable-cri"]]);
  assert.equal((await planOnImage(docker, {}, { hasKubeletKubeconfig: true })).setup.containerd, undefined);
});

test("credentials with no mirror are for the registry itself, and also reach the runtime through the kubelet", async () => {
  const registries = { "docker.io": { username: "user", password: "pass" } };
  const { errors, readFile } = await planOnImage(createContainerdFacts(renderContainerdDump("", true)), { registries });
  assert.equal(errors, "");
  assert.match(readFile("/docker.io/hosts.toml"), /^server = "https:\/\/registry-1.docker.io"/);
  assert.deepEqual(JSON.parse(readFile("/.docker/config.json")), { auths: { "docker.io": { auth: "dXNlcjpwYXNz" } } });
});

test("only what the host reaches inside a cluster subnet is an overlap", async () => {
  const cases = {
    "default via 10.0.0.1 dev eth0": false,
    "10.0.0.0/8 via 10.0.0.1 dev eth1": false,
    "0.0.0.0/1 dev tun0": false,
    "10.244.3.0/24 via 192.0.2.5 dev eth0 proto zebra": false,
    "10.0.0.0/8 dev eth1 proto kernel scope link": true,
    "10.100.0.0/16 via 192.0.2.1 dev eth0": true,
    "blackhole 10.244.7.0/26 proto bird": true,
    "10.96.0.1 dev eth0": true,
  };
  for (const [routes, isOverlap] of Object.entries(cases))
    assert.equal(/SubnetOverlap/.test((await planOnImage({ routes })).errors), isOverlap, routes);
  assert.match((await planOnImage({}, {}, { nameServers: ["10.100.0.2"] })).errors, /its name server 10.100.0.2/);
});
