import type { OsFamily } from "../family.ts";

/** SLES and openSUSE. */
export const suse: OsFamily = {
  name: "SUSE",
  ids: ["suse", "opensuse", "sles"],
  packages: {
    manager: "zypper",
    byTool: {
      ip: ["iproute2"],
      flock: ["util-linux"],
      setsid: ["util-linux"],
      findmnt: ["util-linux-systemd"],
      modprobe: ["kmod"],
      sysctl: ["procps"],
    },
    // kernel-default replaces the minimal kernel-default-base, which takes a reboot.
    listModulePackages: () => [],
    containerPolicy: "container-selinux",
  },
};
