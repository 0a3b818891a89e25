# shellcheck shell=bash
# Hosts with their own kernel, under QEMU's software emulation: the kinds vm, vm-ufw, vm-firewalld and vm-selinux.

EMULATED_ROOTFS=$LAB/rootfs-emulated

is_emulated_kind() { [[ $1 == vm || $1 == vm-* ]]; }

# get_disk_image_directory KIND: contains disk.img, vmlinuz and initrd.img.
get_disk_image_directory() { echo "$LAB/disk-images/$1"; }

ensure_disk_image() {
  ensure_tools qemu-system-x86_64:qemu-system-x86 qemu-img:qemu-utils mkfs.ext4:e2fsprogs
  ensure_rootfs bare-trixie
  build_if_missing "the emulated hosts' root filesystem" "$EMULATED_ROOTFS" build_emulated_rootfs
  build_if_missing "the $1 disk image" "$(get_disk_image_directory "$1")" build_disk_image "$1"
}

# Like a minimal Debian 13 image, it has a kernel, AppArmor, systemd-resolved and zram swap, and neither iptables nor curl.
build_emulated_rootfs() {
  local root unit
  root=$(create_temp_dir)/root
  cp -a --reflink=auto "$(get_rootfs_path bare-trixie)" "$root"
  for unit in "$root"/etc/systemd/system/*; do [[ $(readlink "$unit") != /dev/null ]] || rm "$unit"; done
  rm -rf "$root"/etc/{containerd,hostname}
  run_apt_in_root "$root" install --purge iptables- curl- linux-image-cloud-amd64 initramfs-tools udev zstd e2fsprogs \
    systemd-resolved systemd-zram-generator apparmor nftables
  echo '/dev/vda / ext4 defaults 0 0' >"$root/etc/fstab"
  cat >"$root/etc/systemd/system/ssh-host-key.service" <<'UNIT'
[Unit]
Before=ssh.service
ConditionPathExists=!/etc/ssh/ssh_host_ed25519_key
[Service]
Type=oneshot
ExecStart=ssh-keygen -q -t ed25519 -N "" -f /etc/ssh/ssh_host_ed25519_key
[Install]
WantedBy=ssh.service
UNIT
  # systemd-network-generator turns the kernel's ip= argument into a .network file.
  run_in_root "$root" systemctl enable ssh-host-key systemd-networkd systemd-network-generator systemd-resolved
  run_in_root "$root" systemctl mask systemd-firstboot
  install_atomically "$root" "$EMULATED_ROOTFS"
}

build_disk_image() {
  local kind=$1 root output_directory
  root=$(create_temp_dir)/root output_directory=$(create_temp_dir)
  cp -a --reflink=auto "$EMULATED_ROOTFS" "$root"
  case $kind in
    vm-ufw)
      run_apt_in_root "$root" install ufw
      # ufw probes netfilter, so it gets an empty network namespace.
      run_in_root "$root" unshare --net ufw allow 22/tcp
      sed -i 's/^ENABLED=no/ENABLED=yes/' "$root/etc/ufw/ufw.conf"
      ;;
    vm-firewalld) run_apt_in_root "$root" install firewalld ;;
    vm-selinux)
      run_apt_in_root "$root" install --purge apparmor- selinux-basics selinux-policy-default auditd
      # firewalld does not start under Debian's policy, which denies its D-Bus reply to its own unit.
      cat >"$root/etc/nftables.conf" <<'RULES'
flush ruleset
table inet filter {
  chain input {
    type filter hook input priority filter; policy drop;
    ct state established,related accept
    iif lo accept
    tcp dport 22 accept
  }
  chain forward {
    type filter hook forward priority filter; policy drop;
  }
}
RULES
      run_in_root "$root" systemctl enable nftables
      sed -i 's/^SELINUX=.*/SELINUX=enforcing/' "$root/etc/selinux/config"
      ;;
  esac
  rm -f "$root"/var/lib/apt/lists/*_* "$root/.autorelabel"
  : >"$root/etc/apt/sources.list"
  : >"$root/etc/machine-id"
  printf '127.0.0.1 localhost\n::1 localhost\n' >"$root/etc/hosts"
  ln -sf ../run/systemd/resolve/stub-resolv.conf "$root/etc/resolv.conf"
  [[ $kind != vm-selinux ]] || run_quietly chroot "$root" setfiles -F -m /etc/selinux/default/contexts/files/file_contexts /
  cp "$root"/boot/vmlinuz-* "$output_directory/vmlinuz"
  cp "$root"/boot/initrd.img-* "$output_directory/initrd.img"
  run_quietly mkfs.ext4 -F -d "$root" "$output_directory/disk.img" 20G
  rm -rf --one-file-system "$root"
  install_atomically "$output_directory" "$(get_disk_image_directory "$kind")"
}

# create_emulated_disk DIRECTORY KIND
create_emulated_disk() { qemu-img create -q -f qcow2 -F raw -b "$(get_disk_image_directory "$2")/disk.img" "$1/disk.qcow2"; }

# Becomes QEMU, in the host's network namespace. Killing this process is the power cut.
exec_emulator() {
  local name=$1 host=$HOSTS_DIR/$1 number kind image_directory kernel_arguments clock_options=()
  number=$(<"$host/n") kind=$(<"$host/kind")
  image_directory=$(get_disk_image_directory "$kind")
  kernel_arguments="root=/dev/vda rw console=ttyS0 quiet systemd.show_status=true net.ifnames=0 mitigations=off systemd.hostname=$name"
  kernel_arguments+=" ip=10.77.0.$number::$GATEWAY:255.255.255.0:$name:eth0:off:$GATEWAY"
  # QEMU translates code again for each new address, so address randomization doubles the time of a short process.
  kernel_arguments+=" norandmaps init_on_alloc=0"
  # Each context switch empties QEMU's caches, and with precise timers Go's runtime wakes a thread every 20 microseconds.
  kernel_arguments+=" highres=off nohz=off preempt=none"
  # Under emulation, a unit such as firewalld can take longer to start than the default timeout.
  kernel_arguments+=" systemd.default_timeout_start_sec=600"
  [[ $kind != vm-selinux ]] || kernel_arguments+=" security=selinux"
  [[ -z ${LAB_VM_INSTRUCTION_CLOCK:-} ]] || clock_options=(-icount shift=0)
  echo $$ >"$host/pid"
  # cache=unsafe skips fsync. The machine's page cache survives a host's power cut.
  exec nsenter "--net=/run/netns/$NAMESPACE-$name" qemu-system-x86_64 -nodefaults -display none -serial stdio \
    -accel tcg "${clock_options[@]}" -cpu qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+aes,+pclmulqdq -m 2560 \
    -kernel "$image_directory/vmlinuz" -initrd "$image_directory/initrd.img" -append "$kernel_arguments" \
    -drive "file=$host/disk.qcow2,if=virtio,cache=unsafe" -device virtio-rng-pci \
    -netdev tap,id=net,ifname=tap0,script=no,downscript=no \
    -device "virtio-net-pci,netdev=net,romfile=,mac=$(printf 02:77:00:00:01:%02x "$number")"
}
