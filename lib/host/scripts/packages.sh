# shellcheck shell=bash
# Installs packages with the host's package manager.
# shellcheck source=common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"

# run_logged DESCRIPTION COMMAND...: runs a command that may start daemons, which must inherit neither a lock, nor the
# SSH channel, nor the scripts' umask. It gets the proxy variables. On failure, prints its last lines and returns 1.
run_logged() {
  local description=$1 log_path=$STATE_DIR/command.log descriptor status=0
  mkdir -p "$STATE_DIR" && rm -f "$log_path" || return
  (
    for descriptor in {3..9}; do exec {descriptor}>&-; done
    umask 022
    unset LC_ALL
    set -a
    # shellcheck source=/dev/null
    [[ ! -f $PROXY_ENV ]] || source "$PROXY_ENV"
    # A lost connection must not interrupt the package manager.
    exec setsid --wait "${@:2}"
  ) </dev/null >"$log_path" 2>&1 || status=$?
  ((status != 0)) || return 0
  printf '%s failed with status %s. Its last lines:\n%s\n' "$description" "$status" "$(tail -n 12 "$log_path" | cut -c1-400)" >&2
  return 1
}

find_package_manager() {
  local manager
  # An OSTree image may have dnf, which cannot install there.
  [[ ! -e $ROOT_DIR/run/ostree-booted ]] || return 1
  for manager in apt-get dnf zypper; do
    if command -v "$manager" >/dev/null; then echo "$manager" && return; fi
  done
  return 1
}

# list_missing_packages NAME...: a name counts as installed if an installed package provides it.
list_missing_packages() {
  local name output names=" "
  if [[ $(find_package_manager) == apt-get ]]; then
    # shellcheck disable=SC2016 # dpkg-query expands the fields
    output=$(dpkg-query --show --showformat '${db:Status-Status} ${Package} ${Provides}\n') || return
    names=" $(sed -n 's/^installed //p' <<<"$output" | tr ',\n' '  ') "
  fi
  for name in "$@"; do
    [[ $names == *" $name "* ]] || rpm --quiet --query "$name" 2>/dev/null ||
      rpm --quiet --query --whatprovides "$name" 2>/dev/null || echo "$name"
  done
}

# install_packages NAME...: never removes a package, and uses no network if all are installed.
install_packages() {
  local output names manager command
  output=$(list_missing_packages "$@") || return
  [[ -n $output ]] || return 0
  mapfile -t names <<<"$output"
  manager=$(find_package_manager) || exit_with_error "cannot install ${names[*]}: the host has no usable apt-get, dnf or zypper"
  case $manager in
    apt-get)
      # A new machine's daily update may hold the lock of the package lists. The installation reports a lasting failure.
      run_logged "apt-get update" apt-get update 2>/dev/null || { sleep 10 && run_logged "apt-get update" apt-get update; } || true
      # needrestart would restart the runtime and the kubelet.
      command=(env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 apt-get install --yes --no-remove --no-install-recommends
        -o DPkg::Lock::Timeout=600 -o DPkg::Options::=--force-confold -o APT::Cmd::Pattern-Only=true)
      ;;
    dnf) command=(dnf install --assumeyes --setopt=install_weak_deps=False) ;;
    zypper)
      # Status 106 follows a complete installation if some repository, such as the installer's DVD, could not be refreshed.
      # shellcheck disable=SC2016 # the inner shell expands these
      command=(env ZYPP_LOCK_TIMEOUT=600 bash -c '"$@" || exit $(($? == 106 ? 0 : $?))' bash
        zypper --non-interactive install --no-recommends --no-force-resolution)
      ;;
  esac
  run_logged "installing ${names[*]} with $manager" "${command[@]}" "${names[@]}"
}
