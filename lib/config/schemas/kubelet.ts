import type {
  KubeletAuthentication,
  KubeletAuthorization,
  KubeletConfiguration,
  LoggingConfiguration,
  LogStreamOptions,
  Taint,
} from "../types/index.ts";
import {
  unionSchema,
  booleanSchema,
  integerSchema,
  arraySchema,
  recordSchema,
  numberSchema,
  enumSchema,
  createOptionsSchema,
  addRules,
  createObjectSchema,
  stringSchema,
} from "./build.ts";
import { addressSchema, anyStringSchema, durationSchema, labelValueSchema, requireQualifiedName } from "./scalars.ts";

type Setting<K extends keyof T, T = KubeletConfiguration> = NonNullable<T[K]>;

export const countSchema = integerSchema(0);
export const oomScoreAdjSchema = integerSchema(-1000, 1000);
const percentSchema = integerSchema(0, 100);
const portOrZeroSchema = integerSchema(0, 65535);
const quantitySchema = unionSchema<string | number>('a quantity such as "1Gi"', {
  string: anyStringSchema,
  number: numberSchema,
});

export const taintSchema = createObjectSchema<Taint>(
  { key: stringSchema(requireQualifiedName), effect: enumSchema("NoSchedule", "PreferNoSchedule", "NoExecute") },
  { value: labelValueSchema },
);

const streamSchema = createOptionsSchema<LogStreamOptions>({
  splitStream: booleanSchema,
  infoBufferSize: quantitySchema,
});

export const loggingSchema = createOptionsSchema<LoggingConfiguration>({
  format: enumSchema("text", "json"),
  flushFrequency: unionSchema<string | number>("a duration, or a number of nanoseconds", {
    string: durationSchema,
    number: countSchema,
  }),
  verbosity: countSchema,
  vmodule: arraySchema(
    createObjectSchema<Setting<"vmodule", LoggingConfiguration>[number]>(
      { filePattern: anyStringSchema, verbosity: countSchema },
      {},
    ),
  ),
  options: createOptionsSchema<Setting<"options", LoggingConfiguration>>({ text: streamSchema, json: streamSchema }),
});

const authenticationSchema = createOptionsSchema<KubeletAuthentication>({
  x509: createOptionsSchema<Setting<"x509", KubeletAuthentication>>({ clientCAFile: anyStringSchema }),
  webhook: createOptionsSchema<Setting<"webhook", KubeletAuthentication>>({
    enabled: booleanSchema,
    cacheTTL: durationSchema,
  }),
  anonymous: createOptionsSchema<Setting<"anonymous", KubeletAuthentication>>({ enabled: booleanSchema }),
});

const authorizationSchema = createOptionsSchema<KubeletAuthorization>({
  mode: enumSchema("Webhook", "AlwaysAllow"),
  webhook: createOptionsSchema<Setting<"webhook", KubeletAuthorization>>({
    cacheAuthorizedTTL: durationSchema,
    cacheUnauthorizedTTL: durationSchema,
  }),
});

const enforceNodeAllocatableSchema = addRules(
  arraySchema(
    enumSchema(
      "none",
      "pods",
      "system-reserved",
      "system-reserved-compressible",
      "kube-reserved",
      "kube-reserved-compressible",
    ),
  ),
  (names) => names.includes("none") && names.length > 1 && 'has "none" beside other entries. Keep either.',
);

export const kubeletSchema = createOptionsSchema<KubeletConfiguration>({
  address: addressSchema,
  allowedUnsafeSysctls: arraySchema(anyStringSchema),
  authentication: authenticationSchema,
  authorization: authorizationSchema,
  cgroupDriver: enumSchema("systemd", "cgroupfs"),
  cgroupRoot: anyStringSchema,
  cgroupsPerQOS: booleanSchema,
  clusterDNS: arraySchema(addressSchema),
  clusterDomain: anyStringSchema,
  configMapAndSecretChangeDetectionStrategy: enumSchema("Get", "Cache", "Watch"),
  containerLogMaxFiles: countSchema,
  containerLogMaxSize: anyStringSchema,
  containerLogMaxWorkers: countSchema,
  containerLogMonitorInterval: durationSchema,
  containerRuntimeEndpoint: anyStringSchema,
  contentType: anyStringSchema,
  cpuCFSQuota: booleanSchema,
  cpuCFSQuotaPeriod: durationSchema,
  cpuManagerPolicy: enumSchema("none", "static"),
  cpuManagerPolicyOptions: recordSchema(anyStringSchema),
  cpuManagerReconcilePeriod: durationSchema,
  crashLoopBackOff: createOptionsSchema<Setting<"crashLoopBackOff">>({ maxContainerRestartPeriod: durationSchema }),
  defaultPodSysctls: recordSchema(anyStringSchema),
  enableContentionProfiling: booleanSchema,
  enableControllerAttachDetach: booleanSchema,
  enableDebugFlagsHandler: booleanSchema,
  enableDebuggingHandlers: booleanSchema,
  enableProfilingHandler: booleanSchema,
  enableServer: booleanSchema,
  enableSystemLogHandler: booleanSchema,
  enableSystemLogQuery: booleanSchema,
  enforceNodeAllocatable: enforceNodeAllocatableSchema,
  eventBurst: countSchema,
  eventRecordQPS: countSchema,
  evictionHard: recordSchema(anyStringSchema),
  evictionMaxPodGracePeriod: integerSchema(-1),
  evictionMinimumReclaim: recordSchema(anyStringSchema),
  evictionPressureTransitionPeriod: durationSchema,
  evictionSoft: recordSchema(anyStringSchema),
  evictionSoftGracePeriod: recordSchema(durationSchema),
  failCgroupV1: booleanSchema,
  failSwapOn: booleanSchema,
  featureGates: recordSchema(booleanSchema),
  fileCheckFrequency: durationSchema,
  hairpinMode: enumSchema("promiscuous-bridge", "hairpin-veth", "none"),
  healthzBindAddress: addressSchema,
  healthzPort: portOrZeroSchema,
  httpCheckFrequency: durationSchema,
  imageGCHighThresholdPercent: percentSchema,
  imageGCLowThresholdPercent: percentSchema,
  imageMaximumGCAge: durationSchema,
  imageMinimumGCAge: durationSchema,
  imagePullCredentialsVerificationPolicy: enumSchema(
    "NeverVerify",
    "NeverVerifyPreloadedImages",
    "NeverVerifyAllowlistedImages",
    "AlwaysVerify",
  ),
  imageServiceEndpoint: anyStringSchema,
  iptablesDropBit: countSchema,
  iptablesMasqueradeBit: countSchema,
  kernelMemcgNotification: booleanSchema,
  kubeAPIBurst: countSchema,
  kubeAPIQPS: countSchema,
  kubeReserved: recordSchema(anyStringSchema),
  kubeReservedCgroup: anyStringSchema,
  kubeletCgroups: anyStringSchema,
  localStorageCapacityIsolation: booleanSchema,
  logging: loggingSchema,
  makeIPTablesUtilChains: booleanSchema,
  maxOpenFiles: countSchema,
  maxParallelImagePulls: countSchema,
  maxPods: countSchema,
  memoryManagerPolicy: enumSchema("None", "Static"),
  memoryReservationPolicy: enumSchema("None", "TieredReservation"),
  memorySwap: createOptionsSchema<Setting<"memorySwap">>({ swapBehavior: enumSchema("NoSwap", "LimitedSwap") }),
  memoryThrottlingFactor: addRules(
    numberSchema,
    (factor) => !(factor > 0 && factor <= 1) && "must be more than 0 and at most 1.",
  ),
  mergeDefaultEvictionSettings: booleanSchema,
  nodeLeaseDurationSeconds: countSchema,
  nodeStatusMaxImages: integerSchema(-1),
  nodeStatusReportFrequency: durationSchema,
  nodeStatusUpdateFrequency: durationSchema,
  oomScoreAdj: oomScoreAdjSchema,
  podCIDR: anyStringSchema,
  podLogsDir: anyStringSchema,
  podPidsLimit: integerSchema(-1),
  podsPerCore: countSchema,
  port: portOrZeroSchema,
  preloadedImagesVerificationAllowlist: arraySchema(anyStringSchema),
  protectKernelDefaults: booleanSchema,
  providerID: anyStringSchema,
  qosReserved: recordSchema(anyStringSchema),
  readOnlyPort: portOrZeroSchema,
  registerNode: booleanSchema,
  registerWithTaints: arraySchema(taintSchema),
  registryBurst: countSchema,
  registryPullQPS: countSchema,
  reservedMemory: arraySchema(
    createObjectSchema<Setting<"reservedMemory">[number]>(
      { numaNode: countSchema, limits: recordSchema(quantitySchema) },
      {},
    ),
  ),
  reservedSystemCPUs: anyStringSchema,
  resolvConf: anyStringSchema,
  rotateCertificates: booleanSchema,
  runOnce: addRules(
    booleanSchema,
    (shouldRunOnce) => shouldRunOnce && "would stop the kubelet after its first pods. Remove it.",
  ),
  runtimeRequestTimeout: durationSchema,
  seccompDefault: booleanSchema,
  serializeImagePulls: booleanSchema,
  serverTLSBootstrap: booleanSchema,
  showHiddenMetricsForVersion: anyStringSchema,
  shutdownGracePeriod: durationSchema,
  shutdownGracePeriodByPodPriority: arraySchema(
    createObjectSchema<Setting<"shutdownGracePeriodByPodPriority">[number]>(
      { priority: numberSchema, shutdownGracePeriodSeconds: countSchema },
      {},
    ),
  ),
  shutdownGracePeriodCriticalPods: durationSchema,
  singleProcessOOMKill: booleanSchema,
  staticPodPath: anyStringSchema,
  staticPodURL: anyStringSchema,
  staticPodURLHeader: recordSchema(arraySchema(anyStringSchema)),
  streamingConnectionIdleTimeout: durationSchema,
  syncFrequency: durationSchema,
  systemCgroups: anyStringSchema,
  systemReserved: recordSchema(anyStringSchema),
  systemReservedCgroup: anyStringSchema,
  tlsCertFile: anyStringSchema,
  tlsCipherSuites: arraySchema(anyStringSchema),
  tlsCurvePreferences: arraySchema(countSchema),
  tlsMinVersion: enumSchema("VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13"),
  tlsPrivateKeyFile: anyStringSchema,
  topologyManagerPolicy: enumSchema("none", "best-effort", "restricted", "single-numa-node"),
  topologyManagerPolicyOptions: recordSchema(anyStringSchema),
  topologyManagerScope: enumSchema("container", "pod"),
  tracing: createOptionsSchema<Setting<"tracing">>({
    endpoint: anyStringSchema,
    samplingRatePerMillion: integerSchema(0, 1_000_000),
  }),
  userNamespaces: createOptionsSchema<Setting<"userNamespaces">>({ idsPerPod: countSchema }),
  volumePluginDir: anyStringSchema,
  volumeStatsAggPeriod: durationSchema,
});
