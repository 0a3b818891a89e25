import assert from "node:assert/strict";
import { test } from "node:test";
import { validateCluster } from "../../../lib/config/validate.ts";
import { listOverlayWarnings } from "../../../lib/policy/overlay-warnings.ts";
import { toYaml } from "../../../lib/util/yaml.ts";
import { createConfig, findObject, renderNode, renderObjects } from "../render/helpers.js";
import { assertDiagnostics } from "./helpers.js";

const assertValidation = (settings, expected = {}) =>
  assertDiagnostics(validateCluster({ kubernetesVersion: "1.34.3", ...settings }), expected);

const AUTHORIZERS = [
  { type: "Node", name: "node" },
  { type: "RBAC", name: "rbac" },
];

test("name servers and stub zones must be usable, and cannot add lines to the Corefile", () => {
  for (const server of ["dns.example.com", "192.0.2.1 }", "192.0.2.1:0", "http://192.0.2.1", "127.0.0.53", "[::1]:53"])
    assertValidation({ dns: { forwarders: [server] } }, { "dns.forwarders[0]": /IP address|local address/ });
  assertValidation({ dns: { forwarders: [] } }, { "dns.forwarders": /from 1 to 15/ });
  assertValidation({ dns: { forwarders: ["10.96.0.10"] } }, { "dns.forwarders": /CoreDNS's own Service/ });
  assertValidation({ dns: { disabled: true, forwarders: ["192.0.2.1"] } }, { "dns.forwarders": /no effect/ });
  const servers = ["192.0.2.1"];
  assertValidation(
    { dns: { stubZones: { "a {": servers, "cluster.local": servers, corp: servers, "Corp.": servers } } },
    {
      'dns.stubZones["a {"]': /DNS name/,
      'dns.stubZones["cluster.local"]': /names of Services/,
      'dns.stubZones["Corp."]': /repeats the zone corp/,
    },
  );
});

test("forwarders and stub zones reach the Corefile, and restart CoreDNS", () => {
  const dns = { forwarders: ["192.0.2.1", "2001:db8::1"], stubZones: { "corp.example": ["192.0.2.2:5353"] } };
  assertValidation({ dns });
  assert.match(
    findObject({ dns }, "ConfigMap", "coredns").data.Corefile,
    /forward \. 192.0.2.1:53 \[2001:db8::1\]:53 \{[^]*\ncorp.example:53 \{[^]*forward \. 192.0.2.2:5353 \{/,
  );
  const getPodMetadata = (settings) => findObject(settings, "Deployment", "coredns").spec.template.metadata;
  assert.notDeepEqual(getPodMetadata({ dns }), getPodMetadata({}));
});

test("the overlay and metrics-server are rejected where they cannot work", () => {
  assertValidation({ cni: "none", networking: { overlay: "fou" } }, { "networking.overlay": /only to kube-router/ });
  assertValidation(
    { addons: { metricsServer: true }, kubelet: { serverTLSBootstrap: false } },
    { "addons.metricsServer": /serverTLSBootstrap/ },
  );
});

test("preview warns of a change of the overlay, and of a mode that cannot be selected", () => {
  const listWarnings = (overlay, previousOverlay, settings) => {
    const daemonSet = findObject({ networking: { overlay: previousOverlay } }, "DaemonSet", "kube-router");
    const files = [{ path: "/DaemonSet/kube-system/kube-router", content: toYaml(daemonSet) }];
    const stored = previousOverlay ? { clusterStep: { files } } : {};
    return listOverlayWarnings({ config: createConfig({ networking: { overlay }, ...settings }), stored }).join();
  };
  assert.match(listWarnings("fou", "ipip"), /overlay: pod traffic between nodes is interrupted/);
  assert.match(listWarnings("fou", "auto"), /unless the cluster has "fou" already/);
  assert.match(listWarnings("auto", undefined, { cloudProvider: "external" }), /not checked/);
  assert.deepEqual([listWarnings("fou", "fou"), listWarnings("auto", "fou"), listWarnings("auto")], ["", "", ""]);
});

test("kubeadm's configuration has no overlay field, which kubeadm would reject", () => {
  const configMap = renderObjects({ networking: { overlay: "fou" } }).find(({ data }) => data?.ClusterConfiguration);
  assert.doesNotMatch(configMap.data.ClusterConfiguration, /overlay/);
});

test("anonymous access can be limited to the probes, and not turned off", () => {
  const withAnonymous = (anonymous, extraArgs) => ({ apiServer: { authentication: { anonymous }, extraArgs } });
  const conditions = [{ path: "/livez" }, { path: "/readyz" }];
  assertValidation(withAnonymous({ enabled: true, conditions }));
  for (const extraArgs of [{ "anonymous-auth": "false" }, [{ name: "anonymous-auth", value: "0" }]])
    assertValidation({ apiServer: { extraArgs } }, { "apiServer.extraArgs": /401.*set apiServer.authentication to/ });
  for (const anonymous of [{ enabled: false }, { enabled: true, conditions: conditions.slice(1) }])
    assertValidation(withAnonymous(anonymous), { "apiServer.authentication.anonymous": /401/ });
  assertValidation(withAnonymous({ enabled: true }, { "anonymous-auth": "true" }), {
    "apiServer.extraArgs": /cannot be combined/,
  });
});

test("authorization needs Node and RBAC, and replaces --authorization-mode", () => {
  const authorization = { authorizers: AUTHORIZERS };
  assertValidation({ apiServer: { authorization } });
  assertValidation(
    {
      apiServer: { authorization: { authorizers: AUTHORIZERS.slice(1) }, extraArgs: { "authorization-mode": "RBAC" } },
    },
    { "apiServer.authorization.authorizers": /Add \{ type: "Node"/, "apiServer.extraArgs": /cannot be combined/ },
  );
  for (const [kubernetesVersion, version] of [
    ["1.31.0", "v1beta1"],
    ["1.32.0", "v1"],
  ]) {
    const { listFlagValues, parseFile } = renderNode({ kubernetesVersion, apiServer: { authorization } });
    assert.deepEqual(listFlagValues("kube-apiserver", "authorization-mode"), []);
    const [path] = listFlagValues("kube-apiserver", "authorization-config");
    assert.equal(parseFile(path).apiVersion, `apiserver.config.k8s.io/${version}`);
  }
});
