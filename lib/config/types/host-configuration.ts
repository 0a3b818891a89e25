/** The operating system's configuration. A pool's is merged over the cluster's, and a node's over both. */
export interface HostConfigurationSettings {
  /** Packages to install with the host's package manager. The lists of all levels are combined. None is ever uninstalled. */
  packages?: string[];
  /** Kernel modules to load, now and at each boot. The lists of all levels are combined. */
  kernelModules?: string[];
  /** Kernel parameters to set, now and at each boot. Removing one restores the value that it replaced. */
  sysctls?: Record<string, string>;
  /**
   * A Bash command that runs as root before the node joins, and again when its text changes. It follows `packages`, and
   * precedes `kernelModules` and `sysctls`. That of the most specific level is used.
   */
  setupCommand?: string;
  /**
   * CIDRs that an active host firewall treats as nodes, for machines whose addresses the program does not declare, such
   * as those that join with a token. The lists of all levels are combined.
   */
  nodeSubnets?: string[];
}
