// What is read from a host.
import type { HostProperties, RestartTarget } from "../config/node.ts";
import type { OsFacts } from "./os-facts.ts";

/** One Pulumi resource's claim on a host. */
export interface HostClaim {
  id: string;
  machine: string;
}

/** What the library has left on a host, and whether its components work. It is a snapshot: read it again after a change. */
export interface HostState {
  readonly clusterId?: string;
  readonly nodeName?: string;
  readonly address?: string;
  readonly hostname: string;
  readonly machineId?: string;
  readonly claims: readonly HostClaim[];
  /** A step started on this host and did not finish. */
  readonly isDirty: boolean;
  /** A reset started on this host and did not finish. */
  readonly isResetIncomplete: boolean;
  /** The installed scripts are those of this release. */
  readonly areScriptsCurrent: boolean;
  /** The `--initial-cluster` that this member was initialized with. */
  readonly initialCluster?: string;
  /** The node has joined, or its cluster has had quorum. */
  readonly isInitialized: boolean;
  /** The `Restore.id` whose data this member has. */
  readonly restoreId?: string;
  /** The `Restore.id` that is unpacked beside the member's data. */
  readonly stagedRestoreId?: string;
  /** The member's data was replaced, and the cluster step has not confirmed the restore. */
  readonly isRestorePending: boolean;
  /** Every `restore.id` that the cluster step has confirmed. */
  readonly completedRestoreIds: readonly string[];
  /** A restore onto other hosts has taken this host out of the cluster. */
  readonly isSuperseded: boolean;
  readonly completedMaintenanceIds: readonly string[];
  /** The maintenance whose command has run and whose reboot has not. */
  readonly pendingRebootMaintenanceId?: string;
  /** By path: the fingerprint of each managed file as the library last wrote it. */
  readonly recordedFingerprints: ReadonlyMap<string, string>;
  /** By path: the current fingerprint of each managed or requested file that exists. */
  readonly fingerprints: ReadonlyMap<string, string>;
  readonly unhealthyComponents: readonly RestartTarget[];
  /** Describes each package, kernel module and sysctl that is no longer as the library left it. */
  readonly configurationDrift?: readonly string[];
  readonly kubeletClientCert?: string;
  readonly kubeletServingCert?: string;
  readonly kubeletVersion?: string;
  readonly hasBootstrapKubeconfig: boolean;
  readonly hasEtcdData: boolean;
  /**
   * Contents by path. Always present where they exist: the manifests, the certificates, `sa.pub`, the encryption
   * configuration, `RETIRED_ENCRYPTION_KEYS`, and the kubelet's configuration and flags.
   */
  readonly files: Readonly<Record<string, string>>;
  /** By the path of a kubeconfig: its embedded client certificate. */
  readonly kubeconfigCerts: Readonly<Record<string, string>>;
}

export interface EtcdMemberFacts {
  name: string;
  address: string;
  isLearner: boolean;
  /** It serves linearizable reads. A NOSPACE alarm does not make it unhealthy. */
  isHealthy: boolean;
}

export interface EtcdFacts {
  members: EtcdMemberFacts[];
  version?: string;
  databaseSizeBytes: number;
  /** The size that the database would have after a defragmentation. */
  databaseInUseBytes?: number;
  /** Active alarms other than NOSPACE, such as CORRUPT. */
  otherAlarms?: string[];
  hasNoSpaceAlarm: boolean;
}

/** All that planning reads from a host. */
export interface HostFacts extends HostState {
  hostProperties: HostProperties;
  /** How far the host's clock is ahead of this machine's. */
  clockSkewSeconds: number;
  architecture: string;
  cpuCount: number;
  memoryMiB: number;
  freeDiskMiB: number;
  missingTools: string[];
  /** By how much the swapped-out memory exceeds the available memory. */
  swapExcessMiB: number;
  addresses: string[];
  listeningPorts: number[];
  cgroups: { isV1: boolean; hasMemoryController: boolean };
  /** The name servers of the file that the kubelet would use by default. */
  nameServers: string[];
  os: OsFacts;
  /** Some cluster's kubelet.conf exists. */
  hasKubeletKubeconfig: boolean;
  /** The contents of /etc/default/kubelet and /etc/sysconfig/kubelet. */
  kubeletDefaults: string;
  /** The variables that systemd gives every unit. */
  systemdEnvironment: Record<string, string>;
  runtime: {
    isRunning: boolean;
    error?: string;
    registriesDirectory?: string;
    sandboxImage?: string;
    cniDirectory?: string;
    /** The configuration of a containerd on a host that belongs to no cluster, whether or not it is running. */
    containerd?: {
      configPath: string;
      /** Its unit is stopped, or does not start at boot. */
      needsStart: boolean;
      isCriDisabled: boolean;
      cgroupDriver: HostProperties["cgroupDriver"];
      /** It has the deprecated `registry.mirrors`. */
      hasMirrors: boolean;
    };
  };
  /** Present if the host's own etcd member answers. */
  etcd?: EtcdFacts;
}
