# shellcheck shell=bash
# Returns a host to its state before it joined, except for the container runtime, its images and etcd's data. The state
# file reset-incomplete holds the cluster's ID from the first change to the last, so that a rerun can finish the reset.
# shellcheck source=cri.sh
source "${BASH_SOURCE[0]%/*}/cri.sh"
# shellcheck source=claims.sh
source "${BASH_SOURCE[0]%/*}/claims.sh"
# shellcheck source=files.sh
source "${BASH_SOURCE[0]%/*}/files.sh"
# shellcheck source=etcd-data.sh
source "${BASH_SOURCE[0]%/*}/etcd-data.sh"
# shellcheck source=host-setup.sh
source "${BASH_SOURCE[0]%/*}/host-setup.sh"
# shellcheck source=kubelet-paths.sh
source "${BASH_SOURCE[0]%/*}/kubelet-paths.sh"

# Sets WARNING if stopped sandboxes remain, and fails if a container still runs.
remove_all_sandboxes() {
  local attempt output sandbox_ids index running_ids log_path=$STATE_DIR/sandbox.log
  for attempt in 1 2 3 4; do
    output=$(list_sandboxes 2>"$log_path") ||
      exit_with_error "cannot list the pods: $(tail -n 1 "$log_path"). Start the container runtime at $CRI_SOCKET, and run again"
    [[ -n $output ]] || return 0
    ((attempt < 4)) || break
    mapfile -t sandbox_ids <<<"$output"
    # The next listing shows what could not be removed.
    for ((index = 0; index < ${#sandbox_ids[@]}; index += 16)); do
      remove_sandboxes "${sandbox_ids[@]:index:16}" 2>>"$log_path.removal" || true
    done
  done
  running_ids=$(list_running_containers)
  [[ -z $running_ids ]] || exit_with_error "some containers cannot be stopped: $(tail -n 1 "$log_path.removal")"
  WARNING="some pods have stopped but could not be removed: $(tail -n 1 "$log_path.removal")"
}

# list_mounts DIRECTORY...: lists the mount points below these directories, deepest first, with findmnt's \xNN escapes.
list_mounts() {
  local output directories directory targets target
  output=$(readlink -m "$@")
  mapfile -t directories <<<"$output"
  targets=$(findmnt --raw --noheadings --output TARGET)
  while read -r target; do
    printf -v REPLY '%b' "$target"
    for directory in "${directories[@]}"; do [[ $REPLY != "$directory"/* ]] || echo "$target"; done
  done <<<"$targets" | sort -r
}

# unmount_below DIRECTORY...: a volume that stayed mounted would lose its data with the directory, so that stops the reset.
unmount_below() {
  local targets target
  targets=$(list_mounts "$@")
  while read -r target; do
    [[ -n $target ]] || continue
    printf -v target '%b' "$target"
    umount "$target" || umount --lazy "$target" || true
  done <<<"$targets"
  [[ -z $targets ]] || targets=$(list_mounts "$@")
  [[ -z $targets ]] || exit_with_error "these are still mounted; unmount them and run again: $targets"
}

# A moved directory may also hold the user's data, so only the kubelet's own entries are deleted there.
clear_kubelet_directories() {
  local directory path paths uid_pattern='[0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f]*'
  record_kubelet_root_directory
  read_lines "$STATE_DIR/kubelet-root-directories"
  for directory in "${LINES_READ[@]}"; do
    paths=("$directory"/{pods,plugins,plugins_registry,pod-resources,device-plugins,checkpoints,image_manager}
      "$directory"/{{cpu,memory,dra}_manager,{allocated,actuated}_pods,graceful_node_shutdown}_state)
    unmount_below "${paths[@]}"
    for path in "${paths[@]}"; do
      [[ ! -d $path ]] || find "$path" -xdev -mindepth 1 -delete
      # The entry itself may be a mount point.
      rm -df "$path" 2>/dev/null || true
    done
  done
  directory=$(get_pod_logs_directory)
  # shellcheck disable=SC2086 # a pod's directory is NAMESPACE_NAME_UID
  rm -rf "$directory"/*_*_$uid_pattern
  unmount_below "$KUBELET_DIR"
  [[ ! -d $KUBELET_DIR ]] || find "$KUBELET_DIR/" -xdev -mindepth 1 -delete
}

stop_services() {
  local units=("$UNITS_DIR"/pulumi-kubeadm-*)
  ((${#units[@]} == 0)) || systemctl disable --quiet --no-reload --now "${units[@]##*/}" 2>/dev/null ||
    ! systemctl is-active --quiet "${units[@]##*/}" || exit_with_error "cannot stop ${units[*]##*/}"
  disable_kubelet
}

# Includes the files that were installed and never recorded. The runtime stays usable, so the files created for it stay.
revert_all_files() {
  local path paths=() reverted_paths=() saved_paths=''
  read_recorded_paths "$STATE_DIR/record"
  record_origins "${RECORDED_PATHS[@]}"
  [[ ! -d $ORIGINALS_DIR ]] || saved_paths=$(find "$ORIGINALS_DIR" ! -type d -printf '/%P\n')
  read_file "$STATE_DIR/created-paths" || REPLY=''
  mapfile -t paths <<<"$REPLY$saved_paths"
  for path in "${RECORDED_PATHS[@]}" "${paths[@]}"; do
    if [[ -n $path ]] && { has_original "$path" || ! is_runtime_path "$path"; }; then reverted_paths+=("$path"); fi
  done
  revert_files "${reverted_paths[@]}"
}

delete_cluster_files() {
  local directory crictl_target
  rm -rf "$MANIFESTS_DIR" "$PKI_DIR" "$KUBERNETES_DIR"/{tmp,haproxy,apiserver,scheduler,standby} \
    "$KUBERNETES_DIR"/{admin,super-admin,kubelet,bootstrap-kubelet,controller-manager,scheduler}.conf \
    "$ROOT_DIR"/var/log/{pods,containers}/* "$UNITS_DIR"/pulumi-kubeadm-* \
    "$BINARIES_DIR"/{scripts,scripts.*,kubelet-*,kubectl-*} "$RUN_DIR"
  crictl_target=$(readlink "$ROOT_DIR/usr/local/bin/crictl" || readlink "$ROOT_DIR/opt/bin/crictl") || crictl_target=''
  for directory in "$BINARIES_DIR"/crictl-*; do [[ $crictl_target == "$directory"/* ]] || rm -rf "$directory"; done
}

reset_host() {
  local etcd_data_directory=$1 aside_directory path state_paths=()
  WARNING=''
  stop_services
  # crictl is deleted further down, so a rerun may be unable to list sandboxes. None can start without the kubelet.
  if [[ ! -e $STATE_DIR/reset-sandboxes-removed ]]; then
    remove_all_sandboxes
    write_state reset-sandboxes-removed ''
  fi
  clear_kubelet_directories
  clear_network
  if [[ -n $etcd_data_directory && -d $etcd_data_directory/member ]]; then
    aside_directory=$(choose_aside_directory "$etcd_data_directory" removed)
    write_state reset-data-directory "$aside_directory"
    move_etcd_data "$etcd_data_directory" "$aside_directory"
  fi
  aside_directory=$(read_state reset-data-directory)
  if [[ -f $STATE_DIR/cluster ]]; then
    revert_all_files
    revert_host_setup
    delete_cluster_files
    systemctl daemon-reload
    # From here on the origins of the files are deleted, so a rerun must not revert them again.
    rm -f "$STATE_DIR/cluster"
  fi
  for path in "$STATE_DIR"/*; do
    [[ $path == "$STATE_DIR"/reset-* || $path == "$STATE_DIR/step.lock" ]] || state_paths+=("$path")
  done
  rm -rf "${state_paths[@]}"
  # One rename removes the remaining markers together. It fails if STATE_DIR is a mount point.
  rm -rf "$STATE_DIR.removed"
  mv -T "$STATE_DIR" "$STATE_DIR.removed" 2>/dev/null || rm -f "$STATE_DIR"/reset-{incomplete,sandboxes-removed,data-directory}
  rm -rf "$STATE_DIR.removed"
  print_fact reset yes
  print_fact savedDataDirectory "$aside_directory"
  print_fact warning "$WARNING"
}

release_claim() {
  local claim_id=$1 cluster_id=$2 etcd_data_directory=$3 should_ignore_other_claims=$4 path claim_ids=() other_claim_paths=() owner_id
  [[ -d $STATE_DIR ]] || return 0
  acquire_lock
  for path in "$CLAIMS_DIR"/*; do
    claim_ids+=("${path##*/}")
    [[ ${path%.pending} == "$CLAIMS_DIR/$claim_id" ]] || other_claim_paths+=("$path")
  done
  owner_id=$(read_state cluster)
  [[ -n $owner_id ]] || owner_id=$(read_state reset-incomplete)
  if [[ $owner_id == "$cluster_id" ]] && [[ -n $should_ignore_other_claims || (-n $claim_id && ${claim_ids[*]} == "$claim_id") ||
    (-e $STATE_DIR/reset-incomplete && ${#other_claim_paths[@]} == 0) ]]; then
    trap '' HUP PIPE
    write_state reset-incomplete "$cluster_id"
    rm -f "${other_claim_paths[@]}"
    reset_host "$etcd_data_directory"
  else
    # A host that was prepared and never joined has no cluster ID, and must not keep an open firewall.
    if [[ -z $owner_id && -n $claim_id && ${#claim_ids[@]} == 1 && ${#other_claim_paths[@]} == 0 ]]; then
      revert_all_files
      revert_host_setup
      rm -rf "$ORIGINALS_DIR" "$STATE_DIR/created-paths"
    fi
    remove_claim "$claim_id"
  fi
}
