import type { BackupSettings, RestoreSettings } from "./backup.ts";
import type { DownloadSettings, HttpProxySettings, RegistrySettings, RuntimeSettings, SshSettings } from "./access.ts";
import type { AddonSettings } from "./addons.ts";
import type {
  ApiServerSettings,
  ComponentSettings,
  DnsSettings,
  Duration,
  EtcdSettings,
  FileSettings,
  LocalEtcdSettings,
  Patch,
  SchedulerSettings,
} from "./components.ts";
import type { HostConfigurationSettings } from "./host-configuration.ts";
import type { KubeProxyConfiguration } from "./kube-proxy.ts";
import type { KubeletConfiguration } from "./kubelet.ts";
import type { ControlPlaneSettings, HostSettings, WorkerSettings } from "./node.ts";
import type { RotateSettings, TimeoutSettings, TokenSettings, UserSettings } from "./operations.ts";
import type { PoolSettings } from "./pool.ts";
import type { RolloutSettings } from "./rollout.ts";

export type KeyAlgorithm = "RSA-2048" | "RSA-3072" | "RSA-4096" | "ECDSA-P256" | "ECDSA-P384";

/** A rendered object, as `transform` sees it. */
export interface KubernetesObject {
  apiVersion: string;
  kind: string;
  metadata?: {
    name?: string;
    namespace?: string;
    labels?: Record<string, string>;
    annotations?: Record<string, string>;
  };
  [field: string]: unknown;
}

/** Whole image references that replace the defaults. etcd's and CoreDNS's are set under `etcd` and `dns`. */
export interface ImageOverrides {
  /** The API server's. */
  apiServer?: string;
  /** The controller manager's. */
  controllerManager?: string;
  /** The scheduler's. */
  scheduler?: string;
  /** kube-proxy's. */
  proxy?: string;
  /** Used where the library installs the runtime. Any other runtime picks its own. */
  pause?: string;
  /** The node-local balancer's. */
  haproxy?: string;
  /** The default pod network's. */
  kubeRouter?: string;
  /** The virtual IP's. */
  kubeVip?: string;
  /** metrics-server's. */
  metricsServer?: string;
}

export interface NetworkingSettings {
  /** One CIDR, or one of each family with a comma between. @default "10.244.0.0/16" */
  podSubnet?: string;
  /** One CIDR, or one of each family. Cannot change once the cluster exists. @default "10.96.0.0/12" */
  serviceSubnet?: string;
  /** Cannot change once the cluster exists. @default "cluster.local" */
  dnsDomain?: string;
  /**
   * How kube-router encapsulates pod traffic between nodes: not at all, in IP protocol 4, or in UDP to port 5555. With
   * `"auto"`, a new cluster gets the first mode that carries pod traffic, and an existing cluster keeps its mode.
   * @default "auto"
   */
  overlay?: "auto" | "none" | "ipip" | "fou";
}

/** What a `Cluster` and an `EtcdCluster` share. */
export interface CommonSettings extends HostConfigurationSettings {
  /** The version, such as `"1.37.3"`. Raise it one minor at a time to upgrade. */
  kubernetesVersion: string;
  /** Accepts a minor newer than this release knows, and treats it as the newest known. @default false */
  allowUntestedVersion?: boolean;
  /** How to reach the hosts. */
  ssh?: SshSettings;
  /** Mirrors for the binaries that hosts download. */
  downloads?: DownloadSettings;
  /** Mirrors and credentials by registry name, such as `docker.io`, or `_default` for all. containerd only. */
  registries?: Record<string, RegistrySettings>;
  /** The HTTP proxy that hosts use. Nothing is taken from the environment that Pulumi runs in. */
  httpProxy?: HttpProxySettings;
  /** Runtime versions for hosts that have none. */
  runtime?: RuntimeSettings;
  /** Where the Kubernetes, etcd and CoreDNS images come from. @default "registry.k8s.io" */
  imageRepository?: string;
  /** Single images to take from elsewhere. */
  images?: ImageOverrides;
  /** For the pull before anything starts, and for each static pod. @default "IfNotPresent" */
  imagePullPolicy?: "Always" | "IfNotPresent" | "Never";
  /** Pulls one image at a time on each host. @default false */
  imagePullSerial?: boolean;
  /** The algorithm of new keys. The cluster's CAs and keys keep theirs until they are rotated. @default "RSA-2048" */
  encryptionAlgorithm?: KeyAlgorithm;
  /** The lifetime of leaf certificates. Each is renewed in its last third. @default "8760h" */
  certificateValidityPeriod?: Duration;
  /** The lifetime of new CAs. @default "87600h" */
  caCertificateValidityPeriod?: Duration;
  /** Rotates the cluster's CAs and keys. */
  rotate?: RotateSettings;
  /** etcd snapshots. */
  backup?: BackupSettings;
  /** Restores etcd from a backup, or from a surviving member. */
  restore?: RestoreSettings;
  /** Files for every host. */
  files?: FileSettings[];
  /** kubeadm patches, or a directory of them, named as kubeadm expects, on the machine that runs Pulumi. */
  patches?: Patch[] | { directory: string };
  /** Edits any rendered object after the patches. Change it in place or return another. `node` is absent for objects in the cluster. */
  transform?: (object: KubernetesObject, context: { node?: string }) => KubernetesObject | void;
  /** Preflight checks to report as warnings, by name, or `"all"`. */
  ignorePreflightErrors?: string[];
  /**
   * What preview does about hosts. `"auto"` reads them and reports the unreachable, `"required"` fails on an
   * unreachable one, and `"off"` previews from state alone. `up` always reads them.
   * @default "auto"
   */
  survey?: "auto" | "required" | "off";
  /** Timeouts. */
  timeouts?: TimeoutSettings;
}

export interface ClusterSettings extends CommonSettings, RolloutSettings {
  /** The control planes, by name. Their order means nothing. */
  controlPlanes?: Record<string, ControlPlaneSettings>;
  /** The workers, by name. */
  workers?: Record<string, WorkerSettings>;
  /** Groups of workers. The pool `default` holds those that name none. */
  pools?: Record<string, PoolSettings>;
  /**
   * How many workers may be disrupted at once across all pools: a count, or a percentage of all workers such as `"25%"`.
   * Defaults to the largest `maxUnavailable` of any pool.
   */
  maxUnavailable?: number | string;
  /** The name in kubeconfigs and for the controller manager. @default "kubernetes" */
  clusterName?: string;
  /** Your own load balancer, as `host` or `host:port`. Without it each node balances for itself. */
  controlPlaneEndpoint?: string;
  /** Where users and joining machines reach the API, if that is not `controlPlaneEndpoint`. */
  externalEndpoint?: string;
  /** A free address on the control planes' network, which kube-vip keeps on one of them. It is the default `externalEndpoint`. */
  virtualIp?: string | { address: string; interface?: string };
  /** The cluster's networks. */
  networking?: NetworkingSettings;
  /** The API server. */
  apiServer?: ApiServerSettings;
  /** The controller manager. */
  controllerManager?: ComponentSettings;
  /** The scheduler. */
  scheduler?: SchedulerSettings;
  /** The etcd that stores the cluster's data. */
  etcd?: EtcdSettings;
  /** CoreDNS. */
  dns?: DnsSettings;
  /** Optional add-ons. */
  addons?: AddonSettings;
  /** kube-proxy. */
  proxy?: { disabled?: boolean; config?: KubeProxyConfiguration };
  /** Every kubelet's configuration. A change rolls through the nodes with a drain. */
  kubelet?: KubeletConfiguration;
  /** The pod network. With `"none"`, install your own through `cluster.provider`. @default "kube-router" */
  cni?: "kube-router" | "none";
  /** Leaves nodes for a cloud controller to initialise. */
  cloudProvider?: "external";
  /** Your own cluster CA, root or intermediate, in PEM. Changing it rotates the CA. */
  ca?: { cert: string; key: string };
  /**
   * A KMS v2 plugin, listening on each control plane, that encrypts Secrets instead of a local key. `endpoint` is a socket
   * in a dedicated directory, such as `"unix:///run/kms/kms.sock"`, or an abstract socket, such as `"unix:///@kms"`.
   */
  kms?: { name: string; endpoint: string; timeout?: Duration };
  /** Kubeconfigs for named users. */
  users?: Record<string, UserSettings>;
  /** Bootstrap tokens, by name. */
  bootstrapTokens?: Record<string, TokenSettings>;
  /** Adds the `node-role.kubernetes.io/master` label and taint to control planes. @default false */
  legacyMasterRole?: boolean;
  /** Overrides the version rules that kubeadm lets users override: pre-releases, and kubelets left too far behind. @default false */
  force?: boolean;
  /** Takes over the running cluster on these hosts, and copies the keys that the stack's state lacks from them. @default false */
  adopt?: boolean;
  /** Experimental. Runs the API server, controller manager and scheduler as DaemonSets. @default false */
  selfHosting?: boolean | { certificatesInSecrets?: boolean };
}

export interface EtcdClusterSettings extends Omit<CommonSettings, "kubernetesVersion">, LocalEtcdSettings {
  /** The members, by name. */
  members: Record<string, HostSettings>;
  /** The version of the kubelet that runs each member, which also picks etcd's default version. Without it, a new cluster gets 1.37.3 and an existing one keeps its version. */
  kubernetesVersion?: string;
  /** A command to run once on each host. */
  maintenance?: RolloutSettings["maintenance"];
  /** A Bash command run as root on a member after it restarts, until it passes. */
  healthGate?: string;
  /** Takes over the running etcd on these hosts, and copies a CA that the stack's state lacks from them. @default false */
  adopt?: boolean;
}
