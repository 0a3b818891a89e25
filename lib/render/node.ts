// Every managed file of a host, except keys and certificates.
import { getKubeletVersion, usesLocalLoadBalancer, type ClusterConfig } from "../config/defaults.ts";
import { getApiEndpoint } from "../config/endpoints.ts";
import {
  createHostFile,
  type HostFile,
  type HostProperties,
  type NodeConfig,
  type RestartTarget,
  type StaticPod,
} from "../config/node.ts";
import { LOAD_BALANCER_CONFIG, KUBELET_CONFIG, KUBELET_FLAGS, getManifestPath, PROXY_ENV } from "../config/paths.ts";
import { toYaml } from "../util/yaml.ts";
import { renderAdditionFiles } from "./additions.ts";
import { renderLoadBalancerConfig, renderLoadBalancerPod } from "./load-balancer.ts";
import {
  renderApiServerPod,
  renderControllerManagerPod,
  renderSchedulerPod,
  type PodContext,
} from "./control-plane.ts";
import { applyCustomizations } from "./customize.ts";
import { renderEtcdPod } from "./etcd.ts";
import { renderHostConfigurationFiles } from "./host-configuration.ts";
import { renderProxyEnvs } from "./http-proxy.ts";
import { renderKubeletFiles } from "./kubelet.ts";
import { computeDigest } from "../util/hash.ts";
import { renderRegistryCredentials } from "./registry-credentials.ts";
import { renderRegistryFiles, renderRuntimeFiles } from "./runtime.ts";
import { renderServiceFiles } from "./services.ts";
import type { Pod } from "./static-pod.ts";
import { renderEnvironmentFile } from "./systemd.ts";
import { renderVirtualIpPod } from "./virtual-ip.ts";

/** The parts of the cluster that one node's files depend on. Workers are not among them, so adding one restarts nothing. */
export interface ClusterTopology {
  /** The control planes, or the members of a dedicated etcd. */
  controlPlaneNodes: NodeConfig[];
  /** The controller manager's signing certificate, while `ca.crt` holds more than one. */
  signerCert?: string;
}

function renderStaticPods(context: PodContext, { signerCert }: ClusterTopology): Map<StaticPod, Pod> {
  const { config, node, hostProperties } = context;
  const pods = new Map<StaticPod, Pod>();
  if (node.role !== "worker" && !config.etcd?.external) pods.set("etcd", renderEtcdPod(config, node));
  if (node.role === "control-plane") {
    pods.set("kube-apiserver", renderApiServerPod(context));
    pods.set("kube-controller-manager", renderControllerManagerPod(context, signerCert));
    pods.set("kube-scheduler", renderSchedulerPod(context));
    if (config.vip) pods.set("kube-vip", renderVirtualIpPod(context, config.vip));
  }
  if (node.role !== "etcd" && usesLocalLoadBalancer(config)) pods.set("haproxy", renderLoadBalancerPod(config));
  for (const [name, pod] of pods) {
    // container_t may not read the host's certificates or write etcd's data.
    if (hostProperties.areContainersConfined)
      pod.spec.securityContext = { ...(pod.spec.securityContext as object), seLinuxOptions: { type: "spc_t" } };
    const target = name === "haproxy" || name === "kube-vip" ? undefined : name;
    pods.set(name, applyCustomizations(config, pod, { target, node: node.name }) as Pod);
  }
  // With an explicit UID, the load balancer's pod keeps running through a kubelet upgrade.
  const loadBalancerPod = pods.get("haproxy");
  if (loadBalancerPod) Object.assign(loadBalancerPod.metadata!, { uid: computeDigest([node.name, loadBalancerPod]) });
  return pods;
}

/** The directories that every pod mounts. A user's file there is read only by a pod that names it. */
const SHARED_MOUNT_PATTERN = /^\/etc\/kubernetes\/pki(\/etcd)?$/;

function renderUserFiles(
  config: ClusterConfig,
  node: NodeConfig,
  pods: Map<StaticPod, Pod>,
  kubeletFiles: HostFile[],
): HostFile[] {
  const kubeletConfigFiles = kubeletFiles.filter((file) => [KUBELET_CONFIG, KUBELET_FLAGS].includes(file.path));
  const files = new Map([...(config.files ?? []), ...(node.files ?? [])].map((file) => [file.path, file]));
  return [...files.values()].map(({ path, content, mode = "600" }) => {
    const isReadByPod = ({ spec }: Pod): boolean =>
      JSON.stringify(spec.containers).includes(JSON.stringify(path).slice(1, -1)) ||
      (spec.volumes ?? []).some(
        ({ hostPath }) =>
          hostPath && !SHARED_MOUNT_PATTERN.test(hostPath.path) && `${path}/`.startsWith(`${hostPath.path}/`),
      );
    const restartTargets: RestartTarget[] = [...pods].filter(([, pod]) => isReadByPod(pod)).map(([name]) => name);
    if (kubeletConfigFiles.some((file) => file.content.includes(path))) restartTargets.push("kubelet");
    if (path.startsWith("/etc/containerd/conf.d/")) restartTargets.push("containerd");
    return createHostFile(path, content, restartTargets, mode.replace(/^0(?=...)/, ""));
  });
}

/** The files that a joining host needs before it pulls images. */
export function renderImagePullFiles(
  config: ClusterConfig,
  node: NodeConfig,
  hostProperties: HostProperties,
  controlPlaneNodes: NodeConfig[],
): HostFile[] {
  const proxyEnvs = renderProxyEnvs(config, [...controlPlaneNodes.map(getApiEndpoint), { host: node.address }]);
  return [
    ...(hostProperties.isRuntimeManaged
      ? renderRuntimeFiles(config, getKubeletVersion(config, node), hostProperties.binDirectory)
      : []),
    ...renderRegistryFiles(config),
    ...renderRegistryCredentials(config, hostProperties),
    ...renderHostConfigurationFiles(node),
    ...(proxyEnvs.length > 0
      ? [
          createHostFile(
            PROXY_ENV,
            renderEnvironmentFile(proxyEnvs),
            hostProperties.isRuntimeManaged ? ["kubelet", "containerd"] : ["kubelet"],
          ),
        ]
      : []),
  ];
}

export function renderNodeFiles(
  config: ClusterConfig,
  node: NodeConfig,
  hostProperties: HostProperties,
  topology: ClusterTopology,
): HostFile[] {
  const apiEndpoints = topology.controlPlaneNodes.map(getApiEndpoint);
  const pods = renderStaticPods({ config, node, hostProperties, apiEndpoints }, topology);
  const kubeletFiles = renderKubeletFiles(config, node, hostProperties);
  return [
    ...[...pods].map(([name, pod]) => createHostFile(getManifestPath(name), toYaml(pod), [name])),
    ...(pods.has("haproxy")
      ? [createHostFile(LOAD_BALANCER_CONFIG, renderLoadBalancerConfig(apiEndpoints), ["balancer"], "644")]
      : []),
    ...kubeletFiles,
    ...renderImagePullFiles(config, node, hostProperties, topology.controlPlaneNodes),
    ...(node.role === "control-plane" ? renderAdditionFiles(config, node.name) : []),
    ...(node.role === "worker"
      ? []
      : renderServiceFiles(
          config,
          node,
          topology.controlPlaneNodes.map(({ name }) => name),
        )),
    ...renderUserFiles(config, node, pods, kubeletFiles),
  ];
}
