import type { Duration } from "./components.ts";
import type { LoggingConfiguration } from "./kubelet.ts";

/** How often kube-proxy writes its rules. */
export interface ProxySync {
  /** The time between two full rewrites. */
  syncPeriod?: Duration;
  /** The shortest time between two updates. */
  minSyncPeriod?: Duration;
}

/** kube-proxy's `nftables` mode. */
export interface ProxyNftables extends ProxySync {
  /** Rewrites the source address of all traffic to cluster IPs. */
  masqueradeAll?: boolean;
  /** The bit of the packet mark that asks for that rewrite, from 0 to 31. */
  masqueradeBit?: number;
}

/** kube-proxy's `iptables` mode. */
export interface ProxyIptables extends ProxyNftables {
  /** Serves node ports on IPv4 loopback too. */
  localhostNodePorts?: boolean;
}

/** kube-proxy's `ipvs` mode. */
export interface ProxyIpvs extends ProxySync {
  /** How a backend is picked, such as `"rr"` or `"lc"`. */
  scheduler?: string;
  /** Subnets whose IPVS rules belong to others, and are left alone. */
  excludeCIDRs?: string[];
  /** Keeps the host from answering ARP for Service addresses, as MetalLB needs. */
  strictARP?: boolean;
  /** How long an idle TCP session lasts. `"0s"` keeps the host's value. */
  tcpTimeout?: Duration;
  /** How long a TCP session lasts after a FIN. `"0s"` keeps the host's value. */
  tcpFinTimeout?: Duration;
  /** How long a UDP session lasts. `"0s"` keeps the host's value. */
  udpTimeout?: Duration;
}

/** The kernel's connection tracking. A zero keeps the host's value. */
export interface ProxyConntrack {
  /** How many connections to track per core. */
  maxPerCore?: number;
  /** The least to track, however few cores there are. */
  min?: number;
  /** How long an idle TCP connection is remembered. */
  tcpEstablishedTimeout?: Duration;
  /** How long one in CLOSE_WAIT is remembered. */
  tcpCloseWaitTimeout?: Duration;
  /** Does not count packets outside the TCP window as invalid. */
  tcpBeLiberal?: boolean;
  /** How long an unanswered UDP flow is remembered. */
  udpTimeout?: Duration;
  /** How long an answered UDP flow is remembered. */
  udpStreamTimeout?: Duration;
}

/** How kube-proxy talks to the API server. */
export interface ProxyClientConnection {
  /** The kubeconfig's path in the pod. @default "/var/lib/kube-proxy/kubeconfig.conf" */
  kubeconfig?: string;
  /** The encodings that it accepts. */
  acceptContentTypes?: string;
  /** The encoding that it sends. */
  contentType?: string;
  /** Requests per second. */
  qps?: number;
  /** How many requests may be sent in a burst. */
  burst?: number;
}

/** The fields of `kubeproxy.config.k8s.io/v1alpha1`. Where no default is stated here, kube-proxy's own applies. */
export interface KubeProxyConfiguration {
  /** Stands for the node's address, and picks the main IP family. The default is the first pod subnet's wildcard. */
  bindAddress?: string;
  /** Exits when a port cannot be bound. */
  bindAddressHardFail?: boolean;
  /** The connection to the API server. */
  clientConnection?: ProxyClientConnection;
  /** The sources that count as pods. The default is `networking.podSubnet`. */
  clusterCIDR?: string;
  /** How often everything read from the API server is gone through again. */
  configSyncPeriod?: Duration;
  /** Connection tracking. */
  conntrack?: ProxyConntrack;
  /** The interface that the `detectLocalMode` of the same name looks for. */
  detectLocal?: { bridgeInterface?: string; interfaceNamePrefix?: string };
  /** How traffic from pods is told from other traffic. */
  detectLocalMode?: "ClusterCIDR" | "NodeCIDR" | "BridgeInterface" | "InterfaceNamePrefix";
  /** Serves `/debug/pprof` beside the metrics. */
  enableProfiling?: boolean;
  /** Feature gates, by name. */
  featureGates?: Record<string, boolean>;
  /** The address and port of the health endpoint. */
  healthzBindAddress?: string;
  /** Has no effect: each pod is given its node's name. */
  hostnameOverride?: string;
  /** Settings of the `iptables` mode. */
  iptables?: ProxyIptables;
  /** Settings of the `ipvs` mode. */
  ipvs?: ProxyIpvs;
  /** kube-proxy's own log. */
  logging?: LoggingConfiguration;
  /** The address and port of the metrics. */
  metricsBindAddress?: string;
  /** What routes Service traffic in the kernel. @default "iptables" */
  mode?: "iptables" | "ipvs" | "nftables";
  /** Settings of the `nftables` mode. */
  nftables?: ProxyNftables;
  /** The subnets on which node ports answer, or `["primary"]` for the node's own addresses. */
  nodePortAddresses?: string[];
  /** How readily the kernel kills kube-proxy when memory runs out, from -1000 to 1000. */
  oomScoreAdj?: number;
  /** Has no effect. It is accepted because kubeadm writes it. */
  portRange?: string;
  /** Serves the metrics that were hidden after this minor, such as `"1.33"`. */
  showHiddenMetricsForVersion?: string;
  /** Has no effect on Linux. */
  windowsRunAsService?: boolean;
  /** Has no effect on Linux. It is accepted because kubeadm writes it. */
  winkernel?: {
    networkName?: string;
    sourceVip?: string;
    enableDSR?: boolean;
    rootHnsEndpointName?: string;
    forwardHealthCheckVip?: boolean;
  };
}
