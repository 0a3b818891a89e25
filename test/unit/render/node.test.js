import assert from "node:assert/strict";
import { test } from "node:test";
import { parseYaml } from "../../../lib/util/yaml.ts";
import { createControlPlane, renderNode, createConfig, findObject } from "./helpers.js";
import { DEFAULT_HOST_PROPERTIES } from "../../../lib/config/node.ts";
import {
  CONTROL_PLANE_ROLE,
  EXCLUDE_FROM_LOAD_BALANCERS_LABEL,
  MASTER_ROLE,
  renderNodeMetadata,
} from "../../../lib/render/node-metadata.ts";
import { RELEASES, listRemovedFlags } from "../../../lib/config/versions.ts";

const KUBELET_CONFIG = "kubelet/config.yaml";
const renderMetadata = (fields, settings) =>
  renderNodeMetadata(createConfig(settings), createControlPlane(fields), DEFAULT_HOST_PROPERTIES);

test("explicit zeros and no enforcement reach the kubelet and kube-proxy", () => {
  const kubelet = { readOnlyPort: 0, healthzPort: 0, rotateCertificates: false, enforceNodeAllocatable: ["none"] };
  const shared = parseYaml(findObject({ kubelet }, "ConfigMap", "kubelet-config").data.kubelet);
  for (const config of [renderNode({ kubelet }).parseFile(KUBELET_CONFIG), shared])
    assert.deepEqual({ ...config, ...kubelet }, config);
  const proxy = { config: { conntrack: { maxPerCore: 0 } } };
  assert.deepEqual(parseYaml(findObject({ proxy }, "ConfigMap", "kube-proxy").data["config.conf"]).conntrack, {
    maxPerCore: 0,
  });
});

test("a node's kubelet settings are merged over the cluster's, and patches over both", () => {
  const config = renderNode(
    {
      kubelet: { maxPods: 1, podsPerCore: 1, kubeReserved: { cpu: "1", memory: "1Gi" } },
      patches: [{ target: "kubeletconfiguration", patch: { maxPods: 3 } }],
    },
    { node: createControlPlane({ kubelet: { maxPods: 2, kubeReserved: { cpu: "2" } } }) },
  ).parseFile(KUBELET_CONFIG);
  assert.deepEqual([config.maxPods, config.podsPerCore, config.kubeReserved], [3, 1, { cpu: "2", memory: "1Gi" }]);
});

test("the host's resolver and cgroup driver apply unless they are set", () => {
  const hostProperties = { resolvConf: "/run/resolv.conf", cgroupDriver: "cgroupfs" };
  const renderEffectiveValues = (kubelet) => {
    const { resolvConf, cgroupDriver } = renderNode({ kubelet }, { hostProperties }).parseFile(KUBELET_CONFIG);
    return { resolvConf, cgroupDriver };
  };
  assert.deepEqual(renderEffectiveValues(), hostProperties);
  assert.deepEqual(renderEffectiveValues({ resolvConf: "", cgroupDriver: "systemd" }), {
    resolvConf: "",
    cgroupDriver: "systemd",
  });
});

test("no version's kubelet is passed a flag that was removed", () => {
  for (const kubernetesVersion of Object.keys(RELEASES).map((minor) => `1.${minor}.0`)) {
    const { findFile } = renderNode({ kubernetesVersion, cloudProvider: "external" });
    const flagNames = `${findFile("kubeadm-flags.env").content}${findFile("kubelet.service").content}`.match(
      /(?<=--)[\w-]+/g,
    );
    assert.ok(flagNames.includes("config"));
    assert.deepEqual(
      flagNames.filter((name) => listRemovedFlags("kubelet", kubernetesVersion).includes(name)),
      [],
    );
  }
});

test("a role label is set through the API and never passed to the kubelet", () => {
  const labels = { "node-role.kubernetes.io/ingress": "" };
  assert.equal(renderMetadata({ labels }).labels["node-role.kubernetes.io/ingress"], "");
  assert.doesNotMatch(
    renderNode({}, { node: createControlPlane({ labels }) }).findFile("kubeadm-flags.env").content,
    /node-role/,
  );
});

test("empty taints open a control plane to pods and load balancers", () => {
  assert.deepEqual(renderMetadata().taints, [{ key: CONTROL_PLANE_ROLE, effect: "NoSchedule" }]);
  assert.equal(renderMetadata().labels[EXCLUDE_FROM_LOAD_BALANCERS_LABEL], "");
  assert.deepEqual(renderMetadata({ taints: [] }).taints, []);
  assert.equal(renderMetadata({ taints: [] }).labels[EXCLUDE_FROM_LOAD_BALANCERS_LABEL], undefined);
});

test("the legacy master role is a label and a taint that CoreDNS tolerates", () => {
  const settings = { legacyMasterRole: true };
  const { labels, taints } = renderMetadata({}, settings);
  const { tolerations } = findObject(settings, "Deployment", "coredns").spec.template.spec;
  assert.equal(labels[MASTER_ROLE], "");
  assert.deepEqual(
    taints.map(({ key }) => key),
    [CONTROL_PLANE_ROLE, MASTER_ROLE],
  );
  assert.deepEqual(tolerations.slice(1), taints);
});
