import compare from "semver/functions/compare.js";
import type { StoredCluster } from "../state/stored-cluster.ts";

/**
 * Returns the newest Kubernetes version of the members in `stored`. An `EtcdCluster` with no `kubernetesVersion` keeps
 * this version, so that a library with a newer default does not upgrade etcd to another minor version.
 */
export const findStoredKubernetesVersion = (stored: StoredCluster): string | undefined =>
  [...stored.nodes.values()]
    .flatMap(({ reconcileStep }) => reconcileStep?.spec.kubeletVersion ?? [])
    .sort(compare)
    .at(-1);
