# shellcheck shell=bash
# Replaces an etcd member's data with a snapshot, and undoes that. Each function can be rerun after a kill at any point.
# shellcheck source=health.sh
source "${BASH_SOURCE[0]%/*}/health.sh"
# shellcheck source=files.sh
source "${BASH_SOURCE[0]%/*}/files.sh"
# shellcheck source=etcd-data.sh
source "${BASH_SOURCE[0]%/*}/etcd-data.sh"

# Exists from the first commit until completion or rollback, and describes the host before that first commit:
#   files/            the managed files
#   state/            the SAVED_STATE_NAMES that existed
#   aside-directory   where the original data goes; absent if there was none
#   is-data-aside     the original data is known to be there
#   committing        the ID of the restore whose data is being moved into the data directory
PENDING_DIR=$STATE_DIR/restore-pending
SAVED_STATE_NAMES=(record health restored founders established)
RESTORE_MANIFEST=$MANIFESTS_DIR/etcd-restore.yaml

# The caller then finishes if the connection is lost, and the next run's acquire_lock waits for it.
begin_uninterruptible_change() {
  trap '' HUP PIPE
  exec 8>"$STATE_DIR/swap.lock"
  flock 8
}

# Reads the snapshot from standard input. An empty `expected_sha256` is not checked.
receive_snapshot() {
  local work_directory=$1 expected_sha256=$2 actual_sha256
  rm -f "$STATE_DIR/staged-restore" "$RESTORE_MANIFEST"
  stop_pod etcd-restore
  rm -rf "$work_directory"
  mkdir -p "$work_directory"
  if ! cat >"$work_directory/snapshot.db"; then
    rm -rf "$work_directory"
    exit_with_error "cannot write the snapshot to $work_directory"
  fi
  [[ -n $expected_sha256 ]] || return 0
  actual_sha256=$(compute_sha256 "$work_directory/snapshot.db")
  [[ $actual_sha256 != "$expected_sha256" ]] || return 0
  rm -rf "$work_directory"
  exit_with_error "the received snapshot has the SHA-256 $actual_sha256, expected $expected_sha256. Nothing was changed."
}

# Runs the pod in `manifest` once, which unpacks the snapshot into WORK_DIRECTORY/data.
unpack_snapshot() {
  local restore_id=$1 work_directory=$2 manifest=$3 timeout_seconds=$4 deadline container_ids exit_code='' log
  deadline=$((SECONDS + timeout_seconds))
  systemctl start kubelet
  : >"$STATE_DIR/started"
  (umask 022 && mkdir -p "$MANIFESTS_DIR")
  printf %s "$manifest" >"$KUBERNETES_DIR/.etcd-restore.yaml"
  mv "$KUBERNETES_DIR/.etcd-restore.yaml" "$RESTORE_MANIFEST"
  until container_ids=$(list_containers etcd-restore exited) && [[ -n $container_ids ]] || ((SECONDS > deadline)); do sleep 0.4; done
  [[ -z $container_ids ]] || exit_code=$(inspect_container "${container_ids%%$'\n'*}" '{{.status.exitCode}}') || exit_code=''
  log=$(read_pod_log etcd-restore)
  rm -f "$RESTORE_MANIFEST" "$work_directory/snapshot.db"
  if [[ $exit_code != 0 ]] || ! has_etcd_data "$work_directory/data"; then
    rm -rf "$work_directory"
    exit_with_error "the snapshot cannot be unpacked, and nothing was changed. The last log lines:"$'\n'"$log"
  fi
  write_state staged-restore "$restore_id"
}

# Leaves no manifest from which a reboot could start etcd with an empty data directory.
stop_control_plane() {
  stop_kubelet
  rm -f "$MANIFESTS_DIR/etcd.yaml" "$STOPPED_MANIFESTS_DIR/etcd.yaml"
  stop_pods kube-apiserver kube-controller-manager kube-scheduler
  stop_pod etcd
}

# Prints the new directory of the data, if there was any.
set_stale_member_aside() {
  local data_directory=$1
  begin_uninterruptible_change
  stop_control_plane
  set_etcd_data_aside "$data_directory" stale
}

save_rollback_state() {
  local data_directory=$1 new_directory=$PENDING_DIR.new path name existing_paths=()
  rm -rf "$new_directory"
  mkdir -p "$new_directory"/{files,state}
  read_recorded_paths "$STATE_DIR/record"
  for path in "${RECORDED_PATHS[@]}"; do if path_exists "$path"; then existing_paths+=("$path"); fi; done
  ((${#existing_paths[@]} == 0)) || cp -a --parents "${existing_paths[@]}" "$new_directory/files"
  for name in "${SAVED_STATE_NAMES[@]}"; do
    [[ ! -f $STATE_DIR/$name ]] || cp -a "$STATE_DIR/$name" "$new_directory/state/"
  done
  [[ ! -d $data_directory/member ]] || choose_aside_directory "$data_directory" replaced >"$new_directory/aside-directory"
  find "$new_directory" -type f -exec sync --data {} +
  mv -T "$new_directory" "$PENDING_DIR"
}

# Prints where the pending restore keeps the original data, or nothing if the host had none.
get_aside_directory() { [[ ! -f $PENDING_DIR/aside-directory ]] || echo "$(<"$PENDING_DIR/aside-directory")"; }

# The original data is in the aside directory or in the data directory, never in both.
is_original_data_in_use() {
  local aside_directory=$1
  [[ -n $aside_directory && ! -d $aside_directory/member && ! -e $PENDING_DIR/is-data-aside ]]
}

# Prints the directory of the original data, if there was any.
commit_restore() {
  local restore_id=$1 data_directory=$2 work_directory=$3 aside_directory
  begin_uninterruptible_change
  if [[ $(read_state restored) != "$restore_id" ]]; then
    [[ $(read_state staged-restore) == "$restore_id" ]] || exit_with_error "the restore \"$restore_id\" is not staged on this host"
    if has_etcd_data "$work_directory/data"; then
      [[ -d $PENDING_DIR ]] || save_rollback_state "$data_directory"
      stop_control_plane
      rm -f "$STATE_DIR/restored" "$PENDING_DIR/committing"
      aside_directory=$(get_aside_directory)
      if is_original_data_in_use "$aside_directory"; then
        move_etcd_data "$data_directory" "$aside_directory"
      else
        set_etcd_data_aside "$data_directory" abandoned >/dev/null
      fi
      [[ -z $aside_directory ]] || write_state restore-pending/is-data-aside ''
      write_state restore-pending/committing "$restore_id"
      mv -T "$work_directory/data/member" "$data_directory/member"
    elif [[ $(read_state restore-pending/committing) != "$restore_id" ]] || ! has_etcd_data "$data_directory"; then
      rm -f "$STATE_DIR/staged-restore"
      exit_with_error "the staged data in $work_directory is missing. Run pulumi up again to send the snapshot again"
    fi
    write_state restored "$restore_id"
  fi
  if [[ $(read_state staged-restore) == "$restore_id" ]]; then rm -rf "$STATE_DIR/staged-restore" "$work_directory"; fi
  get_aside_directory
}

delete_pending_directory() {
  rm -rf "$PENDING_DIR.old"
  [[ ! -d $PENDING_DIR ]] || mv -T "$PENDING_DIR" "$PENDING_DIR.old"
  rm -rf "$PENDING_DIR.old"
}

# Reverts the paths that became managed after the commit, and puts back the saved files and state.
restore_saved_files() {
  local should_start_etcd=$1 path name saved_paths=() added_paths=()
  local -A was_recorded=()
  read_recorded_paths "$PENDING_DIR/state/record"
  for path in "${RECORDED_PATHS[@]}"; do
    was_recorded[$path]=yes
    [[ -n $should_start_etcd || $path != "$MANIFESTS_DIR/etcd.yaml" ]] || continue
    if path_exists "$PENDING_DIR/files$path"; then saved_paths+=("$path"); fi
  done
  read_recorded_paths "$STATE_DIR/record"
  # A change that failed has installed manifests without recording them.
  for path in "${RECORDED_PATHS[@]}" "$MANIFESTS_DIR"/kube-{apiserver,controller-manager,scheduler}.yaml; do
    [[ -n ${was_recorded[$path]:-} ]] || added_paths+=("$path")
  done
  revert_files "${added_paths[@]}"
  copy_files all "$PENDING_DIR/files" "${saved_paths[@]}"
  for name in "${SAVED_STATE_NAMES[@]}"; do
    if read_file "$PENDING_DIR/state/$name"; then write_state "$name" "$REPLY"; else rm -f "$STATE_DIR/$name"; fi
  done
  forget_origins "${added_paths[@]}"
}

roll_back_restore() {
  local data_directory=$1 aside_directory
  [[ -d $PENDING_DIR ]] || return 0
  begin_uninterruptible_change
  [[ -d $PENDING_DIR ]] || return 0
  aside_directory=$(get_aside_directory)
  if [[ -e $PENDING_DIR/is-data-aside && ! -d $aside_directory/member ]]; then
    exit_with_error "cannot roll back the restore: the previous data in $aside_directory is gone. Set restore again to keep the restored data"
  fi
  : >"$STATE_DIR/dirty"
  stop_control_plane
  stop_pods kube-vip haproxy
  rm -f "$STATE_DIR/restored" "$PENDING_DIR/committing"
  if ! is_original_data_in_use "$aside_directory"; then
    set_etcd_data_aside "$data_directory" abandoned >/dev/null
    rm -f "$PENDING_DIR/is-data-aside"
    [[ -z $aside_directory ]] || mv -T "$aside_directory/member" "$data_directory/member"
  fi
  restore_saved_files "${aside_directory:+yes}"
  systemctl daemon-reload
  if [[ -n $aside_directory ]]; then
    : >"$STATE_DIR/started"
    systemctl enable --quiet --now kubelet
  else
    disable_kubelet
  fi
  delete_pending_directory
  # It now holds only copies of the keys.
  [[ -z $aside_directory || -e $aside_directory/member ]] || rm -rf "$aside_directory"
}

# complete_restores ENCODED_ID...: each ID is a JSON string, and so one line.
complete_restores() {
  add_state_lines completed-restores "$@"
  delete_pending_directory
  # The file has the export's ID and its directory.
  if read_file "$STATE_DIR/exported-member"; then rm -rf "${REPLY#* }" "$STATE_DIR/exported-member"; fi
}
