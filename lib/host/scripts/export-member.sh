# shellcheck shell=bash
# Saves the data of a member that has lost its quorum as a snapshot. Such a member serves no client once it has restarted,
# and its database file lacks the end of its log. A temporary etcd therefore replays a copy. The member itself is not changed.
# shellcheck source=snapshot.sh
source "${BASH_SOURCE[0]%/*}/snapshot.sh"
# shellcheck source=health.sh
source "${BASH_SOURCE[0]%/*}/health.sh"

EXPORT_MANIFEST=$MANIFESTS_DIR/etcd-export.yaml
EXPORT_START_TIMEOUT_SECONDS=600

# The copy is consistent if the database did not change meanwhile. etcd repairs a log whose last record is incomplete.
copy_member_data() {
  local data_directory=$1 target_directory=$2 modified_time
  for _ in 1 2 3; do
    rm -rf "$target_directory"
    mkdir -p "$target_directory"
    modified_time=$(stat -c %y "$data_directory/member/snap/db")
    cp -a "$data_directory/member" "$target_directory/"
    [[ $(stat -c %y "$data_directory/member/snap/db") != "$modified_time" ]] || return 0
  done
  exit_with_error "the etcd member is still writing to its database, so it cannot be copied. Nothing was changed"
}

stop_export_pod() {
  rm -f "$EXPORT_MANIFEST"
  stop_pod etcd-export
}

# Waits for a call whose connection was lost.
acquire_export_lock() {
  exec 7>"$STATE_DIR/export.lock"
  flock 7
}

# Prints the snapshot's path and SHA-256, if this export has finished.
find_export() {
  local export_id=$1 work_directory=$2 sha256
  [[ $(read_state exported-member) == "$export_id $work_directory" && -f $work_directory/snapshot.db ]] || return 0
  sha256=$(compute_sha256 "$work_directory/snapshot.db")
  print_fact path "$work_directory/snapshot.db"
  print_fact sha256 "$sha256"
}

# Copies the data to WORK_DIRECTORY/data, and prints the path and size of the last segment of the copy's log.
copy_member() {
  local work_directory=$2 data_directory=$3 size_bytes segments
  acquire_export_lock
  has_etcd_data "$data_directory" || exit_with_error "the host has no etcd data in $data_directory"
  [[ ! -d $STATE_DIR/restore-pending ]] ||
    exit_with_error "the host's own data has been set aside by an unfinished restore. Remove restore and run pulumi up to put it back"
  ! has_local_quorum >/dev/null 2>&1 ||
    exit_with_error "etcd has a quorum and accepts writes, which this restore would lose. Remove restore, and run pulumi up"
  stop_export_pod
  rm -rf "$STATE_DIR/exported-member" "$work_directory"
  size_bytes=$(du --summarize --block-size=1 "$data_directory/member" | cut -f1)
  # Three copies exist at most: the exported snapshot, and the one that the restore receives and unpacks.
  require_disk_space "$data_directory" $((3 * size_bytes))
  copy_member_data "$data_directory" "$work_directory/data"
  segments=("$work_directory"/data/member/wal/*.wal)
  print_fact segmentPath "${segments[-1]}"
  print_fact segmentSize "$(stat -c %s "${segments[-1]}")"
}

# export_copy EXPORT_ID WORK_DIRECTORY MANIFEST [SEGMENT_PATH OFFSET BASE64]: replaces the end of the log's last segment,
# runs `manifest` on the copy, and prints the facts of find_export.
export_copy() {
  local export_id=$1 work_directory=$2 manifest=$3 endpoint=unix://$2/client:0 log
  local deadline=$((SECONDS + EXPORT_START_TIMEOUT_SECONDS))
  acquire_export_lock
  # Without the copy, etcd would start with no data, and the restore would replace the member's with that.
  has_etcd_data "$work_directory/data" || exit_with_error "the copy in $work_directory is missing. Run pulumi up again"
  # shellcheck disable=SC2064 # `work_directory` is out of scope when the trap runs
  trap "stop_export_pod; rm -rf $(printf %q "$work_directory/data")" EXIT
  if (($# > 3)); then
    truncate --size "$5" "$4"
    base64 --decode <<<"$6" >>"$4"
  fi
  systemctl start kubelet
  printf %s "$manifest" >"$KUBERNETES_DIR/.etcd-export.yaml"
  mv "$KUBERNETES_DIR/.etcd-export.yaml" "$EXPORT_MANIFEST"
  # A linearizable read returns only after the whole log has been applied.
  until locate_etcdctl etcd-export 2>/dev/null &&
    env -i "$ETCD_BINARIES_DIR/etcdctl" --endpoints "$endpoint" get health --consistency=l >/dev/null 2>&1; do
    if ((SECONDS > deadline)) || [[ -n $(list_containers etcd-export exited) ]]; then
      exit_with_error "etcd does not start with a copy of this member's data, and nothing was changed. The last log lines:"$'\n'"$(read_pod_log etcd-export)"
    fi
    sleep 0.4
  done
  log=$({
    timeout 1800 env -i "$ETCD_BINARIES_DIR/etcdctl" --endpoints "$endpoint" snapshot save "$work_directory/snapshot.db" &&
      verify_snapshot "$work_directory/snapshot.db"
  } 2>&1) || exit_with_error "the etcd snapshot failed: ${log##*$'\n'}"
  write_state exported-member "$export_id $work_directory"
  find_export "$export_id" "$work_directory"
}
