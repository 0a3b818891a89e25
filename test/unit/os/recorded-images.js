// Facts that others recorded on machines that the lab cannot boot: the identity from os-release(5), the kernel release, and
// which of the packages with the library's tools and kernel modules were installed.
//
// The kernels and packages are from the Fauxhai project (github.com/chef/fauxhai), and the identities from it and from
// github.com/which-distro/os-release. Fedora CoreOS's are from its package lock file, and Flatcar's from its release notes.
const COMMON_PACKAGES = "ca-certificates gzip kmod tar util-linux";
const UBUNTU = { osRelease: "ID=ubuntu\nID_LIKE=debian", commonPackages: "curl iproute2 iptables openssl procps" };
const createRedHatImage = (id, idLike) => ({
  osRelease: `ID="${id}"\nID_LIKE="${idLike}"`,
  commonPackages: "iproute openssl procps-ng",
});
const createSuseImage = (id, idLike) => ({
  osRelease: `ID="${id}"\nID_LIKE="${idLike}"`,
  commonPackages: "curl iproute2 procps util-linux-systemd",
});
const RHEL = createRedHatImage("rhel", "fedora");
const ROCKY = createRedHatImage("rocky", "rhel centos fedora");
const ALMA = createRedHatImage("almalinux", "rhel centos fedora");
const ORACLE = createRedHatImage("ol", "fedora");

const createRecord = ({ osRelease, commonPackages = "" }, kernelRelease, packages = "") => ({
  osRelease,
  kernelRelease,
  packages: `${COMMON_PACKAGES} ${commonPackages} ${packages}`.trim().split(/ +/),
});

export const RECORDED_IMAGES = {
  "Ubuntu 22.04": createRecord(UBUNTU, "5.15.0-30-generic", "linux-modules-extra"),
  "Ubuntu 24.04": createRecord(UBUNTU, "6.8.0-11-generic", "linux-modules-extra"),
  "RHEL 8": createRecord(RHEL, "4.18.0-305.el8.x86_64", "curl"),
  "RHEL 9": createRecord(RHEL, "5.14.0-362.8.1.el9_3.x86_64", "curl"),
  "Rocky 8": createRecord(ROCKY, "4.18.0-348.2.1.el8_5.x86_64", "curl iptables"),
  "Rocky 9": createRecord(ROCKY, "5.14.0-162.6.1.el9_1.0.1.x86_64", "curl iptables-nft"),
  "AlmaLinux 10": createRecord(ALMA, "6.12.0-55.9.1.el10_0.x86_64", "curl iptables-nft kernel-modules-extra"),
  "Oracle Linux 9": createRecord(ORACLE, "5.15.0-4.70.5.2.el9uek.x86_64", "curl iptables-nft kernel-uek-modules"),
  "Oracle Linux 10": createRecord(
    ORACLE,
    "6.12.0-100.28.2.el10uek.x86_64",
    "curl iptables-nft kernel-modules-extra kernel-uek-modules kernel-uek-modules-extra-netfilter",
  ),
  "Amazon Linux 2023": createRecord(
    createRedHatImage("amzn", "fedora"),
    "6.1.61-85.141.amzn2023.x86_64",
    "curl-minimal",
  ),
  "Fedora 32": createRecord({ osRelease: "ID=fedora" }, "5.8.18-200.fc32.x86_64", "curl iproute openssl procps-ng"),
  "SLES 15": createRecord(createSuseImage("sles", "suse"), "5.3.18-24.37-default", "iptables openssl"),
  "openSUSE Leap 16": createRecord(createSuseImage("opensuse-leap", "suse opensuse"), "6.12.0-160000.5-default"),
  "Fedora CoreOS 45": createRecord(
    { osRelease: "ID=fedora\nVARIANT_ID=coreos" },
    "7.3.11-300.fc45.x86_64",
    "curl iproute iptables-nft openssl procps-ng",
  ),
  "Flatcar 4757": createRecord(
    { osRelease: "ID=flatcar\nID_LIKE=coreos" },
    "6.12.122-flatcar",
    "curl iproute2 iptables openssl procps",
  ),
};
