# shellcheck shell=bash
# Takes a verified snapshot of this host's etcd member, with the binaries in that member's own image.
# shellcheck source=cri.sh
source "${BASH_SOURCE[0]%/*}/cri.sh"

# The files that renderBackupFiles renders.
BACKUP_CONFIG_DIR=$STATE_DIR/backup
LOCAL_ETCD_URL=https://localhost:2379
# A snapshot must leave this much, or 10% of a smaller file system.
MIN_FREE_BYTES=$((1024 ** 3))
# The kubelet evicts pods when less than 15% is free, so old backups are deleted before that. A disk that is full for
# other reasons must not cost the whole history, so that applies only while the backups have a large share of it.
PRUNE_BELOW_FREE_PERCENT=20
PRUNE_ABOVE_SHARE_PERCENT=10

# Sets ETCD_BINARIES_DIR, and ETCDCTL to a command line with credentials. Fails if the static pod `pod` is not running.
locate_etcdctl() {
  local pod=${1:-etcd} pid
  pid=$(find_optional_pod_pid "$pod") || return
  if [[ -z $pid ]]; then
    echo "$pod is not running on this host" >&2
    return 1
  fi
  ETCD_BINARIES_DIR=$ROOT_DIR/proc/$pid/root/usr/local/bin
  ETCDCTL=(env -i "$ETCD_BINARIES_DIR/etcdctl" --cacert "$PKI_DIR/etcd/ca.crt"
    --cert "$PKI_DIR/etcd/healthcheck-client.crt" --key "$PKI_DIR/etcd/healthcheck-client.key")
}

# run_etcdctl ARG...: the caller passes --endpoints.
run_etcdctl() { locate_etcdctl etcd && "${ETCDCTL[@]}" "$@"; }

# Succeeds if the local member is part of a quorum. Unlike `endpoint health`, the read succeeds under a NOSPACE alarm.
has_local_quorum() { run_etcdctl --endpoints "$LOCAL_ETCD_URL" get health --consistency=l --keys-only; }

# Sets MEMBER_STATUS to the numeric fields of the local member's status, such as MemberID, Leader and DBSize.
read_member_status() {
  local output name value
  declare -gA MEMBER_STATUS=()
  output=$(run_etcdctl --endpoints "$LOCAL_ETCD_URL" endpoint status --write-out fields) || return
  while read -r name _ value; do [[ ! $value =~ ^[0-9]+$ ]] || MEMBER_STATUS[${name//\"/}]=$value; done <<<"$output"
}

# Sets DISK_SIZE_BYTES and DISK_FREE_BYTES for the file system of `directory`.
read_disk_space() {
  local directory=$1 output
  output=$(df --block-size=1 --output=size,avail "$directory") || return
  read -r DISK_SIZE_BYTES DISK_FREE_BYTES <<<"${output##*$'\n'}"
}

require_disk_space() {
  local directory=$1 required_bytes=$2
  read_disk_space "$directory"
  required_bytes=$((required_bytes + (DISK_SIZE_BYTES / 10 < MIN_FREE_BYTES ? DISK_SIZE_BYTES / 10 : MIN_FREE_BYTES)))
  ((DISK_FREE_BYTES >= required_bytes)) ||
    exit_with_error "the disk that holds $directory is too full for a snapshot: $((DISK_FREE_BYTES >> 20)) MiB are free, and $((required_bytes >> 20)) are required. Nothing was written or deleted"
}

# A snapshot ends with the SHA-256 of all that precedes it.
verify_snapshot() {
  local path=$1 expected_sha256 actual_sha256
  expected_sha256=$(tail -c 32 "$path" | od -An -v -tx1 | tr -d ' \n') || return
  actual_sha256=$(head -c -32 "$path" | compute_sha256 /dev/stdin) || return
  if [[ $actual_sha256 != "$expected_sha256" ]]; then
    echo "the snapshot does not match its SHA-256 trailer"
    return 1
  fi
  # This also checks the database's pages. The images up to 3.5.21-0 and 3.6.4-0 have no etcdutl.
  [[ ! -x $ETCD_BINARIES_DIR/etcdutl ]] || "$ETCD_BINARIES_DIR/etcdutl" snapshot status "$path"
}

# Writes WORK_DIRECTORY/archive. The keys are read after the snapshot was taken, so they include every key that it uses.
create_archive() {
  local work_directory=$1
  tar --create --numeric-owner --directory "$BACKUP_CONFIG_DIR" manifest.json keys.json --directory "$work_directory" snapshot.db |
    age --recipients-file "$BACKUP_CONFIG_DIR/recipients" --output "$work_directory/archive"
}

is_disk_crowded() {
  local directory=$1 used_bytes
  read_disk_space "$directory" || return
  ((DISK_FREE_BYTES * 100 < DISK_SIZE_BYTES * PRUNE_BELOW_FREE_PERCENT)) || return
  used_bytes=$(du --total --block-size=1 "$directory"/*-[0-9]*Z.{db,tar.age} | tail -n 1 | cut -f1) || return
  ((used_bytes * 100 > DISK_SIZE_BYTES * PRUNE_ABOVE_SHARE_PERCENT))
}

# Deletes the oldest backups of `kind`, and never `new_path`.
prune_backups() {
  local kind=$1 directory=$2 keep_count=$3 new_path=$4 path paths count
  paths=("$directory/$kind"-[0-9]*Z.{db,tar.age})
  count=${#paths[@]}
  mapfile -t paths < <(printf '%s\n' "${paths[@]}" | sort)
  for path in "${paths[@]}"; do
    ((count > keep_count)) || is_disk_crowded "$directory" || break
    [[ $path != "$new_path" ]] || continue
    rm -f "$path"
    count=$((count - 1))
  done
}

# Prints the backup's path. Older backups are deleted only after the new one has been verified.
take_snapshot() {
  local kind=$1 directory=$2 keep_count=$3 work_directory=$2/.incomplete result=snapshot.db extension=db copy_count=1 path log
  [[ ! -f $BACKUP_CONFIG_DIR/recipients ]] || result=archive extension=tar.age copy_count=2
  mkdir -p "$directory"
  exec 7<"$directory"
  flock 7
  # A killed run may have left it.
  rm -rf "$work_directory"
  locate_etcdctl etcd || exit_with_error "no etcd snapshot can be taken"
  # A member without quorum may be behind, and its snapshot must not displace a newer one.
  log=$(has_local_quorum 2>&1) || exit_with_error "the etcd snapshot failed: ${log##*$'\n'}"
  read_member_status || exit_with_error "the etcd snapshot failed: the member reports no status"
  require_disk_space "$directory" $((copy_count * ${MEMBER_STATUS[DBSize]:-0}))
  # shellcheck disable=SC2064 # `work_directory` is out of scope when the trap runs
  trap "rm -rf $(printf %q "$work_directory")" EXIT
  mkdir "$work_directory"
  path=$directory/$kind-$(date -u +%Y%m%dT%H%M%SZ).$extension
  log=$({
    timeout 1800 "${ETCDCTL[@]}" --endpoints "$LOCAL_ETCD_URL" snapshot save "$work_directory/snapshot.db" &&
      verify_snapshot "$work_directory/snapshot.db"
  } 2>&1) || exit_with_error "the etcd snapshot failed: ${log##*$'\n'}"
  [[ $result != archive ]] || log=$(create_archive "$work_directory" 2>&1) || exit_with_error "cannot encrypt the snapshot: $log"
  sync --data "$work_directory/$result"
  mv "$work_directory/$result" "$path"
  rm -rf "$work_directory"
  prune_backups "$kind" "$directory" "$keep_count" "$path"
  echo "$path"
}
