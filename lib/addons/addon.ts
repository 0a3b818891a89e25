import type { ClusterConfig } from "../config/defaults.ts";
import type { Endpoint } from "../config/endpoints.ts";
import type { HostProperties } from "../config/node.ts";
import type { KubernetesObject, Patch } from "../config/types/index.ts";

/** The values that the cluster's objects depend on, other than its settings. */
export interface ClusterFacts {
  apiEndpoints: Endpoint[];
  /** The kubeconfig that `cluster-info` publishes. */
  discovery: string;
  cgroupDriver: HostProperties["cgroupDriver"];
  /** Changes when the CA or the service-account key changes, so that the add-ons restart and load the new one. */
  credentials: string;
  /** By user name: the group in that user's current certificate. A format 1 certificate has none. */
  userGroups: Record<string, string | undefined>;
}

/** A workload that the library installs in the cluster. */
export interface Addon {
  name: string;
  /** By `getObjectKey`: the `target` by which `patches` select one of its objects. */
  patchTargets?: Record<string, Patch["target"]>;
  isEnabled(config: ClusterConfig): boolean;
  /** The images that every Kubernetes node may run for it. */
  listImages(config: ClusterConfig): string[];
  renderObjects(config: ClusterConfig, facts: ClusterFacts): KubernetesObject[];
}
