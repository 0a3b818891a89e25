import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { loadAll } from "js-yaml";
import { assertDiagnostics } from "../config/helpers.js";
import {
  renderClusterDocument,
  renderDocument,
  renderInitDocument,
  renderKubeletDocument,
  renderMasterDocument,
  renderProxyDocument,
  SAMPLES,
} from "./helpers.js";
import { UserError } from "../../../lib/util/errors.ts";
import { migrateKubeadmConfig } from "../../../lib/kubeadm-config/migrate.ts";
import { toSettings } from "../../../lib/kubeadm-config/to-settings.ts";

const parseByKind = (text) =>
  Object.fromEntries(loadAll(text).map(({ kind, apiVersion: _, ...fields }) => [kind, fields]));

/** Asserts the documents that a file becomes, and that it has exactly these warnings. */
function assertMigration(text, documents, notes = {}) {
  const result = migrateKubeadmConfig(text);
  assert.deepEqual(parseByKind(result.text), documents);
  assertDiagnostics(result.notes, notes);
}

/** Asserts that a file is rejected with exactly these errors. */
function assertRejected(text, expected) {
  assert.throws(
    () => migrateKubeadmConfig(text),
    ({ message }) => {
      const diagnostics = [...message.matchAll(/^ {2}- (\S+): (.*)$/gm)].map(([, path, detail]) => ({
        path,
        message: detail,
      }));
      assertDiagnostics(diagnostics, expected);
      return true;
    },
  );
}

for (const [version, text] of Object.entries(SAMPLES)) {
  test(`a cluster written in ${version} migrates to the same cluster in v1beta4`, () => {
    const { text: migrated, notes } = migrateKubeadmConfig(text);
    assert.deepEqual(loadAll(migrated), loadAll(SAMPLES.v1beta4));
    assert.deepEqual(notes, []);
    assert.equal(migrateKubeadmConfig(migrated).text, migrated);
  });
}

test("v1alpha1's etcd is external if it has endpoints, and its unused half is noted", () => {
  assertMigration(
    renderMasterDocument("etcd: {endpoints: ['https://192.0.2.31:2379'], caFile: /ca, certFile: '', dataDir: /d}"),
    { ClusterConfiguration: { etcd: { external: { endpoints: ["https://192.0.2.31:2379"], caFile: "/ca" } } } },
    { "MasterConfiguration.etcd.dataDir": /no effect beside/ },
  );
  assertMigration(renderMasterDocument("etcd: {endpoints: [], image: example.com/k8s/etcd:3.5.30}"), {
    ClusterConfiguration: { etcd: { local: { imageRepository: "example.com/k8s", imageTag: "3.5.30" } } },
  });
});

test("fields that stood for flags become those flags", () => {
  const provider = { name: "cloud-provider", value: "external" };
  const { InitConfiguration, ClusterConfiguration } = parseByKind(
    migrateKubeadmConfig(
      renderMasterDocument("cloudProvider: external\nauthorizationModes: [Node, RBAC, Webhook]\nnodeName: a"),
    ).text,
  );
  assert.deepEqual(InitConfiguration, { nodeRegistration: { name: "a", kubeletExtraArgs: [provider] } });
  assert.deepEqual(ClusterConfiguration, {
    apiServer: { extraArgs: [{ name: "authorization-mode", value: "Node,RBAC,Webhook" }, provider] },
    controllerManager: { extraArgs: [provider] },
  });
});

test("an audit policy becomes flags and volumes only if its gate was on", () => {
  const policy = "auditPolicy: {path: /a.yaml, logDir: /logs, logMaxAge: 0}";
  assertMigration(
    renderClusterDocument(policy, "v1alpha3"),
    { ClusterConfiguration: {} },
    { "ClusterConfiguration.auditPolicy": /no effect/ },
  );
  const { text } = migrateKubeadmConfig(renderClusterDocument(`${policy}\nfeatureGates: {Auditing: true}`, "v1alpha3"));
  const { extraArgs, extraVolumes } = parseByKind(text).ClusterConfiguration.apiServer;
  assert.deepEqual(
    extraArgs.map(({ name, value }) => `${name}=${value}`),
    ["audit-policy-file=/a.yaml", "audit-log-path=/logs/audit.log", "audit-log-maxage=0"],
  );
  assert.deepEqual(
    extraVolumes.map(({ hostPath, readOnly }) => [hostPath, readOnly]),
    [
      ["/a.yaml", true],
      ["/logs", false],
    ],
  );
});

test("an old joining node keeps its tokens, server, timeout and role", () => {
  const token = "k3x9qa.7hd0s8e2mfl4w6zc";
  const body = `token: ${token}\ndiscoveryTokenAPIServers: [a:6443, b:6443]\ndiscoveryTimeout: 1m
controlPlane: true\napiEndpoint: {bindPort: 443}`;
  const discovery = { bootstrapToken: { token, apiServerEndpoint: "a:6443" }, tlsBootstrapToken: token };
  const controlPlane = { localAPIEndpoint: { bindPort: 443 } };
  assertMigration(
    renderDocument("JoinConfiguration", body, "v1alpha3"),
    { JoinConfiguration: { discovery, controlPlane, timeouts: { discovery: "1m" } } },
    { "JoinConfiguration.discoveryTokenAPIServers": /Left out: b:6443/ },
  );
  assertMigration(renderDocument("NodeConfiguration", `token: ${token}\ndiscoveryFile: /k.conf`, "v1alpha2"), {
    JoinConfiguration: { discovery: { file: { kubeConfigPath: "/k.conf" }, tlsBootstrapToken: token } },
  });
});

test("gates and skipped phases become the settings that replaced them", () => {
  assertMigration(
    renderInitDocument("skipPhases: [addon/kube-proxy]", "v1beta3") +
      renderClusterDocument(
        "featureGates: {PublicKeysECDSA: true}\napiServer: {timeoutForControlPlane: 7m}",
        "v1beta3",
      ),
    {
      InitConfiguration: { skipPhases: ["addon/kube-proxy"], timeouts: { controlPlaneComponentHealthCheck: "7m" } },
      ClusterConfiguration: { apiServer: {}, encryptionAlgorithm: "ECDSA-P256", proxy: { disabled: true } },
    },
    { "ClusterConfiguration.featureGates.PublicKeysECDSA": /ECDSA-P256/, "InitConfiguration.skipPhases": /proxy/ },
  );
});

test("a gate stays only while the file's kubeadm has it", () => {
  const migrateGates = (version) =>
    parseByKind(migrateKubeadmConfig(renderClusterDocument("featureGates: {EtcdLearnerMode: true}"), version).text)
      .ClusterConfiguration.featureGates;
  assert.deepEqual(["v1.32.0", "v1.33.0", "v1.29.0", "stable"].map(migrateGates), [
    { EtcdLearnerMode: true },
    undefined,
    undefined,
    undefined,
  ]);
});

test("what no longer exists is left out with a note, and the components' other fields stay as they are", () => {
  assertMigration(
    renderMasterDocument("selfHosted: true") +
      renderProxyDocument("udpIdleTimeout: 1s\nmode: ''\nconntrack: {max: 0, min: null}"),
    { ClusterConfiguration: {}, KubeProxyConfiguration: { mode: "", conntrack: { min: null } } },
    {
      "MasterConfiguration.selfHosted": /static pods/,
      "KubeProxyConfiguration.udpIdleTimeout": /left out/,
      "KubeProxyConfiguration.conntrack.max": /left out/,
    },
  );
});

test("non-canonical values are normalized as kubeadm interprets them", () => {
  assertMigration(
    renderInitDocument(
      "localAPIEndpoint: {advertiseAddress: 192.168.010.001}\nnodeRegistration: {criSocket: /run/c.sock}",
    ) + renderClusterDocument("networking: {podSubnet: 10.244.1.0/16}\nscheduler: {extraArgs: {v: }}", "v1beta3"),
    {
      InitConfiguration: {
        localAPIEndpoint: { advertiseAddress: "192.168.10.1" },
        nodeRegistration: { criSocket: "unix:///run/c.sock" },
      },
      ClusterConfiguration: {
        networking: { podSubnet: "10.244.0.0/16" },
        scheduler: { extraArgs: [{ name: "v", value: "" }] },
      },
    },
    {
      "InitConfiguration.localAPIEndpoint.advertiseAddress": /read as/,
      "InitConfiguration.nodeRegistration.criSocket": /read as/,
      "ClusterConfiguration.networking.podSubnet": /read as/,
    },
  );
});

test("values that a current component would not take are kept and noted", () => {
  const { text, notes } = migrateKubeadmConfig(
    renderMasterDocument("kubernetesVersion: v1.9.1\napiServerExtraArgs: {cloud-config: /c, v: “2”}"),
  );
  assert.equal(parseByKind(text).ClusterConfiguration.apiServer.extraArgs.length, 2);
  assertDiagnostics(notes, {
    "MasterConfiguration.kubernetesVersion": /too old/,
    "MasterConfiguration.apiServerExtraArgs.cloud-config": /1.33 and later/,
    "MasterConfiguration.apiServerExtraArgs.v": /curly quotes/,
  });
});

test("a cluster's ConfigMaps are read for the documents that they hold", () => {
  const createConfigMap = (data) => ({ apiVersion: "v1", kind: "ConfigMap", data });
  const items = [
    createConfigMap({ ClusterConfiguration: renderClusterDocument("clusterName: a") }),
    createConfigMap({ kubelet: renderKubeletDocument("port: 1"), x: "" }),
  ];
  assertMigration(
    JSON.stringify({ apiVersion: "v1", kind: "List", items }),
    { ClusterConfiguration: { clusterName: "a" }, KubeletConfiguration: { port: 1 } },
    { "ConfigMap.data.x": /left out/ },
  );
});

test("all errors are reported at once, by their original paths", () => {
  assertRejected(
    renderMasterDocument(
      "api: {advertiseAdress: x}\napiServerExtraArgs: {profiling: no}\ntokenTTL: 0\napiServerCertSAN: []",
    ),
    {
      "MasterConfiguration.api.advertiseAdress": /"advertiseAddress"/,
      "MasterConfiguration.apiServerExtraArgs.profiling": /in quotes/,
      "MasterConfiguration.tokenTTL": /must be a string/,
      "MasterConfiguration.apiServerCertSAN": /"apiServerCertSANs"/,
    },
  );
  assertRejected(
    renderInitDocument("clusterName: a") +
      renderClusterDocument("podSubnet: 10.0.0.0/8\nfeatureGates: {Foo: true}") +
      renderKubeletDocument("maxPod: 1"),
    {
      "InitConfiguration.clusterName": /Move it to ClusterConfiguration.clusterName/,
      "ClusterConfiguration.podSubnet": /Move it to ClusterConfiguration.networking.podSubnet/,
      "ClusterConfiguration.featureGates.Foo": /feature-gates/,
      "KubeletConfiguration.maxPod": /"maxPods"/,
    },
  );
});

test("a field from an older version than the document's is an error", () => {
  assertRejected(renderClusterDocument("tokenTTL: 1h\napiServer: {extraArgs: {v: '2'}, timeoutForControlPlane: 1m}"), {
    "ClusterConfiguration.tokenTTL": /v1alpha1.*InitConfiguration.bootstrapTokens/,
    "ClusterConfiguration.apiServer.extraArgs": /is a list in v1beta4/,
    "ClusterConfiguration.apiServer.timeoutForControlPlane": /controlPlaneComponentHealthCheck/,
  });
});

test("two fields that would become one are rejected, and neither wins", () => {
  assertRejected(
    renderMasterDocument("kubeletConfiguration: {baseConfig: {port: 1}}") + renderKubeletDocument("port: 2"),
    {
      "MasterConfiguration.kubeletConfiguration.baseConfig": /Keep one/,
    },
  );
});

test("a document must say once what it is", () => {
  assertRejected(renderClusterDocument() + renderClusterDocument(), { ClusterConfiguration: /twice/ });
  assertRejected(renderClusterDocument("", "v1beta9") + renderDocument("InitConfig"), {
    "ClusterConfiguration.apiVersion": /v1beta4/,
    InitConfig: /not a kind/,
  });
  assertRejected("apiversion: x\nkind: y\n---\nhello", { "document-1": /"apiversion"/, "document-2": /not an object/ });
  assertRejected(renderDocument("JoinConfiguration"), { "JoinConfiguration.discovery": /required/ });
  assert.throws(() => migrateKubeadmConfig("# nothing"), /holds no configuration/);
});

test("any value in any field gives a result or an error for the user, and never a crash", async () => {
  const listPaths = (value) =>
    typeof value === "object"
      ? Object.keys(value).flatMap((k) => [[k], ...listPaths(value[k]).map((p) => [k, ...p])])
      : [];
  const files = Object.values(SAMPLES).map((text) => loadAll(text));
  const fields = files.flatMap((documents) => listPaths(documents).map((path) => ({ documents, path })));
  const property = fc.property(
    fc.constantFrom(...fields),
    fc.jsonValue({ maxDepth: 2 }),
    ({ documents, path }, value) => {
      const copy = structuredClone(documents);
      path.slice(0, -1).reduce((parent, key) => parent[key], copy)[path.at(-1)] = value;
      try {
        return toSettings(copy.map((document) => JSON.stringify(document)).join("\n---\n")).settings.cni === "none";
      } catch (error) {
        if (!(error instanceof UserError)) throw error;
        return error.message.startsWith("The kubeadm file");
      }
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 600 });
});
