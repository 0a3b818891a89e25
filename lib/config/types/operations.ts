import type { Duration } from "./components.ts";

/** Increase a number to rotate that CA or key. A number that is lowered or removed changes nothing. */
export interface RotateSettings {
  /** Added to each of the others. */
  all?: number;
  /** The cluster's CA. */
  ca?: number;
  /** etcd's CA. */
  etcdCa?: number;
  /** The front proxy's CA. */
  frontProxyCa?: number;
  /** The key that signs service-account tokens. */
  serviceAccount?: number;
  /** The key that encrypts Secrets. */
  encryption?: number;
  /** How long pods get to pick up a new CA or service-account key before an `up` drops the old one. @default "24h" */
  overlap?: Duration;
}

export interface TokenSettings {
  /** The token as `id.secret`. By default it is random. */
  token?: string;
  /** The lifetime from its creation; `"0s"` never expires. Set this or `expires`. @default "24h" */
  ttl?: Duration;
  /** When it expires, as an RFC 3339 time. */
  expires?: string;
  /** What the token may be used for. @default ["signing", "authentication"] */
  usages?: ("signing" | "authentication")[];
  /** The groups that its holder is in. @default ["system:bootstrappers:kubeadm:default-node-token"] */
  groups?: string[];
  /** The pool whose settings `userData` gives its machines. @default "default" */
  pool?: string;
  /** Shown by `kubeadm token list`. */
  description?: string;
}

/** A person or pipeline with a kubeconfig of its own. Deleting the entry ends the rights of its `clusterRole`. */
export interface UserSettings {
  /** The ClusterRole to bind. It is required unless `groups` is set. */
  clusterRole?: string;
  /** Groups for your own role bindings. A certificate keeps its groups until it expires, even if the entry changes. */
  groups?: string[];
  /** Limits the role to one namespace. */
  namespace?: string;
  /** The certificate's lifetime. Defaults to `certificateValidityPeriod`. */
  validity?: Duration;
}

export interface TimeoutSettings {
  /** How long a component may take to become healthy before it is rolled back. @default "4m" */
  controlPlaneComponentHealthCheck?: Duration;
  /** How long a node may take to join and become Ready, and a health gate to pass. @default "5m" */
  tlsBootstrap?: Duration;
}
