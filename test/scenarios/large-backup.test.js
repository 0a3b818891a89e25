// Backups and restores stream: memory does not depend on the database's size.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { generateX25519Identity, identityToRecipient } from "age-encryption";
import { callEtcd, getProcessIds } from "../lab/checks.js";
import { pollDuring, runLab, runOnHost } from "../lab/lab.js";
import { declareLargeEtcd, growDatabase } from "../lab/large-etcd.js";
import { listS3Keys, sendS3Request, startS3Store } from "../lab/s3.js";
import { setUpScenario } from "../lab/scenario.js";

const MAX_RESIDENT_MIB = 300;
/** What the library starts on a host. etcd and its restore and status tools map the database into memory, and are left out. */
const HOST_COMMANDS = ["age", "bash", "cat", "etcdctl", "head", "openssl", "rclone", "tar"];

const identity = await generateX25519Identity();
const recipients = [await identityToRecipient(identity)];
const stack = setUpScenario(["e1"], {}, { shouldDeploy: false });
let backup, restore;
let valueCount = 0;

const declareCluster = () => declareLargeEtcd(stack, { backup, restore });
const deploy = () => (declareCluster(), stack.up());

/** Adds the peak resident size of the project's Node.js processes, and of `HOST_COMMANDS` on the host, to `peaksMiB`. */
function samplePeakMemory(peaksMiB, hostNamespace) {
  for (const pid of fs.readdirSync("/proc").filter((name) => /^\d+$/.test(name))) {
    try {
      const isOnHost = fs.readlinkSync(`/proc/${pid}/ns/mnt`) === hostNamespace;
      if (!isOnHost && fs.readlinkSync(`/proc/${pid}/cwd`) !== stack.directory) continue;
      const command = fs.readlinkSync(`/proc/${pid}/exe`).split("/").at(-1);
      if (!(isOnHost ? HOST_COMMANDS : ["node"]).includes(command)) continue;
      const [entryPoint = "program"] =
        /runner|inspect-backup/.exec(fs.readFileSync(`/proc/${pid}/cmdline`, "utf8")) ?? [];
      const name = isOnHost ? command : entryPoint;
      const [, kib = 0] = /VmHWM:\s*(\d+)/.exec(fs.readFileSync(`/proc/${pid}/status`, "utf8")) ?? [];
      peaksMiB[name] = Math.max(peaksMiB[name] ?? 0, Math.round(kib / 1024));
    } catch (error) {
      // The process has exited, or is one that this test may not inspect.
      if (!["ENOENT", "ESRCH", "EACCES", "EPERM"].includes(error.code)) throw error;
    }
  }
}

test("an EtcdCluster uploads its first archive", async () => {
  backup = {
    schedule: "yearly",
    keep: 1,
    recipients,
    s3: { ...(await startS3Store()), keep: 1 },
  };
  await deploy();
});

test("a wrong identity, a truncated archive and a full disk each give their cause, and change nothing", async () => {
  const [key] = await listS3Keys(backup.s3);
  await sendS3Request(backup.s3, `/${key}`, "--range", "0-9999", "--output", stack.getPath("truncated.age"));
  const processIds = await getProcessIds("e1");
  for (const [settings, pattern] of [
    [
      { from: `s3://${backup.s3.bucket}/${key}`, identity: await generateX25519Identity() },
      /is not encrypted to this identity/,
    ],
    [{ from: "truncated.age", identity }, /is truncated or has been altered/],
  ]) {
    restore = { id: "rejected", ...settings };
    declareCluster();
    assert.match((await stack.upExpectingFailure()).output, pattern);
  }
  restore = undefined;
  const output = await runOnHost(
    "e1",
    `mount -t tmpfs -o size=16k tmpfs /var/backups/etcd; systemctl start pulumi-kubeadm-backup
    ls -A /var/backups/etcd; umount /var/backups/etcd; cat /var/lib/pulumi-kubeadm/backup-failure`,
  );
  assert.match(output, /^\d+ the disk that holds \S+ is too full for a snapshot/);
  assert.deepEqual([await listS3Keys(backup.s3), await getProcessIds("e1")], [[key], processIds]);
});

for (const sizeBytes of [200e6, 2000e6])
  test(`a database of ${sizeBytes / 1e6} MB is uploaded, fetched and restored in constant memory`, async (t) => {
    valueCount = await growDatabase(valueCount, sizeBytes);
    const hostNamespace = await runLab("console", "e1", "readlink", "/proc/self/ns/mnt");
    const peaksMiB = {};
    const sampleDuring = (work) => pollDuring(work, () => samplePeakMemory(peaksMiB, hostNamespace), 300);
    await sampleDuring(runOnHost("e1", "systemctl start pulumi-kubeadm-backup"));
    backup.fetch = { id: `fetch-${sizeBytes}`, to: "fetched.tar.age" };
    await sampleDuring(deploy());
    assert.ok(fs.statSync(stack.getPath("fetched.tar.age")).size > sizeBytes);
    fs.rmSync(stack.getPath("fetched.tar.age"));
    await runOnHost("e1", "rm -rf /var/backups/etcd/* /var/lib/etcd-replaced-*");

    const range = { key: btoa("/large/"), range_end: btoa("/large0") };
    await callEtcd("e1", "kv/deleterange", { key: btoa("/large/1") });
    restore = { id: `restore-${sizeBytes}`, from: `s3://${backup.s3.bucket}/latest`, identity };
    await sampleDuring(deploy());
    assert.equal(Number((await callEtcd("e1", "kv/range", { ...range, count_only: true })).count), valueCount);

    t.diagnostic(JSON.stringify({ peaksMiB }));
    for (const name of ["program", "runner", "inspect-backup", "rclone"])
      assert.ok(peaksMiB[name] > 0, `${name} was not sampled`);
    assert.ok(Math.max(...Object.values(peaksMiB)) < MAX_RESIDENT_MIB, JSON.stringify(peaksMiB));
  });
