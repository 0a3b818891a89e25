// The API server's, controller manager's and scheduler's pods, as kubeadm writes them.
import { posix } from "node:path";
import { findArgValue, mergeArgs } from "../config/args.ts";
import { getImages } from "../config/artifacts.ts";
import type { ClusterConfig } from "../config/defaults.ts";
import { getApiEndpoint, type Endpoint } from "../config/endpoints.ts";
import type { HostProperties, NodeConfig } from "../config/node.ts";
import { formatHostPort } from "../util/network.ts";
import { getKubeconfigPath, getPkiPath, PKI_DIR } from "../config/paths.ts";
import { hasFeature } from "../config/versions.ts";
import type { Arg, ExtraVolume } from "../config/types/index.ts";
import {
  getApiServerSettings,
  getControllerManagerSettings,
  getExternalEtcdPaths,
  getSchedulerSettings,
} from "./additions.ts";
import { getLoopbackAddress } from "./etcd.ts";
import { renderApiServerProxyEnvs, renderProxyEnvs } from "./http-proxy.ts";
import { findVolumePluginDirectory } from "./kubelet.ts";
import { renderProbes } from "./probes.ts";
import { createDirectoryVolume, renderStaticPod, type Pod } from "./static-pod.ts";

export interface PodContext {
  config: ClusterConfig;
  node: NodeConfig;
  hostProperties: HostProperties;
  /** The endpoints of all control planes. */
  apiEndpoints: Endpoint[];
}

const listCertificateVolumes = ({ caDirectories }: HostProperties): ExtraVolume[] => [
  createDirectoryVolume("k8s-certs", PKI_DIR),
  createDirectoryVolume("ca-certs", "/etc/ssl/certs"),
  ...caDirectories.map((path) => createDirectoryVolume(path.slice(1).replaceAll("/", "-"), path)),
];

const createKubeconfigVolume = (name: string): ExtraVolume => ({
  ...createDirectoryVolume("kubeconfig", getKubeconfigPath(name)),
  pathType: "FileOrCreate",
});

const renderKubeconfigFlags = (name: string): Record<string, string> => ({
  "authentication-kubeconfig": getKubeconfigPath(name),
  "authorization-kubeconfig": getKubeconfigPath(name),
  kubeconfig: getKubeconfigPath(name),
  "bind-address": "127.0.0.1",
  "leader-elect": "true",
});

const getListenEndpoint = (args: Arg[], defaultPort: number): { host: string; port: number } => ({
  host: findArgValue(args, "bind-address")!,
  port: Number(findArgValue(args, "secure-port") ?? defaultPort),
});

function renderEtcdFlags({ config, node }: PodContext): Record<string, string | undefined> {
  const { external, local } = config.etcd ?? {};
  if (external) {
    const { caFile, certFile, keyFile } = getExternalEtcdPaths(external);
    return {
      "etcd-servers": external.endpoints.join(","),
      "etcd-cafile": caFile,
      "etcd-certfile": certFile,
      "etcd-keyfile": keyFile,
    };
  }
  return {
    "etcd-servers":
      findArgValue(local?.extraArgs, "advertise-client-urls") ??
      `https://${formatHostPort(getLoopbackAddress(node), 2379)}`,
    "etcd-cafile": getPkiPath("etcd/ca.crt"),
    "etcd-certfile": getPkiPath("apiserver-etcd-client.crt"),
    "etcd-keyfile": getPkiPath("apiserver-etcd-client.key"),
  };
}

/** Mounts for an external etcd's client files, unless `mountedVolumes` contain them. */
function listEtcdVolumes(config: ClusterConfig, mountedVolumes: ExtraVolume[]): ExtraVolume[] {
  const paths = Object.values(config.etcd?.external ? getExternalEtcdPaths(config.etcd.external) : {});
  const directories = [...new Set(paths.flatMap((path) => (path ? [posix.dirname(path)] : [])))].sort();
  const isWithin = (directory: string, parent: string): boolean => `${directory}/`.startsWith(`${parent}/`);
  return directories
    .filter(
      (directory) =>
        !mountedVolumes.some(({ hostPath }) => isWithin(directory, hostPath)) &&
        !directories.some((other) => other !== directory && isWithin(directory, other)),
    )
    .map((directory, index) => createDirectoryVolume(`etcd-certs-${index}`, directory));
}

export function renderApiServerPod(context: PodContext): Pod {
  const { config, node, hostProperties } = context;
  const extra = getApiServerSettings(config);
  const { host, port } = getApiEndpoint(node);
  const defaults = {
    "advertise-address": host,
    "allow-privileged": "true",
    "authorization-mode": findArgValue(extra.extraArgs, "authorization-config") ? undefined : "Node,RBAC",
    "client-ca-file": getPkiPath("ca.crt"),
    "enable-admission-plugins": "NodeRestriction",
    "enable-bootstrap-token-auth": "true",
    "kubelet-client-certificate": getPkiPath("apiserver-kubelet-client.crt"),
    "kubelet-client-key": getPkiPath("apiserver-kubelet-client.key"),
    "kubelet-preferred-address-types": "InternalIP,ExternalIP,Hostname",
    "proxy-client-cert-file": getPkiPath("front-proxy-client.crt"),
    "proxy-client-key-file": getPkiPath("front-proxy-client.key"),
    "requestheader-allowed-names": "front-proxy-client",
    "requestheader-client-ca-file": getPkiPath("front-proxy-ca.crt"),
    "requestheader-extra-headers-prefix": "X-Remote-Extra-",
    "requestheader-group-headers": "X-Remote-Group",
    "requestheader-username-headers": "X-Remote-User",
    "secure-port": String(port),
    "service-account-issuer": `https://kubernetes.default.svc.${config.networking.dnsDomain}`,
    "service-account-key-file": getPkiPath("sa.pub"),
    "service-account-signing-key-file": getPkiPath("sa.key"),
    "service-cluster-ip-range": config.networking.serviceSubnet.replaceAll(" ", ""),
    "tls-cert-file": getPkiPath("apiserver.crt"),
    "tls-private-key-file": getPkiPath("apiserver.key"),
    ...renderEtcdFlags(context),
  };
  const volumes = listCertificateVolumes(hostProperties);
  return renderStaticPod(config, {
    name: "kube-apiserver",
    image: getImages(config).apiServer,
    args: mergeArgs(defaults, extra.extraArgs),
    volumes: [...volumes, ...listEtcdVolumes(config, volumes)],
    envs: renderApiServerProxyEnvs(config),
    extra,
    annotations: { "kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint": formatHostPort(host, port) },
    container: {
      resources: { requests: { cpu: "250m" } },
      ...renderProbes(config, { host, port, liveness: "/livez", readiness: "/readyz" }),
    },
  });
}

/** `signerCert` is the file with the one CA certificate that signs. */
export function renderControllerManagerPod(
  { config, hostProperties, apiEndpoints }: PodContext,
  signerCert = getPkiPath("ca.crt"),
): Pod {
  const extra = getControllerManagerSettings(config);
  const defaults = {
    ...renderKubeconfigFlags("controller-manager"),
    "allocate-node-cidrs": "true",
    "client-ca-file": getPkiPath("ca.crt"),
    "cluster-cidr": config.networking.podSubnet.replaceAll(" ", ""),
    "cluster-name": config.clusterName,
    "cluster-signing-cert-file": signerCert,
    "cluster-signing-key-file": getPkiPath("ca.key"),
    controllers: "*,bootstrapsigner,tokencleaner",
    "flex-volume-plugin-dir": findVolumePluginDirectory(hostProperties),
    "requestheader-client-ca-file": getPkiPath("front-proxy-ca.crt"),
    "root-ca-file": getPkiPath("ca.crt"),
    "service-account-private-key-file": getPkiPath("sa.key"),
    "service-cluster-ip-range": config.networking.serviceSubnet.replaceAll(" ", ""),
    "use-service-account-credentials": "true",
  };
  const args = mergeArgs(defaults, extra.extraArgs);
  const flexVolumeDirectory =
    findArgValue(args, "flex-volume-plugin-dir") ?? "/usr/libexec/kubernetes/kubelet-plugins/volume/exec";
  return renderStaticPod(config, {
    name: "kube-controller-manager",
    image: getImages(config).controllerManager,
    args,
    volumes: [
      ...listCertificateVolumes(hostProperties),
      createKubeconfigVolume("controller-manager"),
      ...(hasFeature(config.kubernetesVersion, "noFlexVolumeMount")
        ? []
        : [createDirectoryVolume("flexvolume-dir", flexVolumeDirectory, false)]),
    ],
    envs: renderProxyEnvs(config, apiEndpoints),
    extra,
    container: {
      resources: { requests: { cpu: "200m" } },
      ...renderProbes(config, { ...getListenEndpoint(args, 10257), liveness: "/healthz" }),
    },
  });
}

export function renderSchedulerPod({ config, apiEndpoints }: PodContext): Pod {
  const extra = getSchedulerSettings(config);
  const args = mergeArgs(renderKubeconfigFlags("scheduler"), extra.extraArgs);
  const paths = hasFeature(config.kubernetesVersion, "schedulerReadyz")
    ? { liveness: "/livez", readiness: "/readyz" }
    : { liveness: "/healthz" };
  return renderStaticPod(config, {
    name: "kube-scheduler",
    image: getImages(config).scheduler,
    args,
    volumes: [createKubeconfigVolume("scheduler")],
    envs: renderProxyEnvs(config, apiEndpoints),
    extra,
    container: {
      resources: { requests: { cpu: "100m" } },
      ...renderProbes(config, { ...getListenEndpoint(args, 10259), ...paths }),
    },
  });
}
