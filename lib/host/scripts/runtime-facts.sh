# shellcheck shell=bash
# Reads the container runtime's state and configuration with its own tools, since a host may have no crictl.
# shellcheck source=cri.sh
source "${BASH_SOURCE[0]%/*}/cri.sh"

# Succeeds if `path` resolves into BINARIES_DIR, and sets REPLY to the relative path. Both are resolved, since /opt may be
# a symbolic link.
is_downloaded_binary() {
  local path=$1 output
  output=$(readlink -m "$BINARIES_DIR" "$path") || exit_with_error "cannot resolve $path"
  [[ ${output#*$'\n'} == "${output%%$'\n'*}"/* ]] && REPLY=${output#*$'\n'"${output%%$'\n'*}"/}
}

# print_command_fact NAME COMMAND...: prints the command's standard output as that fact. If the command fails, prints its
# error output as runtimeError and returns 1.
print_command_fact() {
  local name=$1 error_output status=0
  shift
  printf '%s\0' "$name"
  { error_output=$("$@" 2>&1 >&3) || status=$?; } 3>&1
  printf '\0'
  ((status != 0)) || return 0
  print_fact runtimeError "${error_output:-$1 exited with status $status}"
  return 1
}

# Sets CONTAINERD_COMMAND to the running daemon's binary, followed by its --config flag if it has one.
find_containerd_command() {
  local pid binary=containerd args=() config_args=() index
  pid=$(systemctl show --property MainPID --value containerd 2>/dev/null) || pid=0
  if [[ $pid != 0 && -r $ROOT_DIR/proc/$pid/cmdline ]]; then mapfile -d '' args <"$ROOT_DIR/proc/$pid/cmdline"; fi
  if [[ ${args[0]:-} == /*/containerd && -x ${args[0]} ]]; then binary=${args[0]}; fi
  for index in "${!args[@]}"; do
    case ${args[index]} in
      -c | -config | --config) config_args=(--config "${args[index + 1]}") ;;
      -c=* | -config=* | --config=*) config_args=(--config "${args[index]#*=}") ;;
    esac
  done
  CONTAINERD_COMMAND=("$binary" "${config_args[@]}")
}

dump_containerd_config() { timeout 10 "${CONTAINERD_COMMAND[@]}" config dump; }

# What the plan needs to reconfigure the user's containerd on a joining host.
print_containerd_unit_facts() {
  print_fact containerdConfigPath "${CONTAINERD_COMMAND[2]:-/etc/containerd/config.toml}"
  print_fact containerdUnit "$(systemctl show --property LoadState,ActiveState,UnitFileState containerd 2>/dev/null)"
}

# `crictl info` has the live configuration, which the file may no longer match, so it is used where crictl was downloaded.
# For containerd 2 it lacks the image settings, which then come from the dump.
print_containerd_facts() {
  local socket_path=$1 info
  find_containerd_command
  [[ -f $STATE_DIR/cluster ]] || print_containerd_unit_facts
  if find_binary crictl >/dev/null; then
    if info=$(CRI_TIMEOUT_SECONDS=10 run_crictl info --output json 2>/dev/null); then
      print_fact criInfo "$info"
      [[ $info == *'"sandboxImage"'* ]] || print_fact containerdConfig "$(dump_containerd_config 2>/dev/null)"
      return 0
    fi
  fi
  if command -v ctr >/dev/null; then
    print_command_fact containerdPlugins timeout 10 ctr --address "$socket_path" --connect-timeout 5s plugins ls || true
  fi
  print_command_fact containerdConfig dump_containerd_config || true
}

print_runtime_facts() {
  local path socket_path
  for path in "$ROOT_DIR"/run/{containerd/containerd.sock,crio/crio.sock,cri-dockerd.sock}; do
    if [[ -z $CRI_SOCKET && -S $path ]]; then CRI_SOCKET=unix://$path; fi
  done
  print_fact criSocket "$CRI_SOCKET"
  if path=$(command -v containerd crio); then
    if is_downloaded_binary "${path%%$'\n'*}"; then print_fact runtimeOwner library; else print_fact runtimeOwner user; fi
  fi
  socket_path=${CRI_SOCKET#unix://}
  if [[ ! -S $socket_path && $path == */containerd && ! -f $STATE_DIR/cluster ]]; then
    find_containerd_command
    print_containerd_unit_facts
    print_fact containerdConfig "$(dump_containerd_config 2>/dev/null)"
  fi
  [[ -n $CRI_SOCKET ]] || return 0
  # A failure is reported in runtimeError.
  if [[ ! -S $socket_path ]]; then
    print_fact runtimeError "the socket $socket_path does not exist"
  elif [[ $socket_path == *crio* ]]; then
    print_command_fact crioConfig timeout 10 crio status --socket "$socket_path" config || true
  elif [[ $socket_path == *dockerd* || $socket_path == *dockershim* ]]; then
    print_command_fact dockerCgroupDriver timeout 10 docker info --format '{{.CgroupDriver}}' || true
  else
    print_containerd_facts "$socket_path"
  fi
}
