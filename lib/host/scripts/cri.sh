# shellcheck shell=bash
# Lists and stops pods with crictl. A function fails if the runtime does not answer; empty output always means "none".
# shellcheck source=common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"

CRI_SOCKET=${CRI_SOCKET:-$(read_state cri-socket)}
NAMESPACE_FILTER=(--label io.kubernetes.pod.namespace=kube-system)

# run_crictl ARG...: ignores the host's crictl.yaml, which may name another runtime. CRI_TIMEOUT_SECONDS limits each
# request except a pull, and CRICTL_DEADLINE_SECONDS the whole command.
run_crictl() {
  local crictl
  if ! crictl=$(find_binary crictl || command -v crictl); then
    echo "crictl is not in $BINARIES_DIR or on the PATH" >&2
    return 127
  fi
  ${CRICTL_DEADLINE_SECONDS:+timeout "$CRICTL_DEADLINE_SECONDS"} "$crictl" --config /dev/null \
    --runtime-endpoint "$CRI_SOCKET" --image-endpoint "$CRI_SOCKET" --timeout "${CRI_TIMEOUT_SECONDS:-60}s" "$@"
}

get_static_pod_label() {
  local pod=$1
  read_file "$STATE_DIR/node" || REPLY=''
  echo "io.kubernetes.pod.name=$pod-$REPLY"
}

# `state` is "running" or "exited".
list_containers() {
  local pod=$1 state=$2
  run_crictl ps --quiet --state "$state" "${NAMESPACE_FILTER[@]}" --label "$(get_static_pod_label "$pod")"
}

# Without `sandbox_id`, lists those of all sandboxes.
list_running_containers() {
  local sandbox_id=${1:-}
  run_crictl ps --quiet --state running ${sandbox_id:+--pod "$sandbox_id"}
}

# Lists the sandboxes of kube-system that have `label`, or without it all sandboxes.
list_sandboxes() {
  local label=${1:-}
  if [[ -z $label ]]; then run_crictl pods --quiet; else run_crictl pods --quiet "${NAMESPACE_FILTER[@]}" --label "$label"; fi
}

# stop_containers GRACE_SECONDS CONTAINER_ID...
stop_containers() {
  local grace_seconds=$1
  run_crictl stop --timeout "$grace_seconds" "${@:2}" >/dev/null
}

# remove_sandboxes SANDBOX_ID...: crictl stops and removes them concurrently.
remove_sandboxes() { run_crictl rmp --force "$@" >/dev/null; }

inspect_container() {
  local container_id=$1 template=$2
  run_crictl inspect --output go-template --template "$template" "$container_id"
}

# Prints the PID of a static pod's container. Returns 1 if the container is not running, and 2 if the runtime failed.
find_pod_pid() {
  local pod=$1 container_ids pid
  container_ids=$(list_containers "$pod" running) || return 2
  [[ -n $container_ids ]] || return 1
  pid=$(inspect_container "${container_ids%%$'\n'*}" '{{.info.pid}}') || return 2
  # A container that has just exited has the PID 0, which `kill` would take for the caller's process group.
  [[ $pid =~ ^[1-9][0-9]*$ ]] || return 1
  echo "$pid"
}

# shellcheck source=cri-format-1.sh
source "${BASH_SOURCE[0]%/*}/cri-format-1.sh"

# Like find_pod_pid, but a container that is not running gives empty output and no error.
find_optional_pod_pid() {
  local pod=$1
  find_pod_pid "$pod" || (($? == 1))
}

# Lists the sandboxes of the DaemonSet pods that replace a static pod on a self-hosted control plane.
list_self_hosted_sandboxes() {
  local pod=$1
  list_sandboxes "pulumi-kubeadm/stands-for=$pod"
}

# The directory stays when self-hosting is turned off. Checking it saves a crictl start on all other hosts.
may_be_self_hosted() {
  local pod=$1
  [[ $pod == kube-* && -d $STANDBY_DIR ]]
}

list_pod_sandboxes() {
  local pod=$1
  list_sandboxes "$(get_static_pod_label "$pod")" || return
  if may_be_self_hosted "$pod"; then list_self_hosted_sandboxes "$pod"; fi
}

# Gives the containers of the newline-separated `sandbox_ids` 30 s to exit, and removes the sandboxes.
stop_sandboxes() {
  local sandbox_ids=$1 sandbox_id container_ids
  for sandbox_id in $sandbox_ids; do
    container_ids=$(list_running_containers "$sandbox_id") || return
    # shellcheck disable=SC2086 # one argument for each ID
    [[ -z $container_ids ]] || stop_containers 30 $container_ids || return
    remove_sandboxes "$sandbox_id" || return
  done
}

# Stops and removes a static pod. The kubelet must be stopped, or the manifest removed. A caller that has just listed
# the pod's sandboxes passes `sandbox_ids`.
stop_pod() {
  local pod=$1 sandbox_ids=${2:-}
  [[ -n $sandbox_ids ]] || sandbox_ids=$(list_pod_sandboxes "$pod") || return
  stop_sandboxes "$sandbox_ids" 2>/dev/null && return
  # The first attempt fails if a running kubelet removes the sandbox at the same time.
  sandbox_ids=$(list_pod_sandboxes "$pod") && stop_sandboxes "$sandbox_ids"
}

# stop_pods POD...: stops them concurrently.
stop_pods() {
  local pod pids=()
  for pod in "$@"; do
    stop_pod "$pod" &
    pids+=($!)
  done
  wait_for_jobs "${pids[@]}"
}

# Returns when the process has exited, or after a minute, when `timeout` exits with 124.
wait_for_process_exit() {
  local pid=$1
  timeout 60 tail --pid "$pid" --sleep-interval 0.1 --follow /dev/null || (($? == 124))
}
