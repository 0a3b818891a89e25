import assert from "node:assert/strict";
import { test } from "node:test";
import { listRoleImages } from "../../../lib/addons/images.ts";
import { getImages } from "../../../lib/config/artifacts.ts";
import { createConfig, findObject, renderObjects } from "./helpers.js";

const listWorkloads = (settings) => renderObjects(settings).filter(({ spec }) => spec?.template);

test("each add-on's setting removes its workload and its image", () => {
  const cases = [
    [{}, ["api-balancer", "kube-proxy", "kube-router", "coredns"]],
    [{ controlPlaneEndpoint: "api.example.com" }, ["kube-proxy", "kube-router", "coredns"]],
    [{ proxy: { disabled: true } }, ["api-balancer", "kube-router", "coredns"]],
    [{ cni: "none" }, ["api-balancer", "kube-proxy", "coredns"]],
    [{ dns: { disabled: true } }, ["api-balancer", "kube-proxy", "kube-router"]],
  ];
  for (const [settings, expectedNames] of cases) {
    const workloads = listWorkloads(settings);
    assert.deepEqual(
      workloads.map(({ metadata }) => metadata.name),
      expectedNames,
    );
    assert.deepEqual(
      listRoleImages(createConfig(settings), "worker"),
      workloads.map(({ spec }) => spec.template.spec.containers[0].image),
    );
  }
});

test("a control plane's images precede the add-ons', and an etcd host has only etcd", () => {
  const config = createConfig({ virtualIp: "192.0.2.100" });
  const { apiServer, controllerManager, scheduler, etcd, kubeVip } = getImages(config);
  assert.deepEqual(listRoleImages(config, "control-plane"), [
    ...[apiServer, controllerManager, scheduler, etcd, kubeVip],
    ...listRoleImages(config, "worker"),
  ]);
  assert.deepEqual(listRoleImages(config, "etcd"), [etcd]);
});

test("a patch reaches only the add-on object that it targets", () => {
  const patches = [
    { target: "corednsdeployment", patch: { metadata: { labels: { patched: "dns" } } } },
    { target: "kubeproxydaemonset", patch: { metadata: { labels: { patched: "proxy" } } } },
  ];
  assert.equal(renderObjects({ patches }).filter(({ metadata }) => metadata.labels?.patched).length, 2);
  assert.equal(findObject({ patches }, "Deployment", "coredns").metadata.labels.patched, "dns");
  assert.equal(findObject({ patches }, "DaemonSet", "kube-proxy").metadata.labels.patched, "proxy");
});

test("a user's role is bound to the certificate's group, or to the user name if the certificate has none", () => {
  const users = { alice: { clusterRole: "view" }, constructor: { clusterRole: "edit", namespace: "dev" } };
  const bindings = renderObjects({ users }, { userGroups: { alice: "group-1" } }).filter(({ metadata }) =>
    metadata.name.startsWith("pulumi-kubeadm:user:"),
  );
  const apiGroup = "rbac.authorization.k8s.io";
  assert.deepEqual(
    bindings.map(({ kind, metadata, subjects }) => [kind, metadata.name, subjects]),
    [
      ["ClusterRoleBinding", "pulumi-kubeadm:user:alice:view", [{ kind: "Group", apiGroup, name: "group-1" }]],
      ["RoleBinding", "pulumi-kubeadm:user:constructor:edit", [{ kind: "User", apiGroup, name: "constructor" }]],
    ],
  );
});
