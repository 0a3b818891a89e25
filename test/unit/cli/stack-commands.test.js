// The decisions of kubeconfig, support-bundle and reset, on planned state.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createRedactor, listStoredSecrets } from "../../../lib/cli/bundle-secrets.ts";
import { issueKubeconfig } from "../../../lib/cli/kubeconfig.ts";
import { verifyHostCanBeReset } from "../../../lib/cli/reset-evidence.ts";
import { selectKubernetesCluster } from "../../../lib/cli/stack-state.ts";
import { getExpiry, isSignedBy, listOrganizations } from "../../../lib/pki/certificates.ts";
import { parseKubeconfigCredentials } from "../../../lib/pki/kubeconfig.ts";
import { parseYaml } from "../../../lib/util/yaml.ts";
import { applyPlan, CLUSTER_ID, planRun, SINGLE_NODE } from "../plan/helpers.js";
import { loadFormat1State } from "../render/format-1-state.js";

const SETTINGS = {
  ...SINGLE_NODE,
  users: { ann: { clusterRole: "view", groups: ["a"] } },
  ssh: { password: "ssh-passw0rd" },
  downloads: { kubernetes: "https://mirror.test", username: "ann", password: "mirror passw0rd" },
  registries: { "registry.test": { mirror: "https://mirror.test", username: "ann", password: "registry-passw0rd" } },
  httpProxy: { http: "http://ann:proxy-passw0rd@proxy.test" },
  apiServer: { extraArgs: { "oidc-client-id": "marked/value" } },
};
const cluster = applyPlan(await planRun(SETTINGS, undefined, { secretValues: ["marked/value"] }));
const [CA] = cluster.clusterStep.secrets.acceptedKeys.ca;

const issueCert = async (options) =>
  parseKubeconfigCredentials(await issueKubeconfig(cluster, { ttl: "1h", ...options })).cert;

test("kubeconfig issues a certificate with the user's groups and the requested lifetime", async () => {
  const cert = await issueCert({ ttl: "10m" });
  assert.ok(isSignedBy(cert, CA.cert));
  assert.ok(Math.abs(getExpiry(cert) - Date.now() - 600_000) < 60_000);
  assert.deepEqual(listOrganizations(cert), ["kubeadm:cluster-admins"]);
  assert.match(listOrganizations(await issueCert({ user: "ann" })).join(), /^pulumi-kubeadm:user:\w+,a$/);
  assert.deepEqual(listOrganizations(await issueCert({ user: "ann", group: ["b", "c"] })), ["b", "c"]);
  for (const [options, pattern] of [
    [{ ttl: "1d" }, /--ttl 1d must be a duration/],
    [{ ttl: "0" }, /must be a duration/],
    [{ ttl: "9000h" }, /exceeds the cluster's certificateValidityPeriod/],
    [{ group: ["a"] }, /--group requires --user/],
    [{ user: "" }, /must be non-empty/],
  ])
    await assert.rejects(issueCert(options), pattern);
});

test("the kubeconfigs of two clusters share no entry name, also from format 1", async () => {
  const listNames = async (stored) => {
    const { clusters, users, contexts } = parseYaml(await issueKubeconfig(stored, { ttl: "1h" }));
    return [clusters, users, contexts].map(([{ name }]) => name);
  };
  const names = await listNames(cluster);
  assert.deepEqual(names, [
    "stack-k-cluster-",
    "kubernetes-admin@stack-k-cluster-",
    "kubernetes-admin@stack-k-cluster-",
  ]);
  for (const other of [{ ...cluster, id: "another" }, loadFormat1State().cluster])
    assert.ok(new Set(await listNames(other)).isDisjointFrom(new Set(names)));
});

test("--cluster is required only among several Kubernetes clusters", () => {
  const etcd = { urn: "urn:pulumi:s::p::kubeadm:index:EtcdCluster::e" };
  const other = { urn: "urn:pulumi:s::p::kubeadm:index:Cluster::other" };
  assert.equal(selectKubernetesCluster([etcd, cluster], undefined), cluster);
  assert.equal(selectKubernetesCluster([other, cluster], "other"), other);
  assert.throws(() => selectKubernetesCluster([other, cluster], undefined), /Choose with --cluster: other, k/);
});

test("a support bundle loses the stack's secrets and other credentials, and keeps the rest", () => {
  const redact = createRedactor(listStoredSecrets(cluster));
  const [, encryptionKey] = /"secret":"([^"]+)"/.exec(
    cluster.keyring.find(({ name }) => name === "encryption").key.key,
  );
  const storedSecrets = [
    ...["ssh-passw0rd", "mirror passw0rd", "registry-passw0rd", "proxy-passw0rd", "marked/value", "marked%2Fvalue"],
    ...[btoa("marked/value"), btoa("ann:registry-passw0rd"), encryptionKey, CA.key.split("\n")[2]],
  ];
  for (const secret of storedSecrets) assert.match(redact(`a ${secret} b`), /^a \W*\[secret\]\W* b$/, secret);
  for (const [text, expected] of [
    ["a -----BEGIN EC PRIVATE KEY-----\\nMHcC\\n-----END EC PRIVATE KEY----- b", "a [secret] b"],
    [`client-key-data: ${btoa("-----BEGIN RSA PRIVATE KEY-----\nMIIE")}`, "client-key-data: [secret]"],
    ['token "abcdef.0123456789abcdef".', 'token "[secret]".'],
    ["eyJhbGciOiJSUzI1.eyJzdWIiOiJhIn0.c2ln", "[secret]"],
    ["GET https://bob:other@a.test/x", "GET https://[secret]@a.test/x"],
    ['"Authorization: Bearer opaque"', '"Authorization: Bearer [secret]"'],
    ["--client-secret=other --v=2", "--client-secret=[secret] --v=2"],
  ])
    assert.equal(redact(text), expected);
  assert.equal(createRedactor(["пароль"])("a пароль b"), "a [secret] b");
  const manifest = cluster.nodes
    .get("cp1")
    .reconcileStep.files.find(({ path }) => path.endsWith("kube-apiserver.yaml")).content;
  assert.equal(
    redact(manifest),
    manifest.replace("marked/value", "[secret]").replaceAll("ann:proxy-passw0rd", "[secret]"),
  );
});

/** The stack's control plane, whose API has `nodes`. Its etcd is external. */
function createControlPlane(nodes) {
  const texts = { "/readyz": "ok", "/api/v1/nodes": JSON.stringify({ items: nodes }) };
  return async () => ({
    name: "cp1",
    readState: async () => ({ clusterId: CLUSTER_ID }),
    readSuccessors: async () => [],
    readFiles: async (paths) => Object.fromEntries(paths.map((path) => [path, "{}"])),
    createHttpsClient: () => ({
      send: async (_endpoint, { path }) => ({
        kind: "response",
        status: path in texts ? 200 : 404,
        text: texts[path] ?? "",
      }),
    }),
    [Symbol.dispose]() {},
  });
}

test("reset requires the cluster's confirmation, or that the cluster is in no stack and is abandoned", async () => {
  const stored = applyPlan(
    await planRun({ ...SINGLE_NODE, etcd: { external: { endpoints: ["https://etcd.test:2379"] } } }),
  );
  const verify = ({ hostState, ...request }, connectHost = createControlPlane([])) =>
    verifyHostCanBeReset(
      {
        clusterId: CLUSTER_ID,
        storedClusters: [stored],
        hostState: { address: "192.0.2.99", claims: [], ...hostState },
        ...request,
      },
      connectHost,
    );
  const abandoned = { abandonedClusterId: CLUSTER_ID };
  const createNode = (annotations) => ({ metadata: { name: "w9", annotations } });
  assert.match(await verify({}, createControlPlane([createNode({})])), /confirms that it was removed/);
  assert.match(await verify({ storedClusters: [], ...abandoned }), /You have abandoned/);
  await assert.rejects(verify({ storedClusters: [] }), /another stack may still use it/);
  await assert.rejects(verify({ storedClusters: [], abandonedClusterId: "other" }), /Check --host/);
  await assert.rejects(verify({ hostState: { address: "192.0.2.11" }, ...abandoned }), /is the node cp1/);
  await assert.rejects(
    verify({ hostState: { claims: [{ id: "claim-cp1" }], isResetIncomplete: true } }),
    /is the node cp1/,
  );
  await assert.rejects(
    verify(abandoned, createControlPlane([createNode({ "pulumi-kubeadm/machine": "192.0.2.99 i-1" })])),
    /still the Node w9/,
  );
  await assert.rejects(
    verify(abandoned, () => Promise.reject(new Error("no route"))),
    /cannot confirm[^]*no route/,
  );
});
