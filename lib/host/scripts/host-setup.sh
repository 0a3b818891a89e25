# shellcheck shell=bash
# The changes that make a stock image fit to be a node, and their reversal.
# shellcheck source=host-configuration.sh
source "${BASH_SOURCE[0]%/*}/host-configuration.sh"
# shellcheck source=firewall.sh
source "${BASH_SOURCE[0]%/*}/firewall.sh"
# shellcheck source=pod-network.sh
source "${BASH_SOURCE[0]%/*}/pod-network.sh"

CURL_PROFILE=$ROOT_DIR/etc/apparmor.d/curl

# The plan may be older than the host, and these changes would disrupt a node.
verify_not_joined() {
  [[ ! -e $KUBERNETES_DIR/kubelet.conf ]] || exit_with_error "the host has become a node since its facts were gathered. Run pulumi up again"
}

clear_earlier_network() {
  verify_not_joined
  clear_network
}

# require_kernel_modules NAME...: loads them, now and at each boot. Only some overlay modes need fou, and the pod network
# check reports if it is missing.
require_kernel_modules() {
  local name content=''
  for name in "$@"; do
    if load_module "$name"; then content+=$name$'\n'; else [[ $name == fou* ]]; fi
  done
  install_files 644 "$ROOT_DIR/etc/modules-load.d/pulumi-kubeadm-required.conf" "$content"
}

# mask_swap_units UNIT...: after a mere `swapoff`, systemd activates a swap device again at its next udev event.
mask_swap_units() {
  local unit
  add_state_lines masked-swap-units "$@"
  for unit in "$@"; do [[ $unit != *.service ]] || systemctl stop "$unit"; done
  systemctl mask --quiet "$@"
  # systemd cannot stop a masked swap unit, which has no device.
  swapoff --all
}

unmask_swap_units() {
  read_lines "$STATE_DIR/masked-swap-units"
  ((${#LINES_READ[@]} > 0)) || return 0
  systemctl unmask --quiet "${LINES_READ[@]}"
  # The device may be gone. Otherwise swap returns now, and not only at the next boot.
  systemctl start --no-block "${LINES_READ[@]}" || true
  rm -f "$STATE_DIR/masked-swap-units"
}

# AppArmor 5 confines curl to home and temporary directories. The profile includes this file for a site's own rules.
allow_curl() {
  local path=${CURL_PROFILE%/*}/local/curl
  read_file "$path" || REPLY=''
  [[ $REPLY == *"$STATE_DIR"* ]] || install_files 644 "$path" "$REPLY
$(readlink -m "$BINARIES_DIR")/** rw,
$STATE_DIR/** r,
$PKI_DIR/** r,
$KUBELET_DIR/pki/* r,
"
  write_state curl-profile-extended ''
  apparmor_parser --replace "$CURL_PROFILE"
}

# reconfigure_containerd (MODE PATH CONTENT)...: for a containerd that the library did not install.
reconfigure_containerd() {
  verify_not_joined
  if (($# > 0)); then
    write_state containerd-reconfigured ''
    install_files "$@"
    if ! systemctl restart containerd; then
      read_unit_log containerd >&2
      revert_files "$2"
      systemctl restart containerd || true
      exit_with_error "containerd does not start with the edited $2, so the original was put back. Its last log lines are above"
    fi
  fi
  systemctl enable --quiet --now containerd
}

# Undoes all but the installation of packages, the loading of modules and the setup command. It follows the reversal of
# the files.
revert_host_setup() {
  remove_firewall_rules
  apply_sysctls /dev/null
  unmask_swap_units
  [[ ! -e $STATE_DIR/containerd-reconfigured ]] || systemctl try-restart containerd
  [[ ! -e $STATE_DIR/curl-profile-extended || ! -f $CURL_PROFILE ]] || apparmor_parser --replace "$CURL_PROFILE"
  rm -f "$STATE_DIR"/{containerd-reconfigured,curl-profile-extended,completed-setup-command}
}
