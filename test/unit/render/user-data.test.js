import assert from "node:assert/strict";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { applyDefaults } from "../../../lib/config/defaults.ts";
import { renderCaBundle } from "../../../lib/pki/cluster-keys.ts";
import { extractJoinScript, renderUserData } from "../../../lib/plan/user-data.ts";
import { loadFormat1State } from "./format-1-state.js";
import { createControlPlane } from "./helpers.js";

const { args, cluster } = loadFormat1State();
const [{ secrets, spec }] = cluster.tokens.values();
const FORMAT_1_USER_DATA = secrets.userData;
const PINNED_POOL = { pools: { default: { kubernetesVersion: "1.32.3" } } };

const renderWithSettings = (settings, previous) =>
  renderUserData({
    config: applyDefaults({ ...args, ...settings }),
    controlPlaneNodes: [createControlPlane(args.controlPlanes.cp1)],
    endpoint: spec.apiEndpoints[0],
    caBundle: renderCaBundle([cluster.keyring.find(({ name }) => name === "ca").key]),
    token: secrets.token,
    previous,
  });

function listKubeletVersions({ text }) {
  const script = extractJoinScript(text);
  const listMatches = (pattern) => [...new Set(script.match(pattern))];
  return {
    downloaded: listMatches(/(?<=\/v)[\d.]+(?=\/bin\/linux\/[^/]+\/kubelet)/g),
    linked: listMatches(/(?<=\/kubelet-)[\d.]+(?=\/kubelet)/g),
  };
}

test("format 1 user data is kept while it is correct", () => {
  const unrelatedSettings = [
    {},
    { maxUnavailable: "10%", images: { haproxy: "example.com/haproxy:1" } },
    { pools: { gpu: { kubernetesVersion: "1.32.3" }, default: { kubernetesVersion: "v1.33.4" } } },
    { transform: (object) => object },
  ];
  for (const settings of unrelatedSettings)
    assert.equal(renderWithSettings(settings, FORMAT_1_USER_DATA), FORMAT_1_USER_DATA);
});

test("user data downloads and links the default pool's kubelet", () => {
  assert.deepEqual(listKubeletVersions(renderWithSettings(PINNED_POOL)), {
    downloaded: ["1.32.3"],
    linked: ["1.32.3"],
  });
});

test("format 1 user data that links a kubelet that it does not download is replaced", () => {
  const script = extractJoinScript(FORMAT_1_USER_DATA.text).replace("kubelet-1.33.4/kubelet", "kubelet-1.32.3/kubelet");
  const text = FORMAT_1_USER_DATA.text.replace(/(?<=content: )\S+/, gzipSync(script).toString("base64"));
  const previous = { ...FORMAT_1_USER_DATA, text };
  assert.deepEqual(listKubeletVersions(previous), { downloaded: ["1.33.4"], linked: ["1.32.3"] });
  assert.deepEqual(listKubeletVersions(renderWithSettings(PINNED_POOL, previous)), {
    downloaded: ["1.32.3"],
    linked: ["1.32.3"],
  });
  assert.deepEqual(listKubeletVersions(renderWithSettings({}, previous)), {
    downloaded: ["1.33.4"],
    linked: ["1.33.4"],
  });
});

test("stale user data is replaced once, and again when the setting is removed", () => {
  const transform = (object) =>
    object.kind === "KubeletConfiguration" ? { ...object, tlsMinVersion: "it's" } : object;
  const cases = [
    [PINNED_POOL, "kubelet-1.32.3/kubelet"],
    [{ imageRepository: "registry.example.com" }, 'sandbox = "registry.example.com/pause:3.10"'],
    [{ images: { pause: "registry.k8s.io/pause:3.1" } }, 'sandbox = "registry.k8s.io/pause:3.1"'],
    [{ kubelet: { maxPods: 50 } }, "maxPods: 50"],
    [{ transform }, "tlsMinVersion: it"],
  ];
  for (const [settings, expected] of cases) {
    const userData = renderWithSettings(settings, FORMAT_1_USER_DATA);
    assert.ok(extractJoinScript(userData.text).includes(expected), expected);
    assert.equal(renderWithSettings(settings, userData), userData, expected);
    assert.ok(!extractJoinScript(renderWithSettings({}, userData).text).includes(expected), expected);
  }
});

test("user data applies the host configuration before it downloads, within EC2's limit of 16 KiB", () => {
  const { text } = renderWithSettings({ packages: ["tree"], sysctls: { "vm.swappiness": "1" }, setupCommand: "true" });
  assert.match(
    extractJoinScript(text),
    /^'configure_joining_host' [^]*'tree\n[^]*'vm.swappiness=1\n[^]*^'download_binaries'/m,
  );
  assert.ok(text.length <= 16_384, `${text.length} bytes`);
});
