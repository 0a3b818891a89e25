# shellcheck shell=bash disable=SC2034
# The cache directory, messages, and how a missing part gets built.

export LAB=${LAB:-/var/tmp/pulumi-kubeadm-lab}
# Parts are made here and renamed into place, so an interrupted build leaves no partial result.
TEMP_DIR=$LAB/tmp/$$
PATH=$PATH:/usr/sbin:/sbin

# Labs with different LAB_INSTANCE values share the cache, and have separate networks, cgroups and disks.
INSTANCE_SUFFIX=${LAB_INSTANCE:+_$LAB_INSTANCE}
NAMESPACE=lab$INSTANCE_SUFFIX
HOSTS_DIR=$LAB/hosts$INSTANCE_SUFFIX

log_message() { echo "lab: $*" >&2; }

exit_with_error() {
  log_message "$@"
  exit 1
}

open_cache() {
  [[ $LAB == /* ]] || exit_with_error "LAB must be an absolute path"
  [[ ${LAB_INSTANCE:-} =~ ^[a-zA-Z0-9]*$ ]] || exit_with_error "LAB_INSTANCE must be alphanumeric, not '$LAB_INSTANCE'"
  [[ $(uname -m) == x86_64 ]] || exit_with_error "the lab builds for x86-64 only, and this machine is $(uname -m)"
  mkdir -p "$LAB"
  [[ -O $LAB ]] || exit_with_error "$LAB belongs to another user; set LAB to a directory of your own"
  trap clean_up EXIT
  trap 'exit 130' INT
  trap 'exit 143' TERM HUP
}

clean_up() {
  power_off_booting_hosts
  remove_temp_dirs
}

remove_temp_dirs() { [[ ! -d $TEMP_DIR ]] || rm -rf --one-file-system "$TEMP_DIR"; }

create_temp_dir() {
  mkdir -p "$TEMP_DIR"
  mktemp -d -p "$TEMP_DIR"
}

# install_atomically FROM TO: move a finished file or directory into place.
install_atomically() {
  mkdir -p "${2%/*}"
  mv -T "$1" "$2"
}

# run_with_lock NAME COMMAND...: one lab process at a time. A daemon started under it must close descriptor 9.
run_with_lock() {
  mkdir -p "$LAB/locks"
  (
    flock -w 3 9 || { log_message "waiting for another lab command ($1)" && flock 9; }
    "${@:2}"
  ) 9>"$LAB/locks/${1//[^a-zA-Z0-9.]/-}"
}

# build_if_missing TITLE PATH COMMAND...: unless PATH exists, run the command that makes it.
build_if_missing() { [[ -e $2 ]] || run_with_lock "$1" build_under_lock "$@"; }

build_under_lock() {
  local title=$1 started=$SECONDS
  [[ ! -e $2 ]] || return 0
  log_message "preparing $title"
  "${@:3}" >&2
  log_message "prepared $title in $((SECONDS - started)) s"
}

# run_quietly COMMAND...: show that the command is still running, and its output only if it fails.
run_quietly() {
  local log status=0
  log=$(create_temp_dir)/log
  "$@" 2>&1 | tee "$log" | report_progress || status=$?
  ((status == 0)) || tail -n 30 "$log" >&2
  return "$status"
}

report_progress() {
  local started=$SECONDS shown=$SECONDS
  while read -r -t 5 _ || (($? > 128)); do
    ((SECONDS - shown >= 30)) || continue
    shown=$SECONDS
    log_message "  still working, $((SECONDS - started)) s"
  done
}

# ensure_tools COMMAND:PACKAGE...: install the Debian packages of the commands that are missing.
ensure_tools() {
  local tool missing=()
  for tool in "$@"; do command -v "${tool%:*}" >/dev/null || missing+=("${tool#*:}"); done
  ((${#missing[@]} == 0)) || ensure_packages "${missing[@]}"
}

ensure_packages() {
  local package missing=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  log_message "installing ${missing[*]}"
  run_with_lock apt apt_get install -y --no-install-recommends "${missing[@]}"
}

apt_get() {
  command -v apt-get >/dev/null || exit_with_error "the lab installs its tools with apt-get, so it needs Debian or Ubuntu"
  ((EUID == 0)) || exit_with_error "run this as root first: apt-get $*"
  run_quietly apt-get update
  DEBIAN_FRONTEND=noninteractive run_quietly apt-get -o DPkg::Lock::Timeout=300 "$@"
}

# kill_and_wait PID: returns when the process has closed its files and ports.
kill_and_wait() {
  kill -KILL "$1"
  while compgen -G "/proc/$1/task/*/fd/*" >/dev/null; do sleep 0.05; done
}

get_sha256() { sha256sum <"$1" | head -c 64; }
