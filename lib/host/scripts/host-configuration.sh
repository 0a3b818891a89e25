# shellcheck shell=bash
# Applies the user's packages, setup command, kernel modules and sysctls, and reports their drift.
# shellcheck source=packages.sh
source "${BASH_SOURCE[0]%/*}/packages.sh"
# shellcheck source=files.sh
source "${BASH_SOURCE[0]%/*}/files.sh"

# lib/config/host-configuration.ts has the same paths.
PACKAGES_FILE=$STATE_DIR/packages
SETUP_COMMAND_FILE=$STATE_DIR/setup-command
MODULES_FILE=$ROOT_DIR/etc/modules-load.d/pulumi-kubeadm.conf
SYSCTLS_FILE=$ROOT_DIR/etc/sysctl.d/zz-pulumi-kubeadm.conf

# Sets LINES_READ to the lines of a file, or to none if it does not exist.
read_lines() {
  local path=$1
  LINES_READ=()
  [[ ! -f $path ]] || mapfile -t LINES_READ <"$path"
}

is_module_present() {
  local name=${1//-/_}
  [[ -d $ROOT_DIR/sys/module/$name ]] || grep -qs "/${name//_/[_-]}\.ko$" "$ROOT_DIR/lib/modules/$(uname -r)/modules.builtin"
}

load_module() {
  local name=$1 cause
  is_module_present "$name" || cause=$(modprobe "$name" 2>&1) || {
    echo "cannot load the kernel module $name: ${cause##*$'\n'}" >&2
    return 1
  }
}

# Sets REPLY to the file of a key. A slash in a key stands for a dot in an interface's name.
get_sysctl_path() {
  local key=${1//\//$'\t'}
  key=${key//./\/}
  REPLY=$ROOT_DIR/proc/sys/${key//$'\t'/.}
}

# Sets REPLY to the value of a key. Returns 1 if the kernel has no such key.
read_sysctl() {
  get_sysctl_path "$1"
  [[ -f $REPLY ]] && { IFS= read -r REPLY || true; } <"$REPLY"
}

write_sysctl() {
  local key=$1 value=$2 cause
  if read_sysctl "$key" && [[ $REPLY == "$value" ]]; then return 0; fi
  get_sysctl_path "$key"
  cause=$({ echo "$value" >"$REPLY"; } 2>&1) || {
    echo "cannot set the sysctl $key to $value: ${cause##*: }" >&2
    return 1
  }
}

# apply_sysctls FILE: sets the keys in a file of KEY=VALUE lines, and restores the keys that it no longer has. The state
# file sysctl-originals has the replaced values, and sysctl-values the new ones as the kernel prints them.
apply_sysctls() {
  local path=$1 line key entries originals='' values=''
  local -A is_desired=() has_original_value=()
  read_lines "$path" && entries=("${LINES_READ[@]}") && read_lines "$STATE_DIR/sysctl-originals" || return
  ((${#entries[@]} + ${#LINES_READ[@]} > 0)) || return 0
  for line in "${entries[@]}"; do is_desired[${line%%=*}]=yes; done
  for line in "${LINES_READ[@]}"; do
    key=${line%%=*}
    if [[ -n ${is_desired[$key]:-} ]]; then
      originals+=$line$'\n' has_original_value[$key]=yes
    else
      # Some keys cannot be set back, and others go with their module. The next boot resets those.
      write_sysctl "$key" "${line#*=}" || true
    fi
  done
  for line in "${entries[@]}"; do
    key=${line%%=*}
    read_sysctl "$key" || {
      echo "the kernel has no sysctl $key. Correct the key, or add its module to kernelModules" >&2
      return 1
    }
    [[ -n ${has_original_value[$key]:-} ]] || originals+=$key=$REPLY$'\n'
  done
  write_state sysctl-originals "$originals" || return
  for line in "${entries[@]}"; do
    write_sysctl "${line%%=*}" "${line#*=}" && read_sysctl "${line%%=*}" || return
    values+=${line%%=*}=$REPLY$'\n'
  done
  write_state sysctl-values "$values"
}

# Runs the command in `path`, unless the last successful one had the same text.
run_setup_command() {
  local path=$1 node=$2 digest
  [[ -f $path ]] || { rm -f "$STATE_DIR/completed-setup-command" && return; }
  digest=$(compute_sha256 "$path") || return
  [[ $(read_state completed-setup-command) != "$digest" ]] || return 0
  run_logged setupCommand env "NODE_NAME=$node" bash "$path" && write_state completed-setup-command "$digest"
}

# Applies the four files as they are under `directory`. Each part changes only what differs.
apply_host_configuration() {
  local directory=$1 node=$2 name
  read_lines "$directory$PACKAGES_FILE" || return
  ((${#LINES_READ[@]} == 0)) || (install_packages "${LINES_READ[@]}") || return
  run_setup_command "$directory$SETUP_COMMAND_FILE" "$node" && read_lines "$directory$MODULES_FILE" || return
  for name in "${LINES_READ[@]}"; do load_module "$name" || return; done
  apply_sysctls "$directory$SYSCTLS_FILE"
}

# configure_joining_host NODE_NAME (MODE PATH CONTENT)...: with an empty name, the node has the host's name.
configure_joining_host() {
  local node=${1:-${HOSTNAME,,}} directory=$STATE_DIR/configuration status=0
  rm -rf "$directory"
  stage_files "$directory" "${@:2}"
  apply_host_configuration "$directory" "$node" || status=$?
  rm -rf "$directory"
  return "$status"
}

# Prints a line for each package, module and sysctl that is no longer as the library left it.
list_configuration_drift() {
  local name line missing_names
  read_lines "$PACKAGES_FILE"
  if ((${#LINES_READ[@]} > 0)); then
    missing_names=$(list_missing_packages "${LINES_READ[@]}")
    for name in $missing_names; do echo "the package $name is not installed"; done
  fi
  read_lines "$MODULES_FILE"
  for name in "${LINES_READ[@]}"; do is_module_present "$name" || echo "the kernel module $name is not loaded"; done
  read_lines "$STATE_DIR/sysctl-values"
  for line in "${LINES_READ[@]}"; do
    read_sysctl "${line%%=*}" || REPLY=missing
    [[ $REPLY == "${line#*=}" ]] || echo "the sysctl ${line%%=*} is $REPLY on the host"
  done
}
