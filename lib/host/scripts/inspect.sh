# shellcheck shell=bash
# Read-only diagnostics for upgrade checks and support bundles.
# shellcheck source=cri.sh
source "${BASH_SOURCE[0]%/*}/cri.sh"

MAX_LOG_LINES=2000
MAX_RESPONSE_BYTES=65536

# probe_urls (CURL_CONFIG CA)...: sends the requests concurrently, and prints the facts headers:N, body:N and error:N.
# curl reads each configuration from a pipe, so that no password appears in the process list.
probe_urls() {
  local directory index count=0 part options
  directory=$(mktemp -d)
  # shellcheck disable=SC2064 # `directory` is out of scope when the trap runs
  trap "rm -rf $(printf %q "$directory")" EXIT
  while (($# > 0)); do
    options=()
    if [[ -n $2 ]]; then
      printf '%s' "$2" >"$directory/ca:$count"
      options=(--cacert "$directory/ca:$count")
    fi
    # Only the HTTP status matters, so an oversized body is an expected failure.
    printf '%s' "$1" | curl -q --config - --silent --show-error --location --globoff --connect-timeout 5 --max-time 15 \
      "${options[@]}" --dump-header "$directory/headers:$count" 2>"$directory/error:$count" |
      head -c "$MAX_RESPONSE_BYTES" | tr -d '\0' >"$directory/body:$count" &
    count=$((count + 1))
    shift 2
  done
  wait
  for ((index = 0; index < count; index++)); do
    for part in headers body error; do print_file_fact "$part:$index" "$directory/$part:$index"; done
  done
}

# list_existing_paths PATH...
list_existing_paths() {
  local path
  for path in "$@"; do [[ ! -e $path ]] || echo "$path"; done
}

list_images() { CRI_TIMEOUT_SECONDS=20 run_crictl images --output json; }

# Prints the newest audit events of requests to deprecated APIs, from the last 100 MB of the log.
list_deprecated_api_events() {
  local log_path=$1
  [[ -f $log_path ]] || return 0
  tail -c 100000000 "$log_path" | { grep -aF '"k8s.io/deprecated":"true"' || (($? == 1)); } | tail -n "$MAX_LOG_LINES"
}

# print_report NAME COMMAND...: prints the command's output as a fact. A failure is part of the report.
print_report() {
  local name=$1
  shift
  printf '%s\0' "$name"
  { "$@" 2>&1 </dev/null || echo "(exit status $?)"; } | tail -n "$MAX_LOG_LINES" | tr -d '\0'
  printf '\0'
}

read_journal() { timeout 20 journalctl --lines "$MAX_LOG_LINES" --output short-iso --no-pager "$@"; }

# Reads the logs of each container's last two runs from disk, which needs neither the API nor the runtime.
print_pod_logs() {
  local pod_prefix=$1 directory path name paths
  for directory in "$ROOT_DIR/var/log/pods/kube-system_$pod_prefix"-*/*/; do
    paths=("$directory"*.log)
    ((${#paths[@]} > 0)) || continue
    mapfile -t paths < <(printf '%s\n' "${paths[@]}" | sort -V | tail -n 2)
    for path in "${paths[@]}"; do
      name=${path#"$ROOT_DIR/var/log/pods/kube-system_"}
      print_report "pods/$name" tail -n "$MAX_LOG_LINES" "$path"
    done
  done
}

# collect_diagnostics POD_PREFIX...: prints one fact for each file of a support bundle.
collect_diagnostics() {
  local unit pod_prefix
  for unit in kubelet containerd crio; do print_report "journal/$unit.log" read_journal --unit "$unit"; done
  print_report journal/pulumi-kubeadm.log read_journal --unit 'pulumi-kubeadm-*'
  print_report journal/kernel.log read_journal --dmesg --priority warning
  print_report system/os-release.txt cat /etc/os-release
  print_report system/kernel.txt uname -a
  print_report system/uptime.txt cat /proc/uptime /proc/loadavg
  print_report system/memory.txt cat /proc/meminfo /proc/swaps
  print_report system/disks.txt timeout 10 df -h --local --exclude-type tmpfs --exclude-type overlay
  print_report system/addresses.txt ip address
  print_report system/routes.txt ip route show table all
  print_report system/sockets.txt ss --listening --tcp --numeric --processes
  print_report system/units.txt systemctl list-units --all --no-pager 'kubelet*' 'containerd*' 'crio*' 'pulumi-kubeadm-*'
  print_report system/failed-units.txt systemctl list-units --failed --no-pager
  CRI_TIMEOUT_SECONDS=10 print_report runtime/pods.txt run_crictl pods
  CRI_TIMEOUT_SECONDS=10 print_report runtime/containers.txt run_crictl ps --all
  CRI_TIMEOUT_SECONDS=10 print_report runtime/images.txt run_crictl images
  for pod_prefix in "$@"; do print_pod_logs "$pod_prefix"; done
}
