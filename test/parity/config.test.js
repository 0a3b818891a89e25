import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { createTemporaryDirectory } from "../unit/cli/helpers.js";
import {
  renderClusterDocument,
  renderDocument,
  renderInitDocument,
  renderKubeletDocument,
  SAMPLES,
} from "../unit/kubeadm-config/helpers.js";
import { runKubeadm, VERSIONS } from "./kubeadm.js";
import { listRoleImages } from "../../lib/addons/images.ts";
import { getImages } from "../../lib/config/artifacts.ts";
import { applyDefaults } from "../../lib/config/defaults.ts";
import { DEFAULT_HOST_PROPERTIES } from "../../lib/config/node.ts";
import { parseYaml, toYaml } from "../../lib/util/yaml.ts";
import { migrateKubeadmConfig } from "../../lib/kubeadm-config/migrate.ts";
import { toSettings } from "../../lib/kubeadm-config/to-settings.ts";
import { renderKubeletConfig } from "../../lib/render/kubelet.ts";
import { renderClusterConfiguration } from "../../lib/render/objects/kubeadm.ts";

const INIT_DOCUMENT = renderInitDocument(
  "localAPIEndpoint: {advertiseAddress: 192.0.2.11}\nnodeRegistration: {name: cp1}",
);
const parseConfig = (text) => applyDefaults(toSettings(text).settings);

async function runWithConfig(t, version, text, subcommand) {
  const root = createTemporaryDirectory(t);
  fs.writeFileSync(join(root, "kubeadm.yaml"), text);
  return { root, ...(await runKubeadm(version, root, subcommand)) };
}

const assertValid = async (t, version, text) =>
  assert.equal((await runWithConfig(t, version, text, "config validate")).stdout, "ok\n");

/** Go writes a zero for each field that is not set. */
function omitZeroValues(value) {
  if (typeof value !== "object" || Array.isArray(value)) return value;
  const entries = Object.entries(value).map(([key, item]) => [key, omitZeroValues(item)]);
  return Object.fromEntries(
    entries.filter(([, item]) => !["0s", "0", "", 0].includes(item) && toYaml(item) !== "{}\n"),
  );
}

for (const version of VERSIONS) {
  const renderVersionedCluster = (body = "") => renderClusterDocument(`kubernetesVersion: v${version}\n${body}`);

  test(`kubeadm ${version} accepts what a file of any API version migrates to`, async (t) => {
    const joinFields = "token: k3x9qa.7hd0s8e2mfl4w6zc\ndiscoveryTokenAPIServers: [192.0.2.11:6443]\nnodeName: w1";
    const node = renderDocument(
      "NodeConfiguration",
      `${joinFields}\ndiscoveryTokenUnsafeSkipCAVerification: true`,
      "v1alpha1",
    );
    for (const text of Object.values(SAMPLES))
      await assertValid(t, version, migrateKubeadmConfig(text, `v${version}`).text);
    await assertValid(t, version, migrateKubeadmConfig(node).text);
  });

  test(`kubeadm ${version} accepts the ClusterConfiguration that a cluster publishes`, async (t) => {
    const config = { ...parseConfig(SAMPLES.v1beta4), kubernetesVersion: version };
    const published = renderClusterConfiguration({ ...config, apiServer: { audit: true }, scheduler: { config: {} } });
    await assertValid(t, version, `${INIT_DOCUMENT}---\n${toYaml(published)}`);
  });

  test(`the images are those of kubeadm ${version}, except for etcd's patch version and CoreDNS's tag`, async (t) => {
    for (const repository of ["", "imageRepository: registry.example.com/k8s"]) {
      const text = INIT_DOCUMENT + renderVersionedCluster(`controlPlaneEndpoint: api.example.com\n${repository}`);
      const { stdout } = await runWithConfig(t, version, text, "config images list");
      const config = parseConfig(text);
      const stripVersions = (images) =>
        images.map((image) => image.replace(/(etcd:3\.\d+|coredns:)[^:/]+$/, "$1")).sort();
      const actual = [...listRoleImages(config, "control-plane"), getImages(config).pause];
      assert.deepEqual(stripVersions(actual), stripVersions(stdout.trim().split("\n")));
    }
  });

  test(`the kubelet's configuration is that of kubeadm ${version}, with a signed serving certificate`, async (t) => {
    const text =
      INIT_DOCUMENT +
      renderVersionedCluster("networking: {serviceSubnet: 100.64.8.0/22, dnsDomain: corp.internal}") +
      renderKubeletDocument(
        "enforceNodeAllocatable: [none]\nauthentication: {webhook: {cacheTTL: 30s}}\ncgroupDriver: cgroupfs",
      );
    const { root } = await runWithConfig(t, version, text, "init phase kubelet-start");
    const { containerRuntimeEndpoint: _, ...expected } = parseYaml(
      fs.readFileSync(join(root, "var/lib/kubelet/config.yaml"), "utf8"),
    );
    const actual = parseYaml(
      toYaml(renderKubeletConfig(parseConfig(text), { name: "cp1", role: "control-plane" }, DEFAULT_HOST_PROPERTIES)),
    );
    const added = { serverTLSBootstrap: true, containerRuntimeEndpoint: DEFAULT_HOST_PROPERTIES.criSocket };
    assert.deepEqual(actual, { ...omitZeroValues(expected), ...added });
  });
}
