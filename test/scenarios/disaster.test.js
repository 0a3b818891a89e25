// Follows docs/runbook.md. Each recovery has a new Pulumi backend, and only the bucket and the identity from before.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { assertNodes, deployWeb, listPodIdentities } from "../lab/checks.js";
import { bootHosts, getAddress, getOutput, runLab, runOnHost, waitUntil } from "../lab/lab.js";
import { prepareRunbookStack, runRunbookSection } from "../lab/runbook.js";
import { listS3Keys, sendS3Request, startS3Store } from "../lab/s3.js";
import { declareLayout, setUpScenario } from "../lab/scenario.js";
import { Stack } from "../lab/stack.js";

const BACKUP = { schedule: "yearly" };
const stack = setUpScenario(["cp1", "w1"], { users: { ann: { clusterRole: "view" } } }, { shouldDeploy: false });
let store, identity, oldKubeconfigs, firstArchiveKey;

const getSecretValue = async (name) => atob((await stack.get("secret", name)).data.a);
const takeBackup = (host) => runOnHost(host, "systemctl start pulumi-kubeadm-backup");

/** Deletes the project and its backend, and restores into a new one whose nodes are `names`. */
async function recoverInNewStack(names, { isRehearsal, editCommand } = {}) {
  stack.remove();
  Object.assign(stack, await Stack.create({ ...stack.args, ...declareLayout(names) }));
  prepareRunbookStack(stack, store, BACKUP);
  fs.writeFileSync(stack.getPath("backup-identity.txt"), identity);
  await runRunbookSection(stack, "Create a new stack");
  await runRunbookSection(stack, "Configure the stack");
  if (isRehearsal) await runRunbookSection(stack, "Rehearse a recovery");
  return runRunbookSection(stack, "Restore the latest archive", editCommand);
}

async function assertOldKubeconfigsWork(host) {
  for (const kubeconfig of oldKubeconfigs) {
    fs.writeFileSync(stack.getPath("old"), kubeconfig);
    await stack.kubectl("--kubeconfig=old", `--server=https://${getAddress(host)}:6443`, "get", "deployment", "web");
  }
}

async function assertRecovered(names) {
  await assertNodes(stack, names);
  assert.equal(await getSecretValue("early"), "before");
  await assertOldKubeconfigsWork(names[0]);
  const { clusterIP } = (await stack.get("service", "web")).spec;
  await waitUntil(() => runOnHost(names[1], `curl -fsS --max-time 2 ${clusterIP}`));
}

test("a new cluster uploads archives that verify, and that age and tar open", async () => {
  store = await startS3Store();
  stack.code.after = "exports.ann = cluster.userKubeconfigs.ann;";
  prepareRunbookStack(stack, store, BACKUP);
  await runRunbookSection(stack, "Create the identity");
  await runRunbookSection(stack, "Configure the stack");
  await runRunbookSection(stack, "Start the backups");
  identity = fs.readFileSync(stack.getPath("backup-identity.txt"), "utf8");
  oldKubeconfigs = [stack.outputs.kubeconfig, stack.outputs.ann];
  await stack.kubectl("create", "secret", "generic", "early", "--from-literal=a=before");
  await deployWeb(stack);
  await takeBackup("cp1");
  firstArchiveKey = (await listS3Keys(store)).at(-1);

  const { output } = await runRunbookSection(stack, "Check the backups");
  for (const pattern of [/Last upload: \d/, /cp1:\/var\/backups/, /decrypted \/registry\/secrets\/default\/early/])
    assert.match(output, pattern);
  await sendS3Request(store, `/${firstArchiveKey}`, "--output", stack.getPath("backup.tar.age"));
  assert.match((await runRunbookSection(stack, "Open an archive without this library")).output, /"format": 1/);
  assert.deepEqual(fs.readdirSync(stack.getPath("unpacked")).sort(), ["keys.json", "manifest.json", "snapshot.db"]);
});

test("with the control plane and the state lost, the worker rejoins and its pods keep running", async (t) => {
  const listContainers = () =>
    runOnHost(
      "w1",
      "/opt/pulumi-kubeadm/crictl-*/crictl -r unix:///run/containerd/containerd.sock ps -q --name '^web$' | sort",
    );
  const [pods, containerIds] = [await listPodIdentities(stack), await listContainers()];
  assert.equal(containerIds.split("\n").length, 2);
  await runLab("wipe", "cp1");
  await bootHosts(["cp2"]);
  const { output, elapsedSeconds } = await recoverInNewStack(["cp2", "w1"]);
  t.diagnostic(`recovered in ${elapsedSeconds.toFixed(0)} s`);
  assert.match(output, /restored from s3:\S+: cluster kubernetes \([\w-]+\) as of \S+Z, Kubernetes 1\./);
  await assertRecovered(["cp2", "w1"]);
  assert.deepEqual([await listPodIdentities(stack), await listContainers()], [pods, containerIds]);
  await stack.assertNoChanges();

  const [secretKey] = /AGE-SECRET-KEY-\w+/.exec(identity);
  assert.ok(!JSON.stringify(await stack.listResources()).includes(secretKey));
  const directories = "/etc /var/lib/pulumi-kubeadm /opt/pulumi-kubeadm/scripts /var/backups";
  assert.equal(await runOnHost("cp2", `grep -rlFf - ${directories}; echo $?`, secretKey), "1");
});

test("with every host and the state lost, one up brings back the objects and Secrets", async () => {
  await stack.kubectl("create", "secret", "generic", "late", "--from-literal=a=after");
  await takeBackup("cp2");
  await runLab("wipe", "cp2", "w1");
  await bootHosts(["cp3", "w2"]);
  await recoverInNewStack(["cp3", "w2"]);
  await assertRecovered(["cp3", "w2"]);
  assert.equal(await getSecretValue("late"), "after");
});

test("an archive from before a full key rotation restores with the rotated program", async () => {
  const keyCount = (await listS3Keys(store)).length;
  await stack.up({ rotate: { all: 1 } });
  assert.equal((await listS3Keys(store)).length, keyCount + 1, "a rotation uploads an archive with the new keys");
  await runLab("wipe", "cp3", "w2");
  // w1 has the name and the address of a Node in that archive.
  await bootHosts(["cp4", "w1"]);
  const editCommand = (command) => command.replace("prod/latest", firstArchiveKey);
  await recoverInNewStack(["cp4", "w1"], { isRehearsal: true, editCommand });
  await assertRecovered(["cp4", "w1"]);
  await assert.rejects(stack.get("secret", "late"), /NotFound/);
  const output = await getOutput({
    done: stack.runCli("backup", "verify", `s3://${store.bucket}/rehearsal/latest`, "--identity=backup-identity.txt"),
  });
  assert.match(output, /Keys: ca 0, ca 1, encryption 0, encryption 1,/);
});
