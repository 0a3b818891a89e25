// All files that a host should have, except its leaf certificates, which only a step can issue.
import { createHostFile, findManifest, STATIC_PODS, type HostFile } from "../config/node.ts";
import {
  getKubeconfigPath,
  getManifestPath,
  getPkiPath,
  KUBELET_CONFIG,
  KUBELET_FLAGS,
  LOAD_BALANCER_PORT,
  STATE_DIR,
} from "../config/paths.ts";
import type { HostState } from "../host/host-state.ts";
import { formatOpensslSans } from "../pki/certificates.ts";
import { CERTIFICATE_AUTHORITIES, renderKeyFiles } from "../pki/cluster-keys.ts";
import { renderKubeletKubeconfig } from "../pki/kubeconfig.ts";
import { getKeyPath } from "../pki/leaf-certificates.ts";
import { getHealthUrl, type Pod } from "../render/static-pod.ts";
import type { ReconcileOptions, ReconcileStep } from "../state/steps.ts";
import { formatHostPort, formatPeerUrl } from "../util/network.ts";
import { parseYaml, toYaml } from "../util/yaml.ts";
import { findPodFlag, parseManifest } from "./manifests.ts";

/** A reconcile step before its `runCount` is known. */
export type DesiredStep = Omit<ReconcileStep, "runOptions"> & { runOptions: ReconcileOptions };
type StepFiles = Pick<ReconcileStep, "spec" | "files" | "secrets">;

export const HEALTH_FILE = `${STATE_DIR}/health`;
export const ETCD_MANIFEST = getManifestPath("etcd");
export const KUBELET_KUBECONFIG = getKubeconfigPath("kubelet");

/** By component: the URL at which the host's scripts check its health. */
export function getHealthUrls(files: HostFile[]): Map<string, string> {
  const kubeletConfig = files.find(({ path }) => path === KUBELET_CONFIG)?.content ?? "";
  const kubeletFlags = files.find(({ path }) => path === KUBELET_FLAGS)?.content ?? "";
  const findFlag = (name: string): string | undefined =>
    new RegExp(`.*--${name}=([^\\s"\\\\]+)`).exec(kubeletFlags)?.[1];
  const settings = parseYaml<{ healthzPort?: number; healthzBindAddress?: string }>(kubeletConfig);
  const healthzPort = Number(findFlag("healthz-port") ?? settings?.healthzPort ?? 10248);
  const healthzBindAddress = findFlag("healthz-bind-address") ?? settings?.healthzBindAddress ?? "127.0.0.1";
  const urls = new Map<string, string>();
  if (healthzPort !== 0) urls.set("kubelet", `http://${formatHostPort(healthzBindAddress, healthzPort)}/healthz`);
  for (const name of STATIC_PODS) {
    const manifest = findManifest(files, name);
    if (!manifest) continue;
    // A request through the load balancer would report the health of the API servers, so only its port is checked.
    const url =
      name === "haproxy"
        ? `tcp://127.0.0.1:${LOAD_BALANCER_PORT}`
        : getHealthUrl(parseManifest(manifest.content) as Pod);
    if (url) urls.set(name, url);
  }
  return urls;
}

const renderHealthFile = (files: HostFile[]): HostFile =>
  createHostFile(HEALTH_FILE, [...getHealthUrls(files)].map(([name, url]) => `${name} ${url}\n`).join(""));

/** The input of the host's renewal timer. */
function renderCertificateList({ spec }: StepFiles): HostFile {
  const lines = spec.certificateSpecs.map(({ path, issuer, usages, restartTargets, subjectAltNames = [] }) =>
    [
      path,
      getPkiPath(CERTIFICATE_AUTHORITIES[issuer].file),
      usages.map((usage) => `${usage}Auth`).join(),
      restartTargets.join() || "-",
      formatOpensslSans(subjectAltNames),
    ].join(" "),
  );
  return createHostFile(`${STATE_DIR}/leaves`, `${lines.join("\n")}\n`);
}

/** etcd's manifest is as it was rendered: `setEtcdBootstrapFlags` completes it. */
export function listDesiredFiles(step: StepFiles): HostFile[] {
  const { spec, files, secrets } = step;
  const renderKubeletConf = (): string =>
    renderKubeletKubeconfig(spec.certificatePolicy.clusterName, spec.kubeletServer!, spec.name);
  return [
    ...files,
    ...renderKeyFiles(secrets.acceptedKeys, spec.role),
    renderHealthFile(files),
    ...(spec.role === "worker" ? [] : [renderCertificateList(step)]),
    ...(spec.role === "etcd" ? [] : [createHostFile(KUBELET_KUBECONFIG, renderKubeletConf(), ["kubelet"])]),
  ];
}

/** The paths of the leaf certificates, their keys, and the kubeconfigs that embed both. */
export const listCertificatePaths = ({ spec }: Pick<ReconcileStep, "spec">): string[] => [
  ...new Set(spec.certificateSpecs.flatMap((certificate) => [certificate.path, getKeyPath(certificate)])),
];

/** How an etcd member starts if it has no data. */
export interface EtcdBootstrapFlags {
  initialCluster: string;
  state: "new" | "existing";
}

export const formatMemberEntry = ({ name, address }: { name: string; address: string }): string =>
  `${name}=${formatPeerUrl(address)}`;

export const parseEtcdPod = (files: HostFile[]): Pod =>
  structuredClone(parseManifest(files.find(({ path }) => path === ETCD_MANIFEST)!.content) as Pod);

export function setEtcdBootstrapFlags(files: HostFile[], { initialCluster, state }: EtcdBootstrapFlags): HostFile[] {
  const pod = parseEtcdPod(files);
  const flags = [`--initial-cluster=${initialCluster}`, `--initial-cluster-state=${state}`];
  const container = pod.spec.containers[0]!;
  container.command = container.command!.flatMap((arg) => (arg.startsWith("--initial-cluster=") ? flags : [arg]));
  return files.map((file) => (file.path === ETCD_MANIFEST ? { ...file, content: toYaml(pod) } : file));
}

/**
 * Sets the bootstrap flags of a member that has data. Such a member ignores them, so the host's flags are kept until
 * `willRestartEtcd` says that it restarts anyway. The flags that initialize a single-member cluster are never kept:
 * with those, the loss of the data directory would start a second cluster.
 */
export function setRunningMemberFlags(
  files: HostFile[],
  member: { name: string; address: string },
  hostState: Pick<HostState, "files">,
  willRestartEtcd: (files: HostFile[]) => boolean,
): HostFile[] {
  const initialCluster = findPodFlag(hostState, "etcd", "initial-cluster");
  const state = findPodFlag(hostState, "etcd", "initial-cluster-state") === "existing" ? "existing" : "new";
  if (initialCluster && (state === "existing" || initialCluster.includes(","))) {
    const withHostFlags = setEtcdBootstrapFlags(files, { initialCluster, state });
    if (!willRestartEtcd(withHostFlags)) return withHostFlags;
  }
  return setEtcdBootstrapFlags(files, { initialCluster: formatMemberEntry(member), state: "existing" });
}
