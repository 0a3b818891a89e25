# shellcheck shell=bash
# The copy of the scripts that is installed on the host.
# shellcheck source=common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"

print_script_facts() {
  local paths=("$SCRIPTS_DIR"/*.sh) hash_lines=''
  ((${#paths[@]} == 0)) || hash_lines=$(cd "$SCRIPTS_DIR" && sha256sum "${paths[@]##*/}")
  print_fact scriptHashes "$hash_lines"
  print_file_fact scriptsPending "$STATE_DIR/scripts-pending"
}

# install_scripts (NAME CONTENT)...: replaces the whole directory, and restarts the services that have loaded old scripts.
install_scripts() {
  local new_directory=$SCRIPTS_DIR.new old_directory=$SCRIPTS_DIR.old name content path services=()
  # Without crictl, format 1's scripts are the host's only CRI client.
  find_binary crictl >/dev/null || command -v crictl >/dev/null ||
    exit_with_error "crictl is not in $BINARIES_DIR. Run pulumi up without --target, so that the node's -host resource downloads it"
  trap '' HUP PIPE
  write_state scripts-pending ''
  (umask 022 && mkdir -p "$BINARIES_DIR")
  rm -rf "$new_directory" "$old_directory"
  mkdir "$new_directory"
  while (($# > 0)); do
    name=$1 content=$2
    shift 2
    printf '%s' "$content" >"$new_directory/$name"
  done
  sync --data "$new_directory"/*
  # --exchange requires coreutils 9.5, and an existing target.
  if ! mv -T --exchange "$new_directory" "$SCRIPTS_DIR" 2>/dev/null; then
    [[ ! -e $SCRIPTS_DIR ]] || mv -T "$SCRIPTS_DIR" "$old_directory"
    mv -T "$new_directory" "$SCRIPTS_DIR"
  fi
  for path in "$UNITS_DIR"/pulumi-kubeadm-*.service; do [[ -e ${path%.service}.timer ]] || services+=("${path##*/}"); done
  ((${#services[@]} == 0)) || systemctl try-restart "${services[@]}"
  rm -rf "$new_directory" "$old_directory" "$STATE_DIR/scripts-pending"
}
