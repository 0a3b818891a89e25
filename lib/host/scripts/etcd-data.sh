# shellcheck shell=bash
# Moves an etcd member's data aside. The library never deletes it.
# shellcheck source=common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"

# Prints an unused path on the file system of `data_directory`, so that moving the data there is an atomic rename.
choose_aside_directory() {
  local data_directory=$1 reason=$2 prefix directory status=0 suffix=1
  data_directory=$(readlink -m "$data_directory")
  prefix=$data_directory-$reason-$(date -u +%Y%m%dT%H%M%SZ)
  # For a directory that is not a mount point, util-linux exits with 32, or before version 2.37 with 1.
  mountpoint -q "$data_directory" || status=$?
  case $status in
    0) prefix=$data_directory/${prefix##*/} ;;
    1 | 32) ;;
    *) exit_with_error "mountpoint exited with status $status for $data_directory" ;;
  esac
  directory=$prefix
  while [[ -e $directory ]]; do directory=$prefix-$((++suffix)); done
  echo "$directory"
}

# The keys that decrypt the data's Secrets are copied first, so that the data is never there without them.
move_etcd_data() {
  local data_directory=$1 aside_directory=$2 path
  mkdir -p "$aside_directory"
  for path in "$ENCRYPTION_CONFIG" "$RETIRED_ENCRYPTION_KEYS"; do
    [[ -f $path ]] || continue
    cp "$path" "$aside_directory/"
    sync --data "$aside_directory/${path##*/}"
  done
  mv -T "$data_directory/member" "$aside_directory/member"
}

# Prints the new directory, or nothing if there is no data. etcd must be stopped.
set_etcd_data_aside() {
  local data_directory=$1 reason=$2 aside_directory
  [[ -d $data_directory/member ]] || return 0
  aside_directory=$(choose_aside_directory "$data_directory" "$reason")
  move_etcd_data "$data_directory" "$aside_directory"
  echo "$aside_directory"
}
