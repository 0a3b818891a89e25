import type { Duration } from "./components.ts";
import type { Taint } from "./node.ts";

/** Where a log stream goes. Needs the `LoggingAlphaOptions` feature gate. */
export interface LogStreamOptions {
  /** Sends information to standard output and errors to standard error. */
  splitStream?: boolean;
  /** How many bytes of information to hold back when the streams are split, as a quantity. */
  infoBufferSize?: string | number;
}

/** How the kubelet or kube-proxy logs. */
export interface LoggingConfiguration {
  /** The form of each line. @default "text" */
  format?: "text" | "json";
  /** The longest wait before the log is flushed. A number is in nanoseconds. */
  flushFrequency?: Duration | number;
  /** How much to log, from 0 upwards. */
  verbosity?: number;
  /** Other verbosities for the source files that match a pattern. */
  vmodule?: { filePattern: string; verbosity: number }[];
  /** Options for each format. */
  options?: { text?: LogStreamOptions; json?: LogStreamOptions };
}

/** How the kubelet's server finds out who is calling. */
export interface KubeletAuthentication {
  /** The CA of client certificates. The default is the cluster's. */
  x509?: { clientCAFile?: string };
  /** Asks the API server about bearer tokens, and remembers the answers for `cacheTTL`. On by default. */
  webhook?: { enabled?: boolean; cacheTTL?: Duration };
  /** Lets in callers with no credentials. Off by default. */
  anonymous?: { enabled?: boolean };
}

/** How the kubelet's server decides what a caller may do. */
export interface KubeletAuthorization {
  /** Whether to ask the API server. @default "Webhook" */
  mode?: "Webhook" | "AlwaysAllow";
  /** How long a yes and a no from the API server are remembered. */
  webhook?: { cacheAuthorizedTTL?: Duration; cacheUnauthorizedTTL?: Duration };
}

/** The fields of `kubelet.config.k8s.io/v1beta1`. Where no default is stated here, the kubelet's own applies. */
export interface KubeletConfiguration {
  /** The IP address that the kubelet's server listens on. */
  address?: string;
  /** Unsafe sysctls that pods may set. A name may end in `*`. */
  allowedUnsafeSysctls?: string[];
  /** How callers of the kubelet's server are identified. */
  authentication?: KubeletAuthentication;
  /** How their requests are permitted. */
  authorization?: KubeletAuthorization;
  /** What manages cgroups. By default the kubelet follows the running runtime. */
  cgroupDriver?: "systemd" | "cgroupfs";
  /** The cgroup under which pods' cgroups are made. */
  cgroupRoot?: string;
  /** Makes a cgroup for each quality-of-service class and each pod. */
  cgroupsPerQOS?: boolean;
  /** The name servers that pods get. The default is the tenth address of the Service subnet. */
  clusterDNS?: string[];
  /** The domain that pods search. The default is `networking.dnsDomain`. */
  clusterDomain?: string;
  /** How the kubelet learns that a mounted ConfigMap or Secret has changed. */
  configMapAndSecretChangeDetectionStrategy?: "Get" | "Cache" | "Watch";
  /** How many log files a container keeps. */
  containerLogMaxFiles?: number;
  /** The size at which a container's log is rotated, such as `"10Mi"`. */
  containerLogMaxSize?: string;
  /** How many logs may be rotated at once. */
  containerLogMaxWorkers?: number;
  /** How often logs are checked for their size. */
  containerLogMonitorInterval?: Duration;
  /** The runtime's socket. Prefer the node's `criSocket`, which the library's own checks use too. */
  containerRuntimeEndpoint?: string;
  /** The encoding of requests to the API server. */
  contentType?: string;
  /** Enforces CPU limits with CFS quotas. */
  cpuCFSQuota?: boolean;
  /** The period of those quotas. */
  cpuCFSQuotaPeriod?: Duration;
  /** With `"static"`, Guaranteed pods get whole cores to themselves. */
  cpuManagerPolicy?: "none" | "static";
  /** Options of that policy. */
  cpuManagerPolicyOptions?: Record<string, string>;
  /** How often CPU assignments are brought up to date. */
  cpuManagerReconcilePeriod?: Duration;
  /** The longest wait before a crashing container restarts. From 1.32. */
  crashLoopBackOff?: { maxContainerRestartPeriod?: Duration };
  /** Namespaced sysctls for every pod that does not set them itself. From 1.37. */
  defaultPodSysctls?: Record<string, string>;
  /** Profiles lock contention, where the debugging handlers are on. */
  enableContentionProfiling?: boolean;
  /** Leaves attaching and detaching volumes to the controller manager. */
  enableControllerAttachDetach?: boolean;
  /** Serves `/debug/flags/v`, which changes the verbosity at run time. */
  enableDebugFlagsHandler?: boolean;
  /** Serves logs, exec, attach and port forwarding. */
  enableDebuggingHandlers?: boolean;
  /** Serves `/debug/pprof`. */
  enableProfilingHandler?: boolean;
  /** Runs the kubelet's HTTPS server. */
  enableServer?: boolean;
  /** Serves the host's `/var/log` as `/logs`. */
  enableSystemLogHandler?: boolean;
  /** Lets `/logs` query the logs of the host's services. */
  enableSystemLogQuery?: boolean;
  /** Which reservations cgroups enforce. `["none"]` enforces none, and stands alone. */
  enforceNodeAllocatable?: (
    | "none"
    | "pods"
    | "system-reserved"
    | "system-reserved-compressible"
    | "kube-reserved"
    | "kube-reserved-compressible"
  )[];
  /** How many events may be sent in a burst. */
  eventBurst?: number;
  /** Events sent per second. 0 is no limit. */
  eventRecordQPS?: number;
  /** Levels at which pods are evicted at once, such as `{ "memory.available": "100Mi" }`. */
  evictionHard?: Record<string, string>;
  /** The most seconds that a pod gets to stop in a soft eviction. */
  evictionMaxPodGracePeriod?: number;
  /** How much more than the level an eviction frees, by signal. */
  evictionMinimumReclaim?: Record<string, string>;
  /** How long a pressure condition stays after the pressure has gone. */
  evictionPressureTransitionPeriod?: Duration;
  /** Levels at which pods are evicted after a grace period. */
  evictionSoft?: Record<string, string>;
  /** That grace period, by signal. */
  evictionSoftGracePeriod?: Record<string, Duration>;
  /** Refuses to start on cgroup v1. From 1.35 that is the default. */
  failCgroupV1?: boolean;
  /** With `false`, the host's swap is left on and the kubelet accepts it. @default true */
  failSwapOn?: boolean;
  /** Feature gates, by name. */
  featureGates?: Record<string, boolean>;
  /** How often the directory of static pods is read again. */
  fileCheckFrequency?: Duration;
  /** How a pod reaches itself through its own Service. */
  hairpinMode?: "promiscuous-bridge" | "hairpin-veth" | "none";
  /** The address of the health endpoint. @default "127.0.0.1" */
  healthzBindAddress?: string;
  /** The port of the health endpoint. 0 turns it off. @default 10248 */
  healthzPort?: number;
  /** How often `staticPodURL` is fetched. */
  httpCheckFrequency?: Duration;
  /** The disk use, in percent, at which unused images are deleted. */
  imageGCHighThresholdPercent?: number;
  /** The disk use, in percent, at which that deleting stops. */
  imageGCLowThresholdPercent?: number;
  /** An image unused for this long is deleted whatever the disk use. `"0s"` is never. */
  imageMaximumGCAge?: Duration;
  /** An unused image is kept at least this long. */
  imageMinimumGCAge?: Duration;
  /** When a pod must show credentials for an image that the host already has. From 1.33. */
  imagePullCredentialsVerificationPolicy?:
    "NeverVerify" | "NeverVerifyPreloadedImages" | "NeverVerifyAllowlistedImages" | "AlwaysVerify";
  /** The socket of the image service, if it is not the runtime's. */
  imageServiceEndpoint?: string;
  /** Has no effect. It is accepted because older files have it. */
  iptablesDropBit?: number;
  /** Has no effect. It is accepted because older files have it. */
  iptablesMasqueradeBit?: number;
  /** Has the kernel report memory pressure, instead of polling for it. */
  kernelMemcgNotification?: boolean;
  /** How many requests to the API server may be sent in a burst. */
  kubeAPIBurst?: number;
  /** Requests to the API server per second. */
  kubeAPIQPS?: number;
  /** The resources to reserve for the kubelet and runtime, such as `{ cpu: "200m" }`. */
  kubeReserved?: Record<string, string>;
  /** The cgroup on which `kubeReserved` is enforced. */
  kubeReservedCgroup?: string;
  /** The cgroup that the kubelet moves itself into. */
  kubeletCgroups?: string;
  /** Accounts for and limits pods' ephemeral storage. */
  localStorageCapacityIsolation?: boolean;
  /** The kubelet's own log. */
  logging?: LoggingConfiguration;
  /** Makes the chain from which other processes tell which iptables the host uses. */
  makeIPTablesUtilChains?: boolean;
  /** How many files the kubelet may have open. */
  maxOpenFiles?: number;
  /** How many images may be pulled at once. Above 1 it needs `serializeImagePulls: false`. */
  maxParallelImagePulls?: number;
  /** How many pods the node runs at most. */
  maxPods?: number;
  /** With `"Static"`, Guaranteed pods get their memory from as few NUMA nodes as can be. */
  memoryManagerPolicy?: "None" | "Static";
  /** Whether cgroup v2 protects the memory that pods request. From 1.36. */
  memoryReservationPolicy?: "None" | "TieredReservation";
  /** Whether pods may use swap. */
  memorySwap?: { swapBehavior?: "NoSwap" | "LimitedSwap" };
  /** The share of its memory limit at which a container is throttled. */
  memoryThrottlingFactor?: number;
  /** Keeps the default level of each eviction signal that is not set. From 1.33. */
  mergeDefaultEvictionSettings?: boolean;
  /** How long the node's heartbeat lease lasts. */
  nodeLeaseDurationSeconds?: number;
  /** How many images the Node's status lists. -1 is all. */
  nodeStatusMaxImages?: number;
  /** How often an unchanged status is sent. */
  nodeStatusReportFrequency?: Duration;
  /** How often the status is worked out. */
  nodeStatusUpdateFrequency?: Duration;
  /** How readily the kernel kills the kubelet when memory runs out, from -1000 to 1000. */
  oomScoreAdj?: number;
  /** The pods' subnet, for a kubelet with no cluster. */
  podCIDR?: string;
  /** The directory of pods' logs. */
  podLogsDir?: string;
  /** How many processes a pod may have. -1 is no limit. */
  podPidsLimit?: number;
  /** How many pods the node runs per core. 0 is no limit. */
  podsPerCore?: number;
  /** The port of the kubelet's server. */
  port?: number;
  /** The images that `NeverVerifyAllowlistedImages` exempts. From 1.33. */
  preloadedImagesVerificationAllowlist?: string[];
  /** Fails instead of changing kernel settings that are not as the kubelet wants them. */
  protectKernelDefaults?: boolean;
  /** The machine's ID at its cloud. */
  providerID?: string;
  /** The share of each resource that lower quality-of-service classes are kept out of. */
  qosReserved?: Record<string, string>;
  /** A port that serves pods and metrics to anyone. 0 turns it off. */
  readOnlyPort?: number;
  /** Has the kubelet create its Node. */
  registerNode?: boolean;
  /** Taints that the Node is created with. */
  registerWithTaints?: Taint[];
  /** How many pulls may start in a burst. */
  registryBurst?: number;
  /** Pulls started per second. 0 is no limit. */
  registryPullQPS?: number;
  /** Memory to hold back on each NUMA node. */
  reservedMemory?: { numaNode: number; limits: Record<string, string | number> }[];
  /** Cores to hold back for the host, such as `"0-1"`. */
  reservedSystemCPUs?: string;
  /** The resolver file that pods inherit; `""` is none. By default it is chosen for each host. */
  resolvConf?: string;
  /** Renews the kubelet's client certificate. @default true */
  rotateCertificates?: boolean;
  /** Must not be true: a node's kubelet keeps running. */
  runOnce?: boolean;
  /** The limit on each short call to the runtime. */
  runtimeRequestTimeout?: Duration;
  /** Gives pods the runtime's seccomp profile unless they name one. */
  seccompDefault?: boolean;
  /** Pulls one image at a time. */
  serializeImagePulls?: boolean;
  /** Gets the serving certificate from the cluster's CA. With `false`, the API server does not verify it. @default true */
  serverTLSBootstrap?: boolean;
  /** Serves the metrics that were hidden after this minor, such as `"1.33"`. */
  showHiddenMetricsForVersion?: string;
  /** How long the host's shutdown waits for pods. */
  shutdownGracePeriod?: Duration;
  /** That wait by pod priority, instead of the two other settings. */
  shutdownGracePeriodByPodPriority?: { priority: number; shutdownGracePeriodSeconds: number }[];
  /** The part of `shutdownGracePeriod` kept for critical pods. */
  shutdownGracePeriodCriticalPods?: Duration;
  /** When memory runs out, kills one process and not its whole container. From 1.32. */
  singleProcessOOMKill?: boolean;
  /** The directory of static pods. The library's own are stored in the default. @default "/etc/kubernetes/manifests" */
  staticPodPath?: string;
  /** A URL that serves more static pods. */
  staticPodURL?: string;
  /** Headers to send to it. */
  staticPodURLHeader?: Record<string, string[]>;
  /** How long an exec or port forward may sit idle. */
  streamingConnectionIdleTimeout?: Duration;
  /** The longest time between two checks of each pod against its spec. */
  syncFrequency?: Duration;
  /** The cgroup for the host's processes that are in none. */
  systemCgroups?: string;
  /** The resources to reserve for the host's own processes, such as `{ memory: "1Gi" }`. */
  systemReserved?: Record<string, string>;
  /** The cgroup on which `systemReserved` is enforced. */
  systemReservedCgroup?: string;
  /** A serving certificate of your own. */
  tlsCertFile?: string;
  /** The cipher suites up to TLS 1.2, by their names in Go. */
  tlsCipherSuites?: string[];
  /** The key exchanges allowed, by their numbers in Go. From 1.36. */
  tlsCurvePreferences?: number[];
  /** The oldest TLS accepted. */
  tlsMinVersion?: "VersionTLS10" | "VersionTLS11" | "VersionTLS12" | "VersionTLS13";
  /** The key of `tlsCertFile`. */
  tlsPrivateKeyFile?: string;
  /** How strictly a pod's cores, memory and devices must share NUMA nodes. */
  topologyManagerPolicy?: "none" | "best-effort" | "restricted" | "single-numa-node";
  /** Options of that policy. */
  topologyManagerPolicyOptions?: Record<string, string>;
  /** Whether that policy holds for each container or for the whole pod. */
  topologyManagerScope?: "container" | "pod";
  /** Sends traces to an OpenTelemetry collector. */
  tracing?: { endpoint?: string; samplingRatePerMillion?: number };
  /** How many user IDs a pod with its own user namespace gets. From 1.33. */
  userNamespaces?: { idsPerPod?: number };
  /** The directory of FlexVolume drivers. */
  volumePluginDir?: string;
  /** How often the disk use of volumes is measured. */
  volumeStatsAggPeriod?: Duration;
}
