import assert from "node:assert/strict";
import { test } from "node:test";
import { runInNewContext } from "node:vm";
import * as fc from "fast-check";
import { assertDiagnostics } from "../config/helpers.js";
import {
  renderClusterDocument,
  renderDocument,
  renderInitDocument,
  renderKubeletDocument,
  renderProxyDocument,
  SAMPLES,
} from "./helpers.js";
import { UNKNOWN } from "../../../lib/util/errors.ts";
import { validateCluster } from "../../../lib/config/validate.ts";
import { fromKubeadmConfig, renderStackSource } from "../../../lib/kubeadm-config/index.ts";

const BASE = "kubernetesVersion: v1.34.3\nnetworking: {podSubnet: 10.32.0.0/16}";
const renderJoinDocument = (body) =>
  renderDocument("JoinConfiguration", `discovery: {file: {kubeConfigPath: /k}}\n${body}`);

/** The arguments for a file, which must give exactly these warnings. */
function convertExpectingWarnings(text, expected = {}, options = {}) {
  const warnings = [];
  const settings = fromKubeadmConfig(text, { ...options, onWarning: (warning) => warnings.push(warning) });
  assertDiagnostics(warnings, expected);
  return settings;
}

test("a file of any version gives the same valid arguments, with its zeros and empty taints", () => {
  const expected = {
    kubernetesVersion: "1.34.3",
    controlPlanes: {
      "cp-a": { address: "192.0.2.11", bindPort: 8443, criSocket: "unix:///run/crio/crio.sock", taints: [] },
    },
    controlPlaneEndpoint: "api.example.com:443",
    networking: { podSubnet: "10.32.0.0/16" },
    apiServer: {
      certSANs: ["alt.example.com"],
      extraArgs: { "event-ttl": "2h", "anonymous-auth": "true" },
      extraVolumes: [{ name: "oidc", hostPath: "/etc/oidc", mountPath: "/etc/oidc", readOnly: true }],
    },
    etcd: { local: { dataDir: "/data/etcd" } },
    kubelet: { readOnlyPort: 0 },
    proxy: { config: { conntrack: { maxPerCore: 0 } } },
    bootstrapTokens: { token1: { token: "k3x9qa.7hd0s8e2mfl4w6zc", ttl: "0s" } },
    cni: "none",
  };
  for (const text of Object.values(SAMPLES)) assert.deepEqual(convertExpectingWarnings(text), expected);
  assert.deepEqual(validateCluster(expected), []);
});

test("kubeadm's ways to print an unset field set nothing", () => {
  const settings = convertExpectingWarnings(
    renderInitDocument(
      "nodeRegistration: {name: A, taints: null}\nlocalAPIEndpoint: {advertiseAddress: 192.0.2.1, bindPort: 0}",
    ) +
      renderClusterDocument(`${BASE}\ncertificatesDir: /etc/kubernetes/pki\ndns: {}`) +
      renderKubeletDocument("containerRuntimeEndpoint: ''\nresolvConf: ''") +
      renderProxyDocument("clusterCIDR: ''\noomScoreAdj: null"),
  );
  assert.deepEqual(settings.controlPlanes, { a: { address: "192.0.2.1" } });
  assert.deepEqual([settings.kubelet, settings.proxy, settings.dns], [{ resolvConf: "" }, undefined, undefined]);
});

test("repeated flags stay a list in their order", () => {
  const extraArgs = ["b", "a"].map((value) => ({ name: "service-account-issuer", value }));
  assert.deepEqual(
    convertExpectingWarnings(renderClusterDocument(`${BASE}\napiServer: ${JSON.stringify({ extraArgs })}`)).apiServer,
    { extraArgs },
  );
});

test("kubelet flags that are settings here become those settings", () => {
  const flags = "{node-ip: '192.0.2.5,fd00::5', hostname-override: W5, cloud-provider: external, v: '2'}";
  const text =
    renderJoinDocument(`nodeRegistration: {kubeletExtraArgs: ${flags}}`).replace("v1beta4", "v1beta3") +
    renderClusterDocument(BASE);
  const { workers, cloudProvider } = convertExpectingWarnings(text, { "JoinConfiguration.discovery": /over SSH/ });
  assert.deepEqual(workers, {
    w5: { address: "192.0.2.5", secondaryAddress: "fd00::5", kubeletExtraArgs: { v: "2" } },
  });
  assert.equal(cloudProvider, "external");
});

test("a node with no address is left out with a warning, unless one is passed", () => {
  const text = renderInitDocument("nodeRegistration: {taints: []}") + renderClusterDocument(BASE);
  assert.equal(
    convertExpectingWarnings(text, { InitConfiguration: /left out, with its taints/ }).controlPlanes,
    undefined,
  );
  assert.deepEqual(convertExpectingWarnings(text, {}, { address: "192.0.2.1", nodeName: "a" }).controlPlanes, {
    a: { address: "192.0.2.1", taints: [] },
  });
});

test("each field with no counterpart gets a warning", () => {
  const settings = convertExpectingWarnings(
    renderInitDocument("dryRun: true\nskipPhases: [addon, preflight]\ntimeouts: {tlsBootstrap: 9m, discovery: 1m}") +
      renderClusterDocument(
        `${BASE}\ncertificatesDir: /pki\nfeatureGates: {RootlessControlPlane: true}\ndns: {disabled: true}\nproxy: {disabled: true}`,
      ) +
      renderJoinDocument("timeouts: {tlsBootstrap: 8m}") +
      renderDocument("ResetConfiguration", "force: true"),
    {
      "InitConfiguration.dryRun": /no such setting/,
      "InitConfiguration.skipPhases": /^preflight cannot/,
      "InitConfiguration.timeouts.discovery": /no such setting/,
      "ClusterConfiguration.certificatesDir": /always/,
      "ClusterConfiguration.featureGates.RootlessControlPlane": /no such setting/,
      "JoinConfiguration.discovery": /over SSH/,
      "JoinConfiguration.timeouts.tlsBootstrap": /share one/,
      ResetConfiguration: /removed/,
    },
  );
  assert.deepEqual(settings.timeouts, { tlsBootstrap: "9m" });
});

test("a file with no version gets none that a library upgrade could move", (t) => {
  const warn = t.mock.method(console, "warn", () => {});
  assertDiagnostics(validateCluster(fromKubeadmConfig(renderClusterDocument())), { kubernetesVersion: /full version/ });
  assert.match(warn.mock.calls[0].arguments[0], /^warning: ClusterConfiguration.networking.podSubnet/);
  assert.equal(
    fromKubeadmConfig(renderClusterDocument(), { kubernetesVersion: "v1.33.4" }).kubernetesVersion,
    "1.33.4",
  );
});

/** Runs a printed stack, and gives the name and arguments of its cluster. */
function runStack(source) {
  const createReader = (method) => (key) => `${method} ${key}`;
  const config = { get: createReader("get"), getSecret: createReader("getSecret"), require: createReader("require") };
  let clusterArguments;
  runInNewContext(source.replace(/^import .*|^export /gm, ""), {
    pulumi: {
      Config: function () {
        return config;
      },
      secret: createReader("secret"),
    },
    Cluster: function (...args) {
      clusterArguments = JSON.parse(JSON.stringify(args));
    },
  });
  return clusterArguments;
}

test("a printed stack takes its SSH credentials and unknown addresses from configuration, and masks its tokens", () => {
  const args = {
    kubernetesVersion: "1.34.3",
    ssh: { port: 2222 },
    controlPlanes: { "cp-1": { address: UNKNOWN } },
    bootstrapTokens: { a: { token: "t", ttl: "0s" } },
  };
  assert.deepEqual(runStack(renderStackSource(args, "prod")), [
    "prod",
    {
      kubernetesVersion: "1.34.3",
      ssh: { port: 2222, user: "get sshUser", privateKey: "getSecret sshKey" },
      controlPlanes: { "cp-1": { address: "require cp1Address" } },
      bootstrapTokens: { a: { token: "secret t", ttl: "0s" } },
    },
  ]);
  assert.throws(() => renderStackSource({ ...args, transform: () => {} }), /transform is a function/);
});

test("a printed stack gives back any data exactly", async () => {
  const property = fc.property(fc.dictionary(fc.string(), fc.jsonValue({ maxDepth: 3 })), (config) => {
    const [, args] = runStack(renderStackSource({ kubernetesVersion: "1.34.3", scheduler: { config } }));
    assert.equal(JSON.stringify(args.scheduler.config), JSON.stringify(config));
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});

test("an InitConfiguration and a JoinConfiguration with one address are one control plane", () => {
  const endpoint = "localAPIEndpoint: {advertiseAddress: 192.0.2.11}";
  const init = renderInitDocument(`${endpoint}\nnodeRegistration: {name: a}`) + renderClusterDocument(BASE);
  for (const join of [
    `controlPlane: {${endpoint}}`,
    `controlPlane: {${endpoint}}\nnodeRegistration: {name: a}`,
    "nodeRegistration: {kubeletExtraArgs: [{name: node-ip, value: 192.0.2.11}]}",
  ]) {
    const warnings = [];
    const settings = fromKubeadmConfig(init + renderJoinDocument(join), {
      onWarning: ({ message }) => warnings.push(message),
    });
    assert.deepEqual([settings.controlPlanes, settings.workers], [{ a: { address: "192.0.2.11" } }, undefined]);
    assert.match(warnings.join("\n"), /has the address of InitConfiguration, 192.0.2.11/);
  }
});
