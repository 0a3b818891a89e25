# shellcheck shell=bash
# A host's lifecycle: its disk, power and SSH.

# Hosts that this command powered on and has not yet seen booted.
BOOTING_HOSTS=()
HOST_KINDS="ipv6 bare-trixie bare-bookworm vm vm-ufw vm-firewalld vm-selinux"

validate_host_name() { [[ $1 =~ ^[a-zA-Z0-9][a-zA-Z0-9.-]{0,62}$ ]] || exit_with_error "'$1' is not a host name"; }

validate_host_number() {
  if [[ ! $1 =~ ^[1-9][0-9]{0,2}$ ]] || (($1 < 2 || $1 > 254)); then exit_with_error "a host's number is 2 to 254, not '$1'"; fi
}

# has_runtime KIND
has_runtime() { [[ $1 != bare-* ]] && ! is_emulated_kind "$1"; }

ensure_host_kind() {
  if is_emulated_kind "$1"; then ensure_disk_image "$1"; else ensure_rootfs "$1"; fi
  ensure_package_repository "$(get_debian_release "$1")"
}

boot_hosts() {
  local spec name number kind
  for spec in "$@"; do
    IFS=: read -r name number kind <<<"$spec"
    validate_host_name "$name"
    validate_host_number "$number"
    [[ -z $kind || " $HOST_KINDS " == *" $kind "* ]] || exit_with_error "a host's kind is one of ${HOST_KINDS// /, }, not '$kind'"
  done
  for spec in "$@"; do
    IFS=: read -r name number kind <<<"$spec"
    ensure_host_kind "$kind"
    has_runtime "$kind" || ensure_runtime_mirror
  done
  ensure_images
  ensure_kubernetes_mirror
  ensure_network
  for spec in "$@"; do
    IFS=: read -r name number kind <<<"$spec"
    validate_host_assignment "$name" "$number" "$kind"
    if is_running "$name"; then continue; fi
    BOOTING_HOSTS+=("$name")
    start_host "$name" "$number" "$kind"
  done
  for name in "${BOOTING_HOSTS[@]}"; do wait_for_boot "$name"; done
  BOOTING_HOSTS=()
}

# validate_host_assignment NAME N KIND: a disk keeps its number and kind, and two running hosts cannot share a number.
validate_host_assignment() {
  local host=$HOSTS_DIR/$1 owner
  if [[ -d $host && ($(<"$host/n") != "$2" || -n $3 && $(<"$host/kind") != "$3") ]]; then
    exit_with_error "$1 exists with another number or kind; 'lab wipe $1' deletes it"
  fi
  owner=$(find_running_host "$2")
  [[ ${owner:-$1} == "$1" ]] || exit_with_error "$owner is already running as number $2"
}

is_running() {
  local pid=$HOSTS_DIR/$1/pid
  [[ -s $pid && /proc/$(<"$pid")/ns/net -ef /run/netns/$NAMESPACE-$1 ]]
}

find_running_host() {
  local host
  for host in "$HOSTS_DIR"/*; do
    if [[ $(<"$host/n") == "$1" ]] && is_running "${host##*/}"; then echo "${host##*/}"; fi
  done
}

start_host() {
  power_off "$1" # a host that shut itself down leaves its link and cgroups
  [[ -d $HOSTS_DIR/$1 ]] || create_disk "$1" "$2" "${3:-standard}"
  attach_network "$1" "$2" "$(<"$HOSTS_DIR/$1/kind")"
  power_on "$1"
}

create_disk() {
  local name=$1 number=$2 kind=$3 disk
  disk=$(create_temp_dir)
  echo "$number" >"$disk/n"
  echo "$kind" >"$disk/kind"
  if is_emulated_kind "$kind"; then create_emulated_disk "$disk" "$kind"; else create_overlay_disk "$disk" "$@"; fi
  install_atomically "$disk" "$HOSTS_DIR/$name"
}

create_overlay_disk() {
  local disk=$1 name=$2 number=$3 kind=$4 etc=$1/upper/etc address=10.77.0.$3 resolver=$GATEWAY server=$GATEWAY
  [[ $kind != ipv6 ]] || address=fd77::$number resolver=$GATEWAY6 server="[$GATEWAY6]"
  mkdir -p "$etc"/{apt,ssh} "$disk"/{work,root}
  cp -a "$(get_rootfs_path "$kind")/var" "$disk/var"
  render_apt_source "$server" "$kind" >"$etc/apt/sources.list"
  echo "$name" >"$etc/hostname"
  printf '127.0.0.1 localhost\n::1 localhost\n%s %s\n' "$address" "$name" >"$etc/hosts"
  echo "nameserver $resolver" >"$etc/resolv.conf"
  tr -d - </proc/sys/kernel/random/uuid >"$etc/machine-id"
  ssh-keygen -q -t ed25519 -N '' -C "$name" -f "$etc/ssh/ssh_host_ed25519_key"
  if has_runtime "$kind"; then
    mkdir -p "$etc/containerd/certs.d/_default"
    # containerd 1.7 insists on a host table, yet cannot parse an IPv6 address in its name.
    printf 'server = "%s"\n[host]\n' "http://$server:5000" >"$etc/containerd/certs.d/_default/hosts.toml"
  fi
}

wait_for_boot() {
  local host=$HOSTS_DIR/$1 kind command="systemctl is-active -q systemd-user-sessions" deadline=$((SECONDS + 120))
  kind=$(<"$host/kind")
  ! has_runtime "$kind" || command+=" && systemctl is-active -q containerd"
  if is_emulated_kind "$kind"; then
    deadline=$((SECONDS + 900))
    # The repository's URL depends on its package list, so the disk image does not contain it.
    command="systemctl is-active -q multi-user.target && echo '$(render_apt_source "$GATEWAY" "$kind")' >/etc/apt/sources.list"
  fi
  until run_on_host "$(<"$host/n")" "$command" </dev/null 2>/dev/null; do
    ((SECONDS < deadline)) || exit_with_error "$1 did not boot: $(tail -n 20 "$host/boot.log")"
    if is_emulated_kind "$kind"; then sleep 4; else sleep 0.3; fi
  done
}

# run_on_host N COMMAND...
run_on_host() {
  local name address=10.77.0.$1
  validate_host_number "$1"
  name=$(find_running_host "$1")
  [[ -n $name ]] || {
    log_message "no host is running as number $1"
    return 255
  }
  [[ $(<"$HOSTS_DIR/$name/kind") != ipv6 ]] || address=fd77::$1
  run_in_lab ssh -F none -i "$LAB/key" -o IdentitiesOnly=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null \
    -o LogLevel=error -o ConnectTimeout=20 -o ServerAliveInterval=10 -p "${LAB_SSH_PORT:-22}" "root@$address" "${@:2}"
}

# run_on_console NAME COMMAND...: run a command in the namespaces of the host's init process.
run_on_console() {
  local name=$1 supervisor_pid init_pid
  validate_host_name "$name"
  is_running "$name" || exit_with_error "$name is not running"
  ! is_emulated_kind "$(<"$HOSTS_DIR/$name/kind")" || exit_with_error "$name is emulated, and has no console; use 'lab ssh'"
  supervisor_pid=$(<"$HOSTS_DIR/$name/pid")
  ensure_tools pgrep:procps
  init_pid=$(pgrep --parent "$supervisor_pid")
  nsenter --target "$init_pid" --all env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin "${@:2}"
}

power_off() {
  local host=$HOSTS_DIR/$1 dir
  validate_host_name "$1"
  if is_running "$1"; then kill_and_wait "$(<"$host/pid")"; fi
  if [[ -f $host/cgroups ]]; then
    while read -r dir; do thaw_cgroup "$dir"; done <"$host/cgroups"
    while read -r dir; do remove_cgroup "$dir"; done <"$host/cgroups"
  fi
  detach_network "$1"
  rm -f "$host/pid" "$host/cgroups"
}

power_off_booting_hosts() {
  local name
  ((${#BOOTING_HOSTS[@]})) || return 0
  sleep 1 # lets the last one finish entering its namespaces
  for name in "${BOOTING_HOSTS[@]}"; do power_off "$name"; done
}

wipe_host() {
  power_off "$1"
  [[ -d $HOSTS_DIR/$1 ]] || return 0
  mv "$HOSTS_DIR/$1" "$(create_temp_dir)" # deleted when this command ends
}
