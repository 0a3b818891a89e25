# shellcheck shell=bash
# The kubelet's directories that the user can move.
# shellcheck source=common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"

# Prints the effective --root-dir, which is the last one in the files of the kubelet's unit.
get_kubelet_root_directory() {
  local path line directory=$KUBELET_DIR pattern='^[^#]*--root-dir[= ](/[^[:space:]"'\''\\]+)'
  for path in "$KUBELET_FLAGS" "$ROOT_DIR"/etc/{default,sysconfig}/kubelet; do
    read_file "$path" || continue
    while read -r line; do
      # An argument with spaces is quoted as a whole.
      if [[ $line =~ ^[^#]*\\\"--root-dir=([^\\]+)\\\" || $line =~ $pattern ]]; then directory=$ROOT_DIR${BASH_REMATCH[1]}; fi
    done <<<"$REPLY"
  done
  echo "${directory%/}"
}

get_pod_logs_directory() {
  if read_file "$KUBELET_CONFIG" && [[ $REPLY =~ (^|$'\n')podLogsDir:\ *[\"\']?(/[^\"\'$'\n']*) ]]; then
    echo "$ROOT_DIR${BASH_REMATCH[2]}"
  else
    echo "$ROOT_DIR/var/log/pods"
  fi
}

# Volumes stay mounted under a root directory that the kubelet no longer uses, so a reset needs every one.
record_kubelet_root_directory() {
  local directory
  directory=$(get_kubelet_root_directory) || return
  [[ $directory == "$KUBELET_DIR" ]] || add_state_lines kubelet-root-directories "$directory"
}
