// Dual stack, ECDSA keys, audit logging, and strings with special characters.
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertPodsWork, listRestartsDuring, renderService } from "../lab/checks.js";
import { waitUntil, runOnHost } from "../lab/lab.js";
import { setUpScenario } from "../lab/scenario.js";

const HOSTS = ["cp1", "w1"];
const SPECIAL_STRING = `it's "quoted" $(touch /tmp/ran) \`id\` $$ $HOME 100%n \\n\nsecond line: żółć 日本`;

const SINGLE_LINE = SPECIAL_STRING.replace("\n", " ");
const stack = setUpScenario(HOSTS, {
  controlPlanes: { cp1: { address: "10.77.0.11", secondaryAddress: "fd77::11" } },
  workers: {
    W1: {
      address: "10.77.0.21",
      secondaryAddress: "fd77::21",
      kubeletExtraArgs: { "provider-id": SINGLE_LINE },
      files: [{ path: "/etc/a b/100%.txt", content: SPECIAL_STRING }],
    },
  },
  networking: { podSubnet: "10.244.0.0/16,fd00:10::/56", serviceSubnet: "10.96.0.0/12,fd00:20::/108" },
  encryptionAlgorithm: "ECDSA-P256",
  clusterName: SINGLE_LINE,
  apiServer: { audit: true, extraEnvs: [{ name: "NOTE", value: SPECIAL_STRING }] },
  scheduler: {
    extraArgs: { "leader-elect-resource-name": "kube-scheduler", "tls-cert-file": "" },
    extraEnvs: [{ name: "NOTE", value: SPECIAL_STRING }],
  },
  backup: { schedule: "*:*:0/10", keep: 2, dir: `/var/backups/it's "100%" $(id) ż` },
  bootstrapTokens: { noted: { description: SPECIAL_STRING } },
});
const readProcessFile = async (host, name, file) =>
  (await runOnHost(host, `cat $(dirname $(grep -lx ${name} /proc/[0-9]*/comm 2>/dev/null))/${file}`)).split("\0");

test("pods have both families, and reach an IPv6 Service", async () => {
  await assertPodsWork(stack, HOSTS);
  const { spec, ...rest } = renderService("target");
  await stack.apply({ ...rest, metadata: { name: "six" }, spec: { ...spec, ipFamilies: ["IPv6"] } });
  const [pod] = (await stack.get("pods", "-l", "app=probe", "--field-selector=spec.nodeName=cp1")).items;
  assert.deepEqual(
    pod.status.podIPs.map(({ ip }) => ip.slice(0, 7)),
    ["10.244.", "fd00:10"],
  );
  await waitUntil(
    async () =>
      assert.match(
        await stack.kubectl(
          "exec",
          pod.metadata.name,
          "--",
          "timeout",
          "5",
          "wget",
          "-qO-",
          "http://six.default.svc.cluster.local",
        ),
        /^target-/,
      ),
    30,
  );
});

test("every key is ECDSA, and requests are audited", async () => {
  assert.equal(
    await runOnHost("cp1", "cd /etc/kubernetes/pki; head -qn1 *.key etcd/*.key | sort -u"),
    "-----BEGIN EC PRIVATE KEY-----",
  );
  assert.equal(
    JSON.parse(await runOnHost("cp1", "grep -m1 /daemonsets /var/log/kubernetes/audit/audit.log")).level,
    "Metadata",
  );
});

test("strings with special characters arrive unchanged", async () => {
  assert.equal(await runOnHost("w1", "cat '/etc/a b/100%.txt'"), SPECIAL_STRING);
  assert.ok((await readProcessFile("w1", "kubelet", "cmdline")).includes(`--provider-id=${SINGLE_LINE}`));
  assert.ok((await readProcessFile("cp1", "kube-controller", "cmdline")).includes(`--cluster-name=${SINGLE_LINE}`));
  assert.ok((await readProcessFile("cp1", "kube-apiserver", "environ")).includes(`NOTE=${SPECIAL_STRING}`));
  const [token] = (await stack.get("secrets", "-n", "kube-system")).items;
  assert.equal(Buffer.from(token.data.description, "base64").toString(), SPECIAL_STRING);
  await stack.up({
    pools: {
      default: {
        drain: false,
        maintenance: { id: "text", command: `cat >/root/text <<'END'\n${SPECIAL_STRING}\nEND` },
      },
    },
  });
  assert.equal(await runOnHost("w1", "cat /root/text"), SPECIAL_STRING);
  for (const host of HOSTS) await runOnHost(host, "test ! -e /tmp/ran");
  await stack.assertNoChanges();
});

test("scheduled snapshots are pruned to backup.keep", async () => {
  const listSnapshots = async () => (await runOnHost("cp1", "ls /var/backups/*/scheduled-*.db")).split("\n");
  const [first] = await waitUntil(listSnapshots);
  assert.ok(first.startsWith(stack.args.backup.dir));
  await waitUntil(async () =>
    assert.deepEqual(
      (await listSnapshots()).map((path) => path === first),
      [false, false],
    ),
  );
});

test("an empty list of taints opens a control plane, and a changed file restarts the component that reads it", async () => {
  stack.args.controlPlanes.cp1.taints = [];
  const scheduler = { ...stack.args.scheduler, config: { percentageOfNodesToScore: 40 } };
  assert.deepEqual(await listRestartsDuring(HOSTS, () => stack.up({ scheduler })), ["cp1 kube-scheduler"]);
  const { spec, metadata } = await stack.get("node", "cp1");
  assert.deepEqual(
    [spec.taints, metadata.labels["node.kubernetes.io/exclude-from-external-load-balancers"]],
    [undefined, undefined],
  );
});

test("preflight names a loopback resolver and a cgroup driver that the running runtime does not use", async () => {
  await stack.assertPreviewFails(
    { kubelet: { cgroupDriver: "cgroupfs" } },
    /w1 .*\[CgroupDriver\] the runtime uses the systemd cgroup driver/,
  );
  await runOnHost("w1", "cp /etc/resolv.conf /etc/real.conf; echo nameserver 127.0.0.1 >/etc/resolv.conf");
  await stack.assertPreviewFails({}, /w1 .*\[ResolvConf\]/);
  stack.args.workers.W1.kubelet = { resolvConf: "/etc/real.conf" };
  await stack.up();
  assert.match(await runOnHost("w1", "cat /var/lib/kubelet/config.yaml"), /resolvConf: \/etc\/real.conf/);
  assert.doesNotMatch((await stack.get("-n", "kube-system", "configmap", "kubelet-config")).data.kubelet, /resolvConf/);
});

test("the endpoint changes with an ordinary edit", async () => {
  await stack.up({ controlPlaneEndpoint: "10.77.0.11:6443" });
  await runOnHost(
    "w1",
    "test ! -e /etc/kubernetes/manifests/haproxy.yaml && grep -q 10.77.0.11:6443 /etc/kubernetes/kubelet.conf",
  );
  await runOnHost("cp1", "curl -fsS --cacert /etc/kubernetes/pki/ca.crt https://127.0.0.1:6443/readyz");
  await stack.assertNoChanges();
  await assertPodsWork(stack, HOSTS);
});
