import { mergeArgs } from "../config/args.ts";
import { getDownloads } from "../config/artifacts.ts";
import { getKubeletVersion, type ClusterConfig } from "../config/defaults.ts";
import { getApiEndpoint, getInternalEndpoint, formatEndpointUrl } from "../config/endpoints.ts";
import { createHostFile, type HostFile, type HostProperties, type NodeConfig } from "../config/node.ts";
import { getNthAddress } from "../util/network.ts";
import {
  getKubeconfigPath,
  KUBELET_CONFIG,
  KUBELET_DIR,
  KUBELET_FLAGS,
  KUBELET_BINARY,
  KUBERNETES_DIR,
  MANIFESTS_DIR,
  getPkiPath,
  PROXY_ENV,
  STATE_DIR,
  SYSCTL_CONFIG,
  UNITS_DIR,
} from "../config/paths.ts";
import { hasFeature, getMinorVersion } from "../config/versions.ts";
import type { KubernetesObject } from "../config/types/index.ts";
import { toYaml } from "../util/yaml.ts";
import { applyCustomizations, mergeOverlays } from "./customize.ts";
import { renderEnvironmentFile, renderUnit, quoteSystemdArg } from "./systemd.ts";

/** The API server that a node's kubelet connects to. A control plane's is its own, which is never older than it. */
export const getKubeletServerUrl = (config: ClusterConfig, node: NodeConfig): string =>
  formatEndpointUrl(node.role === "worker" ? getInternalEndpoint(config) : getApiEndpoint(node));

/** Undefined where Kubernetes' default, which is under `/usr`, can be created. */
export const findVolumePluginDirectory = ({ isUsrReadOnly }: HostProperties): string | undefined =>
  isUsrReadOnly ? "/opt/libexec/kubernetes/kubelet-plugins/volume/exec" : undefined;

const TYPE_META = { apiVersion: "kubelet.config.k8s.io/v1beta1", kind: "KubeletConfiguration" };

/** The configuration that all kubelets share, and that `kubeadm join` downloads. */
export function renderSharedKubeletConfig(
  config: ClusterConfig,
  cgroupDriver: HostProperties["cgroupDriver"],
): KubernetesObject {
  const defaults = {
    ...TYPE_META,
    authentication: {
      anonymous: { enabled: false },
      webhook: { enabled: true },
      x509: { clientCAFile: getPkiPath("ca.crt") },
    },
    authorization: { mode: "Webhook" },
    cgroupDriver,
    clusterDNS: [getNthAddress(config.networking.serviceSubnet, 10)],
    clusterDomain: config.networking.dnsDomain,
    healthzBindAddress: "127.0.0.1",
    healthzPort: 10248,
    rotateCertificates: true,
    serverTLSBootstrap: true,
    staticPodPath: MANIFESTS_DIR,
  };
  return mergeOverlays(defaults, config.kubelet);
}

/** A kubelet with no cluster and no server, which only runs etcd's pod. */
const renderStandaloneConfig = (hostProperties: HostProperties): KubernetesObject => ({
  ...TYPE_META,
  authentication: { anonymous: { enabled: false }, webhook: { enabled: false } },
  authorization: { mode: "AlwaysAllow" },
  cgroupDriver: hostProperties.cgroupDriver,
  enableServer: false,
  staticPodPath: MANIFESTS_DIR,
});

export function renderKubeletConfig(
  config: ClusterConfig,
  node: NodeConfig,
  hostProperties: HostProperties,
): KubernetesObject {
  const baseConfig =
    node.role === "etcd"
      ? renderStandaloneConfig(hostProperties)
      : renderSharedKubeletConfig(config, hostProperties.cgroupDriver);
  const hostOverrides = {
    containerRuntimeEndpoint: hostProperties.criSocket,
    resolvConf: config.kubelet?.resolvConf ?? hostProperties.resolvConf,
    volumePluginDir: config.kubelet?.volumePluginDir ?? findVolumePluginDirectory(hostProperties),
  };
  return applyCustomizations(config, mergeOverlays(baseConfig, hostOverrides, node.kubelet), {
    target: "kubeletconfiguration",
    node: node.name,
  });
}

function renderKubeletFlags(config: ClusterConfig, node: NodeConfig): string {
  const defaults = {
    "cloud-provider": config.cloudProvider,
    "hostname-override": node.name || undefined,
    "node-ip": [node.address, node.secondaryAddress].filter(Boolean).join(",") || undefined,
  };
  const args = mergeArgs(defaults, node.kubeletExtraArgs).map(({ name, value }) =>
    quoteSystemdArg(`--${name}=${value}`),
  );
  return renderEnvironmentFile([{ name: "KUBELET_KUBEADM_ARGS", value: args.join(" ") }]);
}

function renderKubeletUnit(node: NodeConfig, binaryPath: string, shouldKeepSwap: boolean): string {
  const kubeconfigFlags = `--bootstrap-kubeconfig=${getKubeconfigPath("bootstrap-kubelet")} --kubeconfig=${getKubeconfigPath("kubelet")} `;
  return renderUnit({
    Unit: {
      After: "network-online.target swap.target containerd.service crio.service",
      Wants: "network-online.target",
      StartLimitIntervalSec: "0",
    },
    Service: {
      EnvironmentFile: [KUBELET_FLAGS, PROXY_ENV, "/etc/default/kubelet", "/etc/sysconfig/kubelet"].map(
        (path) => `-${path}`,
      ),
      // At every start, so that they apply after a reboot regardless of the distribution's configuration.
      ExecStartPre: [
        `-sh -c "mv -n ${KUBERNETES_DIR}/tmp/stopped/* ${MANIFESTS_DIR} 2>/dev/null"`,
        "-modprobe br_netfilter",
        `-sysctl -qp ${SYSCTL_CONFIG}`,
        ...(shouldKeepSwap ? [] : ["-swapoff -a"]),
      ],
      ExecStart: `${binaryPath} ${node.role === "etcd" ? "" : kubeconfigFlags}--config=${KUBELET_CONFIG} $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS`,
      Restart: "always",
      RestartSec: "2",
    },
    Install: { WantedBy: "multi-user.target" },
  });
}

function renderSysctls({ networking }: ClusterConfig): string {
  const keys = ["net.bridge.bridge-nf-call-iptables", "net.ipv4.ip_forward"];
  if (networking.podSubnet.includes(":"))
    keys.push("net.bridge.bridge-nf-call-ip6tables", "net.ipv6.conf.all.forwarding");
  return keys.map((key) => `${key}=1\n`).join("");
}

export function renderKubeletFiles(
  config: ClusterConfig,
  node: NodeConfig,
  hostProperties: HostProperties,
): HostFile[] {
  const version = getKubeletVersion(config, node);
  const kubeletConfig = renderKubeletConfig(config, node, hostProperties);
  const binaryPath = hostProperties.binDirectory ? `${hostProperties.binDirectory}/kubelet` : KUBELET_BINARY;
  const createKubeletFile = (path: string, content: string, mode?: string): HostFile =>
    createHostFile(path, content, ["kubelet"], mode);
  return [
    createKubeletFile(binaryPath, `${getDownloads(config, version).kubelet.directory}/kubelet`, "link"),
    createKubeletFile(KUBELET_CONFIG, toYaml(kubeletConfig)),
    createKubeletFile(KUBELET_FLAGS, renderKubeletFlags(config, node)),
    createKubeletFile(
      `${UNITS_DIR}/kubelet.service`,
      renderKubeletUnit(node, binaryPath, kubeletConfig.failSwapOn === false),
    ),
    // Hides the drop-in of the same name that kubeadm's packages install, which would start another kubelet.
    createKubeletFile(`${UNITS_DIR}/kubelet.service.d/10-kubeadm.conf`, ""),
    ...(node.role === "etcd" ? [] : [createKubeletFile(SYSCTL_CONFIG, renderSysctls(config), "644")]),
    // A kubelet of another minor hashes static pods differently and restarts them, so etcd gets a controlled restart.
    ...(node.role === "worker"
      ? []
      : [
          createHostFile(
            `${STATE_DIR}/kubelet-minor`,
            String(getMinorVersion(version)),
            config.etcd?.external ? [] : ["etcd"],
          ),
        ]),
    // Only kubeadm reads this, when it upgrades the node.
    ...(hasFeature(version, "instanceConfig")
      ? [
          createHostFile(
            `${KUBELET_DIR}/instance-config.yaml`,
            toYaml({ containerRuntimeEndpoint: hostProperties.criSocket }),
          ),
        ]
      : []),
  ];
}
