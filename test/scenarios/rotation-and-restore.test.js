import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { test } from "node:test";
import { assertMembers, assertNodes, assertPodsWork, callEtcd, renderWorkload } from "../lab/checks.js";
import { bootHosts, waitUntil, runLab, getOutput, sleep, runOnHost } from "../lab/lab.js";
import { declareLayout, setUpScenario } from "../lab/scenario.js";
import { runWhileWriting } from "../lab/writer.js";

const HOSTS = ["cp1", "cp2", "cp3", "w1"];
const stack = setUpScenario(HOSTS, { users: { ann: { clusterRole: "view" } } }, { shouldDeploy: false });
const listKeyChecksums = async () =>
  (
    await runOnHost(
      "cp2",
      "cd /etc/kubernetes/pki; sha256sum ca.key etcd/ca.key front-proxy-ca.key sa.key encryption.yaml",
    )
  ).split("\n");
const getSecretValue = async (name) => Buffer.from((await stack.get("secret", name)).data.a, "base64").toString();
const getHttpStatus = (options) =>
  runOnHost("w1", `curl -sk -o /dev/null -w '%{http_code}' ${options} https://127.0.0.1:7443/api; true`);

/** Starts a pod, and returns the directory of its service account token and CA as this machine sees it. */
async function mountServiceAccount() {
  const { spec, ...deployment } = renderWorkload(
    "Deployment",
    "client",
    {},
    { nodeSelector: { "kubernetes.io/hostname": "w1" } },
  );
  spec.template.spec.containers = [
    { name: "idle", image: "docker.io/library/busybox:latest", command: ["sleep", "86399"] },
  ];
  await stack.apply({ ...deployment, spec });
  await stack.kubectl("create", "rolebinding", "client", "--clusterrole=edit", "--serviceaccount=default:default");
  const pid = await waitUntil(() => execFileSync("pgrep", ["-fx", "sleep 86399"], { encoding: "utf8" }).trim());
  return `/proc/${pid}/root/var/run/secrets/kubernetes.io/serviceaccount`;
}

test("a snapshot is fetched once, and a named user has the rights of a role", async () => {
  stack.code.after = `exports.ann = cluster.userKubeconfigs.ann; exports.expiry = cluster.certificateExpiry;
    new (require("@pulumi/kubernetes").core.v1.ConfigMap)("declared", { metadata: { name: "declared" } }, { provider: cluster.provider });`;
  await stack.up();
  await stack.kubectl("create", "secret", "generic", "early", "--from-literal=a=before");
  await stack.up({ backup: { fetch: { id: "first", to: "snapshots/first.db" } } });
  assert.equal(fs.statSync(stack.getPath("snapshots/first.db")).mode & 0o777, 0o600);
  await stack.assertNoChanges();
  assert.deepEqual(Object.keys(stack.outputs.expiry).sort(), [
    "ca",
    "etcdCa",
    "frontProxyCa",
    "node/cp1",
    "node/cp2",
    "node/cp3",
    "user/ann",
    "user/kubernetes-admin",
  ]);
  fs.writeFileSync(stack.getPath("ann"), stack.outputs.ann);
  await stack.kubectl("--kubeconfig=ann", "get", "pods");
  await stack.up({ users: {} });
  await assert.rejects(stack.kubectl("--kubeconfig=ann", "get", "pods"), /Forbidden/);
});

test("all five CAs and keys rotate under a pod's writes, and the old ones are then refused", async (t) => {
  const serviceAccountDirectory = await mountServiceAccount();
  const [oldChecksums, oldToken, declared] = [
    await listKeyChecksums(),
    fs.readFileSync(`${serviceAccountDirectory}/token`, "utf8"),
    await stack.get("configmap", "declared"),
  ];
  await runOnHost("w1", "cp -L /var/lib/kubelet/pki/kubelet-client-current.pem /root/old.pem");
  const getOldCredentialStatuses = () =>
    Promise.all(["--cert /root/old.pem", `-H 'Authorization: Bearer ${oldToken}'`].map(getHttpStatus));
  const { writeErrors } = await runWhileWriting(stack, { host: "w1", serviceAccountDirectory }, async () => {
    const { output, elapsedSeconds } = await stack.up({ rotate: { all: 1 } });
    t.diagnostic(`rotated in ${elapsedSeconds.toFixed(0)} s`);
    assert.match(output, /ca: .*still accepted/);
    assert.deepEqual(await getOldCredentialStatuses(), ["200", "200"]);
    await waitUntil(() =>
      assert.ok(
        fs.readFileSync(`${serviceAccountDirectory}/token`, "utf8") !== oldToken &&
          fs.readFileSync(`${serviceAccountDirectory}/ca.crt`, "utf8").split("BEGIN").length === 3,
      ),
    );
    await stack.up({ rotate: { all: 1, overlap: "1s" } });
  });
  assert.deepEqual(writeErrors, []);
  assert.deepEqual(await getOldCredentialStatuses(), ["401", "401"]);
  assert.deepEqual(
    (await listKeyChecksums()).filter((line) => oldChecksums.includes(line)),
    [],
  );
  const [, keyName, ...others] = (await runOnHost("cp1", "cat /etc/kubernetes/pki/encryption.yaml")).split(
    /name: (\S+)/,
  );
  const { kvs } = await callEtcd("cp1", "kv/range", { key: btoa("/registry/secrets/default/early") });
  assert.deepEqual([atob(kvs[0].value).split(":")[4], others.length], [keyName, 1]);
  assert.equal((await stack.get("configmap", "declared")).metadata.uid, declared.metadata.uid);
  await assertPodsWork(stack, HOSTS);
  await stack.assertNoChanges();
});

test("a damaged snapshot changes nothing", async () => {
  fs.writeFileSync(stack.getPath("bad.db"), fs.readFileSync(stack.getPath("snapshots/first.db")).fill(7, 20000, 30000));
  const { output } = await stack.upExpectingFailure({ restore: { id: "bad", from: "bad.db" } });
  assert.match(output, /snapshot.*(damaged|corrupt|checksum|unpack)/i);
  await stack.up();
  await stack.get("deployment", "client");
});

test("with all control planes destroyed, the snapshot from before the rotation restores onto new hosts", async (t) => {
  const names = ["cp4", "cp5", "cp6", "w1"];
  await runLab("wipe", "cp1", "cp2", "cp3");
  await bootHosts(names);
  const { elapsedSeconds } = await stack.up({
    ...declareLayout(names),
    restore: { id: "one", from: "snapshots/first.db" },
  });
  t.diagnostic(`restored in ${elapsedSeconds.toFixed(0)} s`);
  await assertMembers(names.slice(0, 3));
  await assertNodes(stack, names);
  assert.equal(await getSecretValue("early"), "before");
  await assert.rejects(stack.get("deployment", "client"), /NotFound/);
  await assertPodsWork(stack, names);
});

test("a restore happens once", async () => {
  await stack.kubectl("create", "secret", "generic", "late", "--from-literal=a=after");
  await stack.up({ backup: { fetch: { id: "second", to: "snapshots/second.db" } } });
  assert.equal(await getSecretValue("late"), "after");
});

test("after quorum is lost, a restore onto the one host left keeps the data that it replaces", async () => {
  await runLab("wipe", "cp5", "cp6");
  await sleep(3000);
  await stack.assertPreviewFails(declareLayout(["cp4", "w1"]), /it has no quorum.*set `restore`/);
  await stack.up({ ...declareLayout(["cp4", "w1"]), restore: { id: "two", from: "snapshots/second.db" } });
  await assertNodes(stack, ["cp4", "w1"]);
  assert.equal(await getSecretValue("late"), "after");
  await runOnHost("cp4", "ls /var/lib/etcd-replaced-*/member/snap/db");
});

test("the user's own intermediate CA takes over", async () => {
  const script = `create_ca() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-384 -nodes -days 900 -subj "/O=Example/CN=$1" -keyout $1.key -out $1.crt -addext keyUsage=keyCertSign "\${@:2}"; }
    create_ca root && create_ca intermediate -CA root.crt -CAkey root.key`;
  await getOutput(stack.start(["bash", "-c", script]));
  const readFile = (name) => fs.readFileSync(stack.getPath(name), "utf8");
  await stack.up({
    ca: { cert: readFile("intermediate.crt") + readFile("root.crt"), key: readFile("intermediate.key") },
  });
  await getOutput(
    stack.start(["curl", "-fsS", "--noproxy", "*", "--cacert", "root.crt", "https://10.77.0.14:6443/readyz"]),
  );
  await assertPodsWork(stack, ["cp4", "w1"]);
});
