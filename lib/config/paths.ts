/** Paths on a host. All except the library's own directories are the same as kubeadm's. */
export const KUBERNETES_DIR = "/etc/kubernetes";
export const PKI_DIR = `${KUBERNETES_DIR}/pki`;
export const MANIFESTS_DIR = `${KUBERNETES_DIR}/manifests`;
export const KUBELET_DIR = "/var/lib/kubelet";
export const UNITS_DIR = "/etc/systemd/system";
/** Downloaded binaries, and the library's scripts. */
export const BINARIES_DIR = "/opt/pulumi-kubeadm";
/** The host's cluster ID, state files and list of managed files. */
export const STATE_DIR = "/var/lib/pulumi-kubeadm";

export const getPkiPath = (name: string): string => `${PKI_DIR}/${name}`;
export const getManifestPath = (pod: string): string => `${MANIFESTS_DIR}/${pod}.yaml`;
export const getKubeconfigPath = (name: string): string => `${KUBERNETES_DIR}/${name}.conf`;

/** Stored with the certificates because the API server mounts that directory, also after kubeadm rewrites its pod. */
export const ENCRYPTION_CONFIG = getPkiPath("encryption.yaml");
export const KUBELET_CONFIG = `${KUBELET_DIR}/config.yaml`;
export const KUBELET_FLAGS = `${KUBELET_DIR}/kubeadm-flags.env`;
export const KUBELET_CLIENT = `${KUBELET_DIR}/pki/kubelet-client-current.pem`;
export const KUBELET_BINARY = "/usr/local/bin/kubelet";
export const LOAD_BALANCER_DIR = `${KUBERNETES_DIR}/haproxy`;
export const LOAD_BALANCER_CONFIG = `${LOAD_BALANCER_DIR}/haproxy.cfg`;
export const LOAD_BALANCER_PORT = 7443;
export const SYSCTL_CONFIG = "/etc/sysctl.d/90-kubernetes.conf";
export const PROXY_ENV = `${STATE_DIR}/proxy.env`;
export const REGISTRIES_DIR = "/etc/containerd/certs.d";
export const CNI_PLUGINS_DIR = "/opt/cni/bin";
/** The encryption keys that the API server no longer accepts and that old snapshots still need, as JSON. */
export const RETIRED_ENCRYPTION_KEYS = `${STATE_DIR}/retired-encryption-keys`;
/** Where a snapshot is unpacked. It is on the data directory's file system, so that a rename moves it into place. */
export const getRestoreDirectory = (etcdDataDirectory: string): string => `${etcdDataDirectory}/restoring`;
export const ROUTER_CNI_CONFIG = "/etc/cni/net.d/10-kuberouter.conflist";
