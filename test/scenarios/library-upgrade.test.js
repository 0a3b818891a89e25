// A cluster that the released library created takes an up from this one.
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertApproverChecksNames } from "../lab/approver.js";
import { assertMembers, assertNodes, assertPodsWork, listRestartsDuring } from "../lab/checks.js";
import {
  assertHostReset,
  assertSecretReadable,
  createSecret,
  getKeyChecksums,
  getNodeUids,
  listKeyStashes,
} from "../lab/invariants.js";
import { runLab, runOnHost } from "../lab/lab.js";
import { buildRelease } from "../lab/release.js";
import { HA_HOSTS, declareLayout, setUpScenario } from "../lab/scenario.js";
import { LIBRARY_DIRECTORY } from "../lab/stack.js";
import { runWhileWriting } from "../lab/writer.js";

// The released library's default.
await runLab("build", "image-kube-router-2.1");

const CONTROL_PLANES = HA_HOSTS.slice(0, 3);
const REMAINING_HOSTS = [...CONTROL_PLANES, "w1"];
const stack = setUpScenario(
  HA_HOSTS,
  { users: { ann: { clusterRole: "view" } }, bootstrapTokens: { join: {} }, encryptionAlgorithm: undefined },
  { libraryDirectory: await buildRelease() },
);
const getScriptChecksums = (host) => runOnHost(host, "cd /opt/pulumi-kubeadm/scripts; sha256sum approve.sh renew.sh");

test("the first up removes a worker, updates the scripts and etcd, and replaces nothing", async () => {
  const captureState = async () => ({
    keyChecksums: await Promise.all(CONTROL_PLANES.map((host) => getKeyChecksums(host))),
    keyStashes: await listKeyStashes(stack),
    members: await assertMembers(CONTROL_PLANES),
    nodeUids: { ...(await getNodeUids(stack)), w2: undefined },
  });
  await createSecret(stack);
  const stateBefore = await captureState();
  const oldChecksums = (await getScriptChecksums("cp1")).split("\n");
  stack.linkLibrary(LIBRARY_DIRECTORY);
  assert.doesNotMatch(await stack.preview(), /to (replace|delete)/);
  const restarts = await listRestartsDuring(REMAINING_HOSTS, async () => {
    const { writeErrors } = await runWhileWriting(stack, { host: "w1" }, () =>
      // The client writes through HAProxy, so the next test updates it.
      stack.up({ ...declareLayout(REMAINING_HOSTS), images: { haproxy: "docker.io/library/haproxy:3.2.9-alpine" } }),
    );
    assert.deepEqual(writeErrors, []);
  });
  // An API server restarts with its etcd.
  assert.deepEqual(
    restarts,
    CONTROL_PLANES.flatMap((host) => [`${host} etcd`, `${host} kube-apiserver`]),
  );
  assert.deepEqual(await captureState(), stateBefore);
  await assertNodes(stack, REMAINING_HOSTS);
  await assertHostReset("w2");
  await assertSecretReadable(stack);
  for (const host of CONTROL_PLANES) {
    const checksums = await getScriptChecksums(host);
    assert.deepEqual(
      oldChecksums.filter((line) => checksums.includes(line)),
      [],
    );
  }
});

test("the default HAProxy is rolled out with no drain and no write lost", async () => {
  const { result } = await runWhileWriting(stack, { host: "w1" }, () => stack.up({ images: undefined }));
  assert.doesNotMatch(result.output, /draining/);
  assert.match(await runOnHost("w1", "cat /etc/kubernetes/manifests/haproxy.yaml"), /haproxy:3.2.21-alpine/);
});

test("the next preview shows no change, and status needs no attention", async () => {
  await stack.assertNoChanges();
  const { code, output } = await stack.runCli("status");
  assert.equal(code, 0, output);
});

test("the updated approver runs, and pods work", async () => {
  await assertApproverChecksNames(stack, "w1");
  await assertPodsWork(stack, REMAINING_HOSTS);
});
