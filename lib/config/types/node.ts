import type { SshSettings } from "./access.ts";
import type { ExtraArgs, FileSettings } from "./components.ts";
import type { HostConfigurationSettings } from "./host-configuration.ts";
import type { KubeletConfiguration } from "./kubelet.ts";
import type { MaintenanceSettings } from "./rollout.ts";

export interface Taint {
  /** What pods tolerate it by. */
  key: string;
  /** A value that a toleration may also have to match. */
  value?: string;
  /** What happens to pods that do not tolerate it. */
  effect: "NoSchedule" | "PreferNoSchedule" | "NoExecute";
}

/** One machine. */
export interface HostSettings extends HostConfigurationSettings {
  /** The IP address that the other nodes reach it on. A new one replaces the node. */
  address: string;
  /** The node's name, in lower case. Defaults to its key. */
  name?: string;
  /** Anything that changes when the machine is rebuilt, such as a cloud ID. A new one replaces the node. */
  instanceId?: string;
  /** Overrides the cluster's `ssh`, field by field. */
  ssh?: SshSettings;
  /** The runtime's socket. By default it is found on the host. */
  criSocket?: string;
  /** Files in addition to the cluster's. */
  files?: FileSettings[];
  /** Skips the host, such as during a repair: it is neither read nor changed. @default false */
  paused?: boolean;
  /** A command or reboot to run once. It replaces the pool's and the cluster's `maintenance`. */
  maintenance?: MaintenanceSettings;
}

/** What control planes and workers share. */
export interface NodeSettings extends HostSettings {
  /** In a dual-stack cluster, the node's address of the other family. */
  secondaryAddress?: string;
  /** Labels, set through the API. Those that others set are kept. */
  labels?: Record<string, string>;
  /** Taints. On a control plane they replace the default taint, and `[]` opens it to pods and load balancers. */
  taints?: Taint[];
  /** Flags for the kubelet. */
  kubeletExtraArgs?: ExtraArgs;
  /** Merged over the cluster's `kubelet`. */
  kubelet?: KubeletConfiguration;
  /**
   * On a worker, the kubelet's version: of the cluster's minor, or up to three minors older. On a control plane, another
   * patch release of the cluster's minor, for its kubelet and static pods.
   */
  kubernetesVersion?: string;
  /** Evicts the node's pods, and keeps it cordoned until this is removed. @default false */
  drained?: boolean;
}

export interface ControlPlaneSettings extends NodeSettings {
  /** The address that the API server advertises. Defaults to `address`. */
  advertiseAddress?: string;
  /** The API server's port. @default 6443 */
  bindPort?: number;
}

export interface WorkerSettings extends NodeSettings {
  /** A key of the cluster's `pools`, whose settings the worker inherits. @default "default" */
  pool?: string;
}
