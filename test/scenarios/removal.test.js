// A removal happens only when it was asked for and is safe, and a failed one can be finished by an edit and up.
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertNodes, getProcessIds, isReady, renderWebPod } from "../lab/checks.js";
import { assertHostReset, assertSecretReadable, createSecret, getNodeUids } from "../lab/invariants.js";
import { bootHosts, declareNodes, getAddress, runLab, runOnHost, waitUntil } from "../lab/lab.js";
import { setUpScenario } from "../lab/scenario.js";
import { powerOff, rejectLogins, runWithFault } from "../lab/ssh-faults.js";

const HOSTS = ["cp1", "w1"];
const stack = setUpScenario(HOSTS, {}, { isIsolated: true });
const WITHOUT_W2 = { workers: declareNodes("w1") };

/** Adds w2, unless an earlier test has left it in the cluster. */
async function addSecondWorker() {
  await bootHosts(["w2"]);
  await stack.up({ workers: declareNodes("w1", "w2") });
}

test("under --continue-on-error, a node that fails to join from a new machine keeps its old machine", async () => {
  await bootHosts(["w3"]);
  await runOnHost("w3", "iptables -I OUTPUT -p tcp --dport 6443 -j REJECT");
  const processIds = await getProcessIds("w1");
  const timeouts = { ...stack.args.timeouts, tlsBootstrap: "5s" };
  await stack.upExpectingFailure({ workers: { w1: { address: getAddress("w3") } }, timeouts }, "--continue-on-error");
  assert.deepEqual(await getProcessIds("w1"), processIds);
  await stack.up();
  await waitUntil(() => assertNodes(stack, HOSTS), 30);
  await runLab("wipe", "w3");
});

test("under --continue-on-error, a failed update removes no other node and leaves a valid checkpoint", async () => {
  await addSecondWorker();
  const nodeUids = await getNodeUids(stack);
  const pools = { default: { drain: false, maintenance: { id: "failing", command: "exit 1" } } };
  await stack.upExpectingFailure({ ...WITHOUT_W2, pools }, "--continue-on-error");
  assert.deepEqual(await getNodeUids(stack), nodeUids);
  await stack.up();
  await assertNodes(stack, [...HOSTS, "w2"]);
});

test("a removal that a bare pod blocks finishes when drain.force is set in the same up", async () => {
  await addSecondWorker();
  await stack.apply({
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name: "bare" },
    spec: renderWebPod("bare", { nodeName: "w2" }).spec,
  });
  await waitUntil(async () => assert.ok(isReady(await stack.get("pod", "bare"))));
  assert.match((await stack.upExpectingFailure(WITHOUT_W2)).output, /drain\.force/);
  await stack.up({ ...WITHOUT_W2, drain: { force: true } });
  await assertNodes(stack, HOSTS);
  await assertHostReset("w2");
});

test("a dead node is removed in one up, and after it has come back it can be added and removed again", async () => {
  await addSecondWorker();
  await runWithFault(powerOff, "w2", async () => {
    await stack.up(WITHOUT_W2);
    await assertNodes(stack, HOSTS);
  });
  await addSecondWorker();
  await assertNodes(stack, [...HOSTS, "w2"]);
  await stack.up(WITHOUT_W2);
  await assertNodes(stack, HOSTS);
  await assertHostReset("w2");
});

test("a removal that fails on a rejected login finishes after the node is paused", async () => {
  await addSecondWorker();
  await runWithFault(rejectLogins, "w2", async () => {
    assert.match((await stack.upExpectingFailure(WITHOUT_W2)).output, /paused/);
    await stack.up({ workers: { ...WITHOUT_W2.workers, w2: { address: getAddress("w2"), paused: true } } });
    await stack.up(WITHOUT_W2);
  });
  await assertNodes(stack, HOSTS);
  await stack.assertNoChanges();
  await runLab("wipe", "w2");
});

test("a restore onto a rebuilt control plane drops the dead workers in the same up", async () => {
  await createSecret(stack);
  await stack.up({ backup: { fetch: { id: "one", to: "one.db" } } });
  await runLab("wipe", ...HOSTS);
  await bootHosts(["cp1"]);
  await stack.up({
    controlPlanes: { cp1: { address: getAddress("cp1"), instanceId: "rebuilt" } },
    workers: {},
    restore: { id: "one", from: "one.db" },
  });
  await assertSecretReadable(stack);
  await assertNodes(stack, ["cp1"]);
  await stack.assertNoChanges();
});
