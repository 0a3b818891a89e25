# shellcheck shell=bash
# The root filesystems that hosts' disks are laid over.

DEBIAN_MIRROR=${LAB_DEBIAN_MIRROR:-http://deb.debian.org/debian}
BARE_PACKAGES=systemd,systemd-sysv,dbus,openssh-server,sudo,curl,ca-certificates,openssl,iproute2,iptables,kmod,procps
STANDARD_PACKAGES=$BARE_PACKAGES,ipset,nftables,conntrack,containerd,runc,containernetworking-plugins

# get_rootfs_path KIND
get_rootfs_path() { if [[ $1 == bare-* ]]; then echo "$LAB/rootfs-$1"; else echo "$LAB/rootfs"; fi; }

ensure_key() { build_if_missing "the SSH key" "$LAB/key" generate_ssh_key; }

generate_ssh_key() {
  ensure_tools ssh-keygen:openssh-client
  ssh-keygen -q -t ed25519 -N '' -C lab -f "$LAB/key"
}

ensure_rootfs() {
  local kind=$1
  [[ $kind == bare-* ]] || kind=standard
  ensure_key
  build_if_missing "the $kind root filesystem" "$(get_rootfs_path "$kind")" build_rootfs "$kind"
}

build_rootfs() {
  local root release=trixie packages=$STANDARD_PACKAGES
  [[ $1 == standard ]] || release=${1#bare-} packages=$BARE_PACKAGES
  ensure_packages debootstrap debian-archive-keyring
  root=$(create_temp_dir)/root
  # In a mount namespace of its own, an interrupted debootstrap leaves no mounts behind.
  run_quietly unshare --mount debootstrap --variant=minbase "--include=$packages" "$release" "$root" "$DEBIAN_MIRROR"
  rm -f "$root"/var/cache/apt/archives/*.deb "$root"/var/lib/apt/lists/*_* "$root/etc/apt/sources.list"
  mask_kernel_units "$root"
  configure_ssh_access "$root"
  mkdir -p "$root/lib/modules"
  if [[ $1 == standard ]]; then configure_containerd "$root"; else add_containerd_drop_in "$root"; fi
  install_atomically "$root" "$(get_rootfs_path "$1")"
}

# These units would act on the kernel that all hosts share.
mask_kernel_units() {
  local unit
  for unit in {systemd-{sysctl,binfmt,modules-load,random-seed},getty@,console-getty}.service proc-sys-fs-binfmt_misc.automount; do
    ln -sf /dev/null "$1/etc/systemd/system/$unit"
  done
  rm -f "$1"/etc/systemd/system/timers.target.wants/*
}

configure_ssh_access() {
  rm -f "$1"/etc/ssh/ssh_host_*
  echo "HostKey /etc/ssh/ssh_host_ed25519_key" >"$1/etc/ssh/sshd_config.d/lab.conf"
  chroot "$1" useradd --create-home --shell /bin/bash ops
  install -m 440 /dev/stdin "$1/etc/sudoers.d/ops" <<<"ops ALL=(ALL) NOPASSWD: ALL"
  install -D -m 600 "$LAB/key.pub" "$1/root/.ssh/authorized_keys"
  install -D -m 600 "$LAB/key.pub" "$1/home/ops/.ssh/authorized_keys"
  chroot "$1" chown -R ops: /home/ops
}

configure_containerd() {
  cat >"$1/etc/containerd/config.toml" <<'TOML'
version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "registry.k8s.io/pause:3.10"
  restrict_oom_score_adj = true
  disable_apparmor = true
  disable_hugetlb_controller = true
  cni.bin_dir = "/usr/lib/cni"
  registry.config_path = "/etc/containerd/certs.d"
  containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
  containerd.runtimes.runc.options.SystemdCgroup = true
TOML
}

# What containerd needs inside namespaces, for whichever containerd gets installed on a bare host.
add_containerd_drop_in() {
  install -D -m 644 /dev/stdin "$1/etc/containerd/conf.d/lab.toml" <<'TOML'
version = 3
[plugins."io.containerd.cri.v1.runtime"]
  restrict_oom_score_adj = true
  disable_apparmor = true
  disable_hugetlb_controller = true
TOML
}
