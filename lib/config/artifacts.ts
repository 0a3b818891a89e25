import type { ClusterConfig } from "./defaults.ts";
import { listProxyExemptions } from "./http-proxy.ts";
import { BINARIES_DIR } from "./paths.ts";
import { getMinorVersion, getRelease } from "./versions.ts";
import type { DownloadSettings, MirrorLogin } from "./types/index.ts";

export const getEtcdImageTag = (config: ClusterConfig): string =>
  config.etcd?.local?.imageTag ?? getRelease(config.kubernetesVersion).etcd;

/** Returns the reference of every image. */
export function getImages(
  config: ClusterConfig,
): Record<keyof NonNullable<ClusterConfig["images"]> | "etcd" | "dns" | "metricsServer", string> {
  const { imageRepository: repository, kubernetesVersion: version, dns } = config;
  const getCoreImage = (name: string): string => `${repository}/${name}:v${version.replace("+", "_")}`;
  const dnsRepository =
    dns?.imageRepository ?? (repository === "registry.k8s.io" ? `${repository}/coredns` : repository);
  return {
    apiServer: getCoreImage("kube-apiserver"),
    controllerManager: getCoreImage("kube-controller-manager"),
    scheduler: getCoreImage("kube-scheduler"),
    proxy: getCoreImage("kube-proxy"),
    pause: `${repository}/pause:${getRelease(version).pause}`,
    etcd: `${config.etcd?.local?.imageRepository ?? repository}/etcd:${getEtcdImageTag(config)}`,
    dns: `${dnsRepository}/coredns:${dns?.imageTag ?? getRelease(version).coredns}`,
    haproxy: "docker.io/library/haproxy:3.2.21-alpine",
    kubeRouter: "docker.io/cloudnativelabs/kube-router:v2.12.1",
    kubeVip: "ghcr.io/kube-vip/kube-vip:v1.3.1",
    metricsServer: `${repository}${repository === "registry.k8s.io" ? "/metrics-server" : ""}/metrics-server:${getMinorVersion(version) < 34 ? "v0.8.1" : "v0.9.1"}`,
    ...config.images,
  };
}

/** The placeholder for the host's architecture in a download's URLs. */
export const ARCH = "{arch}";

export interface Download {
  url: string;
  checksumUrl: string;
  /** The directory that an archive is extracted into. A single binary is saved there under the name `binary`. */
  directory: string;
  binary?: string;
  /** Whether `url` is on the user's mirror. Credentials are sent only to the mirror. */
  isMirrored: boolean;
}

type Site = Exclude<keyof DownloadSettings, "username" | "password" | "ca">;
const getGitHubReleasesUrl = (repository: string): string => `https://github.com/${repository}/releases/download`;
const SITES: Record<Site, string> = {
  kubernetes: "https://dl.k8s.io/release",
  containerd: getGitHubReleasesUrl("containerd/containerd"),
  runc: getGitHubReleasesUrl("opencontainers/runc"),
  cniPlugins: getGitHubReleasesUrl("containernetworking/plugins"),
  crictl: getGitHubReleasesUrl("kubernetes-sigs/cri-tools"),
};

export type Binary = "kubelet" | "kubectl" | Exclude<Site, "kubernetes">;

/** Returns every download for a node whose kubelet has `version`. */
export function getDownloads(config: ClusterConfig, version = config.kubernetesVersion): Record<Binary, Download> {
  const { containerd, runc, cniPlugins } = config.runtime;
  const crictl = `1.${getMinorVersion(version)}.0`;
  const createDownload = (site: Site, name: string, release: string, file: string, checksumFile: string): Download => {
    const baseUrl = `${(config.downloads?.[site] ?? SITES[site]).replace(/\/+$/, "")}/v${release}`;
    return {
      url: `${baseUrl}/${file}`,
      checksumUrl: `${baseUrl}/${checksumFile.replace("*", file)}`,
      directory: `${BINARIES_DIR}/${name}-${release}`,
      ...(!file.endsWith("gz") && { binary: name }),
      isMirrored: config.downloads?.[site] !== undefined,
    };
  };
  const createKubernetesDownload = (name: string): Download =>
    createDownload("kubernetes", name, version, `bin/linux/${ARCH}/${name}`, "*.sha256");
  return {
    kubelet: createKubernetesDownload("kubelet"),
    kubectl: createKubernetesDownload("kubectl"),
    containerd: createDownload(
      "containerd",
      "containerd",
      containerd,
      `containerd-static-${containerd}-linux-${ARCH}.tar.gz`,
      "*.sha256sum",
    ),
    runc: createDownload("runc", "runc", runc, `runc.${ARCH}`, "runc.sha256sum"),
    cniPlugins: createDownload(
      "cniPlugins",
      "cni-plugins",
      cniPlugins,
      `cni-plugins-linux-${ARCH}-v${cniPlugins}.tgz`,
      "*.sha256",
    ),
    crictl: createDownload("crictl", "crictl", crictl, `crictl-v${crictl}-linux-${ARCH}.tar.gz`, "*.sha256"),
  };
}

/** The binaries for a host with no container runtime, in addition to the kubelet and the CNI plugins. */
export const RUNTIME_BINARIES = ["kubectl", "containerd", "runc", "crictl"] as const satisfies Binary[];

/** Returns the mirror credentials and the HTTP proxy that a host downloads binaries with. */
export function getDownloadAccess(config: ClusterConfig): {
  mirror: MirrorLogin;
  proxy: { url: string; except: string } | undefined;
} {
  const { username, password, ca } = config.downloads ?? {};
  const url = config.httpProxy?.https ?? config.httpProxy?.http;
  return {
    mirror: { username, password, ca },
    proxy: url ? { url, except: listProxyExemptions(config, []).join(",") } : undefined,
  };
}
