// State that is older than the hosts, and damage inside the cluster.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { assertNodes, callEtcd } from "../lab/checks.js";
import {
  assertClusterUntouched,
  assertSecretReadable,
  createSecret,
  getKeyChecksums,
  isKeyStash,
  listKeyStashes,
} from "../lab/invariants.js";
import { getOutput, runOnHost, waitUntil } from "../lab/lab.js";
import { setUpScenario } from "../lab/scenario.js";
import { powerOff, runWithFault } from "../lab/ssh-faults.js";
import { UP } from "../lab/stack.js";

const HOSTS = ["cp1", "w1"];
const withQuota = (mebibytes) => ({
  etcd: { local: { extraArgs: { "quota-backend-bytes": String(mebibytes * 2 ** 20) } } },
});
const stack = setUpScenario(
  HOSTS,
  { ...withQuota(32), kubernetesVersion: "1.32.3" },
  { isIsolated: true, initialize: (stack) => createSecret(stack) },
);
const getNextRotation = () => ({ rotate: { encryption: (stack.args.rotate?.encryption ?? 0) + 1 } });

for (const [description, isLost] of [
  ["the key Stashes", isKeyStash],
  [
    "the key Stashes and every step that holds a key",
    ({ urn }) => isKeyStash({ urn }) || /-(node|cluster|ready)$/.test(urn),
  ],
]) {
  test(`up recovers the keys after state has lost ${description}`, async () => {
    const [keyStashes, keyChecksums] = [await listKeyStashes(stack), await getKeyChecksums()];
    const state = await stack.exportState();
    state.deployment.resources = state.deployment.resources
      .filter((resource) => !isLost(resource))
      .map((resource) => ({ ...resource, dependencies: resource.dependencies?.filter((urn) => !isLost({ urn })) }));
    await stack.importState(state);
    await stack.up();
    assert.equal(await getKeyChecksums(), keyChecksums);
    assert.deepEqual(await listKeyStashes(stack), keyStashes);
    await assertSecretReadable(stack);
    await stack.assertNoChanges();
  });
}

test("a deleted Node shows in preview, and up registers it again with a working load balancer and pod addresses", async () => {
  await stack.kubectl("delete", "node", "w1");
  assert.match(await stack.preview(), /k-w1-node update/);
  await stack.up();
  await assertNodes(stack, HOSTS);
  await runOnHost("w1", "curl -fsS --cacert /etc/kubernetes/pki/ca.crt https://127.0.0.1:7443/readyz");
  await waitUntil(
    async () => assert.equal((await stack.get("-n", "kube-system", "pod", "haproxy-w1")).status.phase, "Running"),
    60,
  );
  const { podCIDR } = (await stack.get("node", "w1")).spec;
  const { items } = await stack.get("pods", "--all-namespaces", "--field-selector=spec.nodeName=w1");
  const addresses = items.filter(({ spec }) => !spec.hostNetwork).map(({ status }) => status.podIP);
  assert.deepEqual([...new Set(addresses.map((address) => address.replace(/\d+$/, "0/24")))], [podCIDR]);
  await stack.assertNoChanges();
});

test("a Secret whose namespace was force-finalized fails a key rotation by name", async () => {
  const namespace = { apiVersion: "v1", kind: "Namespace", metadata: { name: "finalized" } };
  const metadata = { name: "orphaned", namespace: "finalized", finalizers: ["example.com/keep"] };
  await stack.apply(namespace, { apiVersion: "v1", kind: "Secret", metadata, stringData: { key: "value" } });
  await stack.kubectl("delete", "namespace", "finalized", "--wait=false");
  await waitUntil(async () => {
    const input = JSON.stringify({ ...(await stack.get("namespace", "finalized")), spec: { finalizers: [] } });
    await getOutput(
      stack.start(["kubectl", "replace", "--raw=/api/v1/namespaces/finalized/finalize", "-f-"], { input }),
    );
  }, 20);
  await waitUntil(() => assert.rejects(stack.get("namespace", "finalized"), /NotFound/), 20);
  const rotation = getNextRotation();
  assert.match((await stack.upExpectingFailure(rotation)).output, /orphaned/);
  await stack.apply(namespace);
  await stack.up(rotation);
  await stack.up(); // Drops the old key.
  await stack.get("secrets", "--all-namespaces");
  await assertSecretReadable(stack);
});

test("a checkpoint from before a key rotation stops preview, and adopt recovers the keys", async () => {
  const [oldState, { rotate: oldRotate }] = [await stack.exportState(), stack.args];
  await stack.up(getNextRotation());
  await stack.up(); // Drops the old key.
  await createSecret(stack, "after-rotation");
  await stack.importState(oldState);
  const keyChecksums = await getKeyChecksums();
  await assertClusterUntouched(stack, HOSTS, async () => {
    await stack.assertPreviewFails({ rotate: oldRotate }, /adopt/);
    await stack.upExpectingFailure({ rotate: oldRotate });
  });
  await stack.up({ adopt: true });
  assert.equal(await getKeyChecksums(), keyChecksums);
  await assertSecretReadable(stack);
  await assertSecretReadable(stack, "after-rotation");
  await stack.up({ adopt: false });
});

test("with a NOSPACE alarm, preview names it, a snapshot can be fetched, and a higher quota clears it", async () => {
  const listAlarms = async () => ((await callEtcd("cp1", "maintenance/alarm")).alarms ?? []).map(({ alarm }) => alarm);
  const filler = { key: btoa("/filler"), value: btoa("x".repeat(2 ** 20)) };
  await assert.rejects(async () => {
    for (let count = 0; count < 64; count++) await callEtcd("cp1", "kv/put", filler);
  }, /429/);
  assert.deepEqual(await listAlarms(), ["NOSPACE"]);
  assert.match((await stack.runWithChange({}, "preview")).output, /NOSPACE/);
  const { output } = await stack.runWithChange({ backup: { fetch: { id: "full", to: "full.db" } } }, ...UP);
  assert.ok(fs.existsSync(stack.getPath("full.db")), output);
  await stack.up(withQuota(256));
  assert.deepEqual(await listAlarms(), []);
  await createSecret(stack, "after-alarm");
});

test("an upgrade fails in preview while a worker is down", async () => {
  await runWithFault(powerOff, "w1", () => stack.assertPreviewFails({ kubernetesVersion: "1.33.4" }, /w1/));
  await waitUntil(() => assertNodes(stack, HOSTS));
});

test("a checkpoint from before an upgrade does not downgrade the hosts", async () => {
  const oldState = await stack.exportState();
  await stack.up({ kubernetesVersion: "1.33.4" });
  await stack.importState(oldState);
  const oldProgram = { kubernetesVersion: "1.32.3", scheduler: { extraArgs: { v: "2" } } };
  await assertClusterUntouched(stack, HOSTS, async () => {
    await stack.assertPreviewFails(oldProgram, /1\.33\.4/);
    await stack.upExpectingFailure(oldProgram);
  });
  const { code, output } = await stack.runCli("status");
  assert.equal(code, 2, output);
  await stack.up();
  await assertNodes(stack, HOSTS, "1.33.4");
  await assertSecretReadable(stack);
  await stack.assertNoChanges();
});
