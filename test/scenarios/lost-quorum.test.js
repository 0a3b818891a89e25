// Three members: one upload for each period, defragmentation, and a restore from the one member that survives.
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertMembers, assertNodes, callEtcd, getProcessIds } from "../lab/checks.js";
import { bootHosts, runLab, runOnConsole, runOnHost, sleep, waitUntil } from "../lab/lab.js";
import { prepareRunbookStack, runRunbookSection } from "../lab/runbook.js";
import { listS3Keys, startS3Store, stopS3Store } from "../lab/s3.js";
import { declareLayout, setUpScenario } from "../lab/scenario.js";
import { runWhileWriting } from "../lab/writer.js";

const HOSTS = ["cp1", "cp2", "cp3"];
const NEW_HOSTS = ["cp1", "cp4", "cp5"];
const QUOTA_BYTES = 64 * 2 ** 20;
let store;
const stack = setUpScenario(
  HOSTS,
  { etcd: { local: { extraArgs: { "quota-backend-bytes": String(QUOTA_BYTES) } } } },
  {
    shouldDeploy: false,
    async initialize(stack) {
      store = await startS3Store();
      // A schedule that does not fire during the test, which starts the service itself.
      prepareRunbookStack(stack, store, {
        schedule: "yearly",
        keep: 2,
        afterSnapshot: 'echo "$BACKUP_FILE" >>/root/sent',
      });
      stack.code.before += "args.backup.s3.keep = 2;";
      for (const section of ["Create the identity", "Configure the stack", "Start the backups"])
        await runRunbookSection(stack, section);
    },
  },
);

const runOnAllHosts = (command) => Promise.all(HOSTS.map((host) => runOnHost(host, command)));
const runScheduledBackups = () => runOnAllHosts("systemctl start pulumi-kubeadm-backup && echo ok || echo failed");
const countSentBackups = async () =>
  (await runOnAllHosts("cat /root/sent 2>/dev/null; true")).join("").split(".tar.age").length - 1;

test("every member takes a backup, one of them sends it, and old ones are deleted", async () => {
  const [firstKey, ...otherKeys] = await listS3Keys(store);
  assert.deepEqual([otherKeys, await countSentBackups()], [[], 1]);
  assert.deepEqual(await runScheduledBackups(), ["ok", "ok", "ok"]);
  const keys = await listS3Keys(store);
  assert.deepEqual([keys.length, keys[0], await countSentBackups()], [2, firstKey, 2]);
  await sleep(1000);
  await runScheduledBackups();
  const laterKeys = await listS3Keys(store);
  assert.deepEqual([laterKeys.length, laterKeys[0]], [2, keys[1]]);
  for (const listing of await runOnAllHosts("ls -A /var/backups/etcd"))
    assert.match(listing, /^scheduled-\w+\.tar\.age\nscheduled-\w+\.tar\.age$/);
});

test("a failed upload deletes no archive, and needs attention", async () => {
  const keys = await listS3Keys(store);
  await stopS3Store();
  const results = await runScheduledBackups().finally(startS3Store);
  assert.deepEqual(results.sort(), ["failed", "ok", "ok"]);
  assert.deepEqual(await listS3Keys(store), keys);
  const { code, output } = await stack.runCli("status");
  assert.equal(code, 2, output);
  assert.match(output, /the last upload failed at .*rclone copyto/);
  assert.ok(!output.includes(store.secretAccessKey));
});

test("a member is not restored from while etcd has a quorum", async () => {
  const { before } = stack.code;
  stack.code.before += 'args.restore = { id: "early", from: "member://cp1" };';
  await stack.assertPreviewFails({}, /etcd has a quorum/).finally(() => (stack.code.before = before));
});

test("with two of three control planes wiped, the survivor has every acknowledged write", async (t) => {
  const { writtenNames } = await runWhileWriting(stack, { host: "cp1" }, async () => {
    await sleep(5000);
    await runLab("wipe", "cp2", "cp3");
    // After a restart, a member without a quorum serves no client, and its last writes are only in its log.
    await runOnConsole("cp1", `kill -KILL ${(await getProcessIds("cp1")).etcd}`);
    await bootHosts(["cp4", "cp5"]);
    Object.assign(stack.args, declareLayout(NEW_HOSTS));
    const { output, elapsedSeconds } = await runRunbookSection(stack, "Recover from a lost quorum");
    assert.match(output, /replaced with the data of the member cp1/);
    t.diagnostic(`recovered in ${elapsedSeconds.toFixed(0)} s`);
  });
  t.diagnostic(`${writtenNames.length} acknowledged writes`);
  assert.ok(writtenNames.includes("write-0-0"));
  await assertMembers(NEW_HOSTS);
  await waitUntil(() => assertNodes(stack, NEW_HOSTS));
  assert.equal(await runOnHost("cp1", "ls /var/lib/etcd"), "member");
  await stack.assertNoChanges();
});

test("up defragments every member, and then clears a NOSPACE alarm", async () => {
  const listAlarms = async () => ((await callEtcd("cp1", "maintenance/alarm")).alarms ?? []).map(({ alarm }) => alarm);
  const filler = { key: btoa("/filler"), value: btoa("x".repeat(2 ** 20)) };
  await assert.rejects(async () => {
    for (let count = 0; count < 96; count++) await callEtcd("cp1", "kv/put", filler);
  }, /429/);
  const { header } = await callEtcd("cp1", "kv/deleterange", { key: filler.key });
  await callEtcd("cp1", "kv/compaction", { revision: header.revision, physical: true });
  assert.ok((await listAlarms()).includes("NOSPACE"));
  const readStatuses = () => Promise.all(NEW_HOSTS.map((host) => callEtcd(host, "maintenance/status")));
  await waitUntil(
    async () => assert.ok((await readStatuses()).every(({ dbSizeInUse }) => dbSizeInUse < QUOTA_BYTES / 3)),
    30,
  );
  const { output } = await stack.up();
  assert.match(output, /cp4 will be defragmented[^]*NOSPACE alarm will be cleared/);
  assert.deepEqual(await listAlarms(), []);
  for (const { dbSize } of await readStatuses()) assert.ok(dbSize < QUOTA_BYTES / 2, dbSize);
  await stack.kubectl("create", "configmap", "after-alarm");
});
