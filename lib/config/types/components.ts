/** A length of time as Go writes it, such as `"90s"`, `"2h"` or `"8760h"`. */
export type Duration = string;

/** A Kubernetes object, or a part of one, as plain data. */
export type Fields = Record<string, unknown>;

/** One command-line flag, without its dashes. */
export interface Arg {
  /** Such as `audit-log-maxage`. */
  name: string;
  /** What follows the `=`. */
  value: string;
}

/** Flags that replace the defaults of the same name. The list form keeps order and repeats. */
export type ExtraArgs = Record<string, string> | Arg[];

/** A host path mounted into a static pod. */
export interface ExtraVolume {
  /** The volume's name. The name of a default volume replaces it. */
  name: string;
  /** The path on the host. */
  hostPath: string;
  /** The path in the container. */
  mountPath: string;
  /** Mounts it read-only. @default false */
  readOnly?: boolean;
  /** The kind of path that the kubelet checks for or makes. */
  pathType?: "DirectoryOrCreate" | "Directory" | "FileOrCreate" | "File" | "Socket" | "CharDevice" | "BlockDevice";
}

/** An environment variable of a static pod. */
export interface ExtraEnv {
  /** The variable's name. */
  name: string;
  /** The variable's value. Set this or `valueFrom`. */
  value?: string;
  /** Only `fieldRef` and `resourceFieldRef`: a static pod cannot read Secrets or ConfigMaps. */
  valueFrom?: Fields;
}

/** What the API server, controller manager, scheduler and etcd all take. A change restarts that component. */
export interface ComponentSettings {
  /** Flags that replace the defaults of the same name. `$(NAME)` expands only a name defined in `extraEnvs`. */
  extraArgs?: ExtraArgs;
  /** Host paths to mount. */
  extraVolumes?: ExtraVolume[];
  /** Environment variables. They override the proxy variables. */
  extraEnvs?: ExtraEnv[];
}

export interface AuditSettings {
  /** An `audit.k8s.io/v1` Policy. By default every request is logged at the Metadata level. */
  policy?: Fields;
  /** The directory of the logs, on each control plane. @default "/var/log/kubernetes/audit" */
  logDir?: string;
  /** Days to keep a log. @default 30 */
  maxAge?: number;
  /** Number of old logs to keep. @default 10 */
  maxBackups?: number;
  /** Megabytes at which a log is rotated. @default 100 */
  maxSize?: number;
}

export interface ApiServerSettings extends ComponentSettings {
  /** More names and addresses for the serving certificate. The endpoints are added for you. */
  certSANs?: string[];
  /** Audit logging. @default false */
  audit?: boolean | AuditSettings;
  /** An `AuthenticationConfiguration`, for OIDC. `apiVersion` and `kind` are optional. */
  authentication?: Fields;
  /** An `AuthorizationConfiguration`. Its `authorizers` must include Node and RBAC. `apiVersion` and `kind` are optional. */
  authorization?: Fields;
  /** An `AdmissionConfiguration`. `apiVersion` and `kind` are optional. */
  admission?: Fields;
}

export interface SchedulerSettings extends ComponentSettings {
  /** A `KubeSchedulerConfiguration`. `apiVersion`, `kind` and the kubeconfig are filled in. */
  config?: Fields;
}

export interface ImageSettings {
  /** Replaces the cluster's `imageRepository` for this image. */
  imageRepository?: string;
  /** Replaces the tag that the Kubernetes version implies. */
  imageTag?: string;
}

export interface LocalEtcdSettings extends ComponentSettings, ImageSettings {
  /** Cannot change once the cluster exists. @default "/var/lib/etcd" */
  dataDir?: string;
  /** More names and addresses for the serving certificate. */
  serverCertSANs?: string[];
  /** More names and addresses for the peer certificate. */
  peerCertSANs?: string[];
}

/** An etcd that runs elsewhere. Set its client files as PEM strings (`ca`, `cert`, `key`) or as paths on each control plane. */
export interface ExternalEtcdSettings {
  /** Client URLs. */
  endpoints: string[];
  /** The CA certificate, in PEM. */
  ca?: string;
  /** The client certificate, in PEM. */
  cert?: string;
  /** The client key, in PEM. */
  key?: string;
  /** Path of the CA certificate on each control plane. */
  caFile?: string;
  /** Path of the client certificate on each control plane. */
  certFile?: string;
  /** Path of the client key on each control plane. */
  keyFile?: string;
}

/** Where Kubernetes keeps its data. Set one of the two; the choice cannot change once the cluster exists. */
export interface EtcdSettings {
  /** A member on every control plane. This is the default. */
  local?: LocalEtcdSettings;
  /** An etcd that runs elsewhere, such as an `EtcdCluster`'s `client`. */
  external?: ExternalEtcdSettings;
}

export interface DnsSettings extends ImageSettings {
  /** Leaves CoreDNS out. @default false */
  disabled?: boolean;
  /** By default a new cluster gets 2, and a running one keeps what it has. */
  replicas?: number;
  /** The name servers for names outside the cluster, as addresses with optional ports. Defaults to those of the node. */
  forwarders?: string[];
  /** By DNS zone, such as `"corp.example.com"`: the name servers for that zone. */
  stubZones?: Record<string, string[]>;
}

/** A kubeadm patch. */
export interface Patch {
  /** What to patch. */
  target:
    | "etcd"
    | "kube-apiserver"
    | "kube-controller-manager"
    | "kube-scheduler"
    | "kubeletconfiguration"
    | "corednsdeployment"
    | "kubeproxydaemonset";
  /** How the patch is applied. @default "strategic" */
  type?: "strategic" | "merge" | "json";
  /** The patch as data, or as a YAML or JSON string. */
  patch: Fields | Fields[] | string;
}

/** A file to keep on a host. Changing it restarts each component that mounts it or names it in a flag. */
export interface FileSettings {
  /** An absolute path. */
  path: string;
  /** The file's content, at most 96 KiB. A Pulumi secret is redacted in previews. */
  content: string;
  /** Octal permissions. @default "0600" */
  mode?: string;
}
