# shellcheck shell=bash
# Renews this host's leaf certificates in the last third of their lifetime, without Pulumi. Keys, subjects and names do not
# change, so the next `pulumi up` keeps the renewed certificates.
# shellcheck source=apply-files.sh
source "${BASH_SOURCE[0]%/*}/apply-files.sh"
# shellcheck source=backup.sh
source "${BASH_SOURCE[0]%/*}/backup.sh"

WORK_DIR=$RUN_DIR/renew
BACKDATE_SECONDS=300
RENEWAL_HEALTH_TIMEOUT_SECONDS=120
# The time allowed for a restart, its health checks and a rollback. The lock expires after it if this host fails.
MAX_RENEWAL_SECONDS=600
LOCAL_ETCD_URL=https://localhost:2379
# The lock that the library holds while it changes etcd's members.
LOCK_KEY=/pulumi-kubeadm/membership
LOCK_LEASE_ID='' HAS_NO_SPACE_ALARM=''
# Why this host cannot take the lock, if it cannot.
NO_LOCK_REASON=''

read_kubeconfig_data() {
  local path=$1 field=$2
  sed -n "s/^ *$field: *//p" "$path" | base64 -d
}

# path is a .crt file or a kubeconfig.
read_certificate() {
  local path=$1
  if [[ $path == *.conf ]]; then read_kubeconfig_data "$path" client-certificate-data; else cat "$path"; fi
}

read_private_key() {
  local path=$1
  if [[ $path == *.conf ]]; then read_kubeconfig_data "$path" client-key-data; else cat "${path%.crt}.key"; fi
}

get_current_time() { date +%s; }

# Prints the start and the end of the certificate's validity, in seconds since the epoch.
get_validity() {
  local path=$1
  read_certificate "$path" | openssl x509 -noout -startdate -enddate | cut -d= -f2 | date -f - +%s | paste -sd' '
}

# The rule of isDueForRenewal in lib/pki/certificates.ts. All parameters are in seconds since the epoch.
is_due_for_renewal() {
  local not_before=$1 not_after=$2 now=$3
  ((3 * (not_after - now) < not_after - not_before - BACKDATE_SECONDS))
}

# Hosts have consecutive windows by the clock, and start a renewal only in the first half of their own.
is_renewal_window() {
  local now=$1
  ((now / TURN_SECONDS % TURNS == TURN && now % TURN_SECONDS < TURN_SECONDS / 2))
}

# Writes a renewed copy of path to STAGE_DIR. ca_path has no extension. Temporary files go to the working directory.
stage_certificate() {
  local path=$1 ca_path=$2 usages=$3 subject_alt_names=$4 certificate now
  now=$(get_current_time)
  read_certificate "$path" >old.crt
  read_private_key "$path" >key.pem
  : >index
  cat >ca.cnf <<CONFIG
[ca]
default_ca = cluster
[cluster]
database = index
new_certs_dir = .
rand_serial = yes
default_md = sha256
policy = any
[any]
organizationName = optional
commonName = supplied
[leaf]
keyUsage = critical,digitalSignature,keyEncipherment
basicConstraints = critical,CA:FALSE
extendedKeyUsage = $usages
${subject_alt_names:+subjectAltName = $subject_alt_names}
CONFIG
  certificate=$({
    openssl x509 -x509toreq -in old.crt -signkey key.pem -out request.pem &&
      openssl ca -batch -notext -config ca.cnf -extensions leaf -cert "$ca_path.crt" -keyfile "$ca_path.key" -in request.pem \
        -startdate "$(date -u -d "@$((now - BACKDATE_SECONDS))" +%Y%m%d%H%M%SZ)" -enddate "$(date -u -d "@$((now + LIFETIME))" +%Y%m%d%H%M%SZ)"
  } 2>openssl.log) || exit_with_error "cannot renew $path: $(<openssl.log)"
  mkdir -p "$STAGE_DIR/files${path%/*}"
  if [[ $path == *.conf ]]; then
    sed -f <(printf 's|^\\( *client-certificate-data:\\).*|\\1 %s|' "$(base64 -w0 <<<"$certificate")") "$path"
  else
    echo "$certificate"
    sed '1,/END CERTIFICATE/d' old.crt
  fi >"$STAGE_DIR/files$path"
}

# A self-hosted component has a health check but no manifest, and kube-vip may have only a manifest.
has_component() {
  local name=$1
  [[ -f $MANIFESTS_DIR/$name.yaml || -n $(get_health_url "$name") ]]
}

add_restart_target() {
  local name=$1
  will_restart "$name" || RESTART_TARGETS+=("$name")
}

# The rule of addDependentRestarts in lib/policy/restarts.ts.
add_dependent_restart_targets() {
  # An API server stalls while its etcd member is down, and still accepts requests. Under a NOSPACE alarm it is left
  # running, because it would not become ready until the alarm ends.
  if will_restart etcd && [[ -z $HAS_NO_SPACE_ALARM ]] && has_component kube-apiserver; then add_restart_target kube-apiserver; fi
  # The virtual IP moves to another host before the API server behind it stops.
  if will_restart kube-apiserver && has_component kube-vip; then add_restart_target kube-vip; fi
}

# The rule of validateMemberRestart in lib/policy/quorum.ts, for a healthy member.
can_restart_member() {
  local voter_count=$1 healthy_peer_count=$2
  ((voter_count < 3 || healthy_peer_count >= voter_count / 2 + 1))
}

call_etcd() {
  local endpoints=$1
  run_etcdctl --endpoints "$endpoints" --dial-timeout 2s --command-timeout 3s "${@:2}"
}

# Only a voter with a quorum answers a linearizable read. Unlike `endpoint health`, the read succeeds under a NOSPACE alarm.
is_member_healthy() {
  local client_urls=$1
  [[ -n $client_urls ]] && call_etcd "$client_urls" get "$LOCK_KEY" >/dev/null 2>&1
}

# Logs the reason and ends the run. The marker makes the timer retry at every run, and not only in this host's window.
postpone_renewal() {
  local reason=$1
  write_state renewal-postponed "$reason"
  echo "postponing the renewal: $reason"
  exit 0
}

# Sets HAS_NO_SPACE_ALARM and NO_LOCK_REASON. Succeeds if this host has a healthy etcd member.
inspect_local_member() {
  local alarms health_url
  if ! has_component etcd; then
    NO_LOCK_REASON="this host has no etcd member"
    return 1
  fi
  if ! is_member_healthy "$LOCAL_ETCD_URL"; then
    # A failure of etcdctl alone does not prove that the member is unhealthy.
    health_url=$(get_health_url etcd)
    if [[ -z $health_url ]] || is_url_healthy "$health_url"; then
      postpone_renewal "could not find out whether etcd has a quorum: etcdctl cannot read from the local member"
    fi
    NO_LOCK_REASON="the local etcd member is unhealthy"
    return 1
  fi
  alarms=$(call_etcd "$LOCAL_ETCD_URL" alarm list) || postpone_renewal "could not list etcd's alarms"
  [[ $alarms != *alarm:NOSPACE* ]] || HAS_NO_SPACE_ALARM=yes NO_LOCK_REASON="etcd has a NOSPACE alarm"
}

# Takes the cluster-wide lock, or postpones the renewal. Without a lock, only the renewal windows keep hosts apart.
acquire_restart_lock() {
  local lease result
  if [[ -n $NO_LOCK_REASON ]]; then
    is_renewal_window "$(get_current_time)" || postpone_renewal "$NO_LOCK_REASON, so it waits for this host's renewal window"
    return 0
  fi
  lease=$(call_etcd "$LOCAL_ETCD_URL" lease grant "$MAX_RENEWAL_SECONDS") || postpone_renewal "could not create a lease in etcd"
  read -r _ LOCK_LEASE_ID _ <<<"$lease"
  # A transaction has three sections: comparisons, requests on success, and requests on failure.
  result=$(printf 'create("%s") = "0"\n\nput --lease=%s %s %s\n\n\n' "$LOCK_KEY" "$LOCK_LEASE_ID" "$LOCK_KEY" "$NODE_NAME" |
    call_etcd "$LOCAL_ETCD_URL" txn) || postpone_renewal "could not write the lock $LOCK_KEY to etcd"
  [[ $result == SUCCESS* ]] || postpone_renewal "another host or a pulumi run holds the lock $LOCK_KEY"
}

release_restart_lock() {
  [[ -n $LOCK_LEASE_ID ]] || return 0
  for _ in 1 2 3; do
    if call_etcd "$LOCAL_ETCD_URL" lease revoke "$LOCK_LEASE_ID" >/dev/null; then return 0; fi
    sleep 1
  done
  echo "could not release the lock $LOCK_KEY. It expires within $MAX_RENEWAL_SECONDS s"
}

# Prints a member ID from the output of `endpoint status --write-out fields`, in hexadecimal like `member list`.
get_status_member_id() {
  local status=$1 field=$2 name value
  while read -r name _ value; do
    if [[ $name == "\"$field\"" ]]; then printf '%x' "$value" && return; fi
  done <<<"$status"
  return 1
}

# Postpones the renewal unless etcd keeps its quorum without the healthy local member. Moves leadership to a healthy peer.
prepare_member_restart() {
  local remaining_seconds=$1 status members local_id leader_id id client_urls is_learner voter_count=0 healthy_peer_ids=() reason
  if ! { status=$(call_etcd "$LOCAL_ETCD_URL" endpoint status --write-out fields) &&
    local_id=$(get_status_member_id "$status" MemberID) && leader_id=$(get_status_member_id "$status" Leader); }; then
    postpone_renewal "could not read the status of the local etcd member"
  fi
  if ! members=$(call_etcd "$LOCAL_ETCD_URL" member list) || [[ $members != *"$local_id, "* ]]; then
    postpone_renewal "could not list etcd's members"
  fi
  while IFS='|' read -r id _ _ _ client_urls is_learner; do
    [[ $is_learner != true ]] || continue
    voter_count=$((voter_count + 1))
    if [[ $id != "$local_id" ]] && is_member_healthy "$client_urls" </dev/null; then healthy_peer_ids+=("$id"); fi
  done <<<"${members//, /|}"
  if ! can_restart_member "$voter_count" "${#healthy_peer_ids[@]}"; then
    reason="${#healthy_peer_ids[@]} of $voter_count voting etcd members would be healthy during the restart, and quorum requires $((voter_count / 2 + 1))"
    # The timer runs four times in TURN_SECONDS. In its last two runs, a short outage is better than an expired certificate.
    ((remaining_seconds <= TURN_SECONDS / 2)) || postpone_renewal "$reason"
    echo "renewing because a certificate expires in $remaining_seconds s, although $reason"
  fi
  if [[ $leader_id == "$local_id" ]] && ((${#healthy_peer_ids[@]} > 0)); then
    call_etcd "$LOCAL_ETCD_URL" move-leader "${healthy_peer_ids[0]}" || echo "could not transfer etcd's leadership, so the restart causes an election"
  fi
}

# Sets INSTALL_PATHS and RESTART_TARGETS from SELECTED_LEAVES.
plan_restarts() {
  local line path targets name planned_lines=()
  for line in "${SELECTED_LEAVES[@]}"; do
    read -r path _ _ targets _ <<<"$line"
    if [[ -n $HAS_NO_SPACE_ALARM && ,$targets, == *,kube-apiserver,* ]]; then
      echo "postponing the renewal of $path: etcd has a NOSPACE alarm, and a starting API server must write to etcd"
      continue
    fi
    planned_lines+=("$line") INSTALL_PATHS+=("$path")
    for name in ${targets//,/ }; do [[ $name == - ]] || add_restart_target "$name"; done
  done
  SELECTED_LEAVES=("${planned_lines[@]}")
  add_dependent_restart_targets
}

# Sets the health checks and the rollback of the plan.
plan_health_checks() {
  local remaining_seconds=$1 name health_url
  # After an expiry, the peers' certificates may have expired too, and then no component gets healthy until they renew.
  ((remaining_seconds > 0 && ${#RESTART_TARGETS[@]} > 0)) || return 0
  HEALTH_TIMEOUT_SECONDS=$RENEWAL_HEALTH_TIMEOUT_SECONDS
  # A rollback must not restore a certificate that has expired in the meantime.
  if ((remaining_seconds > MAX_RENEWAL_SECONDS)); then SHOULD_ROLL_BACK=yes; fi
  for name in etcd kube-apiserver kube-controller-manager kube-scheduler; do
    will_restart "$name" || continue
    # A component that is already unhealthy would roll back every renewal.
    health_url=$(get_health_url "$name")
    if [[ -z $health_url ]] || is_url_healthy "$health_url"; then AWAITED_PODS+=("$name"); fi
  done
}

# Sets SELECTED_LEAVES to the lines of the leaves file to renew, and REMAINING_SECONDS to the time until the first expiry.
# Expired certificates are renewed alone, because only they may skip the lock and the quorum check.
select_certificates() {
  local now=$1 line validity not_before not_after due_lines=() expired_lines=()
  SELECTED_LEAVES=() REMAINING_SECONDS=''
  while read -r line; do
    [[ -n $line ]] || continue
    validity=$(get_validity "${line%% *}") || exit_with_error "cannot read the certificate in ${line%% *}. Run pulumi up to replace it."
    read -r not_before not_after <<<"$validity"
    if ((not_after <= now)); then
      expired_lines+=("$line")
    elif is_due_for_renewal "$not_before" "$not_after" "$now"; then
      due_lines+=("$line")
    else
      continue
    fi
    if [[ -z $REMAINING_SECONDS ]] || ((not_after - now < REMAINING_SECONDS)); then REMAINING_SECONDS=$((not_after - now)); fi
  done <"$STATE_DIR/leaves"
  if ((${#expired_lines[@]} > 0)); then
    SELECTED_LEAVES=("${expired_lines[@]}")
  elif ((${#due_lines[@]} == 0)); then
    rm -f "$STATE_DIR/renewal-postponed"
  elif is_renewal_window "$now" || [[ -f $STATE_DIR/renewal-postponed ]]; then
    SELECTED_LEAVES=("${due_lines[@]}")
  fi
}

renew_certificates() {
  local line path ca_path usages subject_alt_names has_healthy_member=''
  exec 9>"$STATE_DIR/step.lock"
  if ! flock --nonblock 9 || ! flock --nonblock "$STATE_DIR/swap.lock" true; then
    echo "skipping this run: a pulumi run is changing this host"
    return 0
  fi
  select_certificates "$(get_current_time)"
  ((${#SELECTED_LEAVES[@]} > 0)) || return 0
  if ((REMAINING_SECONDS > 0)) && inspect_local_member; then has_healthy_member=yes; fi
  plan_restarts
  ((${#INSTALL_PATHS[@]} > 0)) || postpone_renewal "etcd has a NOSPACE alarm"
  trap 'release_restart_lock; rm -rf "$WORK_DIR"' EXIT
  if ((REMAINING_SECONDS > 0 && ${#RESTART_TARGETS[@]} > 0)); then
    # The lock comes first, so that no other host stops its member after the quorum check.
    acquire_restart_lock
    if [[ -n $has_healthy_member ]] && will_restart etcd; then prepare_member_restart "$REMAINING_SECONDS"; fi
  fi
  # A renewal that fails from here on is retried only in this host's window.
  rm -rf "$STATE_DIR/renewal-postponed" "$STAGE_DIR"
  mkdir -p "$WORK_DIR"
  cd "$WORK_DIR"
  for line in "${SELECTED_LEAVES[@]}"; do
    read -r path ca_path usages _ subject_alt_names <<<"$line"
    stage_certificate "$path" "$ca_path" "$usages" "$subject_alt_names"
  done
  plan_health_checks "$REMAINING_SECONDS"
  # Without `declare`, the assignments are global in the function that sources the plan.
  declare -p INSTALL_PATHS RESTART_TARGETS AWAITED_PODS HEALTH_TIMEOUT_SECONDS SHOULD_ROLL_BACK | cut -d' ' -f3- >"$STAGE_DIR/plan"
  run_staged_changes
  echo "renewed ${INSTALL_PATHS[*]}"
}

[[ ${BASH_SOURCE[0]:-} != "$0" ]] || renew_certificates
