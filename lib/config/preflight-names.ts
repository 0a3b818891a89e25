/** The names that `ignorePreflightErrors` takes. `Port-<n>` matches any port, and `RemovedAPI-<api>` any API. */
export const PREFLIGHT_CHECKS = [
  "Port-<n>",
  "Swap",
  "NumCPU",
  "Mem",
  "ClockSkew",
  "KubeletVersion",
  "KubeletFlags",
  "CRI",
  "CgroupDriver",
  "MemoryCgroup",
  "CgroupV1",
  "ResolvConf",
  "HTTPProxy",
  "ExternalEtcdVersion",
  "ExternalEtcdClientCertificates",
  "Tools",
  "Address",
  "DiskSpace",
  "Firewall",
  "RegistryConfig",
  "Architecture",
  "KernelModules",
  "Packages",
  "Leftovers",
  "SubnetOverlap",
  "OptMount",
  "KubeletPaths",
  "PodNetwork",
  "UpgradeDownloads",
  "UpgradeImages",
  "RemovedAPI-<api>",
  "all",
] as const;

/** kubeadm's other checks, and `SELinux`. They are accepted so that kubeadm files convert, and have no effect. */
const KUBEADM_CHECKS =
  /^(SELinux|SystemVerification|IsPrivilegedUser|Hostname|ImagePull|KubernetesVersion|Firewalld|HTTPProxyCIDR|ContainerRuntimeVersion|CoreDNS\w+|CreateJob|ControlPlaneNodesReady|StaticPodManifest|(Service|DirAvailable|FileAvailable|FileExisting|FileContent)-.+)$/i;

export const isCheckIgnored = (ignoredNames: string[] | undefined, name: string): boolean =>
  !!ignoredNames?.some((entry) => ["all", name.toLowerCase()].includes(entry.toLowerCase()));

export const isPreflightName = (name: string): boolean =>
  /^(Port-\d+|RemovedAPI-[a-z0-9.-]+)$/i.test(name) ||
  KUBEADM_CHECKS.test(name) ||
  PREFLIGHT_CHECKS.some((known) => !known.endsWith(">") && known.toLowerCase() === name.toLowerCase());
