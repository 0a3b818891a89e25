# shellcheck shell=bash
# The host's lock and its claims. Each resource that would reset the host holds one random claim, and only the release of
# the last claim resets it. A claim is pending until a later step, which runs only after Pulumi has stored it, confirms it.
# shellcheck source=common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"

CLAIMS_DIR=$STATE_DIR/claims

# Locks file descriptor 9 until this shell exits, and waits for a running change of files or of etcd's data.
acquire_lock() {
  while :; do
    mkdir -p "$STATE_DIR"
    exec 9>"$STATE_DIR/step.lock"
    flock --wait 600 9 || exit_with_error "another run has held this host's lock for 600 s"
    # A reset deletes the lock file, and a lock on a deleted file excludes no other run.
    [[ ! /dev/fd/9 -ef $STATE_DIR/step.lock ]] || break
  done
  flock "$STATE_DIR/swap.lock" true
}

# Holds the lock until standard input ends, or has had no line for 20 s.
hold_lock() {
  acquire_lock
  echo locked
  while read -r -t 20; do :; done
}

# Exits with an error if the host has a cluster ID other than `expected_cluster_id`, unless `is_adopting` is non-empty.
verify_cluster_id() {
  local expected_cluster_id=$1 is_adopting=$2 actual_cluster_id
  actual_cluster_id=$(read_state cluster)
  [[ -z $actual_cluster_id || $actual_cluster_id == "$expected_cluster_id" || -n $is_adopting ]] ||
    exit_with_error "the host belongs to another cluster ($actual_cluster_id), and was left untouched"
}

# add_claim CLUSTER_ID IS_ADOPTING CLAIM_ID MACHINE STALE_CLAIM_ID...: also deletes other pending claims, since one that no
# stack has stored would block every reset.
add_claim() {
  local cluster_id=$1 is_adopting=$2 claim_id=$3 machine=$4 stale_claim_id
  verify_cluster_id "$cluster_id" "$is_adopting"
  mkdir -p "$CLAIMS_DIR"
  if [[ ! -f $CLAIMS_DIR/$claim_id ]]; then
    rm -f "$CLAIMS_DIR"/*.pending
    printf '%s' "$machine" >"$CLAIMS_DIR/$claim_id.pending"
  fi
  for stale_claim_id in "${@:5}"; do
    [[ $stale_claim_id == "$claim_id" ]] || rm -f "$CLAIMS_DIR/${stale_claim_id##*/}"{,.pending}
  done
}

confirm_claims() {
  local path
  for path in "$CLAIMS_DIR"/*.pending; do mv "$path" "${path%.pending}"; done
}

# Releasing a confirmed claim confirms the pending ones: Pulumi deletes a resource only after it has stored its successor.
remove_claim() {
  local claim_id=$1
  [[ -n $claim_id ]] || return 0
  if [[ -f $CLAIMS_DIR/$claim_id ]]; then confirm_claims; fi
  rm -f "$CLAIMS_DIR/$claim_id"{,.pending}
}
