// Certificates of kubelets and users, and nodes that join with a bootstrap token.
import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { assertApproverChecksNames } from "../lab/approver.js";
import { assertNodes } from "../lab/checks.js";
import { getNodeUids } from "../lab/invariants.js";
import { bootHosts, declareNodes, runOnHost, waitUntil } from "../lab/lab.js";
import { setUpScenario } from "../lab/scenario.js";
import { UP } from "../lab/stack.js";
import { applyUserData } from "../lab/user-data.js";

const HOSTS = ["cp1", "w1"];
const stack = setUpScenario(HOSTS, { bootstrapTokens: { join: {} } }, { isIsolated: true });

async function joinWithToken(host) {
  stack.code.after = "exports.userData = cluster.bootstrapTokens.join.userData;";
  await Promise.all([bootHosts([host]), stack.up()]);
  await applyUserData(host, stack.outputs.userData);
  await waitUntil(() => stack.kubectl("wait", "--for=condition=Ready", `node/${host}`));
}

const addWorker = (host) => stack.up({ workers: { ...stack.args.workers, ...declareNodes(host) } });

test("a kubelet whose certificate request is not signed is named, and made to request again", async () => {
  const listUnsignedRequests = async () =>
    (await stack.get("csr")).items.filter(({ status }) => !status.certificate).map(({ metadata }) => metadata.name);
  await runOnHost(
    "cp1",
    "systemctl stop pulumi-kubeadm-approve; rm /var/lib/kubelet/pki/kubelet-server-*; systemctl restart kubelet",
  );
  await waitUntil(async () => assert.equal((await listUnsignedRequests()).length, 1), 30);
  const [firstRequest] = await listUnsignedRequests();
  const { output } = await stack.upExpectingFailure({ timeouts: { ...stack.args.timeouts, tlsBootstrap: "20s" } });
  assert.match(output, /kubelet.*cp1.*\d signed, 1 /);
  assert.ok(!(await listUnsignedRequests()).includes(firstRequest));
  await runOnHost("cp1", "systemctl start pulumi-kubeadm-approve");
  await waitUntil(() => stack.kubectl("get", "--raw", "/api/v1/nodes/cp1/proxy/healthz"), 30);
});

test("a node gets serving certificates only for its own names", () => assertApproverChecksNames(stack, "w1"));

test("reusing a deleted user's name gives the old certificate no rights", async () => {
  const users = { ann: { clusterRole: "view" } };
  stack.code.after = "exports.userKubeconfigs = cluster.userKubeconfigs;";
  await stack.up({ users });
  fs.writeFileSync(stack.getPath("old"), stack.outputs.userKubeconfigs.ann);
  await stack.kubectl("--kubeconfig=old", "get", "pods");
  await stack.up({ users: {} });
  await stack.up({ users });
  fs.writeFileSync(stack.getPath("new"), stack.outputs.userKubeconfigs.ann);
  await stack.kubectl("--kubeconfig=new", "get", "pods");
  await assert.rejects(stack.kubectl("--kubeconfig=old", "get", "pods"), /Forbidden/);
});

test("a node that joined with a token is taken over in place when workers lists it", async () => {
  await joinWithToken("w2");
  const nodeUids = await getNodeUids(stack);
  await addWorker("w2");
  assert.deepEqual(await getNodeUids(stack), nodeUids);
  await assertNodes(stack, [...HOSTS, "w2"]);
  await stack.assertNoChanges();
});

test("an old CA is kept while a node that joined with a token depends on it, and that node is named", async () => {
  const countCas = async () => Number(await runOnHost("cp1", "grep -c BEGIN /etc/kubernetes/pki/ca.crt"));
  await joinWithToken("w3");
  await stack.up({ rotate: { ca: 1, overlap: "1s" } });
  const { output } = await stack.runWithChange({}, ...UP);
  assert.equal(await countCas(), 2);
  assert.match(output, /w3/);
  await runOnHost(
    "w3",
    "curl -fsS --cacert /etc/kubernetes/pki/ca.crt --cert /var/lib/kubelet/pki/kubelet-client-current.pem https://10.77.0.11:6443/api/v1/nodes/w3",
  );
  await runOnHost("w3", "systemctl stop kubelet");
  await stack.kubectl("delete", "node", "w3");
  await stack.up();
  assert.equal(await countCas(), 1);
});
