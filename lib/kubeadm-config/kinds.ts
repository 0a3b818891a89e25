// The documents that a kubeadm file can hold.

/** kubeadm's API versions, oldest first. */
export const VERSIONS = ["v1alpha1", "v1alpha2", "v1alpha3", "v1beta1", "v1beta2", "v1beta3", "v1beta4"] as const;
export type Version = (typeof VERSIONS)[number];

export const isAfter = (a: Version, b: Version): boolean => VERSIONS.indexOf(a) > VERSIONS.indexOf(b);

export const KUBEADM_GROUP = "kubeadm.k8s.io";
const CURRENT_API_VERSION = `${KUBEADM_GROUP}/v1beta4`;

/** The current API version of each kind, in the order in which they are written. */
export const API_VERSIONS = {
  InitConfiguration: CURRENT_API_VERSION,
  ClusterConfiguration: CURRENT_API_VERSION,
  JoinConfiguration: CURRENT_API_VERSION,
  ResetConfiguration: CURRENT_API_VERSION,
  UpgradeConfiguration: CURRENT_API_VERSION,
  KubeletConfiguration: "kubelet.config.k8s.io/v1beta1",
  KubeProxyConfiguration: "kubeproxy.config.k8s.io/v1alpha1",
};
export type Kind = keyof typeof API_VERSIONS;
export const KINDS = Object.keys(API_VERSIONS) as Kind[];

export const isKubeadmKind = (kind: Kind): boolean => API_VERSIONS[kind] === CURRENT_API_VERSION;

export const INIT = "InitConfiguration";
export const CLUSTER = "ClusterConfiguration";
export const JOIN = "JoinConfiguration";
export const KUBELET = "KubeletConfiguration";
export const PROXY = "KubeProxyConfiguration";

/** The documents that describe one node. */
export const NODE_KINDS = [INIT, JOIN] as const;
export const COMPONENTS = ["apiServer", "controllerManager", "scheduler"] as const;

/** Every list of flags. */
export const FLAG_PATHS = [
  ...[...COMPONENTS, "etcd.local"].map((component) => `${CLUSTER}.${component}.extraArgs`),
  ...NODE_KINDS.map((kind) => `${kind}.nodeRegistration.kubeletExtraArgs`),
];
