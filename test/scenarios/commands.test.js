// The operator's commands and the upgrade checks, on one cluster whose mirrors need credentials and a private CA.
import assert from "node:assert/strict";
import { X509Certificate } from "node:crypto";
import fs from "node:fs";
import { test } from "node:test";
import { parseKubeconfigCredentials } from "../../lib/pki/kubeconfig.ts";
import { renderWorkload } from "../lab/checks.js";
import { getAddress, getOutput, runOnHost, startProcess, waitUntil } from "../lab/lab.js";
import { assertNoLeak, readKeyFragments } from "../lab/leaks.js";
import { setUpScenario } from "../lab/scenario.js";
import { runWithFault, stopSshd } from "../lab/ssh-faults.js";

const SECRET_SETTING = "s3cr3t-Setting-4711";
const NEXT_MINOR = { kubernetesVersion: "1.34.3" };
const REMOVED_API = "validatingadmissionpolicies.v1beta1.admissionregistration.k8s.io";
const MANIFEST = "/etc/kubernetes/manifests/kube-apiserver.yaml";

const stack = setUpScenario(
  ["cp1", "w1"],
  {
    apiServer: { audit: true, extraArgs: { "runtime-config": "admissionregistration.k8s.io/v1beta1=true" } },
    users: { alice: { clusterRole: "view", groups: ["developers", "on-call"] }, bob: { groups: ["developers"] } },
    bootstrapTokens: { spare: {} },
  },
  {
    labOptions: ["--locked"],
    shouldDeploy: false,
    async initialize() {
      stack.code = {
        before: `args.apiServer.extraEnvs = [{ name: "EXAMPLE", value: pulumi.secret("${SECRET_SETTING}") }];`,
        after: `exports.users = cluster.userKubeconfigs;
          const { ConfigMap } = require("@pulumi/kubernetes/core/v1/configMap");
          new ConfigMap("own", { data: { a: "1" } }, { provider: cluster.provider });`,
      };
      fs.writeFileSync(stack.getPath("key"), stack.args.ssh.privateKey);
      await stack.up();
    },
  },
);

const getCliOutput = (...args) => getOutput({ done: stack.runCli(...args) });

async function assertCliFails(args, pattern, exitCode = 1) {
  const { code, output } = await stack.runCli(...args);
  assert.equal(code, exitCode, output);
  assert.match(output, pattern);
  return output;
}

function runKubectlWith(kubeconfig, ...args) {
  fs.writeFileSync(stack.getPath("other-kubeconfig"), kubeconfig);
  return stack.kubectl("--kubeconfig", "other-kubeconfig", ...args);
}

const getUserInfo = async (kubeconfig) =>
  JSON.parse(await runKubectlWith(kubeconfig, "auth", "whoami", "-o", "json")).status.userInfo;

test("users have their groups, and kubeconfig issues short-lived credentials with the same rights", async () => {
  const alice = await getUserInfo(stack.outputs.users.alice);
  assert.deepEqual(alice.groups.slice(1), ["developers", "on-call", "system:authenticated"]);
  await assert.rejects(runKubectlWith(stack.outputs.users.bob, "get", "pods"), /Forbidden/);
  await stack.kubectl("create", "rolebinding", "developers", "--clusterrole=view", "--group=developers");
  await waitUntil(() => runKubectlWith(stack.outputs.users.bob, "get", "pods"), 10);

  const issued = await getCliOutput("kubeconfig", "--user", "alice", "--ttl", "10m");
  assert.deepEqual((await getUserInfo(issued)).groups, alice.groups);
  const { validTo } = new X509Certificate(parseKubeconfigCredentials(issued).cert);
  assert.ok(Date.parse(validTo) <= Date.now() + 600_000, validTo);
  const carol = await getUserInfo(await getCliOutput("kubeconfig", "--user", "carol", "--group", "a", "--group", "b"));
  assert.deepEqual([carol.username, carol.groups], ["carol", ["a", "b", "system:authenticated"]]);
  const admin = await getCliOutput("kubeconfig");
  assert.match(await runKubectlWith(admin, "get", "nodes"), /w1/);
  const context = await stack.kubectl("config", "current-context");
  assert.match(context, /^kubernetes-admin@test-k-[0-9a-f]{8}$/);
  assert.equal(await runKubectlWith(admin, "config", "current-context"), context);
});

test("another context name updates the provider, and replaces none of its objects", async () => {
  const output = await stack.preview({ clusterName: "other" });
  assert.match(output, /pulumi:providers:kubernetes k update/);
  assert.doesNotMatch(output, /ConfigMap own (create|update|replace|delete)|to replace/);
});

test("preview rejects a version that the mirrors lack", async () => {
  const { code, output } = await stack.runWithChange({ kubernetesVersion: "1.33.99" }, "preview");
  assert.notEqual(code, 0, output);
  assert.match(output, /\[UpgradeDownloads\] .* of cp1 do not exist: https:\S+v1\.33\.99\/bin\/linux\/amd64\/kubelet,/);
  assert.match(output, /\[UpgradeImages\] .* of cp1 do not exist on \S+:5443: \S+kube-apiserver:v1\.33\.99/);
  assert.ok(!output.includes(stack.args.downloads.password));
});

test("a mirror that rejects the credentials and a budget that allows no eviction only warn", async (t) => {
  await stack.apply(renderWorkload("Deployment", "only", { replicas: 1 }));
  await stack.kubectl("create", "poddisruptionbudget", "strict", "--selector=app=only", "--min-available=1");
  await waitUntil(async () => assert.equal((await stack.get("pdb", "strict")).status.expectedPods, 1));
  const output = await stack.preview({ ...NEXT_MINOR, downloads: { ...stack.args.downloads, password: "outdated" } });
  assert.match(output, /could not check whether \S+ exists: HTTP status 401/);
  assert.match(output, /allow no eviction.*default\/strict/);
  await stack.kubectl("delete", "pdb", "strict");
  const plan = await getCliOutput("upgrade", "plan", "--kubernetes-version", "1.34.3");
  assert.equal(plan, "Cluster k runs 1.33.4.\n1.34.3: ready");
  t.diagnostic(await getCliOutput("upgrade", "plan"));
});

const renderPolicy = (version) => ({
  apiVersion: `admissionregistration.k8s.io/${version}`,
  kind: "ValidatingAdmissionPolicy",
  metadata: { name: "legacy" },
  spec: {
    matchConstraints: {
      resourceRules: [{ apiGroups: ["apps"], apiVersions: ["v1"], operations: ["CREATE"], resources: ["deployments"] }],
    },
    validations: [{ expression: "true" }],
  },
});

test("a client that calls a removed API blocks the preview of that upgrade, by name", async (t) => {
  const callPattern = new RegExp(
    `1.34 removes ${REMOVED_API}, and clients have called it: kubernetes-admin with kubectl/`,
  );
  const objectPattern = /were last written with it: legacy \(by kubectl-client-side-apply\)/;
  await stack.apply(renderPolicy("v1beta1"));
  await stack.assertPreviewFails(NEXT_MINOR, callPattern, objectPattern);
  t.diagnostic(await assertCliFails(["upgrade", "plan"], /^1\.34\.\w+: blocked\n {2}blocker: \[RemovedAPI-/m, 2));

  await stack.apply(renderPolicy("v1"));
  const output = await stack.preview({ ...NEXT_MINOR, ignorePreflightErrors: [`RemovedAPI-${REMOVED_API}`] });
  assert.match(output, callPattern);
  assert.doesNotMatch(output, objectPattern);
  assert.doesNotMatch(await stack.assertNoChanges(), /RemovedAPI/);
});

async function createBundle(name) {
  const { code, output } = await stack.runCli("support-bundle", "--output", name);
  assert.equal(code, 0, output);
  const runTar = (...args) => getOutput(startProcess("tar", ["-f", stack.getPath(name), ...args]));
  const text = await runTar("-xzO");
  assertNoLeak(text, [...(await readKeyFragments("cp1")), SECRET_SETTING, stack.args.downloads.password]);
  return {
    paths: await runTar("-tz"),
    read: (pattern) => runTar("-xzO", "--wildcards", `support-bundle/k/${pattern}`),
  };
}

test("the support bundle of a healthy cluster has its tables and the add-ons' logs", async () => {
  const bundle = await createBundle("healthy.tar.gz");
  assert.doesNotMatch(bundle.paths, /\.error$/m);
  assert.match(await bundle.read("api/nodes.txt"), /^w1\tReady/m);
  assert.match(await bundle.read("hosts/w1/pods/kube-proxy-*"), /Proxier/);
  assert.match(await bundle.read("hosts/cp1/runtime/containers.txt"), /Running +etcd/);
});

test("the support bundle of a cluster whose API is down has the failing component's log, and no secret", async (t) => {
  t.after(async () => {
    await runOnHost("cp1", `sed -i 's/--profiling=${SECRET_SETTING}/--profiling=false/' ${MANIFEST}`);
    await waitUntil(() => stack.kubectl("get", "--raw", "/readyz"));
  });
  // The API server prints the invalid value, which is the secret setting.
  await runOnHost("cp1", `sed -i 's/--profiling=false/--profiling=${SECRET_SETTING}/' ${MANIFEST}`);
  await waitUntil(() => runOnHost("cp1", `grep -r ${SECRET_SETTING} /var/log/pods/kube-system_kube-apiserver-*`));
  const bundle = await createBundle("down.tar.gz");
  assert.match(await bundle.read("hosts/cp1/pods/kube-apiserver-*"), /invalid argument "\[secret\]" for "--profiling"/);
  assert.match(await bundle.read("hosts/cp1/manifests/kube-apiserver.yaml"), /--profiling=\[secret\]/);
  assert.match(await bundle.read("api/connection.error"), /no API server is ready/);
  assert.match(await bundle.read("status.txt"), /Needs attention/);
});

const RESET_WORKER = ["reset", "--host", getAddress("w1"), "--identity", "key"];

test("reset refuses a listed node, and cleans one that was removed while it was unreachable", async () => {
  await assertCliFails([...RESET_WORKER, "--confirm", "w1"], /is the node w1 of the stack's cluster k/);
  await stack.kubectl("delete", "deployment", "only");
  await runWithFault(stopSshd, "w1", async () => {
    await stack.up({ workers: { w1: { address: getAddress("w1"), paused: true } } });
    await stack.up({ workers: {} });
  });
  await assertCliFails(RESET_WORKER, /confirms that it was removed[^]*Add --confirm w1/);
  await assertCliFails([...RESET_WORKER, "--confirm", "cp1"], /Nothing was changed/);
  await runOnHost("w1", "test -e /etc/kubernetes/kubelet.conf");
  assert.equal(await getCliOutput(...RESET_WORKER, "--confirm", "w1"), "w1 was reset.");
  await runOnHost("w1", "test ! -e /etc/kubernetes/kubelet.conf -a ! -e /var/lib/pulumi-kubeadm");
  await assertCliFails([...RESET_WORKER, "--confirm", "w1"], /left untouched/);
});

test("reset cleans a control plane whose stack is gone only once its cluster is abandoned, and keeps etcd's data", async () => {
  const args = ["reset", "--host", getAddress("cp1"), "--identity", "key", "--confirm", "cp1"];
  await stack.pulumi("stack", "init", "empty");
  const [, clusterId] = /--abandon-cluster (\S+)\./.exec(await assertCliFails(args, /may still use it/));
  await assertCliFails([...args, "--stack", "test", "--abandon-cluster", clusterId], /is the node cp1/);
  await stack.pulumi("stack", "rm", "test", "--force", "--yes");
  await assertCliFails([...args, "--abandon-cluster", clusterId], /no stack selected/);
  await stack.pulumi("stack", "select", "empty");
  const [, directory] = /encryption key are in (\S+)\.$/.exec(
    await getCliOutput(...args, "--abandon-cluster", clusterId),
  );
  await runOnHost("cp1", `test -s ${directory}/member/snap/db -a -s ${directory}/encryption.yaml -a ! -e ${MANIFEST}`);
});
