# shellcheck shell=bash
# Installs and removes managed files, and keeps the originals that they replace. The origin of a managed path is one of:
# a copy under ORIGINALS_DIR; a line in the state file created-paths; or unknown, if format 1 first wrote the path.
# shellcheck source=common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"

ORIGINALS_DIR=$STATE_DIR/originals
# Each change saves the files that it replaces in a directory with this prefix and a timestamp.
BACKUP_PREFIX=$KUBERNETES_DIR/tmp/pulumi-kubeadm

# stage_files DIRECTORY (MODE PATH CONTENT)...: writes each file to DIRECTORY/PATH.
stage_files() {
  local directory=$1 index mode path content parent_directories=()
  shift
  for ((index = 2; index <= $#; index += 3)); do parent_directories+=("$directory${!index%/*}"); done
  mkdir -p "$directory" "${parent_directories[@]}"
  while (($# > 0)); do
    mode=$1 path=$2 content=$3
    shift 3
    if [[ $mode == link ]]; then
      ln -s "$content" "$directory$path"
    else
      printf '%s' "$content" >"$directory$path"
      [[ $mode == 600 ]] || chmod "$mode" "$directory$path"
    fi
  done
}

# copy_files ATTRIBUTES SOURCE_DIRECTORY PATH...: copies SOURCE_DIRECTORY/PATH to each PATH, with the `attributes` of
# `cp --preserve`. All files are synced before the first is renamed, and no temporary file is in MANIFESTS_DIR.
copy_files() {
  local attributes=$1 source_directory=$2 path temporary_path temporary_paths=() regular_files=() parent_directories=() index=0
  shift 2
  (($# > 0)) || return 0
  for path in "$@"; do parent_directories+=("${path%/*}/"); done
  (umask 022 && mkdir -p "${parent_directories[@]}") || return
  for path in "$@"; do
    temporary_path=${path%/*}/.${path##*/}.new
    temporary_path=${temporary_path/#"$MANIFESTS_DIR/"/"$KUBERNETES_DIR/"}
    temporary_paths+=("$temporary_path")
    cp -dT --remove-destination --preserve="$attributes" "$source_directory$path" "$temporary_path" || return
    [[ -L $temporary_path ]] || regular_files+=("$temporary_path")
  done
  ((${#regular_files[@]} == 0)) || sync --data "${regular_files[@]}" || return
  for path in "$@"; do mv -fT "${temporary_paths[index++]}" "$path" || return; done
  # A renamed file keeps the SELinux label of its temporary name.
  [[ ! -e $ROOT_DIR/sys/fs/selinux/enforce ]] || restorecon "$@" 2>/dev/null || true
}

# Such a path never has an original: the files of an adopted cluster must not come back.
is_cluster_path() {
  local path=$1
  case $path in
    "$KUBERNETES_DIR"/* | "$KUBELET_DIR"/* | "$STATE_DIR"/* | "$BINARIES_DIR"/*) ;;
    "$UNITS_DIR"/kubelet.service | "$UNITS_DIR"/kubelet.service.d/10-kubeadm.conf | "$UNITS_DIR"/pulumi-kubeadm-*) ;;
    *) return 1 ;;
  esac
}

# The files of a runtime that the library installs. They stay after a reset.
is_runtime_path() {
  local path=$1
  case ${path#"$ROOT_DIR"} in
    /usr/local/bin/containerd* | /usr/local/bin/ctr | /usr/local/bin/runc | /usr/local/bin/crictl) ;;
    /opt/bin/containerd* | /opt/bin/ctr | /opt/bin/runc | /opt/bin/crictl) ;;
    /etc/crictl.yaml | /etc/containerd/config.toml) ;;
    *) [[ $path == "$UNITS_DIR/containerd.service" ]] ;;
  esac
}

# Recognizes what the library wrote without a record, or left after a reset.
has_library_content() {
  local path=$1
  if [[ -L $path ]]; then
    [[ $(readlink "$path") == "$BINARIES_DIR"/* ]]
  else
    [[ $path == *.toml || $path == "$UNITS_DIR"/* ]] && read_file "$path" &&
      [[ $REPLY == '# Written by pulumi-kubeadm'* || $REPLY == *"$PROXY_ENV"* ]]
  fi
}

# The locations outside is_cluster_path at which the library renders files of its own.
is_library_location() {
  local path=$1
  [[ $path == "$KUBELET_BINARY" || $path == "$SYSCTL_CONFIG" || $path == "$REGISTRIES_DIR"/* ]] || has_library_content "$path"
}

has_original() {
  local path=$1
  [[ -f $ORIGINALS_DIR$path || -L $ORIGINALS_DIR$path ]]
}

save_original() {
  local path=$1 source_path=$2 temporary_path=$STATE_DIR/original.$BASHPID
  mkdir -p "$ORIGINALS_DIR${path%/*}" && cp -aT --remove-destination "$source_path" "$temporary_path" || return
  [[ -L $temporary_path ]] || sync --data "$temporary_path" || return
  mv -fT "$temporary_path" "$ORIGINALS_DIR$path"
}

# Format 1 kept no originals, but the oldest backup of a path is its original if it was last modified before the library
# first wrote to this host. Backups preserve the modification time, and the library's installs do not.
recover_format_1_original() {
  local path=$1 backup_directory modified_at state_times state_time
  for backup_directory in "$BACKUP_PREFIX"-*; do
    path_exists "$backup_directory$path" || continue
    modified_at=$(stat -c %Y "$backup_directory$path") && state_times=$(stat -c %Y "$STATE_DIR"/{cluster,node,address}) || return
    for state_time in $state_times; do ((modified_at < state_time)) || return 0; done
    save_original "$path" "$backup_directory$path"
    return
  done
}

# record_origins PATH...: runs before these paths are written. Sets NEWLY_MANAGED_PATHS to those that had no origin yet.
record_origins() {
  local path created_paths=()
  local -A is_recorded=()
  NEWLY_MANAGED_PATHS=()
  read_recorded_paths "$STATE_DIR/record"
  for path in "${RECORDED_PATHS[@]}"; do is_recorded[$path]=yes; done
  for path in "$@"; do
    if is_cluster_path "$path" || has_original "$path" || has_state_line created-paths "$path"; then continue; fi
    if [[ -n ${is_recorded[$path]:-} ]]; then
      if is_library_location "$path"; then created_paths+=("$path"); else recover_format_1_original "$path" || return; fi
      continue
    fi
    NEWLY_MANAGED_PATHS+=("$path")
    if [[ -f $path || -L $path ]] && ! has_library_content "$path"; then
      save_original "$path" "$path" || return
    elif [[ -L $path || ! -d $path ]]; then
      created_paths+=("$path")
    fi
  done
  add_state_lines created-paths "${created_paths[@]}"
}

# forget_origins PATH...: for paths that are no longer managed.
forget_origins() {
  local path lines
  (($# > 0)) || return 0
  read_file "$STATE_DIR/created-paths" || REPLY=''
  lines=$'\n'$REPLY
  for path in "$@"; do
    while [[ $lines == *$'\n'"$path"$'\n'* ]]; do lines=${lines/$'\n'"$path"$'\n'/$'\n'}; done
    if has_original "$path"; then rm -f "$ORIGINALS_DIR$path" || return; fi
  done
  write_state created-paths "${lines#$'\n'}"
}

# delete_files PATH...: also stops a unit of the library, and deletes a manifest's stopped copy.
delete_files() {
  local path
  for path in "$@"; do
    if [[ $path == "$UNITS_DIR"/pulumi-kubeadm-* && -e $path ]]; then
      # This fails for a unit that systemd has not loaded, which is then not running either.
      systemctl disable --quiet --now "${path##*/}" 2>/dev/null || ! systemctl is-active --quiet "${path##*/}" || return
    fi
    rm -f "$path" "${path/#"$MANIFESTS_DIR/"/"$STOPPED_MANIFESTS_DIR/"}" || return
  done
}

# revert_files PATH...: puts back each original, deletes what the library created, and leaves a file of unknown origin.
revert_files() {
  local path
  for path in "$@"; do
    if has_original "$path"; then
      copy_files all "$ORIGINALS_DIR" "$path" || return
    elif is_cluster_path "$path" || has_state_line created-paths "$path"; then
      delete_files "$path" || return
    fi
  done
}

# install_files (MODE PATH CONTENT)...: for files that no running component reads.
install_files() {
  local paths=() index directory=$STATE_DIR/install.$BASHPID
  for ((index = 2; index <= $#; index += 3)); do paths+=("${!index}"); done
  (($# > 0)) || return 0
  rm -rf "$directory"
  stage_files "$directory" "$@"
  record_origins "${paths[@]}"
  copy_files mode "$directory" "${paths[@]}"
  rm -rf "$directory"
}
