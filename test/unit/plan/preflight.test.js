import assert from "node:assert/strict";
import { test } from "node:test";
import { applyDefaults } from "../../../lib/config/defaults.ts";
import { toNodeConfig } from "../../../lib/config/node.ts";
import { createObservedNode } from "../../../lib/plan/observed-node.ts";
import { runPreflight } from "../../../lib/policy/preflight.ts";
import { createEmptyCluster } from "../../../lib/state/stored-cluster.ts";
import { parseOsFacts } from "../../../lib/host/os-facts.ts";
import { ARGS, CLUSTER_ID, createHostFacts, formatErrors, planRun, SINGLE_NODE } from "./helpers.js";

function planWithFacts({ externalEtcd, ...fields }, settings = {}) {
  const cp1 = { facts: createHostFacts(ARGS.controlPlanes.cp1.address, fields), externalEtcd };
  return planRun({ workers: {}, ...settings }, undefined, { observations: { cp1 } });
}

const createProxyFacts = (NO_PROXY) => ({ systemdEnvironment: { HTTPS_PROXY: "http://proxy.test", NO_PROXY } });
const createEtcdFacts = (fields) => ({ externalEtcd: { missingFiles: [], versions: [], errors: [], ...fields } });

const createOsFacts = (facts) => ({ os: parseOsFacts({ osRelease: "ID=debian", ...facts }) });

const FAILURES = [
  [{ swapExcessMiB: 10 }, {}, /\[Swap\]/],
  [{ cpuCount: 1 }, {}, /\[NumCPU\]/],
  [{ memoryMiB: 900 }, {}, /\[Mem\]/],
  [{ cgroups: { hasMemoryController: false } }, {}, /\[MemoryCgroup\]/],
  [{ kubeletVersion: "1.34.0" }, {}, /\[KubeletVersion\]/],
  [
    createProxyFacts("192.0.2.11,192.0.2.12:6443,10.244.0.0/24,10.96.0.0/12"),
    {},
    /\[HTTPProxy\] systemd.* 192.0.2.12, 192.0.2.13, 10.244.0.0\/16 through/,
  ],
  [createEtcdFacts({ missingFiles: ["/a", "/b"] }), {}, /\[ExternalEtcdClientCertificates\] it lacks \/a, \/b/],
  [createEtcdFacts({ versions: ["3.6.5", "3.5.9"] }), {}, /\[ExternalEtcdVersion\] the external etcd is 3.5.9/],
  [createEtcdFacts({ errors: ["refused"] }), {}, /\[ExternalEtcdVersion\] the external etcd does not answer/],
  [{ clockSkewSeconds: -90 }, {}, /\[ClockSkew\] its clock is -90 s off/],
  [{ missingTools: ["curl", "iptables", "age"], os: parseOsFacts({}) }, {}, /\[Tools\] it lacks curl, iptables, and/],
  [{ listeningPorts: [6443] }, {}, /\[Port-6443\]/],
  [{ addresses: ["10.0.2.15"] }, {}, /\[Address\] no interface has 192.0.2.11/],
  [{ nameServers: ["127.0.0.1"] }, {}, /\[ResolvConf\]/],
  [{ os: parseOsFacts({}) }, { packages: ["tree"] }, /\[Packages\] the library cannot install packages/],
  [createOsFacts({ unloadedModules: "br_netfilter" }), {}, /\[KernelModules\] .* lacks the modules br_netfilter\./],
  [createOsFacts({ optMountOptions: "rw,noexec" }), {}, /\[OptMount\]/],
  [
    createOsFacts({ cniConfigs: "/etc/cni/net.d/10-calico.conflist", links: "3: flannel.1@NONE: <UP>" }),
    {},
    /\[Leftovers\] .* \/etc\/cni\/net.d\/10-calico.conflist, the interface flannel.1,/,
  ],
  [
    createOsFacts({ addresses: "3: eth1 inet 10.244.0.5/24 scope global eth1" }),
    {},
    /\[SubnetOverlap\] networking.podSubnet 10.244.0.0\/16 overlaps 10.244.0.5\/24 on eth1/,
  ],
  [{}, { kubelet: { staticPodPath: "/srv/pods" } }, /\[KubeletPaths\]/],
  [{ freeDiskMiB: 3 }, {}, /\[DiskSpace\] its disk is full/],
  [{ architecture: "riscv64" }, {}, /\[Architecture\]/],
  [{ runtime: { isRunning: false } }, {}, /\[CRI\]/],
  [{}, { kubelet: { cgroupDriver: "cgroupfs" } }, /\[CgroupDriver\]/],
  [{}, { registries: { _default: { mirror: "https://mirror.test" } } }, /\[RegistryConfig\]/],
  [{ cgroups: { isV1: true, hasMemoryController: true } }, { kubernetesVersion: "1.35.0" }, /\[CgroupV1\]/],
  [
    { kubeletDefaults: "KUBELET_EXTRA_ARGS=--pod-infra-container-image=x" },
    { kubernetesVersion: "1.35.0" },
    /\[KubeletFlags\].*--pod-infra-container-image/,
  ],
];

test("a valid host passes, also behind a proxy that exempts the cluster's addresses", async () => {
  assert.equal(formatErrors(await planWithFacts({})), "");
  assert.equal(
    formatErrors(
      await planWithFacts(createProxyFacts("192.0.2.0/24, 10.0.0.0/8, .test"), {
        controlPlaneEndpoint: "api.test:443",
      }),
    ),
    "",
  );
});

for (const [facts, settings, pattern] of FAILURES) {
  const [checkName] = pattern.source.match(/\w[\w-]+/);
  test(`${checkName} names the host, and can be made a warning`, async () => {
    assert.match(
      formatErrors(await planWithFacts(facts, settings)),
      new RegExp(`^cp1 \\(192.0.2.11\\): ${pattern.source}`),
    );
    const ignoring = await planWithFacts(facts, { ...settings, ignorePreflightErrors: [checkName.toLowerCase()] });
    assert.equal(formatErrors(ignoring), "");
    assert.match(ignoring.controlPlanes[0].warnings[0], pattern);
  });
}

test("another cluster's host is refused, whatever is ignored or adopted", async () => {
  for (const facts of [{ clusterId: "other" }, { hasKubeletKubeconfig: true }, { hasEtcdData: true }])
    assert.match(
      formatErrors(await planWithFacts(facts, { ignorePreflightErrors: ["all"], adopt: true })),
      /was left untouched/,
    );
});

test("swap is turned off at every start of the kubelet, unless it may stay", async () => {
  const getUnit = async (kubelet) =>
    (await planRun({ kubelet })).workers[0].reconcileStep.step.files.find(({ path }) =>
      path.endsWith("/kubelet.service"),
    ).content;
  assert.match(await getUnit({}), /After=.*swap.target[^]*ExecStartPre=-swapoff -a/);
  assert.doesNotMatch(await getUnit({ failSwapOn: false }), /swapoff/);
});

test("no setting ignores an interrupted reset, another node's host, a moved member or a duplicate static pod", async () => {
  const duplicate = "metadata: { name: etcd, namespace: kube-system }";
  const cases = [
    [{ isResetIncomplete: true }, /a reset of this host was interrupted/],
    [{ clusterId: CLUSTER_ID, nodeName: "other" }, /this host is the node other/],
    [{ clusterId: CLUSTER_ID, hasEtcdData: true, address: "192.0.2.99" }, /created at 192.0.2.99, and cannot move/],
    [{ files: { "/etc/kubernetes/manifests/etcd.bak": duplicate } }, /etcd.bak .* defines etcd a second time/],
  ];
  for (const [facts, pattern] of cases)
    assert.match(formatErrors(await planWithFacts(facts, { ...SINGLE_NODE, ignorePreflightErrors: ["all"] })), pattern);
});

test("the name all ignores every check", async () => {
  const plan = await planWithFacts({ cpuCount: 1, memoryMiB: 900 }, { ignorePreflightErrors: ["all"] });
  assert.deepEqual([plan.errors, plan.controlPlanes[0].warnings.length], [[], 2]);
});

test("an etcd member on cgroup v1 is told to use a patch, since an EtcdCluster has no kubelet setting", () => {
  const facts = createHostFacts("192.0.2.61", { cgroups: { isV1: true, hasMemoryController: true } });
  const listErrors = (patches) => {
    const config = applyDefaults({ kubernetesVersion: "1.37.3", patches });
    const stored = createEmptyCluster("id");
    const node = toNodeConfig("etcd", "e1", { address: "192.0.2.61" });
    const observed = { ...createObservedNode(config, stored, node), facts };
    return runPreflight({ config, stored, controlPlanes: [observed], workers: [] }, observed, false).errors;
  };
  assert.match(listErrors([])[0].message, /\[CgroupV1\].*a patch with the target "kubeletconfiguration"/);
  assert.deepEqual(listErrors([{ target: "kubeletconfiguration", patch: { failCgroupV1: false } }]), []);
});
