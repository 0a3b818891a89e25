# shellcheck shell=bash
# Takes a backup, sends it to its destinations, and records each result for `pulumi-kubeadm status`.
# shellcheck source=upload.sh
source "${BASH_SOURCE[0]%/*}/upload.sh"

BACKUP_TIMER=$UNITS_DIR/pulumi-kubeadm-backup.timer

# run_task NAME COMMAND...: records the outcome of the command, and sets TASK_OUTPUT to its output and TASK_STATUS to its
# exit status. It must not be called as a condition, which would turn off errexit in the command.
run_task() {
  local name=$1 error_path=$RUN_DIR/backup-$1-$$.log
  mkdir -p "$RUN_DIR"
  set +e
  TASK_OUTPUT=$(
    set -e
    "${@:2}" 2>"$error_path"
  )
  TASK_STATUS=$?
  set -e
  cat "$error_path" >&2
  if ((TASK_STATUS == 0)); then
    write_state "$name-success" "$(date +%s)"
    rm -f "$STATE_DIR/$name-failure"
  else
    write_state "$name-failure" "$(date +%s) $(tail -n 3 "$error_path" | cut -c1-400)"
  fi
  rm -f "$error_path"
}

run_after_snapshot_command() {
  local path=$1
  (umask 022 && BACKUP_FILE=$path NODE_NAME=$(read_state node) timeout 7200 bash "$BACKUP_CONFIG_DIR/after-snapshot" </dev/null >&2) ||
    exit_with_error "backup.afterSnapshot exited with status $?"
}

# Prints the backup's location. With the `trigger` "timer", which fires on all members at once, only the leader sends it.
run_backup() {
  local trigger=$1 should_send=yes path location status=0 deadline=$((SECONDS + 300))
  # shellcheck source=/dev/null
  source "$STATE_DIR/services.env"
  # The data of an unconfirmed restore may still be rolled back.
  [[ ! -d $STATE_DIR/restore-pending ]] || exit_with_error "no backup is taken while a restore is pending"
  if [[ $trigger == timer ]]; then
    # A timer that was missed fires at boot, before etcd runs.
    until has_local_quorum >/dev/null 2>&1 || ((SECONDS > deadline)); do sleep 5; done
    if read_member_status && [[ ${MEMBER_STATUS[Leader]} != "${MEMBER_STATUS[MemberID]}" ]]; then should_send=''; fi
  fi
  run_task backup take_snapshot scheduled "$BACKUP_DIR" "$BACKUP_KEEP"
  ((TASK_STATUS == 0)) || return 1
  path=$TASK_OUTPUT location=$TASK_OUTPUT
  if [[ -n $should_send && -f $BACKUP_CONFIG_DIR/s3.env ]]; then
    run_task upload upload_archive "$path"
    location=$TASK_OUTPUT status=$TASK_STATUS
  fi
  if [[ -n $should_send && -f $BACKUP_CONFIG_DIR/after-snapshot ]]; then
    run_task afterSnapshot run_after_snapshot_command "$path"
    status=$((status || TASK_STATUS))
  fi
  echo "$location"
  return "$status"
}

# Prints the timer's first scheduled time after `base_seconds`, both in seconds since the epoch, or nothing if it has none.
find_next_elapse() {
  local base_seconds=$1 schedule output
  schedule=$(sed -n 's/^OnCalendar=//p' "$BACKUP_TIMER")
  output=$(systemd-analyze calendar --base-time "@$base_seconds" "$schedule")
  # The time in UTC follows the local one, unless they are the same.
  [[ ! $output =~ ([0-9-]{10}\ [0-9:]{8}\ UTC)[^U]*$ ]] || date -d "${BASH_REMATCH[1]}" +%s
}

print_backup_status() {
  local directory=$1 path task tasks=(backup) succeeded_seconds installed_seconds due_seconds
  for path in "$directory"/*-[0-9]*Z.{db,tar.age}; do print_fact "file:$path" "$(stat -c '%s %Y' "$path")"; done
  [[ ! -f $BACKUP_CONFIG_DIR/s3.env ]] || tasks+=(upload)
  [[ ! -f $BACKUP_CONFIG_DIR/after-snapshot ]] || tasks+=(afterSnapshot)
  print_fact tasks "${tasks[*]}"
  for task in "${tasks[@]}"; do
    succeeded_seconds=$(read_state "$task-success")
    print_fact "success:$task" "$succeeded_seconds"
    print_file_fact "failure:$task" "$STATE_DIR/$task-failure"
    [[ -f $BACKUP_TIMER ]] || continue
    installed_seconds=$(stat -c %Y "$BACKUP_TIMER")
    due_seconds=$(find_next_elapse $((succeeded_seconds > installed_seconds ? succeeded_seconds : installed_seconds)))
    print_fact "due:$task" "$due_seconds"
  done
}

[[ ${BASH_SOURCE[0]:-} != "$0" ]] || run_backup timer
