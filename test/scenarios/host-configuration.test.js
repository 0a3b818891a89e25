// Host configuration, firewalls and hosts with a past, on namespace hosts. Their only own sysctls are the network's.
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertPodsWork } from "../lab/checks.js";
import { bootHosts, declareNodes, getAddress, runOnHost, waitUntil } from "../lab/lab.js";
import { setUpScenario } from "../lab/scenario.js";

const SYSCTL = "net.ipv4.tcp_keepalive_time";
const ROOT_DIRECTORY = "/var/data/k8s";
const CONTAINERD_CONFIG = "/etc/containerd/config.toml";
const pool = {
  labels: { disk: "fast" },
  packages: ["tree"],
  sysctls: { [SYSCTL]: "123" },
  setupCommand: 'echo "$NODE_NAME $(command -v tree)" >>/var/setup.log',
};
const w1 = { address: getAddress("w1"), pool: "storage", kubeletExtraArgs: { "root-dir": ROOT_DIRECTORY } };
const stack = setUpScenario(["cp1"], { pools: { storage: pool } }, { shouldDeploy: false });
const readSysctl = () => runOnHost("w1", `sysctl -n ${SYSCTL}`);
const canConnect = async (from, to, port) =>
  (await runOnHost(from, `timeout 2 bash -c ': <>/dev/tcp/${getAddress(to)}/${port}' && echo open || true`)) === "open";
const original = {};

test("a control plane with saved iptables rules comes up, and stays closed to other hosts", async () => {
  await bootHosts(["w1"]);
  await runOnHost(
    "cp1",
    `set -e
    printf '%s\\n' '*filter' '-A INPUT -i lo -j ACCEPT' '-A INPUT -m conntrack --ctstate ESTABLISHED,RELATED -j ACCEPT' \\
      '-A INPUT -s 10.77.0.1 -j ACCEPT' '-A INPUT -j REJECT' '-A FORWARD -j REJECT' COMMIT >/etc/iptables.rules
    printf '%s\\n' '[Service]' Type=oneshot RemainAfterExit=yes 'ExecStart=iptables-restore /etc/iptables.rules' \\
      >/etc/systemd/system/iptables.service
    systemctl start iptables`,
  );
  const output = await stack.previewAndUp();
  assert.match(output, /iptables: accept TCP 2379, 2380 from 10.77.0.11/);
  assert.equal(await canConnect("w1", "cp1", 6443), false);
});

test("preview names another plugin's file and an overlapping subnet", async () => {
  await runOnHost(
    "w1",
    "mkdir -p /etc/cni/net.d; echo '{}' >/etc/cni/net.d/10-calico.conflist; ip addr add 10.244.0.5/24 dev eth0",
  );
  await stack.assertPreviewFails(
    { workers: { w1 } },
    /w1 .*\[Leftovers\] .*10-calico.conflist/,
    /w1 .*\[SubnetOverlap\] .*10.244.0.5\/24 on eth0/,
  );
  await runOnHost("w1", "rm /etc/cni/net.d/10-calico.conflist; ip addr del 10.244.0.5/24 dev eth0");
});

test("a worker added to a pool later has its settings before its kubelet starts, with Docker's containerd and nftables", async () => {
  await runOnHost(
    "w1",
    `set -e
    sed -i -e '1a disabled_plugins = ["io.containerd.grpc.v1.cri"]' -e 's/SystemdCgroup = true/SystemdCgroup = false/' ${CONTAINERD_CONFIG}
    systemctl restart containerd
    cat >/etc/nftables.conf <<'END'
table inet site
delete table inet site
table inet site {
  chain input { type filter hook input priority 0; policy drop; iif lo accept; ct state established,related accept; tcp dport 22 accept; }
  chain forward { type filter hook forward priority 0; policy drop; }
}
END
    systemctl start nftables
    mkdir -p ${ROOT_DIRECTORY} /etc/systemd/system/kubelet.service.d
    echo data >${ROOT_DIRECTORY}/user-file
    printf '%s\\n' '[Service]' 'ExecStartPre=-sh -c "(sysctl -n ${SYSCTL}; command -v tree) >>/var/kubelet-starts.log"' \\
      >/etc/systemd/system/kubelet.service.d/test.conf`,
  );
  original.sysctl = await readSysctl();
  original.containerdConfig = await runOnHost("w1", `cat ${CONTAINERD_CONFIG}`);
  const output = await stack.previewAndUp({ workers: { w1 } });
  for (const pattern of [
    /install the packages tree/,
    /set the sysctls net.ipv4.tcp_keepalive_time=123/,
    /containerd: enable its CRI plugin, use the systemd cgroup driver/,
    /nftables: accept UDP 5555/,
    /iptables: open to 10.77.0.21/,
  ])
    assert.match(output, pattern);
  assert.equal(await runOnHost("w1", "head -n 2 /var/kubelet-starts.log"), "123\n/usr/bin/tree");
  assert.equal(await runOnHost("w1", "cat /var/setup.log"), "w1 /usr/bin/tree");
  assert.match(await runOnHost("w1", "cat /var/lib/kubelet/config.yaml"), /cgroupDriver: systemd/);
  assert.equal((await stack.get("node", "w1")).metadata.labels.disk, "fast");
  await assertPodsWork(stack, ["cp1", "w1"]);
  assert.equal(await canConnect("w1", "cp1", 2379), false);
  await stack.assertNoChanges();
});

test("the rules return when the user reloads nftables", async () => {
  await runOnHost("w1", "systemctl reload nftables");
  await waitUntil(async () => assert.ok(await canConnect("cp1", "w1", 10250)), 20);
});

test("drift is repaired, and a new setupCommand runs once, with no restart of the kubelet", async () => {
  const readKubeletPid = () => runOnHost("w1", "systemctl show --property MainPID kubelet");
  const kubeletPid = await readKubeletPid();
  await runOnHost("w1", `dpkg --purge tree && sysctl -w ${SYSCTL}=5 && nft flush chain inet site forward`);
  const output = await stack.previewAndUp({
    pools: { storage: { ...pool, setupCommand: "echo second >>/var/setup.log" } },
  });
  assert.match(output, /the package tree is not installed[^]*tcp_keepalive_time is 5 on the host/);
  assert.equal(await readSysctl(), "123");
  assert.equal(await runOnHost("w1", "command -v tree; tail -n +2 /var/setup.log"), "/usr/bin/tree\nsecond");
  assert.match(await runOnHost("w1", "nft list chain inet site forward"), /10.244.0.0\/16 accept/);
  assert.equal(await readKubeletPid(), kubeletPid);
});

test("a sysctl that the kernel lacks is named, and the others keep their values", async () => {
  const sysctls = { [SYSCTL]: "456", "net.ipv4.no_such_key": "1" };
  const { output } = await stack.upExpectingFailure({ pools: { storage: { ...stack.args.pools.storage, sysctls } } });
  assert.match(output, /w1 .*the kernel has no sysctl net.ipv4.no_such_key/);
  assert.equal(await readSysctl(), "123");
});

test("a reset undoes the changes, and clears a moved root directory without the user's files", async () => {
  assert.match(await runOnHost("w1", "findmnt --raw"), new RegExp(`${ROOT_DIRECTORY}/pods/`));
  await stack.up({ workers: declareNodes() });
  assert.doesNotMatch(await runOnHost("w1", "findmnt --raw"), new RegExp(ROOT_DIRECTORY));
  assert.equal(await runOnHost("w1", `ls -A ${ROOT_DIRECTORY}`), "user-file");
  assert.equal(await readSysctl(), original.sysctl);
  assert.equal(await runOnHost("w1", `cat ${CONTAINERD_CONFIG}`), original.containerdConfig);
  assert.doesNotMatch(
    await runOnHost("w1", "nft list table inet site; ls /etc/sysctl.d /etc/systemd/system"),
    /pulumi/,
  );
  await stack.destroy();
  assert.doesNotMatch(await runOnHost("cp1", "iptables -S"), /pulumi/);
});
