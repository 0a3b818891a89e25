import { STATE_DIR } from "./paths.ts";
import type { HostConfigurationSettings } from "./types/host-configuration.ts";

/** The file that holds each setting on a host. host-configuration.sh has the same paths. */
export const HOST_CONFIGURATION_PATHS = {
  packages: `${STATE_DIR}/packages`,
  setupCommand: `${STATE_DIR}/setup-command`,
  kernelModules: "/etc/modules-load.d/pulumi-kubeadm.conf",
  // systemd applies the files in the order of their names, and the last one wins.
  sysctls: "/etc/sysctl.d/zz-pulumi-kubeadm.conf",
};

export const isHostConfigurationPath = (path: string): boolean =>
  Object.values(HOST_CONFIGURATION_PATHS).includes(path);

/** Merges levels of settings, least specific first. A setting that no level has is undefined in the result. */
export function mergeHostConfigurations(
  ...levels: (HostConfigurationSettings | undefined)[]
): HostConfigurationSettings {
  const combineLists = (key: "packages" | "kernelModules" | "nodeSubnets"): string[] | undefined => {
    const names = [...new Set(levels.flatMap((level) => level?.[key] ?? []))];
    return names.length > 0 ? names : undefined;
  };
  const sysctlEntries = levels.flatMap((level) => Object.entries(level?.sysctls ?? {}));
  return {
    packages: combineLists("packages"),
    kernelModules: combineLists("kernelModules"),
    nodeSubnets: combineLists("nodeSubnets"),
    sysctls: sysctlEntries.length > 0 ? Object.fromEntries(sysctlEntries) : undefined,
    setupCommand: levels.findLast((level) => level?.setupCommand !== undefined)?.setupCommand,
  };
}
