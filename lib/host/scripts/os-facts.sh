# shellcheck shell=bash
# Reads the operating system's identity, firewalls, swap and kernel modules, and what an earlier installation left.
# shellcheck source=firewall.sh
source "${BASH_SOURCE[0]%/*}/firewall.sh"

# Prints the Kubernetes-related modules that are not loaded, and what the running kernel's module index has for them.
# Without an index, as in a system container, nothing is known.
print_module_facts() {
  local kernel_release=$1 name names=() IFS='|'
  [[ -f $ROOT_DIR/lib/modules/$kernel_release/modules.dep ]] || return 0
  for name in overlay br_netfilter nf_conntrack ip_set fou fou6; do [[ -d $ROOT_DIR/sys/module/$name ]] || names+=("$name"); done
  print_fact unloadedModules "${names[*]}"
  ((${#names[@]} > 0)) || return 0
  print_fact moduleFiles "$(grep -hsoE "^[^:]*/(${names[*]})\.ko" "$ROOT_DIR/lib/modules/$kernel_release"/modules.{dep,builtin})"
}

print_firewall_facts() {
  local active_units=$1 names=() drifted_names
  if has_line "$active_units" firewalld; then names+=(firewalld); fi
  if read_file "$ROOT_DIR/etc/ufw/ufw.conf" && [[ $REPLY =~ (^|$'\n')ENABLED=\"?yes ]] && command -v ufw >/dev/null; then names+=(ufw); fi
  if has_line "$active_units" nftables; then names+=(nftables); fi
  if [[ $active_units =~ ip6?tables|netfilter-persistent ]]; then names+=(iptables); fi
  print_fact firewalls "${names[*]}"
  # ufw's rules for IP-in-IP are in iptables.
  drifted_names=$(list_drifted_firewalls "${names[@]}" ${names[0]:+iptables})
  print_fact driftedFirewalls "$drifted_names"
}

print_os_facts() {
  local kernel_release units states index active_units=''
  read_file "$ROOT_DIR/etc/os-release" || read_file "$ROOT_DIR/usr/lib/os-release" || REPLY=''
  print_fact osRelease "$REPLY"
  read -r kernel_release </proc/sys/kernel/osrelease
  print_fact kernelRelease "$kernel_release"
  print_module_facts "$kernel_release"
  # For root, a directory is unwritable only on a read-only file system.
  [[ ! -d $ROOT_DIR/usr/lib || -w $ROOT_DIR/usr/lib ]] || print_fact readOnlyUsr yes
  [[ ! -d $ROOT_DIR/usr/lib || -w $ROOT_DIR/usr/lib || -w $ROOT_DIR/usr/local/ ]] || print_fact readOnlyUsrLocal yes
  print_file_fact selinux "$ROOT_DIR/sys/fs/selinux/enforce"
  [[ ! -d $ROOT_DIR/sys/fs/selinux/class ]] || print_fact selinuxModules "$(echo "$ROOT_DIR"/usr/share/selinux/packages/container.pp*)"
  if [[ -f $ROOT_DIR/etc/apparmor.d/curl && ! -e $STATE_DIR/curl-profile-extended ]] &&
    grep -qs '^curl (enforce)' "$ROOT_DIR/sys/kernel/security/apparmor/profiles"; then print_fact confinedCurl yes; fi
  units=(firewalld nftables iptables ip6tables netfilter-persistent zramswap zram-config dphys-swapfile)
  mapfile -t states < <(systemctl is-active "${units[@]}" 2>/dev/null)
  for index in "${!states[@]}"; do [[ ${states[index]} != active ]] || active_units+=${units[index]}$'\n'; done
  print_fact activeUnits "$active_units"
  print_firewall_facts "$active_units"
  if read_file "$ROOT_DIR/proc/swaps" && [[ $REPLY == *$'\n'/* ]]; then
    print_fact swapUnits "$(systemctl list-units --type swap --state active --plain --no-legend --full)"
  fi
  print_file_fact maskedSwapUnits "$STATE_DIR/masked-swap-units"
}

# For a host that belongs to no cluster. A missing tool leaves its fact empty.
print_network_facts() {
  local paths=("$ROOT_DIR"/etc/cni/net.d/*.{conf,conflist,json}) tool
  print_fact routes "$(ip -o -4 route 2>/dev/null && ip -o -6 route 2>/dev/null)"
  print_fact links "$(ip -o link 2>/dev/null)"
  print_fact cniConfigs "$(printf '%s\n' "${paths[@]#"$ROOT_DIR"}")"
  print_fact iptablesChains "$(for tool in iptables{,-legacy}-save; do "$tool" 2>/dev/null || true; done | grep -oE '^:(cali-|CILIUM|FLANNEL|WEAVE)\S*')"
  print_fact optMountOptions "$(findmnt --noheadings --output OPTIONS --target "$ROOT_DIR/opt/" 2>/dev/null)"
}
