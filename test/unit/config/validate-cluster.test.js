import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { assertDiagnostics } from "./helpers.js";
import { UNKNOWN } from "../../../lib/util/errors.ts";
import { validateCluster, validateEtcdCluster, validateNode, validateToken } from "../../../lib/config/validate.ts";
import { issueCertificate, generateCa, generatePrivateKey } from "../../../lib/pki/certificates.ts";

const assertValidation = (settings, expected = {}) =>
  assertDiagnostics(validateCluster({ kubernetesVersion: "1.34.3", ...settings }), expected);
const withControllerManagerArgs = (extraArgs) => ({ controllerManager: { extraArgs } });

test("a version alone is a valid cluster, and undefined counts as absent", () => {
  assertValidation({});
  assertValidation({ ssh: undefined, workers: { w: undefined }, apiServer: { extraArgs: { v: undefined } } });
  assertDiagnostics(validateCluster({}), { kubernetesVersion: /required/ });
  assertDiagnostics(validateCluster(null), { settings: /must be an object/ });
});

test("all errors are reported at once, each with its path", () => {
  assertValidation(
    {
      apiserver: {},
      networking: { podSubnet: "10.96.0.0/16", dnsDomain: "a b" },
      apiServer: { extraArgs: { v: 2, "cloud-provider": "aws", "--x": "" }, audit: { maxAge: -1 } },
      etcd: { extraArgs: {} },
      controlPlanes: { cp1: { address: "cp1.example.com", taints: [{ key: "a", effect: "NoShedule" }] } },
    },
    {
      apiserver: /Did you mean "apiServer"/,
      "networking.podSubnet": /overlaps/,
      "networking.dnsDomain": /DNS name/,
      "apiServer.extraArgs.v": /in quotes/,
      "apiServer.extraArgs.cloud-provider": /does not exist in Kubernetes 1.34/,
      "apiServer.extraArgs.--x": /no leading dashes/,
      "apiServer.audit.maxAge": /at least 0/,
      "etcd.extraArgs": /etcd.local.extraArgs/,
      "controlPlanes.cp1.address": /ssh.host/,
      "controlPlanes.cp1.taints[0].effect": /Did you mean "NoSchedule"/,
    },
  );
});

test("values unknown in preview pass, but a misspelt key with such a value does not", () => {
  assertValidation({
    kubernetesVersion: UNKNOWN,
    ssh: UNKNOWN,
    controlPlaneEndpoint: `${UNKNOWN}:6443`,
    networking: { podSubnet: UNKNOWN, serviceSubnet: "10.244.0.0/16" },
    ca: { cert: UNKNOWN, key: UNKNOWN },
    apiServer: { extraArgs: [{ name: "v", value: UNKNOWN }], certSANs: [UNKNOWN] },
    etcd: { external: { endpoints: UNKNOWN, ca: UNKNOWN, cert: UNKNOWN, key: UNKNOWN } },
    controlPlanes: { a: { address: UNKNOWN, bindPort: UNKNOWN }, b: UNKNOWN },
  });
  assertValidation({ networking: UNKNOWN, etcd: { external: UNKNOWN }, pools: UNKNOWN });
  assertValidation({ shh: UNKNOWN }, { shh: /"ssh"/ });
});

test("no message quotes a secret", () => {
  const secret = "hunter2-hunter2";
  const diagnostics = validateCluster({
    kubernetesVersion: "1.34.3",
    ssh: { privateKey: secret, password: [secret] },
    ca: { cert: secret, key: secret },
    httpProxy: { http: `user:${secret}@proxy` },
    bootstrapTokens: { a: { token: secret } },
    files: [{ path: "/a", content: `${secret}\0` }],
  });
  assert.equal(diagnostics.length, 7);
  assert.doesNotMatch(JSON.stringify(diagnostics), /hunter2/);
});

test("versions must be complete, known and released, unless overridden", () => {
  for (const [kubernetesVersion, message] of [
    ["1.34", /full version/],
    ["1.30.9", /not supported/],
    ["1.99.0", /allowUntestedVersion/],
    ["1.35.0-rc.1", /force/],
  ]) {
    assertValidation({ kubernetesVersion }, { kubernetesVersion: message });
  }
  assertValidation({ kubernetesVersion: "v1.31.99" });
  assertValidation({ kubernetesVersion: "1.99.0", allowUntestedVersion: true });
  assertValidation({ kubernetesVersion: "1.35.0-rc.1", force: true });
});

test("a pool is never of a newer minor than the cluster, and at most three minors older unless forced", () => {
  const pools = (kubernetesVersion) => ({ kubernetesVersion: "1.35.2", pools: { p: { kubernetesVersion } } });
  assertValidation(pools("1.32.0"));
  assertValidation(pools("1.35.3"));
  assertValidation({ ...pools("1.36.0"), force: true }, { "pools.p.kubernetesVersion": /newer/ });
  assertValidation(pools("1.31.0"), { "pools.p.kubernetesVersion": /3 minors behind/ });
  assertValidation({ ...pools("1.31.0"), force: true });
});

test("the node mask must fit the pod subnet, whichever flag sets it", () => {
  const smallPodSubnet = { networking: { podSubnet: "10.244.0.0/25" } };
  assertValidation(smallPodSubnet, { "networking.podSubnet": /smaller than the \/24/ });
  assertValidation({ ...smallPodSubnet, ...withControllerManagerArgs({ "node-cidr-mask-size": "28" }) });
  assertValidation({ ...smallPodSubnet, ...withControllerManagerArgs({ "node-cidr-mask-size-ipv4": "28" }) });
  assertValidation({ ...smallPodSubnet, ...withControllerManagerArgs({ "allocate-node-cidrs": "false" }) });
  assertValidation(withControllerManagerArgs({ "node-cidr-mask-size": "8" }), {
    "networking.podSubnet": /smaller than the \/8/,
  });
  const withIpv6Prefix = (prefix) => ({ networking: { podSubnet: `fd00::/${prefix}`, serviceSubnet: "fd99::/112" } });
  for (const prefix of [40, 56, 80, 112]) assertValidation(withIpv6Prefix(prefix));
  assertValidation(withIpv6Prefix(113), { "networking.podSubnet": /\/112 or larger/ });
  assertValidation(
    { ...withIpv6Prefix(40), ...withControllerManagerArgs({ "node-cidr-mask-size": "64" }) },
    { "networking.podSubnet": /16 bits/ },
  );
  assertValidation(
    {
      networking: { podSubnet: "10.244.0.0/16,fd00::/56" },
      ...withControllerManagerArgs({ "node-cidr-mask-size": "24" }),
    },
    { "controllerManager.extraArgs": /-ipv4/ },
  );
});

test("subnets must be exact, of matching families, and of a size that Services allow", () => {
  assertValidation({ networking: { podSubnet: "10.244.0.0/16, fd00::/56", serviceSubnet: "10.96.0.0/16,fd99::/112" } });
  for (const [networking, message] of [
    [{ podSubnet: "10.244.1.0/16" }, /Write "10.244.0.0\/16"/],
    [{ podSubnet: "010.244.0.0/16" }, /must be a CIDR/],
    [{ podSubnet: "10.1.0.0/16,10.2.0.0/16" }, /one family/],
    [{ serviceSubnet: "fd99::/112" }, /same families/],
    [{ serviceSubnet: "11.0.0.0/8" }, /\/12 to \/28/],
  ]) {
    assertValidation({ networking }, { [`networking.${Object.keys(networking)[0]}`]: message });
  }
});

test("a CA must be one, current, and match its key", async () => {
  const [ca, expired, key] = await Promise.all([
    generateCa("a", "ECDSA-P256", 600),
    generateCa("b", "ECDSA-P256", -60),
    generatePrivateKey("ECDSA-P256"),
  ]);
  assertValidation({ ca });
  assertValidation({ ca: expired }, { "ca.cert": /expired/ });
  assertValidation({ ca: { ...ca, key } }, { "ca.key": /not the key/ });
  assertValidation(
    { ca: { key, cert: issueCertificate({ commonName: "leaf", usages: ["client"] }, key, ca, 600) } },
    { "ca.cert": /not a CA/ },
  );
});

test("external etcd excludes local etcd and backups, and needs complete credentials", () => {
  const external = { endpoints: ["https://192.0.2.1:2379"], caFile: "/a", certFile: "/b", keyFile: "/c" };
  assertValidation({ etcd: { external } });
  assertValidation(
    { etcd: { external, local: {} }, backup: { schedule: "hourly" } },
    { etcd: /both/, backup: /EtcdCluster/ },
  );
  assertValidation(
    { etcd: { external: { ...external, keyFile: undefined, endpoints: ["192.0.2.1:2379"] } } },
    { "etcd.external": /lacks key/, "etcd.external.endpoints[0]": /https:/ },
  );
});

test("flags that the library owns are rejected in both forms", () => {
  assertValidation(
    {
      apiServer: { extraArgs: { "secure-port": "443" } },
      etcd: { local: { extraArgs: [{ name: "data-dir", value: "/d" }] } },
    },
    { "apiServer.extraArgs.secure-port": /bindPort/, "etcd.local.extraArgs[0].name": /dataDir/ },
  );
});

test("files must have normalized paths that the library does not manage", () => {
  assertValidation({ files: [{ path: "/etc/kubernetes/pki/oidc ca.crt", content: "", mode: "0644" }] });
  for (const [path, message] of [
    ["etc/a", /absolute/],
    ["/etc/../a", /".."/],
    ["/a=b", /"="/],
    ["/a\nb", /control/],
    ["/etc/kubernetes/manifests/a.yaml", /static pods/],
    ["/etc/kubernetes/pki/ca.key", /manages/],
    ["/etc/kubernetes", /manages/],
  ]) {
    assertValidation({ files: [{ path, content: "" }] }, { "files[0].path": message });
  }
  assertValidation({ files: [{ path: "/a", content: "é".repeat(49 * 1024) }] }, { "files[0].content": /96 KiB/ });
});

test("operations take only well-formed names, schedules and durations", () => {
  assertValidation({
    ignorePreflightErrors: ["swap", "Port-6443", "SystemVerification", "FileAvailable--etc-x", "ALL"],
    backup: { schedule: "Mon *-*-* 03:00:00" },
  });
  assertValidation(
    {
      ignorePreflightErrors: ["Swapp"],
      backup: { schedule: "0 3 * * *", fetch: { id: "../a", to: "b" } },
      certificateValidityPeriod: "365d",
      users: {
        "system:node:a": { clusterRole: "view" },
        "kubernetes-admin": { clusterRole: "view" },
        "jo@example.com": { clusterRole: "view" },
      },
    },
    {
      "ignorePreflightErrors[0]": /"Swap"/,
      "backup.schedule": /cron/,
      "backup.fetch.id": /letters/,
      certificateValidityPeriod: /Hours/,
      'users["system:node:a"]': /another name/,
      "users.kubernetes-admin": /another name/,
    },
  );
});

test("a token has a ttl or an expiry, and an ID of its own", () => {
  assertDiagnostics(validateToken({ ttl: "0s" }, "t"), {});
  assertDiagnostics(validateToken({ ttl: "1h", expires: "2030-01-01T00:00:00Z", groups: ["admins"] }, "t"), {
    "t.expires": /Set only one/,
    "t.groups[0]": /system:bootstrappers/,
  });
  assertValidation(
    { bootstrapTokens: { a: { token: "abcdef.0123456789abcdef" }, b: { token: "abcdef.0000000000000000" } } },
    { "bootstrapTokens.b.token": /same ID/ },
  );
});

test("a node takes only the settings of its role", () => {
  assertDiagnostics(validateNode("worker", { address: "192.0.2.1", pool: "a", bindPort: 1 }, "w"), {
    "w.bindPort": /not a setting/,
  });
  assertDiagnostics(validateNode("control-plane", { address: "fd00::1", bindPort: 1 }, "cp"), {});
  assertDiagnostics(
    validateEtcdCluster({
      members: { a: { address: "192.0.2.1" } },
      extraArgs: { name: "x" },
      kubernetesVersion: "1.20.0",
    }),
    { "extraArgs.name": /library sets/, kubernetesVersion: /not supported/ },
  );
  assertDiagnostics(validateEtcdCluster({ members: {} }), { members: /empty/ });
});

test("no value in any setting makes validation throw", async () => {
  const paths = [
    "kubernetesVersion",
    "networking",
    "networking.podSubnet",
    "controllerManager",
    "controllerManager.extraArgs",
    "pools",
    "pools.a.kubernetesVersion",
    "ca",
    "etcd",
    "etcd.external",
    "bootstrapTokens.a",
    "bootstrapTokens.a.usages",
    "files",
    "apiServer",
    "kubelet",
  ];
  const property = fc.property(fc.constantFrom(...paths), fc.jsonValue({ maxDepth: 2 }), (path, value) => {
    const settings = path.split(".").reduceRight((inner, key) => ({ [key]: inner }), value);
    return validateCluster({ kubernetesVersion: "1.34.3", ...settings }).every(
      (diagnostic) => diagnostic.path && diagnostic.message,
    );
  });
  await fc.assert(property, { seed: 1, numRuns: 1500 });
});

test("a KMS socket must be abstract or in a dedicated directory", () => {
  const withEndpoint = (endpoint) => ({ kms: { name: "vault", endpoint } });
  for (const path of ["/@kms", "/@/run/kms.sock", "/run/kms/kms.sock", "/var/run/kmsplugin/socket.sock"])
    assertValidation(withEndpoint(`unix://${path}`));
  for (const directory of ["", "/run", "/var/run", "/tmp", "/var", "/etc", "//run/", "/run/kms/.."])
    assertValidation(withEndpoint(`unix://${directory}/kms.sock`), {
      "kms.endpoint": /own directory.*abstract socket/,
    });
  assertValidation(withEndpoint("unix:///@"), { "kms.endpoint": /must name the abstract socket/ });
  assertValidation(withEndpoint("/run/kms/kms.sock"), { "kms.endpoint": /socket URL/ });
});

test("the cluster's maxUnavailable is a positive count or a percentage", () => {
  for (const maxUnavailable of [1, 20, "1%", "100%"]) assertValidation({ maxUnavailable });
  for (const maxUnavailable of [0, 1.5, "0%", "101%", "2", true])
    assertValidation({ maxUnavailable }, { maxUnavailable: /must be/ });
});

test("restore.force is a boolean", () => {
  assertValidation({ restore: { id: "a", from: "a.db", force: true } });
  assertValidation({ restore: { id: "a", from: "a.db", force: "true" } }, { "restore.force": /Remove the quotes/ });
});
