# shellcheck shell=bash
# Uploads an archive to the S3 store with rclone, and deletes this cluster's oldest archives there.
# shellcheck source=snapshot.sh
source "${BASH_SOURCE[0]%/*}/snapshot.sh"

# run_rclone ARG...: rclone sees only s3.env and the HTTP proxy, so it never uses the host's own credentials. They are in
# its environment, and not in its arguments.
run_rclone() {
  local output status=0
  # shellcheck disable=SC2016 # the inner shell expands its arguments
  output=$(env -i PATH="$PATH" HOME=/ bash -c 'set -a; [[ ! -f $1 ]] || source "$1"; source "$2"; exec timeout 7200 rclone "${@:3}"' \
    bash "$PROXY_ENV" "$BACKUP_CONFIG_DIR/s3.env" --config /dev/null --quiet --contimeout 15s --timeout 2m \
    --retries 4 --retries-sleep 3s --low-level-retries 3 "$@" 2>&1) || status=$?
  ((status == 0)) || exit_with_error "rclone $1 exited with status $status: $(tail -n 2 <<<"$output" | cut -c1-400)"
  printf '%s\n' "$output"
}

# Prints the archive's URL. Its name has the cluster's ID, so that clusters that share a prefix never delete each other's.
upload_archive() {
  local path=$1 cluster_id name names listing old_name count
  [[ $path == *.tar.age ]] || exit_with_error "$path is not encrypted, so it is not uploaded"
  # shellcheck source=/dev/null
  source "$BACKUP_CONFIG_DIR/s3.env"
  cluster_id=$(read_state cluster)
  name=${path##*-}
  name=${name%.tar.age}-$cluster_id.tar.age
  run_rclone copyto "$path" ":s3:$S3_DIRECTORY$name" >/dev/null
  listing=$(run_rclone lsf --files-only ":s3:$S3_DIRECTORY")
  mapfile -t names < <(grep -E "^[0-9]{8}T[0-9]{6}Z-$cluster_id\.tar\.age$" <<<"$listing" | sort)
  [[ " ${names[*]} " == *" $name "* ]] || exit_with_error "the store accepted $name, and does not list it"
  count=${#names[@]}
  for old_name in "${names[@]}"; do
    ((count > S3_KEEP)) || break
    [[ $old_name != "$name" ]] || continue
    run_rclone deletefile ":s3:$S3_DIRECTORY$old_name" >/dev/null
    count=$((count - 1))
  done
  echo "s3://$S3_DIRECTORY$name"
}
