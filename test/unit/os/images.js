// What the fact scripts would print on stock images that the lab cannot boot, for the facts that recorded-images.js lacks.
// These are written from each distribution's documentation and from reports of other installers' users.
const MODULES = "overlay|br_netfilter|nf_conntrack|ip_set|fou|fou6";
const listModuleFiles = (names) =>
  names
    .split("|")
    .map((name) => `kernel/net/${name}.ko`)
    .join("\n");
const allModules = { unloadedModules: MODULES, moduleFiles: listModuleFiles(MODULES) };

export const createContainerdFacts = (containerdConfig, fields) => ({
  criSocket: "unix:///run/containerd/containerd.sock",
  runtimeOwner: "user",
  containerdPlugins: "io.containerd.grpc.v1 cri - ok",
  containerdUnit: "LoadState=loaded\nActiveState=active\nUnitFileState=enabled",
  containerdConfigPath: "/etc/containerd/config.toml",
  containerdConfig,
  ...fields,
});

export const renderContainerdDump = (runtimeSettings, isSystemdCgroup) => `version = 3
[plugins.'io.containerd.cri.v1.images'.registry]
config_path = ''
[plugins.'io.containerd.cri.v1.runtime']
${runtimeSettings}
containerd.runtimes.runc.options.SystemdCgroup = ${isSystemdCgroup}`;

export const IMAGES = {
  ubuntuMinimal: {
    osRelease: 'PRETTY_NAME="Ubuntu 24.04.3 LTS"\nID=ubuntu\nID_LIKE=debian\n',
    kernelRelease: "6.8.0-79-generic",
    missingTools: "iptables age rclone",
    ...allModules,
  },
  rocky9: {
    osRelease: 'ID="rocky"\nID_LIKE="rhel centos fedora"\nPRETTY_NAME="Rocky Linux 9.6 (Blue Onyx)"\n',
    kernelRelease: "5.14.0-570.17.1.el9_6.x86_64",
    missingTools: "tar iptables",
    selinux: "1",
    firewalls: "firewalld",
    unloadedModules: MODULES,
    moduleFiles: listModuleFiles("overlay|br_netfilter|nf_conntrack|ip_set"),
  },
  alma10: {
    osRelease: 'ID="almalinux"\nID_LIKE="rhel centos fedora"\n',
    kernelRelease: "6.12.0-124.52.2.el10_1.x86_64",
    missingTools: "iptables",
    selinux: "1",
    selinuxModules: "/usr/share/selinux/packages/container.pp.bz2",
    unloadedModules: MODULES,
    moduleFiles: listModuleFiles("overlay|nf_conntrack"),
  },
  fedora: {
    osRelease: "ID=fedora\nVARIANT_ID=server\n",
    swapUnits: "dev-zram0.swap loaded active active Compressed Swap on /dev/zram0",
    ...allModules,
  },
  amazonLinux: { osRelease: 'ID="amzn"\nID_LIKE="fedora"\n', missingTools: "iptables", selinux: "0", ...allModules },
  openSuse: {
    osRelease: 'ID="opensuse-tumbleweed"\nID_LIKE="opensuse suse"\n',
    missingTools: "iptables tar",
    confinedCurl: "yes",
    ...allModules,
  },
  flatcar: {
    osRelease: 'ID=flatcar\nID_LIKE=coreos\nPRETTY_NAME="Flatcar Container Linux by Kinvolk"\n',
    readOnlyUsr: "yes",
    readOnlyUsrLocal: "yes",
    selinux: "0",
    ...allModules,
    ...createContainerdFacts(renderContainerdDump("enable_selinux = true\ncni.bin_dirs = ['/opt/cni/bin']", true), {
      containerdConfigPath: "/usr/share/containerd/config.toml",
    }),
  },
  fedoraCoreOs: {
    osRelease: 'ID=fedora\nVARIANT_ID=coreos\nPRETTY_NAME="Fedora CoreOS"\n',
    readOnlyUsr: "yes",
    selinux: "1",
    ...allModules,
    ...createContainerdFacts(renderContainerdDump("cni.bin_dir = '/usr/libexec/cni/'", false), {
      criSocket: "",
      containerdPlugins: undefined,
      containerdUnit: "LoadState=loaded\nActiveState=inactive\nUnitFileState=disabled",
    }),
  },
};
