# shellcheck shell=bash
# Keeps the library's rules in the host's own firewalls. lib/os/firewall-rules.ts renders them. The state file
# firewall-NAME has the desired rules, and firewall-NAME-live has them as that firewall listed them afterwards.
# shellcheck source=common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"

RULE_COMMENT=pulumi-kubeadm
FIREWALL_UNIT=pulumi-kubeadm-firewall.service
FIREWALLD_POLICIES=(pulumi-kubeadm-in pulumi-kubeadm-fw)

# has_line LINES LINE
has_line() { [[ $'\n'$1$'\n' == *$'\n'"$2"$'\n'* ]]; }

list_ufw_rules() { ufw show added | sed -n "s/^ufw \(.*\) comment '$RULE_COMMENT'\$/\1/p"; }

# A rule that the user already has stays the user's, so that a reset does not delete it.
# shellcheck disable=SC2086 # a rule is a list of words
set_ufw_rules() {
  local rules=$1 rule own_rules all_rules
  own_rules=$(list_ufw_rules)
  while read -r rule; do
    [[ -z $rule ]] || has_line "$rules" "$rule" || ufw ${rule/allow/delete allow} >/dev/null
  done <<<"$own_rules"
  [[ -n $rules ]] || return 0
  all_rules=$(ufw show added | sed "s/^ufw //; s/ comment '.*//")
  while read -r rule; do
    has_line "$all_rules" "$rule" || ufw ${rule/allow/prepend allow} comment "$RULE_COMMENT" >/dev/null
  done <<<"$rules"
}

# list_firewalld_policy_rules [--permanent]: prints "POLICY RICH_RULE" lines.
list_firewalld_policy_rules() {
  local policy
  for policy in "${FIREWALLD_POLICIES[@]}"; do
    # It fails if the policy does not exist.
    { firewall-cmd "$@" --policy "$policy" --list-rich-rules 2>/dev/null || true; } | sed -n "s/^rule /$policy &/p"
  done
}

# list_firewalld_sources RULES: prints the CIDR of each "source CIDR" line.
list_firewalld_sources() { sed -n 's/^source //p' <<<"$1"; }

list_firewalld_rules() {
  local source
  list_firewalld_policy_rules
  for source in $(list_firewalld_sources "$(read_state firewall-firewalld)"); do
    if firewall-cmd --get-zone-of-source "$source" &>/dev/null; then echo "source $source"; fi
  done
}

# firewalld 2 applies no policy between two interfaces that are in no zone, such as those of pods. It does if the packet
# has a zone's source address, so each source that has no zone is added to the default zone, where its packets go anyway.
bind_firewalld_sources() {
  local rules=$1 source zone
  for source in $(list_firewalld_sources "$rules"); do
    if ! zone=$(firewall-cmd --permanent --get-zone-of-source "$source" 2>/dev/null); then
      zone=$(firewall-cmd --get-default-zone)
      add_state_lines firewalld-sources "$zone $source"
      firewall-cmd --permanent --zone "$zone" --add-source "$source" >/dev/null
    fi
    firewall-cmd --get-zone-of-source "$source" &>/dev/null || firewall-cmd --zone "$zone" --add-source "$source" >/dev/null
  done
}

# Edits the permanent configuration, since firewalld may be stopped. The user may have removed a source, or firewalld.
unbind_firewalld_sources() {
  local zone source
  while read -r zone source; do
    if [[ -n $source ]] && firewall-offline-cmd --zone "$zone" --query-source "$source" &>/dev/null; then
      firewall-offline-cmd --zone "$zone" --remove-source "$source" >/dev/null
    fi
  done <<<"$(read_state firewalld-sources)"
  rm -f "$STATE_DIR/firewalld-sources"
}

# update_firewalld_policies RULES [--permanent]
update_firewalld_policies() {
  local rules=$1 current_rules policy rule removals additions
  current_rules=$(list_firewalld_policy_rules "${@:2}")
  for policy in "${FIREWALLD_POLICIES[@]}"; do
    removals=() additions=()
    while read -r rule; do
      [[ $rule != "$policy "* ]] || has_line "$rules" "$rule" || removals+=("--remove-rich-rule=${rule#* }")
    done <<<"$current_rules"
    while read -r rule; do
      [[ $rule != "$policy "* ]] || has_line "$current_rules" "$rule" || additions+=("--add-rich-rule=${rule#* }")
    done <<<"$rules"
    # firewall-cmd takes one kind of change in a call.
    ((${#additions[@]} == 0)) || firewall-cmd "${@:2}" --policy "$policy" "${additions[@]}" >/dev/null
    ((${#removals[@]} == 0)) || firewall-cmd "${@:2}" --policy "$policy" "${removals[@]}" >/dev/null
  done
}

# Policies leave the rules of the user's zones as they are. Only creating or deleting one requires a reload.
set_firewalld_rules() {
  local rules=$1 policy active_policies egress_zone=HOST should_reload=''
  if [[ -z $rules ]]; then
    for policy in "${FIREWALLD_POLICIES[@]}"; do rm -f "$ROOT_DIR/etc/firewalld/policies/$policy".xml{,.old}; done
    unbind_firewalld_sources
    if systemctl is-active --quiet firewalld; then firewall-cmd --reload >/dev/null; fi
    return
  fi
  active_policies=$(firewall-cmd --get-policies)
  for policy in "${FIREWALLD_POLICIES[@]}"; do
    if [[ " $active_policies " != *" $policy "* ]]; then
      [[ -f $ROOT_DIR/etc/firewalld/policies/$policy.xml ]] || firewall-cmd --permanent --new-policy "$policy" >/dev/null
      firewall-cmd --permanent --policy "$policy" --add-ingress-zone ANY >/dev/null
      firewall-cmd --permanent --policy "$policy" --add-egress-zone "$egress_zone" >/dev/null
      should_reload=yes
    fi
    egress_zone=ANY
  done
  bind_firewalld_sources "$rules"
  update_firewalld_policies "$rules" --permanent
  if [[ -n $should_reload ]]; then firewall-cmd --reload >/dev/null; else update_firewalld_policies "$rules"; fi
}

# Prints "HOOK FAMILY TABLE CHAIN" for the user's filter chains. A packet must be accepted in each of them. The chains
# of iptables, firewalld and Kubernetes are left to those.
list_nftables_chains() {
  local output words family='' table='' chain=''
  output=$(nft list chains)
  while read -ra words; do
    case ${words[*]} in
      'table '*) family=${words[1]} table=${words[2]} ;;
      'chain '*) chain=${words[1]} ;;
      'type filter hook input '* | 'type filter hook forward '*)
        [[ "$family $table $chain" =~ ^(arp|bridge)\ |\ (firewalld|kube-|calico)[^\ ]*\ [^\ ]+$|^ip6?\ (filter|mangle|security)\ (INPUT|FORWARD)$ ]] ||
          echo "${words[3]} $family $table $chain"
        ;;
    esac
  done <<<"$output"
}

# Prints "FAMILY TABLE CHAIN RULE" lines.
list_nftables_rules() {
  local chains family table chain rule
  chains=$(list_nftables_chains)
  while read -r _ family table chain; do
    [[ -n $chain ]] || continue
    nft "$@" list chain "$family" "$table" "$chain" | while read -r rule; do
      [[ $rule != *"comment \"$RULE_COMMENT\""* ]] || echo "$family $table $chain $rule"
    done
  done <<<"$chains"
}

# Replaces the rules in one transaction. Each line of `rules` is "HOOK ip|ip6 MATCH...".
set_nftables_rules() {
  local rules=$1 own_rules chains hook family table chain rule_hook rule commands=''
  own_rules=$(list_nftables_rules --handle)
  chains=$(list_nftables_chains)
  while read -r family table chain rule; do
    [[ -z $rule ]] || commands+="delete rule $family $table $chain handle ${rule##* }"$'\n'
  done <<<"$own_rules"
  while read -r hook family table chain; do
    while read -r rule_hook rule; do
      if [[ -n $rule && $rule_hook == "$hook" && ($family == inet || $rule == "$family "*) ]]; then
        commands+="insert rule $family $table $chain $rule accept comment \"$RULE_COMMENT\""$'\n'
      fi
    done <<<"$rules"
  done <<<"$chains"
  [[ -z $commands ]] || nft --file - <<<"$commands"
}

list_iptables_rules() {
  local tool chain
  for tool in iptables ip6tables; do
    for chain in INPUT FORWARD; do "$tool" --wait -S "$chain" 2>/dev/null | grep -e "--comment \"\?$RULE_COMMENT" || true; done
  done
}

# Replaces the rules in one transaction for each IP family. Each line of `rules` is "TOOL CHAIN MATCH...". The rules
# follow the jumps of kube-proxy and the pod network, which would otherwise not enforce network policies.
set_iptables_rules() {
  local rules=$1 tool chain listing line rule_index position commands
  for tool in iptables ip6tables; do
    commands=''
    for chain in INPUT FORWARD; do
      # A kernel without IPv6 has no such chain.
      listing=$("$tool" --wait -S "$chain" 2>/dev/null) || listing=''
      rule_index=0 position=1
      while read -r line; do
        if [[ $line == *--comment\ *"$RULE_COMMENT"* ]]; then
          commands+=${line/#-A/-D}$'\n'
        elif [[ $line == -A* ]]; then
          ((++rule_index))
          [[ ! $line =~ -j\ (KUBE-|cali-|CILIUM) ]] || position=$((rule_index + 1))
        fi
      done <<<"$listing"
      while read -r line; do
        [[ $line != "$tool $chain "* ]] ||
          commands+="-I $chain $position ${line#"$tool $chain "} -m comment --comment $RULE_COMMENT -j ACCEPT"$'\n'
      done <<<"$rules"
    done
    [[ -z $commands ]] || "$tool-restore" --wait --noflush <<<"*filter"$'\n'"${commands}COMMIT"
  done
}

# nftables and iptables keep no rules themselves, so this unit adds them whenever the user's ruleset has been loaded.
# The script is absent until the node's reconcile step has installed it.
install_firewall_unit() {
  local loaders='nftables.service iptables.service ip6tables.service netfilter-persistent.service'
  local command="-/bin/bash $SCRIPTS_DIR/firewall.sh restore_firewall_rules"
  if [[ ! -f $UNITS_DIR/$FIREWALL_UNIT ]]; then
    (umask 022 && printf '%s\n' '[Unit]' "After=$loaders ufw.service" Before=kubelet.service "PartOf=$loaders" \
      "ReloadPropagatedFrom=$loaders" '[Service]' Type=oneshot RemainAfterExit=yes "ExecStart=$command" "ExecReload=$command" \
      '[Install]' "WantedBy=multi-user.target $loaders" >"$UNITS_DIR/$FIREWALL_UNIT")
  fi
  systemctl enable --quiet --now "$FIREWALL_UNIT"
}

apply_firewall_rules() (
  local name=$1 rules live_rules
  exec 7>"$STATE_DIR/firewall.lock"
  flock 7
  rules=$(read_state "firewall-$name")
  "set_${name}_rules" "$rules"
  live_rules=$("list_${name}_rules")
  write_state "firewall-$name-live" "$live_rules"
)

restore_firewall_rules() {
  local name
  for name in nftables iptables; do [[ ! -s $STATE_DIR/firewall-$name ]] || apply_firewall_rules "$name"; done
}

# set_firewall_rules NAME RULE...: makes these the library's only rules in that firewall.
set_firewall_rules() {
  local name=$1 IFS=$'\n' rules
  rules=${*:2}
  unset IFS
  write_state "firewall-$name" "$rules"
  apply_firewall_rules "$name"
  [[ $name != *tables ]] || install_firewall_unit
}

# list_drifted_firewalls NAME...: prints those that have lost a rule of the library.
list_drifted_firewalls() {
  local name live_rules rule
  for name in "$@"; do
    [[ -s $STATE_DIR/firewall-$name-live ]] || continue
    live_rules=$("list_${name}_rules")
    while read -r rule; do
      has_line "$live_rules" "$rule" || { echo "$name" && break; }
    done <<<"$(read_state "firewall-$name-live")"
  done
}

remove_firewall_rules() {
  local name
  if [[ -f $UNITS_DIR/$FIREWALL_UNIT ]]; then
    systemctl disable --quiet --now "$FIREWALL_UNIT"
    rm -f "$UNITS_DIR/$FIREWALL_UNIT"
  fi
  for name in firewalld ufw nftables iptables; do
    [[ -f $STATE_DIR/firewall-$name ]] || continue
    # A firewall that has been uninstalled has no rules.
    if [[ $name == firewalld ]] || command -v "${name/nftables/nft}" >/dev/null; then "set_${name}_rules" ''; fi
    rm -f "$STATE_DIR/firewall-$name"{,-live}
  done
}

[[ ${0##*/} != firewall.sh ]] || "$@"
