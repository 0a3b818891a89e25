# shellcheck shell=bash
# The start and the end of a node's reconcile step, and what that step records on the host.
# shellcheck source=claims.sh
source "${BASH_SOURCE[0]%/*}/claims.sh"
# shellcheck source=script-files.sh
source "${BASH_SOURCE[0]%/*}/script-files.sh"

# An unchanged file keeps its modification time, which recover_format_1_original relies on.
update_state() {
  local name=$1 value=$2
  if read_file "$STATE_DIR/$name" && [[ $REPLY == "$value" ]]; then return 0; fi
  write_state "$name" "$value"
}

# Marks the host as this node and as dirty, and prints the facts of its installed scripts.
begin_reconcile() {
  local cluster_id=$1 is_adopting=$2 node_name=$3 cri_socket=$4 address=$5 etcd_data_directory=$6
  verify_cluster_id "$cluster_id" "$is_adopting"
  if [[ $(read_state cluster) != "$cluster_id" ]]; then
    [[ ! -d $CLAIMS_DIR ]] || find "$CLAIMS_DIR" -type f ! -name '*.pending' -delete
    write_state cluster "$cluster_id"
  fi
  confirm_claims
  update_state node "$node_name"
  update_state cri-socket "$cri_socket"
  update_state address "$address"
  [[ -z $etcd_data_directory ]] || install -d -m 700 "$etcd_data_directory"
  : >"$STATE_DIR/dirty"
  # The host is in use again, so no later release may resume an earlier reset.
  [[ ! -e $STATE_DIR/reset-incomplete ]] || rm -f "$STATE_DIR"/reset-{sandboxes-removed,data-directory,incomplete}
  print_script_facts
}

# finish_reconcile USED_PATH...: clears the dirty mark, and deletes unused versions of the kubelet, kubectl and crictl.
finish_reconcile() {
  local directory name used_paths=("$@")
  # The files that a rollback of the restore puts back may link to an older version.
  if [[ ! -d $STATE_DIR/restore-pending ]]; then
    for name in crictl kubectl; do used_paths+=("$(find_binary "$name" || true)"); done
    for directory in "$BINARIES_DIR"/{kubelet,kubectl,crictl}-*; do
      [[ ${used_paths[*]/%//} == *"$directory/"* ]] || rm -rf "$directory"
    done
  fi
  rm -f "$STATE_DIR/dirty"
}

# `encoded_id` is a JSON string, and so one line. Format 1's file `maintenance` is still read and never written.
record_maintenance() {
  local encoded_id=$1 stage=$2
  if [[ $stage == completed ]]; then
    add_state_lines completed-maintenances "$encoded_id"
    rm -f "$STATE_DIR/pending-reboot-maintenance"
  else
    write_state pending-reboot-maintenance "$encoded_id"
  fi
  [[ $(read_state maintenance) != *' (before its reboot)' ]] || rm -f "$STATE_DIR/maintenance"
}
