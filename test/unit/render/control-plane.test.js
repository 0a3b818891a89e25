import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { createControlPlane, renderNode } from "./helpers.js";

const API_SERVER = "kube-apiserver";
const CONTROLLER_MANAGER = "kube-controller-manager";

test("a user's flags replace the defaults of the same name, and keep their order and repeats", () => {
  const extraArgs = [
    { name: "service-account-issuer", value: "https://z.example" },
    { name: "audit-log-format", value: "json" },
    { name: "service-account-issuer", value: "https://a.example" },
  ];
  const { getContainer, listFlagValues } = renderNode({ apiServer: { extraArgs } });
  assert.deepEqual(listFlagValues(API_SERVER, "service-account-issuer"), ["https://z.example", "https://a.example"]);
  assert.deepEqual(
    getContainer(API_SERVER).command.slice(-3),
    extraArgs.map(({ name, value }) => `--${name}=${value}`),
  );
});

test("the order of volumes and variables does not change a byte", () => {
  const renderManifest = (names) =>
    renderNode({
      scheduler: {
        extraVolumes: names.map((name) => ({ name, hostPath: `/${name}`, mountPath: `/${name}` })),
        extraEnvs: names.map((name) => ({ name, value: "1" })),
      },
    }).findFile("kube-scheduler.yaml").content;
  assert.equal(renderManifest(["b", "z", "a"]), renderManifest(["z", "a", "b"]));
});

test("any flag value reaches the process unchanged after the kubelet has expanded it", async () => {
  const expandVariables = (text) => text.replace(/\$\$|\$\([^)]*\)/g, (match) => (match === "$$" ? "$" : "<expanded>"));
  const text = fc.string({ unit: fc.constantFrom(..."$$()\"'\n %é\\a:#"), maxLength: 10 });
  const property = fc.property(text, (value) => {
    const [renderedValue] = renderNode({ scheduler: { extraArgs: { v: value } } }).listFlagValues(
      "kube-scheduler",
      "v",
    );
    assert.equal(expandVariables(renderedValue), value);
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});

test("one address serves the API server, etcd and the kubelet", () => {
  const { listFlagValues, findFile } = renderNode({}, { node: createControlPlane({ address: "198.51.100.7" }) });
  assert.deepEqual(listFlagValues(API_SERVER, "advertise-address"), ["198.51.100.7"]);
  assert.deepEqual(listFlagValues("etcd", "listen-peer-urls"), ["https://198.51.100.7:2380"]);
  assert.match(findFile("kubeadm-flags.env").content, /--node-ip=198\.51\.100\.7"/);
});

test("an upper-case name is converted to lower case for the kubelet and for etcd", () => {
  const { listFlagValues, findFile } = renderNode({}, { node: createControlPlane({}, "NUC-1") });
  assert.deepEqual(listFlagValues("etcd", "name"), ["nuc-1"]);
  assert.match(findFile("kubeadm-flags.env").content, /--hostname-override=nuc-1 /);
});

test("an IPv6 node mask is derived only where /64 does not fit, and never over the user's", () => {
  const getMaskSize = (prefix, extraArgs) =>
    renderNode({
      networking: { podSubnet: `10.244.0.0/16,fd00::/${prefix}` },
      controllerManager: { extraArgs },
    }).listFlagValues(CONTROLLER_MANAGER, "node-cidr-mask-size-ipv6");
  assert.deepEqual(
    [56, 40, 66, 104, 111, 112].map((prefix) => getMaskSize(prefix).join()),
    ["", "56", "80", "120", "120", "120"],
  );
  assert.deepEqual(getMaskSize(66, { "node-cidr-mask-size-ipv6": "72" }), ["72"]);
});

test("no proxy comes from the environment", (t) => {
  process.env.https_proxy = process.env.HTTPS_PROXY = "http://leak.example:3128";
  t.after(() => delete process.env.https_proxy && delete process.env.HTTPS_PROXY);
  assert.doesNotMatch(JSON.stringify(renderNode({}).files), /leak\.example|no_proxy/i);
});

const listProxyExemptions = (getContainer) => getContainer.env.find(({ name }) => name === "no_proxy").value.split(",");

test("a configured proxy is bypassed for everything in the cluster, and a component's own variable takes precedence", () => {
  const { getContainer } = renderNode({
    httpProxy: { http: "http://proxy.example:3128" },
    controlPlaneEndpoint: "api.example.com:443",
    networking: { dnsDomain: "corp.internal" },
    scheduler: { extraEnvs: [{ name: "no_proxy", value: "*" }] },
  });
  assert.deepEqual(listProxyExemptions(getContainer(CONTROLLER_MANAGER)), [
    ...["localhost", "127.0.0.1", "::1", ".svc", ".corp.internal"],
    ...["192.0.2.11", "api.example.com", "10.244.0.0/16", "10.96.0.0/12"],
  ]);
  assert.deepEqual(listProxyExemptions(getContainer("kube-scheduler")), ["*"]);
});

test("only the API server bypasses the proxy for every IP address, so new nodes do not restart it", () => {
  const settings = { httpProxy: { http: "http://proxy.example:3128" } };
  const { files, getContainer } = renderNode(settings);
  assert.deepEqual(listProxyExemptions(getContainer(API_SERVER)).slice(-2), ["0.0.0.0/0", "::/0"]);
  assert.deepEqual(
    files.filter(({ content }) => content.includes("0.0.0.0/0")).map(({ path }) => path),
    ["/etc/kubernetes/manifests/kube-apiserver.yaml"],
  );
  assert.deepEqual(renderNode({ ...settings, workers: { w1: { address: "192.0.2.21" } } }).files, files);
  const controlPlaneNodes = [createControlPlane(), createControlPlane({ address: "192.0.2.12" }, "cp2")];
  assert.deepEqual(renderNode(settings, { controlPlaneNodes }).getContainer(API_SERVER), getContainer(API_SERVER));
});

test("a KMS socket's directory is mounted, and an abstract socket mounts nothing", () => {
  const listHostPaths = (kms) =>
    renderNode({ kms })
      .parseFile("kube-apiserver.yaml")
      .spec.volumes.map(({ hostPath }) => hostPath.path);
  const defaultPaths = listHostPaths(undefined);
  assert.deepEqual(listHostPaths({ name: "vault", endpoint: "unix:///@kms" }), defaultPaths);
  assert.deepEqual(listHostPaths({ name: "vault", endpoint: "unix:///run/kms/kms.sock" }), [
    ...defaultPaths,
    "/run/kms",
  ]);
});

test("NodeRestriction stays on unless it is disabled by name", () => {
  const listPlugins = (extraArgs) =>
    renderNode({ apiServer: { extraArgs } }).listFlagValues(API_SERVER, "enable-admission-plugins");
  assert.deepEqual(listPlugins({ "enable-admission-plugins": "A" }), ["A,NodeRestriction"]);
  assert.deepEqual(listPlugins({ "disable-admission-plugins": "NodeRestriction" }), [""]);
});

test("audit logging adds its policy, its mounts and a zero retention", () => {
  const { listFlagValues, parseFile, getContainer, findFile } = renderNode({
    apiServer: { audit: { logDir: "/logs", maxAge: 0 } },
  });
  const [policy] = listFlagValues(API_SERVER, "audit-policy-file");
  assert.deepEqual(parseFile(policy).rules, [{ level: "Metadata" }]);
  assert.deepEqual(findFile(policy).restartTargets, [API_SERVER]);
  assert.deepEqual(
    [listFlagValues(API_SERVER, "audit-log-path"), listFlagValues(API_SERVER, "audit-log-maxage")],
    [["/logs/audit.log"], ["0"]],
  );
  const findMount = (path) =>
    getContainer(API_SERVER).volumeMounts.find(({ mountPath }) => path.startsWith(`${mountPath}/`));
  assert.deepEqual([findMount(policy).readOnly, findMount("/logs/audit.log").readOnly], [true, undefined]);
});

test("a user's file restarts only the component that reads it", () => {
  const { findFile } = renderNode({
    files: ["/etc/kubernetes/pki/oidc.crt", "/etc/motd"].map((path) => ({ path, content: "" })),
    apiServer: { extraArgs: { "oidc-ca-file": "/etc/kubernetes/pki/oidc.crt" } },
  });
  assert.deepEqual([findFile("oidc.crt").restartTargets, findFile("motd").restartTargets], [[API_SERVER], []]);
});

test("transform sees each object after its patches, and an invalid patch is named", () => {
  const patches = [{ target: "etcd", patch: "metadata: {labels: {a: patched}}" }];
  const transform = ({ metadata }, { node }) => void (metadata?.labels?.a && (metadata.labels.a += `-${node}`));
  assert.equal(renderNode({ patches, transform }).parseFile("etcd.yaml").metadata.labels.a, "patched-cp1");
  const invalidPatch = { target: "etcd", type: "json", patch: [{ op: "remove", path: "/nothing" }] };
  assert.throws(
    () => renderNode({ patches: [...patches, invalidPatch] }),
    /patches\[1\], a json patch for etcd.*\/nothing/,
  );
});
