// The real script and curl, against a mirror and a registry on loopback.
import assert from "node:assert/strict";
import { createServer } from "node:http";
import { test } from "node:test";
import { getDownloads } from "../../../lib/config/artifacts.ts";
import { applyDefaults } from "../../../lib/config/defaults.ts";
import { getRelease } from "../../../lib/config/versions.ts";
import { findCandidates, listChangedArtifacts } from "../../../lib/upgrade/candidates.ts";
import { checkArtifacts } from "../../../lib/upgrade/check-artifacts.ts";
import { listRegistryEndpoints, parseImageReference } from "../../../lib/upgrade/registry-endpoints.ts";
import { findClosedPort, listenOnLoopback } from "../host/ssh-server.js";
import { createFakeHost, CRICTL } from "../shell/fake-host.js";

const PASSWORD = 'a"b\\c $d';
const BASIC = `Basic ${btoa(`ann:${PASSWORD}`)}`;

function handleRequest({ url, headers }, response) {
  const respond = (status, body, responseHeaders) => response.writeHead(status, responseHeaders).end(body);
  if (url.startsWith("/v2/")) {
    const challenge = `Bearer realm="http://${headers.host}/token",service="test",scope="repository:a:pull"`;
    if (headers.authorization !== "Bearer t0ken") return respond(401, "", { "www-authenticate": challenge });
    return respond({ present: 200, limited: 429 }[url.split("/")[2]] ?? 404);
  }
  if (headers.authorization !== BASIC) return respond(401);
  if (url === "/token?service=test&scope=repository%3Aa%3Apull") return respond(200, '{"token": "t0ken"}');
  if (url === "/stable-1.33.txt") return respond(200, "v1.33.7\n");
  if (url.startsWith("/v1.34.3/bin/linux/arm64/")) return respond(302, "", { location: "/large" });
  return url === "/large" ? respond(200, Buffer.alloc(1e6)) : respond(404);
}

async function setUpMirror(t) {
  const host = await createFakeHost(t, { shouldBeginReconcile: false });
  host.remove("/usr/local/sbin/curl");
  host.fakeTool(CRICTL, `echo '{"images":[{"repoTags":["docker.io/library/local:1"]}]}'`);
  const url = `http://127.0.0.1:${await listenOnLoopback(t, createServer(handleRequest))}`;
  const directory = `${host.root}/certs.d`;
  host.write("/certs.d/_default/hosts.toml", `server = "${url}"\nheader = { Authorization = "${BASIC}" }\n`);
  const getKubelet = (version, kubernetes = url) =>
    getDownloads(applyDefaults({ kubernetesVersion: version, downloads: { kubernetes } })).kubelet;
  const step = {
    spec: { name: "n1", pullPolicy: "IfNotPresent", hostProperties: {}, downloads: [getKubelet("1.33.4")] },
    files: [],
    secrets: { mirror: { username: "ann", password: PASSWORD } },
  };
  const facts = { architecture: "aarch64", runtime: { registriesDirectory: directory } };
  const { inspector } = host.client;
  const client = { name: "n1", inspector, readFiles: (paths) => host.client.readFiles(paths), [Symbol.dispose]() {} };
  const check = async (request) =>
    (await checkArtifacts([{ step, facts, downloads: [], images: [], ...request }], async () => client))
      .map(({ severity, message }) => `${severity}: ${message}`)
      .join("\n");
  return { check, client, step, facts, getKubelet, directory };
}

test("only a not-found response makes a download or an image missing", async (t) => {
  const { check, client, step, facts, getKubelet, directory } = await setUpMirror(t);
  const closedUrl = `http://127.0.0.1:${await findClosedPort()}`;
  assert.equal(await check({ downloads: [getKubelet("1.34.3")], images: ["registry.test/present:1", "local:1"] }), "");
  assert.match(
    await check({ downloads: [getKubelet("1.34.99")], images: ["registry.test/absent:1", "registry.test/limited:1"] }),
    /^error: .*v1.34.99\/bin\/linux\/arm64\/kubelet, \S+kubelet.sha256\. .*\nerror: .*: registry.test\/absent:1\. .*\nunknown: .*limited:1 .*429\)$/,
  );
  // The step's own hosts.toml replaces the host's. One of its two endpoints does not answer.
  const content = `server = "${closedUrl}"\n[host."${new URL(getKubelet("1.34.3").url).origin}"]\nheader = { Authorization = "${BASIC}" }\n`;
  assert.match(
    await check({
      step: { ...step, files: [{ path: `${directory}/registry.test/hosts.toml`, content }] },
      downloads: [getKubelet("1.34.99", closedUrl)],
      images: ["registry.test/absent:1"],
    }),
    /^unknown: .*kubelet exists: curl: \(7\).*\nunknown: .*HTTP status 404; .*curl: \(7\).*$/,
  );
  const images = ["registry.test/present:1", "local:1"];
  assert.match(await check({ images, facts: { ...facts, runtime: {} } }), /^unknown: .*its mirrors are not known$/);
  assert.match(
    await check({ images, step: { ...step, spec: { ...step.spec, pullPolicy: "Never" } } }),
    /^error: imagePullPolicy is Never, and n1 lacks registry.test\/present:1\. /,
  );
  assert.deepEqual(await findCandidates(client, step, "1.33.4"), [
    { version: "1.33.7" },
    { version: "1.34.0", lookupError: "stable-1.34.txt: HTTP status 404" },
  ]);
});

test("an image's manifest URLs follow containerd's rules", () => {
  const listUrls = (image, content) =>
    listRegistryEndpoints(parseImageReference(image), content && { path: "/a/hosts.toml", content }).map(
      ({ manifestUrl }) => manifestUrl,
    );
  assert.deepEqual(listUrls("haproxy"), ["https://registry-1.docker.io/v2/library/haproxy/manifests/latest"]);
  assert.deepEqual(listUrls("a.test:5000/b/c:1@sha256:ab"), ["https://a.test:5000/v2/b/c/manifests/sha256:ab"]);
  assert.deepEqual(
    listUrls(
      "a.test/b:1",
      '[host."https://m.test/v2/proxy"]\noverride_path = true\n[host."p.test"]\ncapabilities = ["pull"]',
    ),
    ["https://m.test/v2/proxy/b/manifests/1?ns=a.test", "https://a.test/v2/b/manifests/1"],
  );
});

test("a stored step is retargeted to the artifacts that the new version's settings give", () => {
  const listDownloads = (kubernetesVersion) => {
    const { kubelet, kubectl, crictl } = getDownloads(applyDefaults({ kubernetesVersion }));
    return [kubelet, kubectl, crictl];
  };
  const images = [
    "r.test/kube-proxy:v1.33.4",
    `r.test/pause:${getRelease("1.33.4").pause}`,
    "r.test/etcd:3.5.99-0",
    "r.test/haproxy:3",
  ];
  const step = { spec: { downloads: listDownloads("1.33.4"), images, hostProperties: {} }, runOptions: {} };
  assert.deepEqual(listChangedArtifacts(step, "1.33.4", "1.34.3"), {
    downloads: listDownloads("1.34.3"),
    images: ["r.test/kube-proxy:v1.34.3", `r.test/pause:${getRelease("1.34.3").pause}`],
  });
  assert.deepEqual(listChangedArtifacts(step, "1.33.4", "1.33.5").downloads, listDownloads("1.33.5").slice(0, 2));
});
