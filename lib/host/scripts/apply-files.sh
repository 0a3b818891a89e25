# shellcheck shell=bash
# Installs staged files, restarts the components that read them, and rolls back if those do not become healthy. It runs
# in its own session, so that it finishes when the SSH connection is lost.
# shellcheck source=health.sh
source "${BASH_SOURCE[0]%/*}/health.sh"
# shellcheck source=files.sh
source "${BASH_SOURCE[0]%/*}/files.sh"
# shellcheck source=host-configuration.sh
source "${BASH_SOURCE[0]%/*}/host-configuration.sh"

# Holds the new files under files/, and the file `plan`, which assigns the variables below.
STAGE_DIR=$STATE_DIR/stage
INSTALL_PATHS=() REMOVE_PATHS=() MANAGED_PATHS=() RESTART_TARGETS=() AWAITED_PODS=()
# The kubelet's checkpoints that are invalid under the other configuration, in either direction.
STALE_CHECKPOINT_PATHS=()
SHOULD_ROLL_BACK='' SHOULD_KEEP_ETCD='' HEALTH_TIMEOUT_SECONDS=0

will_restart() {
  local name=$1
  [[ " ${RESTART_TARGETS[*]} " == *" $name "* ]]
}

# Moves the manifest away first, so that a running kubelet does not start the pod again. After a power failure, the
# kubelet's unit moves it back.
suspend_pod() {
  local pod=$1 sandbox_ids=$2
  [[ ! -f $MANIFESTS_DIR/$pod.yaml ]] || mv "$MANIFESTS_DIR/$pod.yaml" "$STOPPED_MANIFESTS_DIR/" || return
  stop_pod "$pod" "$sandbox_ids"
}

# wait_for_pod_cleanup POD...: a kubelet that still tracks a pod delays its successor by 10 to 15 s. A kubelet that has
# not reached the API never cleans up, and starts the pod again; this then fails after 5 s.
wait_for_pod_cleanup() {
  local pod directories root_directory remaining_attempts=50
  root_directory=$(get_kubelet_root_directory) || return
  for pod in "$@"; do
    while directories=("$root_directory"/pods/*/containers/"$pod") && ((${#directories[@]} > 0)); do
      ((remaining_attempts-- > 0)) || return
      sleep 0.1
    done
  done
  # The directory may be deleted before the pod's worker ends, which checks for unmounted volumes only every 0.3 s.
  (($# == 0)) || sleep 0.6
}

# Left to the kubelet, one changed manifest takes 46 s. Stopped explicitly in this order, a whole control plane takes 8 s.
# The kubelet keeps running if possible, since its restart briefly makes every pod on the node unready.
stop_components() {
  local api_server_url pod self_hosted_ids pods=() pids=() status=0
  local -A sandbox_ids=()
  if will_restart kubelet || will_restart containerd; then stop_kubelet; fi
  for pod in kube-vip kube-apiserver kube-controller-manager kube-scheduler etcd haproxy; do
    will_restart "$pod" || continue
    sandbox_ids[$pod]=$(list_pod_sandboxes "$pod") || return
    [[ -n ${sandbox_ids[$pod]} ]] || continue
    pods+=("$pod")
    may_be_self_hosted "$pod" || continue
    self_hosted_ids=$(list_self_hosted_sandboxes "$pod") || return
    [[ -z $self_hosted_ids ]] || stop_kubelet
  done
  api_server_url=$(get_health_url kube-apiserver)
  ((${#pods[@]} == 0)) || [[ -z $api_server_url ]] || is_url_healthy "$api_server_url" || stop_kubelet
  (umask 022 && mkdir -p "$MANIFESTS_DIR") && mkdir -p "$STOPPED_MANIFESTS_DIR" || return
  for pod in "${pods[@]}"; do
    if [[ $pod == kube-* && $pod != kube-vip ]]; then
      suspend_pod "$pod" "${sandbox_ids[$pod]}" &
      pids+=($!)
    else
      wait_for_jobs "${pids[@]}" && pids=() && suspend_pod "$pod" "${sandbox_ids[$pod]}" || return
    fi
  done
  wait_for_jobs "${pids[@]}" || return
  ((${#pods[@]} > 0)) && systemctl is-active --quiet kubelet || return 0
  # The kubelet may have replaced a sandbox since it was listed. Its cleanup then does not finish either.
  wait_for_pod_cleanup "${pods[@]}" && return
  stop_kubelet
  for pod in "${pods[@]}"; do stop_pod "$pod" || status=1; done
  return "$status"
}

resume_pods() {
  local path
  for path in "$STOPPED_MANIFESTS_DIR"/*; do
    if [[ -e $MANIFESTS_DIR/${path##*/} ]]; then rm "$path"; else mv "$path" "$MANIFESTS_DIR/"; fi || return
  done
}

start_components() {
  local pid units=()
  if will_restart services; then units=("$UNITS_DIR"/pulumi-kubeadm-{*.timer,approve*.service,recover*.service}); fi
  systemctl enable --quiet --no-reload kubelet "${units[@]##*/}" || return
  if [[ "${INSTALL_PATHS[*]} ${REMOVE_PATHS[*]}" == */systemd/* ]]; then systemctl daemon-reload || return; fi
  if will_restart containerd && ! systemctl restart containerd; then
    printf 'containerd does not start. Its last log lines:\n%s\n' "$(read_unit_log containerd)" >&2
    return 1
  fi
  record_kubelet_root_directory && : >"$STATE_DIR/started" && resume_pods && systemctl start kubelet || return
  if will_restart balancer; then
    pid=$(find_optional_pod_pid haproxy) || return
    [[ -z $pid ]] || kill -USR2 "$pid" || return
  fi
  ((${#units[@]} == 0)) || systemctl restart --no-block "${units[@]##*/}"
}

# The kubelet exits at startup if a checkpoint was written under another policy or other reservations.
delete_stale_checkpoints() {
  if ((${#STALE_CHECKPOINT_PATHS[@]} > 0)) && will_restart kubelet; then rm -f "${STALE_CHECKPOINT_PATHS[@]}"; fi
}

# Puts back the files in `backup_directory`, and exits with a status that tells whether the host is healthy again.
roll_back() {
  local backup_directory=$1 path previous_paths=() new_paths=() kept_path=''
  # Once every member runs a new minor version of etcd, the previous version cannot read the data.
  if [[ -n $SHOULD_KEEP_ETCD ]] && is_url_healthy "$(get_health_url etcd)"; then kept_path=$MANIFESTS_DIR/etcd.yaml; fi
  for path in "${INSTALL_PATHS[@]}" "${REMOVE_PATHS[@]}"; do
    [[ $path != "$kept_path" ]] || continue
    if path_exists "$backup_directory$path"; then previous_paths+=("$path"); else new_paths+=("$path"); fi
  done
  # The change may have broken the runtime, so the files are put back even if the pods cannot be stopped.
  stop_components || echo "the changed components could not all be stopped before the rollback" >&2
  if ! { delete_stale_checkpoints && delete_files "${new_paths[@]}" && copy_files all "$backup_directory" "${previous_paths[@]}"; }; then
    start_components || true
    exit_with_error "The rollback failed on this host. The previous files are in $backup_directory."
  fi
  undo_unfinished_change
  start_components || exit_after_rollback false
  exit_after_rollback wait_for_healthy "$HEALTH_TIMEOUT_SECONDS" "${AWAITED_PODS[@]}"
}

# The previous files are in place. A sysctl that cannot be set back is reported as drift.
undo_unfinished_change() {
  forget_origins "${NEWLY_MANAGED_PATHS[@]}"
  apply_sysctls "$SYSCTLS_FILE" || true
}

# exit_after_rollback IS_HEALTHY...
exit_after_rollback() {
  if "$@"; then
    echo "The change was rolled back on this host, and it is healthy again." >&2
    exit "$EXIT_ROLLED_BACK_HEALTHY"
  fi
  echo "The change was rolled back on this host, but it is still not healthy." >&2
  exit "$EXIT_ROLLED_BACK_UNHEALTHY"
}

# A plan without MANAGED_PATHS updates only the entries of INSTALL_PATHS, so that it hides no drift in other files.
render_record() {
  local line path
  local -A is_installed=()
  if ((${#MANAGED_PATHS[@]} > 0)); then
    list_fingerprints "${MANAGED_PATHS[@]}"
    return
  fi
  for path in "${INSTALL_PATHS[@]}" "${REMOVE_PATHS[@]}"; do is_installed[$path]=yes; done
  while read -r line; do
    [[ -z $line || -n ${is_installed[${line#* }]:-} ]] || echo "$line"
  done <<<"$(read_state record)"
  list_fingerprints "${INSTALL_PATHS[@]}"
}

change_files() {
  delete_stale_checkpoints && revert_files "${REMOVE_PATHS[@]}" && copy_files mode "$STAGE_DIR/files" "${INSTALL_PATHS[@]}"
}

# Pods cannot be listed while containerd is down. If this change restarts containerd, it may be the repair, so the
# runtime's files are installed first.
repair_runtime() {
  local path runtime_paths=()
  will_restart containerd && ! systemctl is-active --quiet containerd || return
  for path in "${INSTALL_PATHS[@]}"; do if is_runtime_path "$path"; then runtime_paths+=("$path"); fi; done
  copy_files mode "$STAGE_DIR/files" "${runtime_paths[@]}" && systemctl daemon-reload && systemctl restart containerd
}

# Applies the host configuration as it will be after this change. It precedes the stop of any component, since a package
# installation can take minutes.
configure_host() {
  local path directory=$STAGE_DIR/files is_changed=''
  for path in "$PACKAGES_FILE" "$SETUP_COMMAND_FILE" "$MODULES_FILE" "$SYSCTLS_FILE"; do
    if [[ -e $directory$path || " ${REMOVE_PATHS[*]} " == *" $path "* ]]; then
      is_changed=yes
    elif [[ -f $path ]]; then
      cp --parents "$path" "$directory" || return
    fi
  done
  [[ -n $is_changed ]] || will_restart host || return 0
  apply_host_configuration "$directory" "$(read_state node)"
}

apply_staged_changes() {
  local path existing_paths=() backup_directory backup_directories record
  # shellcheck source=/dev/null
  source "$STAGE_DIR/plan"
  # A working version is available, so a failing one gets fewer attempts.
  [[ -z $SHOULD_ROLL_BACK ]] || MAX_EXIT_COUNT=2
  # A path that already has the desired content becomes managed without being installed.
  record_origins "${MANAGED_PATHS[@]}" "${INSTALL_PATHS[@]}" "${REMOVE_PATHS[@]}"
  if ! configure_host; then
    undo_unfinished_change
    [[ -z $SHOULD_ROLL_BACK ]] || exit_after_rollback wait_for_healthy "$HEALTH_TIMEOUT_SECONDS"
    exit 1
  fi
  record_kubelet_root_directory
  backup_directory=$BACKUP_PREFIX-$(date -u +%Y%m%dT%H%M%S.%3NZ)
  for path in "${INSTALL_PATHS[@]}" "${REMOVE_PATHS[@]}"; do if path_exists "$path"; then existing_paths+=("$path"); fi; done
  if ((${#existing_paths[@]} > 0)); then
    mkdir -p "$backup_directory"
    cp -a --parents "${existing_paths[@]}" "$backup_directory"
  fi
  if ! stop_components && ! { repair_runtime && stop_components; }; then
    resume_pods && systemctl start kubelet || echo "the stopped components could not be started again" >&2
    exit_with_error "cannot stop the components that must restart: ${RESTART_TARGETS[*]}"
  fi
  if ! { change_files && start_components &&
    { ((HEALTH_TIMEOUT_SECONDS == 0)) || wait_for_healthy "$HEALTH_TIMEOUT_SECONDS" "${AWAITED_PODS[@]}"; }; }; then
    [[ -z $SHOULD_ROLL_BACK ]] || roll_back "$backup_directory"
    exit 1
  fi
  record=$(render_record)
  write_state record "$record"
  forget_origins "${REMOVE_PATHS[@]}"
  backup_directories=("$BACKUP_PREFIX"-*)
  ((${#backup_directories[@]} <= 10)) || rm -rf "${backup_directories[@]:0:${#backup_directories[@]}-10}"
}

# Runs apply_staged_changes in its own session and under its own lock. On failure, prints its log and returns its status.
run_staged_changes() {
  local status=0
  # shellcheck disable=SC2016 # the inner shell expands its arguments
  setsid --wait flock "$STATE_DIR/swap.lock" bash -c 'trap "rm -rf \"\$2\"" EXIT; bash "$1" apply_staged_changes' \
    bash "$SCRIPTS_DIR/apply-files.sh" "$STAGE_DIR" </dev/null >"$STATE_DIR/swap.log" 2>&1 || status=$?
  ((status == 0)) || read_state swap.log >&2
  return "$status"
}

# apply_files PLAN (MODE PATH CONTENT)...
apply_files() {
  local plan=$1
  rm -rf "$STAGE_DIR"
  stage_files "$STAGE_DIR/files" "${@:2}"
  printf '%s\n' "$plan" >"$STAGE_DIR/plan"
  run_staged_changes
}

[[ ${0##*/} != apply-files.sh ]] || "$@"
