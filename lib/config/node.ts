import { normalizeHost } from "../util/network.ts";
import { KUBERNETES_DIR } from "./paths.ts";
import type { ControlPlaneSettings, HostSettings, WorkerSettings } from "./types/index.ts";

export type Role = "control-plane" | "worker" | "etcd";

type AnyNodeSettings = ControlPlaneSettings & WorkerSettings;

/** The settings of other roles are typed as undefined, so that code can read them without narrowing by `role`. */
type RoleConfig<R extends Role, Settings> = Settings & { name: string; role: R } & {
  [K in Exclude<keyof AnyNodeSettings, keyof Settings>]?: undefined;
};

export type ControlPlaneConfig = RoleConfig<"control-plane", ControlPlaneSettings>;
export type WorkerConfig = RoleConfig<"worker", WorkerSettings>;
export type EtcdMemberConfig = RoleConfig<"etcd", HostSettings>;

/** A declared node, with its name and addresses in canonical form. */
export type NodeConfig = ControlPlaneConfig | WorkerConfig | EtcdMemberConfig;

/** `settings` must have passed the schema of `role`, which rejects the settings of other roles. */
export function toNodeConfig(role: Role, key: string, settings: AnyNodeSettings): NodeConfig {
  const node = { ...settings, role, name: (settings.name ?? key).toLowerCase() };
  for (const field of ["address", "secondaryAddress", "advertiseAddress"] as const)
    if (node[field]) node[field] = normalizeHost(node[field]);
  return node as NodeConfig;
}

/** The host facts that rendering depends on. They are stored in state for previews that do not reach the host. */
export interface HostProperties {
  criSocket: string;
  cgroupDriver: "systemd" | "cgroupfs";
  /** Whether the library installs and upgrades the runtime. */
  isRuntimeManaged: boolean;
  /** The file with the real name servers, where `/etc/resolv.conf` names a local stub. */
  resolvConf?: string;
  /** The optional directories of CA certificates that exist. */
  caDirectories: string[];
  /** The network interface that holds the node's address. */
  interface?: string;
  /** An immutable image, such as Flatcar or Fedora CoreOS. */
  isUsrReadOnly?: boolean;
  /** Where binaries are linked, if `/usr/local/bin` is read-only. */
  binDirectory?: string;
  /** SELinux is enforcing, and the runtime labels containers. */
  areContainersConfined?: boolean;
}

export const CONTAINERD_SOCKET = "unix:///run/containerd/containerd.sock";

/** Directories that static pods mount if the host has them. */
export const OPTIONAL_CA_DIRS = [
  "/etc/ca-certificates",
  "/etc/pki/ca-trust",
  "/etc/pki/tls/certs",
  "/usr/local/share/ca-certificates",
  "/usr/share/ca-certificates",
];

/** The properties that a preview assumes for a host whose facts were never gathered. */
export const DEFAULT_HOST_PROPERTIES: HostProperties = {
  criSocket: CONTAINERD_SOCKET,
  cgroupDriver: "systemd",
  isRuntimeManaged: false,
  caDirectories: [],
};

export const COMPONENTS = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"] as const;

/** The static pods, in the order in which they stop. */
export const STATIC_PODS = ["kube-vip", ...COMPONENTS, "etcd", "haproxy"] as const;
export type StaticPod = (typeof STATIC_PODS)[number];

/** What to restart when a file changes. `balancer` reloads HAProxy, `services` are the library's own units, and
 * `host` applies the host configuration. */
export type RestartTarget = StaticPod | "kubelet" | "containerd" | "balancer" | "services" | "host";

/** A file that the library keeps on a host. With the mode `link`, it is a symbolic link to `content`. */
export interface HostFile {
  path: string;
  content: string;
  mode: string;
  restartTargets: RestartTarget[];
  isSecret?: boolean;
}

export const createHostFile = (
  path: string,
  content: string,
  restartTargets: RestartTarget[] = [],
  mode = "600",
): HostFile => ({
  path,
  content,
  mode,
  restartTargets,
});

export const createSecretFile = (path: string, content: string, restartTargets: RestartTarget[] = []): HostFile => ({
  ...createHostFile(path, content, restartTargets),
  isSecret: true,
});

/** The file that defines one of the library's pods, in whichever directory it is kept. */
export const findManifest = (files: HostFile[], pod: StaticPod): HostFile | undefined =>
  files.find(
    ({ path, restartTargets }) =>
      path.startsWith(KUBERNETES_DIR) && path.endsWith(`/${pod}.yaml`) && restartTargets.includes(pod),
  );
