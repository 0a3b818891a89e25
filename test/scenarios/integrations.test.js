// One cluster that uses the services around it: an HTTP proxy, a KMS plugin, name servers, and metrics-server.
import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { assertPodsWork, callEtcd } from "../lab/checks.js";
import { ROOT, runLab, runOnHost, startInLab, waitUntil } from "../lab/lab.js";
import { setUpScenario } from "../lab/scenario.js";

const HOSTS = ["cp1", "w1"];
const GATEWAY = "10.77.0.1";
const WEBHOOK_KUBECONFIG = "/etc/kubernetes/apiserver/webhook.conf";
const servers = {};
after(() => Object.values(servers).forEach(({ child }) => child.kill()));

/** The webhook is asked only about the user "blocked". It does not answer, which denies the request. */
const webhook = {
  timeout: "1s",
  failurePolicy: "Deny",
  subjectAccessReviewVersion: "v1",
  matchConditionSubjectAccessReviewVersion: "v1",
  matchConditions: [{ expression: "request.user == 'blocked'" }],
  connectionInfo: { type: "KubeConfigFile", kubeConfigFile: WEBHOOK_KUBECONFIG },
};
const webhookKubeconfig = {
  apiVersion: "v1",
  kind: "Config",
  clusters: [{ name: "webhook", cluster: { server: "https://127.0.0.1:9" } }],
  contexts: [{ name: "webhook", context: { cluster: "webhook" } }],
  "current-context": "webhook",
};

const args = {
  kubernetesVersion: "1.34.3",
  httpProxy: { http: `http://${GATEWAY}:3128` },
  registries: { _default: { mirror: `http://${GATEWAY}:5000` } },
  kms: { name: "test", endpoint: "unix:///@kms" },
  dns: { forwarders: [GATEWAY], stubZones: { "corp.example": [`${GATEWAY}:5353`] } },
  files: [{ path: WEBHOOK_KUBECONFIG, content: JSON.stringify(webhookKubeconfig) }],
  apiServer: {
    authentication: { anonymous: { enabled: true, conditions: [{ path: "/livez" }, { path: "/readyz" }] } },
    authorization: {
      authorizers: [
        { type: "Node", name: "node" },
        { type: "Webhook", name: "policy", webhook },
        { type: "RBAC", name: "rbac" },
      ],
    },
  },
  addons: { metricsServer: true },
};

async function startServers({ directory }) {
  await runLab("build", "image-metrics-server");
  await runLab("internal", "ensure_tools", "tinyproxy:tinyproxy-bin");
  const proxyConfigPath = join(directory, "tinyproxy.conf");
  fs.writeFileSync(proxyConfigPath, `Listen ${GATEWAY}\nPort 3128\nTimeout 60\nLogLevel Connect\n`);
  const startScript = (name, scriptArgs, options) =>
    startInLab([process.execPath, join(ROOT, "test/lab", name), ...scriptArgs], options);
  servers.proxy = startInLab(["tinyproxy", "-d", "-c", proxyConfigPath]);
  servers.kms = startScript("kms-plugin.js", [], { host: "cp1" });
  servers.forwarder = startScript("dns-server.js", [GATEWAY, "53", "192.0.2.1"]);
  servers.stubZone = startScript("dns-server.js", [GATEWAY, "5353", "192.0.2.2"]);
  for (const host of HOSTS)
    await runOnHost(
      host,
      `for port in 5000 8080; do iptables -I OUTPUT -d ${GATEWAY} -p tcp --dport $port -j REJECT; done`,
    );
}

const stack = setUpScenario(HOSTS, args, { kind: "bare-trixie", shouldDeploy: false, initialize: startServers });

test("hosts that reach the mirror and the registry only through a proxy form a cluster", async () => {
  await assert.rejects(runOnHost("w1", `curl -fsS http://${GATEWAY}:5000/v2/`));
  await stack.up();
  assert.match(servers.proxy.result.output, /GET http:\/\/10.77.0.1:8080\/\S+\/kubelet /);
  assert.match(servers.proxy.result.output, /GET http:\/\/10.77.0.1:5000\/v2\/kube-apiserver\//);
});

test("kubectl top works with no insecure flag", async () => {
  const usage = await waitUntil(async () => {
    const table = await stack.kubectl("top", "nodes", "--no-headers");
    assert.match(table, /^cp1 +\d+m .*\nw1 +\d+m /);
    return table;
  }, 45);
  console.log(usage);
  const objects = await stack.get(
    "-n",
    "kube-system",
    "deployment/metrics-server",
    "apiservice/v1beta1.metrics.k8s.io",
  );
  assert.doesNotMatch(JSON.stringify(objects.items.map(({ spec }) => spec)), /insecure/i);
});

test("Secrets are encrypted through the KMS plugin", async () => {
  await stack.kubectl("create", "secret", "generic", "sample", "--from-literal=key=plaintext-value");
  const { kvs } = await callEtcd("cp1", "kv/range", { key: btoa("/registry/secrets/default/sample") });
  assert.match(atob(kvs[0].value), /^k8s:enc:kms:v2:test:/);
  assert.doesNotMatch(atob(kvs[0].value), /plaintext-value/);
  assert.equal(atob((await stack.get("secret", "sample")).data.key), "plaintext-value");
  assert.match(servers.kms.result.output, /Encrypt/);
});

test("pods resolve names through the forwarder and the stub zone", async () => {
  await assertPodsWork(stack, HOSTS);
  const resolveName = (name) => stack.kubectl("exec", "deployment/target", "--", "nslookup", "-type=a", name);
  assert.match(await resolveName("www.example.com"), /Address: 192.0.2.1$/);
  assert.match(await resolveName("db.corp.example"), /Address: 192.0.2.2$/);
});

test("the authorization webhook precedes RBAC, and anonymous requests reach only the probes", async () => {
  await stack.kubectl(
    "create",
    "clusterrolebinding",
    "viewers",
    "--clusterrole=view",
    "--user=allowed",
    "--user=blocked",
  );
  const listPodsAs = (user) => stack.kubectl("get", "--raw=/api/v1/pods", `--as=${user}`);
  await waitUntil(() => listPodsAs("allowed"), 10);
  await assert.rejects(listPodsAs("blocked"), /Error from server \((InternalError|Forbidden)\)/);
  const getStatus = (path) => runOnHost("w1", `curl -sk -o /dev/null -w '%{http_code}' https://10.77.0.11:6443${path}`);
  assert.deepEqual([await getStatus("/readyz"), await getStatus("/version")], ["200", "401"]);
});

test("turning metrics-server off deletes its API and its key", async () => {
  await stack.up({ addons: {} });
  assert.doesNotMatch(await stack.kubectl("get", "apiservices,secrets,deployments", "-A", "-o", "name"), /metrics/);
});
