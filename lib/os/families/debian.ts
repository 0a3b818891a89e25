import type { OsFamily } from "../family.ts";

export const debian: OsFamily = {
  name: "Debian",
  ids: ["debian", "ubuntu"],
  packages: {
    manager: "apt-get",
    byTool: {
      // curl only recommends the certificates.
      curl: ["curl", "ca-certificates"],
      ip: ["iproute2"],
      flock: ["util-linux"],
      setsid: ["util-linux"],
      findmnt: ["util-linux"],
      modprobe: ["kmod"],
      sysctl: ["procps"],
    },
    // Debian's kernel package has every module.
    listModulePackages: (osId, kernelRelease) => (osId === "ubuntu" ? [`linux-modules-extra-${kernelRelease}`] : []),
  },
};
