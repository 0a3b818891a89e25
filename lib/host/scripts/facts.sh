# shellcheck shell=bash
# Reads a host and changes nothing. It must work on a host that has no crictl.
# shellcheck source=health.sh
source "${BASH_SOURCE[0]%/*}/health.sh"
# shellcheck source=machine.sh
source "${BASH_SOURCE[0]%/*}/machine.sh"
# shellcheck source=runtime-facts.sh
source "${BASH_SOURCE[0]%/*}/runtime-facts.sh"
# shellcheck source=os-facts.sh
source "${BASH_SOURCE[0]%/*}/os-facts.sh"
# shellcheck source=host-configuration.sh
source "${BASH_SOURCE[0]%/*}/host-configuration.sh"
# shellcheck source=script-files.sh
source "${BASH_SOURCE[0]%/*}/script-files.sh"

# Lets a new machine finish its first boot. Preflight reports whatever is still missing afterwards.
wait_for_boot() {
  local address=$1 timeout_seconds=$2 deadline=$((SECONDS + $2))
  if command -v cloud-init >/dev/null; then timeout "$timeout_seconds" cloud-init status --wait >/dev/null 2>&1 || true; fi
  command -v ip >/dev/null || return 0
  while [[ -z $(ip -o addr show to "$address") ]] && ((SECONDS < deadline)); do
    # After the boot, a missing address is most likely a configuration error, so the wait is shortened to 20 s.
    [[ $(systemctl is-system-running || true) =~ starting|initializing ]] || ((deadline <= SECONDS + 20)) || deadline=$((SECONDS + 20))
    sleep 1
  done
}

# A running reset holds the lock. The lock file is opened for reading, so that none is created. If the file is gone, the
# reset has finished; if the timeout expires, the facts report an incomplete reset.
wait_for_reset() {
  local timeout_seconds=$1
  [[ -e $STATE_DIR/reset-incomplete ]] || return 0
  flock --shared --wait "$timeout_seconds" 9 2>/dev/null 9<"$STATE_DIR/step.lock" || true
}

# print_machine_facts CA_DIRECTORY...: a missing tool is reported in missingTools, and leaves its own fact empty.
print_machine_facts() {
  local tool directory missing_tools=() ca_directories=()
  for tool in systemctl curl ip flock setsid findmnt tar gzip openssl iptables modprobe sysctl age rclone; do
    command -v "$tool" >/dev/null || missing_tools+=("$tool")
  done
  print_fact missingTools "${missing_tools[*]}"
  print_fact architecture "$(uname -m)"
  print_fact cpuCount "$(nproc)"
  print_file_fact memory /proc/meminfo
  print_fact freeDisk "$(df -Pk "$ROOT_DIR/var/lib" "$ROOT_DIR/opt" 2>/dev/null)"
  print_fact addresses "$(ip -o addr 2>/dev/null)"
  print_file_fact cgroupControllers /sys/fs/cgroup/cgroup.controllers
  [[ ! -d /sys/fs/cgroup/memory ]] || print_fact cgroupV1Memory yes
  print_file_fact resolvConf "$ROOT_DIR/etc/resolv.conf"
  print_file_fact resolvedConf "$ROOT_DIR/run/systemd/resolve/resolv.conf"
  print_fact systemdEnvironment "$(systemctl show-environment 2>/dev/null)"
  for directory in "$@"; do [[ ! -d $directory ]] || ca_directories+=("$directory"); done
  print_fact caDirectories "${ca_directories[*]}"
}

# Preflight checks these only on a host that belongs to no cluster.
print_new_host_facts() {
  print_fact listeningSockets "$(grep -hE '^ *[0-9]+: [0-9A-F:]+ [0:]+ 0A' /proc/net/tcp /proc/net/tcp6 2>/dev/null)"
  print_network_facts
}

send_etcd_request() {
  http_request --max-time 3 --cacert "$PKI_DIR/etcd/ca.crt" --cert "$PKI_DIR/etcd/peer.crt" --key "$PKI_DIR/etcd/peer.key" "$@"
}

# Prints the two replies, separated by a tab. A reply is empty if the local member does not answer.
print_etcd_facts() {
  print_fact etcdReplies "$(send_etcd_request --fail --data '{}' --write-out '\t' https://localhost:2379/v3/{cluster/member/list,maintenance/status})"
}

# probe_etcd_members CLIENT_URL...: prints the HTTP status of a linearizable read from each URL, or 000 for no response.
# Unlike /health, the read succeeds under a NOSPACE alarm.
probe_etcd_members() {
  local url curl_args=()
  for url in "$@"; do curl_args+=(--output /dev/null "$url/v3/kv/range"); done
  send_etcd_request --data '{"key":"aGVhbHRo"}' --write-out '%{http_code} ' "${curl_args[@]}" || true
}

print_kubelet_facts() {
  local kind path
  for kind in client server; do
    read_file "$KUBELET_DIR/pki/kubelet-$kind-current.pem" || continue
    [[ ! $REPLY =~ -+BEGIN\ CERTIFICATE-+[^-]*-+END\ CERTIFICATE-+ ]] || print_fact "kubeletCert:$kind" "${BASH_REMATCH[0]}"
  done
  path=$(command -v kubelet) || return 0
  # The directory of a downloaded kubelet has the version in its name, which saves starting the binary.
  if is_downloaded_binary "$path"; then print_fact kubeletVersion "$REPLY"; else print_fact kubeletVersion "$("$path" --version)"; fi
}

# read_host_state ETCD_DATA_DIRECTORY CONTENT_PATH_COUNT PATH...: fingerprints the managed files and each PATH, and prints
# the content of the first CONTENT_PATH_COUNT.
read_host_state() {
  local etcd_data_directory=$1 content_path_count=$2 name path fingerprints unhealthy_components configuration_drift
  shift 2
  for name in cluster node address dirty founders established restored staged-restore completed-restores superseded \
    maintenance completed-maintenances pending-reboot-maintenance reset-incomplete record; do
    print_file_fact "state:$name" "$STATE_DIR/$name"
  done
  [[ ! -d $STATE_DIR/restore-pending ]] || print_fact restorePending yes
  for path in "$STATE_DIR"/claims/*; do print_file_fact "claim:${path##*/}" "$path"; done
  read_recorded_paths "$STATE_DIR/record"
  fingerprints=$(list_fingerprints "${RECORDED_PATHS[@]}" "$@")
  print_fact fingerprints "$fingerprints"
  unhealthy_components=$(list_unhealthy_components)
  print_fact unhealthyComponents "$unhealthy_components"
  configuration_drift=$(list_configuration_drift)
  print_fact configurationDrift "$configuration_drift"
  print_fact hostname "$HOSTNAME"
  print_file_fact machineId "$ROOT_DIR/etc/machine-id"
  print_script_facts
  print_kubelet_facts
  [[ ! -f $KUBERNETES_DIR/bootstrap-kubelet.conf ]] || print_fact bootstrapKubeconfig yes
  if [[ -n $etcd_data_directory ]] && has_etcd_data "$etcd_data_directory"; then print_fact etcdData yes; fi
  read_files "$MANIFESTS_DIR"/* "$PKI_DIR"/{,etcd/}*.crt "$PKI_DIR/sa.pub" "$ENCRYPTION_CONFIG" "$RETIRED_ENCRYPTION_KEYS" \
    "$KUBELET_CONFIG" "$KUBELET_FLAGS" "${@:1:content_path_count}"
  for path in "$KUBERNETES_DIR"/*.conf; do
    if read_file "$path" && [[ $REPLY =~ $'\n'\ *client-certificate-data:([^[:cntrl:]]*) ]]; then
      print_fact "kubeconfigCert:$path" "${BASH_REMATCH[1]}"
    fi
  done
}

# gather_facts ETCD_DATA_DIRECTORY RESET_TIMEOUT_SECONDS CA_DIRECTORY...
gather_facts() {
  local etcd_data_directory=$1 reset_timeout_seconds=$2 clock_seconds path defaults=''
  printf -v clock_seconds '%(%s)T' -1
  print_fact clock "$clock_seconds"
  wait_for_reset "$reset_timeout_seconds"
  print_runtime_facts
  print_machine_facts "${@:3}"
  print_os_facts
  [[ -f $STATE_DIR/cluster ]] || print_new_host_facts
  read_host_state "$etcd_data_directory" 0
  if has_etcd_data "$etcd_data_directory"; then print_etcd_facts; fi
  [[ ! -f $KUBERNETES_DIR/kubelet.conf ]] || print_fact kubeletKubeconfig yes
  for path in "$ROOT_DIR"/etc/{default,sysconfig}/kubelet; do if read_file "$path"; then defaults+=$REPLY; fi; done
  print_fact kubeletDefaults "$defaults"
}
