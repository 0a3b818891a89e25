import type {
  KubeProxyConfiguration,
  ProxyClientConnection,
  ProxyConntrack,
  ProxyIptables,
  ProxyIpvs,
  ProxyNftables,
  ProxySync,
} from "../types/index.ts";
import {
  booleanSchema,
  integerSchema,
  arraySchema,
  recordSchema,
  numberSchema,
  enumSchema,
  createOptionsSchema,
  type OptionalSchemas,
} from "./build.ts";
import { countSchema, loggingSchema, oomScoreAdjSchema } from "./kubelet.ts";
import { addressSchema, anyStringSchema, durationSchema } from "./scalars.ts";

type Setting<K extends keyof KubeProxyConfiguration> = NonNullable<KubeProxyConfiguration[K]>;

const syncSchemas: OptionalSchemas<ProxySync> = { syncPeriod: durationSchema, minSyncPeriod: durationSchema };
const nftablesSchemas: OptionalSchemas<ProxyNftables> = {
  ...syncSchemas,
  masqueradeAll: booleanSchema,
  masqueradeBit: integerSchema(0, 31),
};

export const kubeProxySchema = createOptionsSchema<KubeProxyConfiguration>({
  bindAddress: addressSchema,
  bindAddressHardFail: booleanSchema,
  clientConnection: createOptionsSchema<ProxyClientConnection>({
    kubeconfig: anyStringSchema,
    acceptContentTypes: anyStringSchema,
    contentType: anyStringSchema,
    qps: numberSchema,
    burst: countSchema,
  }),
  clusterCIDR: anyStringSchema,
  configSyncPeriod: durationSchema,
  conntrack: createOptionsSchema<ProxyConntrack>({
    maxPerCore: countSchema,
    min: countSchema,
    tcpEstablishedTimeout: durationSchema,
    tcpCloseWaitTimeout: durationSchema,
    tcpBeLiberal: booleanSchema,
    udpTimeout: durationSchema,
    udpStreamTimeout: durationSchema,
  }),
  detectLocal: createOptionsSchema<Setting<"detectLocal">>({
    bridgeInterface: anyStringSchema,
    interfaceNamePrefix: anyStringSchema,
  }),
  detectLocalMode: enumSchema("ClusterCIDR", "NodeCIDR", "BridgeInterface", "InterfaceNamePrefix"),
  enableProfiling: booleanSchema,
  featureGates: recordSchema(booleanSchema),
  healthzBindAddress: anyStringSchema,
  hostnameOverride: anyStringSchema,
  iptables: createOptionsSchema<ProxyIptables>({ ...nftablesSchemas, localhostNodePorts: booleanSchema }),
  ipvs: createOptionsSchema<ProxyIpvs>({
    ...syncSchemas,
    scheduler: anyStringSchema,
    excludeCIDRs: arraySchema(anyStringSchema),
    strictARP: booleanSchema,
    tcpTimeout: durationSchema,
    tcpFinTimeout: durationSchema,
    udpTimeout: durationSchema,
  }),
  logging: loggingSchema,
  metricsBindAddress: anyStringSchema,
  mode: enumSchema("iptables", "ipvs", "nftables"),
  nftables: createOptionsSchema<ProxyNftables>(nftablesSchemas),
  nodePortAddresses: arraySchema(anyStringSchema),
  oomScoreAdj: oomScoreAdjSchema,
  portRange: anyStringSchema,
  showHiddenMetricsForVersion: anyStringSchema,
  windowsRunAsService: booleanSchema,
  winkernel: createOptionsSchema<Setting<"winkernel">>({
    networkName: anyStringSchema,
    sourceVip: anyStringSchema,
    enableDSR: booleanSchema,
    rootHnsEndpointName: anyStringSchema,
    forwardHealthCheckVip: booleanSchema,
  }),
});
