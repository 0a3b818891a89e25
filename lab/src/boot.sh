# shellcheck shell=bash
# From power-on to systemd. Each stage replaces the one before it, one set of namespaces deeper.

power_on() {
  local delegate=() stage=supervise_host
  if is_emulated_kind "$(<"$HOSTS_DIR/$1/kind")"; then
    stage=exec_emulator
  elif needs_delegation; then
    delegate=(systemd-run --quiet --collect --scope --property=Delegate=yes)
  fi
  setsid -f "${delegate[@]}" "$SELF" internal "$stage" "$1" </dev/null >"$HOSTS_DIR/$1/boot.log" 2>&1 9>&-
}

# Stays outside the host. Killing this process is the power cut.
supervise_host() {
  echo $$ >"$HOSTS_DIR/$1/pid"
  create_cgroups "$1" >"$HOSTS_DIR/$1/cgroups"
  exec nsenter "--net=/run/netns/$NAMESPACE-$1" unshare --mount --pid --uts --ipc --fork --kill-child "$SELF" internal enter_cgroups "$1"
}

enter_cgroups() {
  local dir
  while read -r dir; do echo $$ >"$dir/cgroup.procs"; done <"$HOSTS_DIR/$1/cgroups"
  exec unshare --cgroup "$SELF" internal start_systemd "$1"
}

start_systemd() {
  local host=$HOSTS_DIR/$1 root=$HOSTS_DIR/$1/root environment=(container=lab)
  is_cgroup_v2 || environment+=(SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1)
  mount -t overlay overlay -o "lowerdir=$(get_rootfs_path "$(<"$host/kind")"),upperdir=$host/upper,workdir=$host/work" "$root"
  mount --bind "$host/var" "$root/var" # containerd's and the kubelet's directories cannot sit on an overlay
  mount_proc "$host"
  mount -t sysfs -o ro sysfs "$root/sys"
  mount_cgroups "$root/sys/fs/cgroup"
  mount_dev "$root/dev"
  echo "$1" >/proc/sys/kernel/hostname
  cd "$root" || exit
  mkdir -p .old
  pivot_root . .old
  hash -r
  umount -l /.old
  mount --make-rshared /
  exec env -i "${environment[@]}" /sbin/init
}

# Only the network's sysctls are a host's own. The kubelet gets private copies of the others that it requires.
mount_proc() {
  local host=$1 sys=$1/root/proc/sys key
  mount -t proc proc "$host/root/proc"
  mount --bind "$sys/net" "$sys/net"
  mount --rbind "$sys" "$sys"
  mount -o remount,bind,ro "$sys"
  for key in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops,keys/root_maxkeys,keys/root_maxbytes} \
    net/netfilter/nf_conntrack_max; do
    [[ -e /proc/sys/$key ]] || continue
    cat "/proc/sys/$key" >"$host/${key##*/}"
    mount --bind "$host/${key##*/}" "$sys/$key"
  done
  cat /proc/sys/kernel/random/uuid >"$host/boot_id"
  mount --bind "$host/boot_id" "$sys/kernel/random/boot_id"
  # The machine's swap is not the host's to turn off, and the kubelet refuses to start if it sees any.
  head -n 1 /proc/swaps >"$host/swaps"
  mount --bind "$host/swaps" "$host/root/proc/swaps"
}

mount_dev() {
  mount -t tmpfs -o mode=755 tmpfs "$1"
  cp -a /dev/{null,zero,full,random,urandom,tty} "$1"
  cp -a /dev/null "$1/kmsg" # the kubelet opens it; the machine's own kernel log stays out of reach
  mkdir "$1/pts"
  mount -t devpts -o newinstance,ptmxmode=666 devpts "$1/pts"
  ln -s pts/ptmx "$1/ptmx"
}
