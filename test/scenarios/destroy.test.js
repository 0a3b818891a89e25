// After a destroy is interrupted or fails, another destroy finishes, or up gives a working cluster.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import * as fc from "fast-check";
import { assertNodes } from "../lab/checks.js";
import {
  assertHostReset,
  assertSecretReadable,
  createSecret,
  getKeyChecksums,
  listKeyStashes,
} from "../lab/invariants.js";
import { bootHosts, getAddress, getOutput, runLab, runOnConsole, waitUntil } from "../lab/lab.js";
import { setUpScenario } from "../lab/scenario.js";
import { changeHostKey, powerOff, rejectLogins, runWithFault, stopSshd } from "../lab/ssh-faults.js";
import { DESTROY } from "../lab/stack.js";

const HOSTS = ["cp1", "w1"];
const BASTION = "e1";
const OPTIONS = { isIsolated: true, initialize: (stack) => createSecret(stack) };

async function assertDestroyFinishes(stack) {
  await stack.destroy();
  assert.deepEqual(await stack.listResources(), []);
  for (const host of HOSTS) await assertHostReset(host);
}

/** Each row has the output after which the signal is sent, the longest delay after it, and the command to run next. */
const INTERRUPTIONS = [
  [/Destroying/, 50, "SIGKILL", "up"],
  [/k-ready delet/, 30, "SIGKILL", "up"],
  [/k-w1-node delet/, 30, "SIGKILL", "up"],
  [/k-cluster delet/, 30, "SIGKILL", "up"],
  [/k-cp1-node delet/, 30, "SIGKILL", "up"],
  [/-membership delet/, 30, "SIGKILL", "up"],
  [/k-cp1-host deleting/, 100, "SIGINT", "up"],
  [/k-cp1-host deleting/, 600, "SIGKILL", "up"],
  [/k-w1-host deleting/, 600, "SIGKILL", "destroy"],
  [/k-cp1-host.*resetting/i, 300, "SIGKILL", "up"],
  [/-host deleted/, 10, "SIGKILL", "destroy"],
];
const delayPercentages = await fc.sample(fc.noBias(fc.integer({ min: 0, max: 100 })), {
  seed: 11,
  numRuns: INTERRUPTIONS.length,
});

describe("an interrupted destroy", () => {
  const stack = setUpScenario(HOSTS, {}, OPTIONS);
  /** The UID identifies etcd's data: it changes only if the cluster is initialized again. */
  const getDataUid = async () => (await stack.get("namespace", "kube-system")).metadata.uid;
  let isDestroyed = false;

  for (const [index, [pattern, maxDelayMs, signal, nextCommand]] of INTERRUPTIONS.entries()) {
    const delayMs = Math.round((maxDelayMs * delayPercentages[index]) / 100);
    test(`${signal} ${delayMs} ms after ${pattern}, then ${nextCommand}`, async () => {
      if (isDestroyed) await stack.up().then(() => createSecret(stack));
      isDestroyed = false;
      const [dataUid, keyChecksums] = [await getDataUid(), await getKeyChecksums()];
      await stack.interrupt(DESTROY, pattern, { delayMs, signal });
      if (nextCommand === "destroy") {
        await assertDestroyFinishes(stack);
        isDestroyed = true;
        return;
      }
      await stack.up();
      await assertNodes(stack, HOSTS);
      if ((await getDataUid()) === dataUid) {
        assert.equal(await getKeyChecksums(), keyChecksums);
      } else {
        // Only the destroy's reset may have ended the data, and it leaves a copy.
        await runOnConsole("cp1", "ls -d /var/lib/etcd-removed-* && rm -r /var/lib/etcd-removed-*");
        await createSecret(stack);
      }
      await assertSecretReadable(stack);
    });
  }
});

describe("a destroy with an unusable host", () => {
  const stack = setUpScenario(HOSTS, {}, OPTIONS);

  async function assertDestroyFails(applyFault, host) {
    const keyStashes = await listKeyStashes(stack);
    const { output } = await runWithFault(applyFault, host, () => stack.destroyExpectingFailure());
    assert.ok(output.includes(getAddress(host)), output);
    assert.deepEqual(await listKeyStashes(stack), keyStashes);
  }

  async function assertUpRecovers() {
    await waitUntil(() => stack.kubectl("get", "--raw=/readyz"));
    await stack.up();
    await assertSecretReadable(stack);
    await assertNodes(stack, HOSTS);
  }

  for (const [description, applyFault] of [
    ["is powered off", powerOff],
    ["rejects the login", rejectLogins],
    ["has its sshd stopped", stopSshd],
    ["has a different host key", changeHostKey],
  ]) {
    test(`fails and keeps the keys if the control plane ${description}`, async () => {
      await assertDestroyFails(applyFault, "cp1");
      await assertUpRecovers();
    });
  }

  for (const [description, applyFault] of [
    ["is powered off", powerOff],
    ["has a different host key", changeHostKey],
  ]) {
    test(`fails and keeps the keys if the bastion ${description}`, async () => {
      await bootHosts([BASTION]);
      await stack.up({ ssh: { ...stack.args.ssh, proxy: { host: getAddress(BASTION) } } });
      await assertDestroyFails(applyFault, BASTION);
      await assertUpRecovers();
    });
  }

  test("fails and keeps the keys if sshd disconnects before the SSH agent offers the right key", async (t) => {
    const { ssh } = stack.args;
    const runShell = (script) => getOutput(stack.start(["bash", "-ec", script], { input: ssh.privateKey }));
    stack.env.SSH_AUTH_SOCK = stack.getPath("agent.sock");
    const agent = stack.start(["ssh-agent", "-D", "-a", stack.env.SSH_AUTH_SOCK]);
    t.after(() => agent.child.kill());
    await waitUntil(() => runShell("ssh-add -"), 10);
    await stack.up({ ssh: { user: "root" } });
    // sshd's MaxAuthTries is 6 by default.
    await runShell(`ssh-add -D
      for index in {1..7}; do ssh-keygen -q -t ed25519 -N '' -f other-$index; ssh-add other-$index; done
      ssh-add -`);
    const keyStashes = await listKeyStashes(stack);
    await stack.destroyExpectingFailure();
    assert.deepEqual(await listKeyStashes(stack), keyStashes);
    await stack.up({ ssh });
    await assertSecretReadable(stack);
  });

  test("finishes once PULUMI_KUBEADM_FORGET_HOSTS lists the host", async () => {
    await runLab("kill", "w1");
    assert.match((await stack.destroyExpectingFailure()).output, /PULUMI_KUBEADM_FORGET_HOSTS/);
    stack.env.PULUMI_KUBEADM_FORGET_HOSTS = getAddress("w1");
    await stack.destroy();
    assert.deepEqual(await stack.listResources(), []);
    await assertHostReset("cp1");
  });
});
