import type { OsFamily } from "../family.ts";

/** Oracle's kernel is split into more packages, and into yet more from UEK 8, which is Linux 6. */
function listModulePackageNames(kernelRelease: string): string[] {
  if (!/\.el\d+uek\./.test(kernelRelease)) return ["kernel-modules-extra"];
  return ["kernel-uek-modules", `kernel-uek-modules-extra${parseInt(kernelRelease) >= 6 ? "-netfilter" : ""}`];
}

/** RHEL and its rebuilds, Fedora and Amazon Linux. */
export const redHat: OsFamily = {
  name: "Red Hat",
  ids: ["rhel", "centos", "fedora", "amzn"],
  packages: {
    manager: "dnf",
    byTool: {
      ip: ["iproute"],
      flock: ["util-linux"],
      setsid: ["util-linux"],
      findmnt: ["util-linux"],
      iptables: ["iptables-nft"],
      modprobe: ["kmod"],
      sysctl: ["procps-ng"],
    },
    byKernelTag: { ".el8": { iptables: ["iptables"] } },
    // Without the release, dnf would install the modules of the newest kernel, and not of the running one.
    listModulePackages: (_osId, kernelRelease) =>
      listModulePackageNames(kernelRelease).map((name) => `${name}-${kernelRelease}`),
    containerPolicy: "container-selinux",
  },
};
