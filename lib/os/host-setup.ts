// The changes that make a stock image fit to be a node.

export const FIREWALL_NAMES = ["firewalld", "ufw", "nftables", "iptables"] as const;
export type FirewallName = (typeof FIREWALL_NAMES)[number];

/** Accepts packets. A property that is absent matches every packet. */
export interface FirewallRule {
  chain: "input" | "forward";
  /** Addresses and CIDRs. */
  sources?: string[];
  /** A CIDR. It applies only to sources of its own IP family. */
  destination?: string;
  /** `ipip` is IP protocol 4 for an IPv4 source, and 41 for an IPv6 source. */
  protocol?: "tcp" | "udp" | "ipip";
  ports?: number[];
}

export interface FirewallSpec {
  /** The firewalls that are active on the host. */
  names: FirewallName[];
  rules: FirewallRule[];
}

export const CONTAINERD_CHANGES = ["start", "enable-cri", "systemd-cgroup", "registries", "cni-directory"] as const;
export type ContainerdChange = (typeof CONTAINERD_CHANGES)[number];

/** What one run of the prepare step changes, as decided from the host's facts. */
export interface HostSetup {
  /** The packages of missing tools, kernel modules and SELinux policy. */
  packages?: string[];
  /** The host is joining, so it gets the user's host configuration now and not in a rollout. */
  shouldApplyConfiguration?: boolean;
  /** The modules that Kubernetes requires. */
  kernelModules?: string[];
  /** The units that would turn swap on again. */
  swapUnits?: string[];
  /** Swap is allowed again, so the units that an earlier run masked are unmasked. */
  shouldUnmaskSwap?: boolean;
  /** Removes the pod network that an earlier cluster of this library left. */
  shouldClearNetwork?: boolean;
  /** Adds the library's directories to curl's AppArmor profile. */
  shouldAllowCurl?: boolean;
  /** For a containerd that the library did not install. */
  containerd?: { configPath: string; changes: ContainerdChange[] };
}
