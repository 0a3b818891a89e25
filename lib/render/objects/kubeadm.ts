// The RBAC objects and ConfigMaps that kubeadm requires in order to manage a cluster.
import { toArgList } from "../../config/args.ts";
import { getEtcdImageTag } from "../../config/artifacts.ts";
import { getEtcdDataDirectory, type ClusterConfig } from "../../config/defaults.ts";
import { listApiServerNames } from "../../config/endpoints.ts";
import type { HostProperties } from "../../config/node.ts";
import { PKI_DIR } from "../../config/paths.ts";
import type { KubernetesObject } from "../../config/types/index.ts";
import { toYaml } from "../../util/yaml.ts";
import {
  getApiServerSettings,
  getControllerManagerSettings,
  getExternalEtcdPaths,
  getSchedulerSettings,
} from "../additions.ts";
import { renderSharedKubeletConfig } from "../kubelet.ts";
import {
  renderRoleBinding,
  renderClusterRole,
  renderConfigMap,
  renderGroupSubject,
  renderReadableConfigMap,
  renderPolicyRule,
  renderUserSubject,
} from "./kinds.ts";

export const NODE_TOKEN_GROUP = "system:bootstrappers:kubeadm:default-node-token";

function renderEtcdConfiguration(config: ClusterConfig): object {
  const { external, local = {} } = config.etcd ?? {};
  if (external) return { external: { endpoints: external.endpoints, ...getExternalEtcdPaths(external) } };
  const { imageRepository, extraArgs, extraEnvs, serverCertSANs, peerCertSANs } = local;
  // The tag is left to kubeadm unless the user pinned it, or a later `kubeadm upgrade` would never upgrade etcd.
  const imageTag = local.imageTag && getEtcdImageTag(config);
  const dataDir = getEtcdDataDirectory(config);
  return {
    local: {
      dataDir,
      imageRepository,
      imageTag,
      extraArgs: extraArgs && toArgList(extraArgs),
      extraEnvs,
      serverCertSANs,
      peerCertSANs,
    },
  };
}

/** The settings as kubeadm's v1beta4 ClusterConfiguration, with the library's additions. */
export function renderClusterConfiguration(config: ClusterConfig): KubernetesObject {
  const { clusterName, controlPlaneEndpoint, imageRepository, encryptionAlgorithm, dns = {}, networking } = config;
  return {
    apiVersion: "kubeadm.k8s.io/v1beta4",
    kind: "ClusterConfiguration",
    kubernetesVersion: `v${config.kubernetesVersion}`,
    clusterName,
    controlPlaneEndpoint,
    imageRepository,
    encryptionAlgorithm,
    networking: { ...networking, overlay: undefined },
    certificatesDir: PKI_DIR,
    certificateValidityPeriod: config.certificateValidityPeriod,
    caCertificateValidityPeriod: config.caCertificateValidityPeriod,
    apiServer: { ...getApiServerSettings(config), certSANs: listApiServerNames(config) },
    controllerManager: getControllerManagerSettings(config),
    scheduler: getSchedulerSettings(config),
    etcd: renderEtcdConfiguration(config),
    dns: { disabled: dns.disabled, imageRepository: dns.imageRepository, imageTag: dns.imageTag },
    proxy: { disabled: config.proxy?.disabled },
  };
}

/** `discovery` is the kubeconfig that `cluster-info` publishes. */
export function renderKubeadmObjects(
  config: ClusterConfig,
  discovery: string,
  cgroupDriver: HostProperties["cgroupDriver"],
): KubernetesObject[] {
  const [bootstrappersSubject, nodesSubject] = [
    renderGroupSubject(NODE_TOKEN_GROUP),
    renderGroupSubject("system:nodes"),
  ];
  const csrRolePrefix = "system:certificates.k8s.io:certificatesigningrequests";
  const kubelet = toYaml(renderSharedKubeletConfig(config, cgroupDriver));
  return [
    renderRoleBinding("kubeadm:cluster-admins", "cluster-admin", [renderGroupSubject("kubeadm:cluster-admins")]),
    // Needed from 1.37, and created at every version so that it exists before an upgrade issues that certificate.
    renderRoleBinding("kubeadm:apiserver-kubelet-client", "system:kubelet-api-admin", [
      renderUserSubject("kube-apiserver-kubelet-client"),
    ]),
    renderClusterRole("kubeadm:get-nodes", [renderPolicyRule("", ["nodes"], ["get"])]),
    renderRoleBinding("kubeadm:get-nodes", "kubeadm:get-nodes", [bootstrappersSubject]),
    renderRoleBinding("kubeadm:kubelet-bootstrap", "system:node-bootstrapper", [bootstrappersSubject]),
    renderRoleBinding("kubeadm:node-autoapprove-bootstrap", `${csrRolePrefix}:nodeclient`, [bootstrappersSubject]),
    renderRoleBinding("kubeadm:node-autoapprove-certificate-rotation", `${csrRolePrefix}:selfnodeclient`, [
      nodesSubject,
    ]),
    ...renderReadableConfigMap(
      renderConfigMap("kubeadm-config", { ClusterConfiguration: toYaml(renderClusterConfiguration(config)) }),
      "kubeadm:nodes-kubeadm-config",
      [bootstrappersSubject, nodesSubject],
    ),
    ...renderReadableConfigMap(renderConfigMap("kubelet-config", { kubelet }), "kubeadm:kubelet-config", [
      nodesSubject,
      bootstrappersSubject,
    ]),
    ...renderReadableConfigMap(
      renderConfigMap("cluster-info", { kubeconfig: discovery }, "kube-public"),
      "kubeadm:bootstrap-signer-clusterinfo",
      [renderUserSubject("system:anonymous")],
    ),
  ];
}
