# shellcheck shell=bash
# Waits until components answer their health checks and stay up, and reports the cause when one does not.
# shellcheck source=cri.sh
source "${BASH_SOURCE[0]%/*}/cri.sh"
# shellcheck source=kubelet-paths.sh
source "${BASH_SOURCE[0]%/*}/kubelet-paths.sh"

# A wait fails when a container has exited this often. Control planes that start together can each exit twice and recover.
MAX_EXIT_COUNT=3
# A process that has run for less than this may be in a crash loop, even if it answers.
MIN_UPTIME_CENTISECONDS=400
# The result of the last is_url_healthy, for error messages.
LAST_HEALTH_RESULT=''
# By pod: the space-separated IDs of the containers that have exited during the current wait.
declare -gA EXITED_CONTAINERS=()

# Prints the URL of a component from the health file, whose lines are "NAME URL".
get_health_url() {
  local name=$1 listed_name url
  [[ -f $STATE_DIR/health ]] || return 0
  while read -r listed_name url || [[ -n $listed_name ]]; do
    if [[ $listed_name == "$name" ]]; then echo "$url"; fi
  done <"$STATE_DIR/health"
}

is_port_open() {
  local url=$1
  [[ $url =~ ://\[?([^]/]+)\]?:([0-9]+) ]] && true <>"/dev/tcp/${BASH_REMATCH[1]}/${BASH_REMATCH[2]}"
} 2>/dev/null

# A tcp:// URL is healthy if its port is open.
is_url_healthy() {
  local url=$1 timeout_seconds=${2:-2} http_status
  if [[ $url == tcp://* ]]; then
    LAST_HEALTH_RESULT="$url refused the connection"
    is_port_open "$url"
    return
  fi
  # Without a response, curl fails and prints 000.
  http_status=$(http_request --insecure --max-time "$timeout_seconds" --output /dev/null --write-out '%{http_code}' "$url") || true
  LAST_HEALTH_RESULT="$url returned HTTP status $http_status"
  [[ $http_status == [1-9]?? ]] || LAST_HEALTH_RESULT="$url did not respond"
  [[ $http_status == [23]?? ]]
}

# Prints the path of the log of a static pod's newest container. Returns 1 if it has not been written since the last start.
find_newest_pod_log() {
  local pod=$1 path newest_path=''
  for path in "$(get_pod_logs_directory)/kube-system_$pod-$(read_state node)"_*/*/*.log; do
    if [[ -s $path && (-z $newest_path || $path -nt $newest_path) ]]; then newest_path=$path; fi
  done
  [[ -n $newest_path && ! $newest_path -ot $STATE_DIR/started ]] && echo "$newest_path"
}

# Prints the last log lines, without usage text and etcd's info messages, or else the kubelet's errors about the pod.
read_pod_log() {
  local pod=$1 path
  if path=$(find_newest_pod_log "$pod"); then
    cut -d' ' -f4- "$path" | { grep -vE '^(\s|$)|flags:$|^\{"level":"info"' || true; } | tail -n 12 | cut -c1-400
  else
    read_unit_log kubelet 400 | { grep -E "^E.*($pod|$MANIFESTS_DIR)" || true; } | tail -n 4
  fi
}

# wait_until URL SHOULD_CONTINUE [IS_READY...]: waits until `url` is healthy, or with an empty `url` until the IS_READY
# command succeeds. `should_continue` runs every 2 s, and ends the wait by failing. To save CPU on a starting host, curl
# runs only once the port is open, and less often after 5 s.
wait_until() {
  local url=$1 should_continue=$2 checked_at=$SECONDS opened_at=''
  LAST_HEALTH_RESULT=${url:+$url refused the connection}
  while :; do
    if [[ -z $opened_at ]] && { [[ -z $url ]] || is_port_open "$url"; }; then opened_at=$SECONDS; fi
    if [[ -n $opened_at ]] && if [[ -n $url ]]; then is_url_healthy "$url"; else "${@:3}"; fi; then return 0; fi
    if ((SECONDS > checked_at + 1)); then
      checked_at=$SECONDS
      "$should_continue" || return 1
    fi
    if [[ -z $opened_at ]]; then sleep 0.1; elif ((SECONDS < opened_at + 5)); then sleep 0.2; else sleep 0.8; fi
  done
}

get_kubelet_property() {
  local name=$1
  systemctl show --property "$name" --value kubelet
}

report_kubelet_failure() {
  local cause=$1
  printf 'the kubelet %s. Its last log lines:\n%s\n' "$cause" "$(read_unit_log kubelet)" >&2
}

report_pod_failure() {
  local pod=$1 cause=$2
  printf '%s %s. Its last log lines:\n%s\n' "$pod" "$cause" "$(read_pod_log "$pod")" >&2
}

# Fails as soon as systemd has restarted the kubelet twice.
wait_for_kubelet() {
  local timeout_seconds=$1 deadline=$((SECONDS + $1)) initial_restart_count
  initial_restart_count=$(get_kubelet_property NRestarts) || return
  # shellcheck disable=SC2317,SC2329 # wait_until calls it
  may_kubelet_start() { (($(get_kubelet_property NRestarts) <= initial_restart_count + 1 && SECONDS <= deadline)); }
  wait_until "$(get_health_url kubelet)" may_kubelet_start true && return
  report_kubelet_failure "does not start within $timeout_seconds s${LAST_HEALTH_RESULT:+ ($LAST_HEALTH_RESULT)}"
  return 1
}

# An API server checks the Services' IP addresses once at startup, and may abandon that check if another API server
# creates a Service at that moment. It then never becomes ready, and exits after a minute. This stops such a container
# immediately, and prints its ID.
stop_stuck_api_server() {
  local url=$1 log_path container_id
  log_path=$(find_newest_pod_log kube-apiserver) && grep -q 'Shutting down ipallocator-repair-controller' "$log_path" || return 0
  container_id=$(list_containers kube-apiserver running) || return
  [[ -n $container_id && $(http_request --insecure --max-time 2 "$url") == *'[-]poststarthook/start-service-ip-repair'* ]] || return 0
  stop_containers 0 "$container_id" && echo "$container_id"
}

is_pod_running() {
  local pod=$1
  [[ -n $(list_containers "$pod" running) ]]
}

# Fails as soon as the container has exited MAX_EXIT_COUNT times. Without `url`, the health file's URL is used.
wait_for_pod() {
  local pod=$1 timeout_seconds=$2 url=${3:-$(get_health_url "$1")} deadline=$((SECONDS + $2)) cause='' stuck_container_id=''
  # A scheduler that starts with its API server is ready only after a back-off, which a new host need not wait for.
  [[ $pod != kube-scheduler || -f $STATE_DIR/established ]] || url=${url/%readyz/livez}
  # A failure of crictl only delays the end of the wait: success requires a positive answer.
  # shellcheck disable=SC2317,SC2329 # wait_until calls it
  may_pod_recover() {
    local container_id exited_ids
    [[ $pod != kube-apiserver || -n $stuck_container_id ]] || stuck_container_id=$(stop_stuck_api_server "$url")
    for container_id in $(list_containers "$pod" exited); do
      [[ " $stuck_container_id ${EXITED_CONTAINERS[$pod]:-} " == *" $container_id "* ]] || EXITED_CONTAINERS[$pod]+=" $container_id"
    done
    read -ra exited_ids <<<"${EXITED_CONTAINERS[$pod]:-}"
    ((SECONDS < deadline)) || cause="is not healthy after $timeout_seconds s"
    ((${#exited_ids[@]} < MAX_EXIT_COUNT)) || cause="keeps exiting"
    [[ -z $cause ]]
  }
  wait_until "$url" may_pod_recover is_pod_running "$pod" && return
  report_pod_failure "$pod" "$cause${LAST_HEALTH_RESULT:+ ($LAST_HEALTH_RESULT)}"
  return 1
}

# Sets REPLY to the start time of a process, in centiseconds since boot. Returns 1 if the process has exited.
read_process_start_time() {
  local pid=$1 fields
  { read -r REPLY <"$ROOT_DIR/proc/$pid/stat"; } 2>/dev/null || return 1
  # The fields after the command name, which may contain spaces, start with the state.
  read -ra fields <<<"${REPLY##*) }"
  [[ ${fields[0]} != [ZX] ]] && REPLY=${fields[19]}
}

# Prints the PID of the kubelet, or of a pod's container, or nothing if that is not running.
find_component_pid() {
  local component=$1 pid sandbox_ids sandbox_id container_id
  if [[ $component == kubelet ]]; then
    get_kubelet_property MainPID
    return
  fi
  pid=$(find_optional_pod_pid "$component") || return
  if [[ -z $pid ]] && may_be_self_hosted "$component"; then
    sandbox_ids=$(list_self_hosted_sandboxes "$component") || return
    for sandbox_id in $sandbox_ids; do
      for container_id in $(list_running_containers "$sandbox_id"); do pid=$(inspect_container "$container_id" '{{.info.pid}}') || return; done
    done
  fi
  echo "$pid"
}

# Sleeps until a process that started at `start_time` has run for MIN_UPTIME_CENTISECONDS.
sleep_until_min_uptime() {
  local start_time=$1 uptime remaining_centiseconds duration
  read -r uptime _ <"$ROOT_DIR/proc/uptime" || return
  remaining_centiseconds=$((start_time + MIN_UPTIME_CENTISECONDS - 10#${uptime/./}))
  ((remaining_centiseconds > 0)) || return 0
  # In a system container, /proc/uptime may count from the container's start.
  ((remaining_centiseconds <= MIN_UPTIME_CENTISECONDS)) || remaining_centiseconds=$MIN_UPTIME_CENTISECONDS
  printf -v duration '%d.%02d' $((remaining_centiseconds / 100)) $((remaining_centiseconds % 100))
  sleep "$duration"
}

# wait_for_healthy TIMEOUT_SECONDS POD...: waits until the kubelet and each pod answer, and then until the processes that
# answered have all reached the minimum uptime. A PID with its start time identifies one container or one run of the
# kubelet, so the final check needs no crictl. A component that has exited by then is awaited again, up to its exit limit.
wait_for_healthy() {
  local timeout_seconds=$1 component pid latest_start_time components=(kubelet "${@:2}") pending_components
  local -A component_pids=() start_times=() exit_counts=()
  EXITED_CONTAINERS=()
  pending_components=("${components[@]}")
  while ((${#pending_components[@]} > 0)); do
    latest_start_time=0
    for component in "${pending_components[@]}"; do
      if [[ $component == kubelet ]]; then wait_for_kubelet "$timeout_seconds"; else wait_for_pod "$component" "$timeout_seconds"; fi || return
      pid=$(find_component_pid "$component") || return
      if read_process_start_time "${pid:-0}"; then
        component_pids[$component]=$pid start_times[$component]=$REPLY
        ((REPLY <= latest_start_time)) || latest_start_time=$REPLY
      else
        component_pids[$component]=0
        # The runtime may report a container as running only shortly after the container has opened its port.
        sleep 0.5
      fi
    done
    sleep_until_min_uptime "$latest_start_time" || return
    pending_components=()
    for component in "${components[@]}"; do
      if read_process_start_time "${component_pids[$component]}" && [[ $REPLY == "${start_times[$component]}" ]]; then continue; fi
      pending_components+=("$component")
      exit_counts[$component]=$((${exit_counts[$component]:-0} + 1))
      ((${exit_counts[$component]} >= MAX_EXIT_COUNT)) || continue
      if [[ $component == kubelet ]]; then
        report_kubelet_failure "answers its health check, but keeps exiting"
      else
        report_pod_failure "$component" "answers its health check, but keeps exiting"
      fi
      return 1
    done
  done
}

# Lists the components that do not answer now. One curl sends all requests, since its start costs more than they do.
list_unhealthy_components() {
  local name url names=() curl_args=() http_statuses index
  [[ -s $STATE_DIR/health ]] || return 0
  while read -r name url || [[ -n $name ]]; do
    if [[ $url == tcp://* ]]; then
      is_port_open "$url" || echo "$name"
    else
      names+=("$name") curl_args+=(--output /dev/null "$url")
    fi
  done <"$STATE_DIR/health"
  ((${#names[@]} > 0)) || return 0
  # curl prints a status for each URL, which is 000 if there was no response.
  read -ra http_statuses <<<"$(http_request --insecure --max-time 3 --write-out '%{http_code} ' "${curl_args[@]}" || true)"
  ((${#http_statuses[@]} == ${#names[@]})) || exit_with_error "curl failed, so the health of ${names[*]} is unknown"
  for index in "${!names[@]}"; do [[ ${http_statuses[index]} == [23]?? ]] || echo "${names[index]}"; done
}

wait_for_kubelet_and_pod() {
  local pod=$1 url=$2 timeout_seconds=$3
  wait_for_kubelet "$timeout_seconds" && wait_for_pod "$pod" "$timeout_seconds" "$url"
}

# Waits for all components in the health file, etcd first.
wait_for_components() {
  local timeout_seconds=$1 pods=() pod
  for pod in etcd kube-apiserver kube-controller-manager kube-scheduler haproxy; do
    [[ -z $(get_health_url "$pod") ]] || pods+=("$pod")
  done
  wait_for_healthy "$timeout_seconds" "${pods[@]}"
}
