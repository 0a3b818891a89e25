/** Optional workloads that the library installs and upgrades with the cluster. */
export interface AddonSettings {
  /** Installs metrics-server, for `kubectl top` and the HorizontalPodAutoscaler. @default false */
  metricsServer?: boolean;
}
