# shellcheck shell=bash
# For a machine that joins by itself, from cloud-init. The caller sets CRI_SOCKET.
# shellcheck source=prepare.sh
source "${BASH_SOURCE[0]%/*}/prepare.sh"
# shellcheck source=bootstrap.sh
source "${BASH_SOURCE[0]%/*}/bootstrap.sh"
# shellcheck source=host-configuration.sh
source "${BASH_SOURCE[0]%/*}/host-configuration.sh"

PREINSTALLED_RUNTIME=$(command -v containerd || true)

# run_if_runtime_missing COMMAND...
run_if_runtime_missing() { [[ -n $PREINSTALLED_RUNTIME ]] || "$@"; }

# install_missing_tools MANAGER KERNEL_TAG (TOOL PACKAGE)...: does nothing on a host with another package manager, or
# whose kernel release does not contain KERNEL_TAG.
install_missing_tools() {
  local packages=()
  [[ $(find_package_manager) == "$1" && $(uname -r) == *"$2"* ]] || return 0
  shift 2
  while (($# > 0)); do
    command -v "$1" >/dev/null || packages+=("$2")
    shift 2
  done
  install_packages "${packages[@]}"
}

join_cluster() {
  start_runtime
  if ! grep -q ^resolvConf: "$KUBELET_CONFIG" && grep -qs '^nameserver 127.0.0.53' "$ROOT_DIR/etc/resolv.conf"; then
    echo 'resolvConf: /run/systemd/resolve/resolv.conf' >>"$KUBELET_CONFIG"
  fi
  systemctl enable --quiet --now kubelet
  finish_kubelet_bootstrap 600
}
