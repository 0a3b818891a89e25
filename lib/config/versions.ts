// Everything that differs between versions. To support a new Kubernetes minor or etcd line, add one row to its table.

/** A change in what kubeadm renders or requires, which holds from the minor that adds it. */
export type Feature =
  | "schedulerReadyz"
  | "noClusterDomainCache"
  | "namedProbePorts"
  | "instanceConfig"
  | "authenticationConfigV1"
  | "authorizationConfigV1"
  | "refusesCgroupV1"
  | "noFlexVolumeMount"
  | "kubeletClientByName"
  | "explicitProxyMode";

/** One Kubernetes minor. */
export interface Release {
  /** The default image tags. */
  etcd: string;
  coredns: string;
  pause: string;
  addedFeatures?: Feature[];
  /** The flags that this minor removed. */
  removedFlags: Partial<Record<"apiServer" | "controllerManager" | "scheduler" | "kubelet", string[]>>;
  /** The feature gates of kubeadm itself that this minor removed. */
  removedKubeadmGates?: string[];
}

/** One minor of etcd 3. */
export interface EtcdLine {
  /** The default flags whose names differ between lines. */
  flags: Record<string, string>;
  /** The binary in the image that restores a snapshot. */
  restoreBinary: "etcdctl" | "etcdutl";
  /** The oldest version from which members may be upgraded to this line, if not every patch of the previous line is safe. */
  minUpgradeSource?: string;
  /** Matches the names of the flags that this line no longer accepts. */
  removedFlagPattern?: RegExp;
}

/** The defaults of `runtime`. */
export const DEFAULT_RUNTIME_VERSIONS = { containerd: "2.3.9", runc: "1.5.4", cniPlugins: "1.10.0" };

// These tags are newer than kubeadm's. They have security fixes, and each etcd can be upgraded to the next line.
const ETCD_3_5 = "3.5.33-0";
const ETCD_3_6 = "3.6.14-0";
const ETCD_3_7 = "3.7.1-0";
const COREDNS = "v1.14.6";

const ETCD_3_6_FLAGS = { "feature-gates": "InitialCorruptCheck=true", "watch-progress-notify-interval": "5s" };

const ETCD_LINES: Record<number, EtcdLine> = {
  5: {
    flags: { "experimental-initial-corrupt-check": "true", "experimental-watch-progress-notify-interval": "5s" },
    // Some images of 3.5 have no etcdutl.
    restoreBinary: "etcdctl",
  },
  6: {
    flags: ETCD_3_6_FLAGS,
    restoreBinary: "etcdutl",
    minUpgradeSource: "3.5.32",
    removedFlagPattern: /^(enable-v2|experimental-enable-v2v3|proxy(-.+)?)$/,
  },
  7: {
    flags: ETCD_3_6_FLAGS,
    restoreBinary: "etcdutl",
    minUpgradeSource: "3.6.11",
    removedFlagPattern: /^(enable-v2|experimental-.+|proxy(-.+)?|discovery(-proxy)?)$/,
  },
};

export const RELEASES: Record<number, Release> = {
  31: {
    etcd: ETCD_3_5,
    coredns: COREDNS,
    pause: "3.10",
    // Includes flags that were removed earlier and are common in old kubeadm files.
    removedFlags: {
      kubelet: [
        "keep-terminated-pod-volumes",
        "iptables-masquerade-bit",
        "iptables-drop-bit",
        "network-plugin",
        "cni-bin-dir",
        "cni-conf-dir",
        "container-runtime",
        "allow-privileged",
        "docker-endpoint",
        "dynamic-config-dir",
        "cadvisor-port",
        "image-pull-progress-deadline",
        "logtostderr",
        "log-dir",
      ],
      apiServer: [
        "insecure-port",
        "insecure-bind-address",
        "basic-auth-file",
        "kubelet-https",
        "service-account-api-audiences",
        "experimental-encryption-provider-config",
        "enable-swagger-ui",
        "logtostderr",
        "log-dir",
      ],
      controllerManager: [
        "volume-host-cidr-denylist",
        "volume-host-allow-local-loopback",
        "address",
        "port",
        "horizontal-pod-autoscaler-use-rest-clients",
        "experimental-cluster-signing-duration",
        "pod-eviction-timeout",
        "logtostderr",
        "log-dir",
      ],
      scheduler: ["address", "port", "policy-config-file", "logtostderr", "log-dir"],
    },
    removedKubeadmGates: [
      ...["Auditing", "CoreDNS", "DynamicKubeletConfig", "HighAvailability", "IPv6DualStack", "SelfHosting"],
      ...["StoreCertsInSecrets", "SupportIPVSProxyMode", "UnversionedKubeletConfigMap"],
      "UpgradeAddonsBeforeControlPlane",
    ],
  },
  32: {
    etcd: ETCD_3_5,
    coredns: COREDNS,
    pause: "3.10",
    addedFeatures: ["schedulerReadyz", "noClusterDomainCache", "authorizationConfigV1"],
    removedFlags: { kubelet: ["runonce"] },
  },
  33: {
    etcd: ETCD_3_5,
    coredns: COREDNS,
    pause: "3.10",
    removedFlags: { apiServer: ["cloud-provider", "cloud-config"] },
    removedKubeadmGates: ["EtcdLearnerMode"],
  },
  34: {
    etcd: ETCD_3_6,
    coredns: COREDNS,
    pause: "3.10.1",
    addedFeatures: ["namedProbePorts", "instanceConfig", "authenticationConfigV1"],
    removedFlags: { kubelet: ["cloud-config", "register-schedulable"] },
  },
  35: {
    etcd: ETCD_3_6,
    coredns: COREDNS,
    pause: "3.10.1",
    addedFeatures: ["refusesCgroupV1"],
    removedFlags: { kubelet: ["pod-infra-container-image"] },
    removedKubeadmGates: ["WaitForAllControlPlaneComponents"],
  },
  36: {
    etcd: ETCD_3_6,
    coredns: COREDNS,
    pause: "3.10.2",
    addedFeatures: ["noFlexVolumeMount"],
    removedFlags: {},
    removedKubeadmGates: ["ControlPlaneKubeletLocalMode"],
  },
  37: {
    etcd: ETCD_3_7,
    coredns: COREDNS,
    pause: "3.10.2",
    addedFeatures: ["kubeletClientByName", "explicitProxyMode"],
    removedFlags: {
      kubelet: [
        ...["application-metrics-count-limit", "boot-id-file", "container-hints", "containerd", "containerd-namespace"],
        ...[
          "enable-load-reader",
          "event-storage-age-limit",
          "event-storage-event-limit",
          "global-housekeeping-interval",
        ],
        ...["log-cadvisor-usage", "machine-id-file"],
        ...["buffer-duration", "db", "host", "password", "secure", "table", "user"].map(
          (name) => `storage-driver-${name}`,
        ),
      ],
      controllerManager: ["concurrent-service-syncs"],
    },
    removedKubeadmGates: ["NodeLocalCRISocket", "PublicKeysECDSA"],
  },
};

const MINORS = Object.keys(RELEASES).map(Number);
export const OLDEST_MINOR = Math.min(...MINORS);
export const NEWEST_MINOR = Math.max(...MINORS);

/** How many minors a kubelet may be behind its API server. */
export const KUBELET_SKEW = 3;

/** Returns the second number of a version or image tag. */
export const getMinorVersion = (version: string): number => Number(version.split(".")[1]);

/** Returns the row for the minor of `version`, or the nearest row if `table` has none. */
function getNearestRow<T>(table: Record<number, T>, version: string): T {
  const minors = Object.keys(table).map(Number);
  return table[Math.min(Math.max(getMinorVersion(version), Math.min(...minors)), Math.max(...minors))]!;
}

export const getRelease = (version: string): Release => getNearestRow(RELEASES, version);

/** `etcdVersion` is a version or an image tag, such as "3.6.5-0". */
export const getEtcdLine = (etcdVersion: string): EtcdLine => getNearestRow(ETCD_LINES, etcdVersion);

const listReleasesUpTo = (version: string): Release[] =>
  MINORS.filter((minor) => minor <= getMinorVersion(version)).map((minor) => RELEASES[minor]!);

export const hasFeature = (version: string, feature: Feature): boolean =>
  listReleasesUpTo(version).some(({ addedFeatures }) => addedFeatures?.includes(feature));

/** Returns the flags that `component` no longer accepts at `version`. */
export const listRemovedFlags = (component: keyof Release["removedFlags"], version: string): string[] =>
  listReleasesUpTo(version).flatMap(({ removedFlags }) => removedFlags[component] ?? []);
