# shellcheck shell=bash
# The kubelet's credentials, the node's load balancer, and stopping the node.
# shellcheck source=health.sh
source "${BASH_SOURCE[0]%/*}/health.sh"
# shellcheck source=bootstrap.sh
source "${BASH_SOURCE[0]%/*}/bootstrap.sh"

# Includes the serving certificate, since the CA that signed it may be about to be dropped.
delete_kubelet_credentials() {
  stop_kubelet
  rm -f "$KUBELET_DIR"/pki/kubelet-{client,server}-*.pem
}

# The kubelet rotates a certificate only if KUBELET_CLIENT is a symbolic link to it.
install_kubelet_credentials() {
  local pem=$1 path
  path=$KUBELET_DIR/pki/kubelet-client-$(date -u +%F-%H-%M-%S).pem
  delete_kubelet_credentials
  mkdir -p "$KUBELET_DIR/pki"
  printf '%s' "$pem" >"$path"
  sync --data "$path"
  ln -s "$path" "$KUBELET_CLIENT"
}

begin_kubelet_bootstrap() {
  local kubeconfig=$1
  delete_kubelet_credentials
  (umask 022 && mkdir -p "$KUBERNETES_DIR")
  printf '%s' "$kubeconfig" >"$KUBERNETES_DIR/bootstrap-kubelet.conf"
}

# Waits until a request with the kubelet's certificate succeeds through the load balancer at `url`.
wait_for_load_balancer() {
  local url=$1 timeout_seconds=$2 deadline cause
  deadline=$((SECONDS + timeout_seconds))
  until cause=$(http_request --fail --show-error --max-time 5 --cacert "$PKI_DIR/ca.crt" --cert "$KUBELET_CLIENT" "$url/version" 2>&1); do
    ((SECONDS < deadline)) || exit_with_error "the node's load balancer reaches no API server: $cause"$'\n'"$(read_pod_log haproxy)"
    sleep 0.3
  done
}

redirect_load_balancer() {
  local config=$1 pid
  : >"$STATE_DIR/dirty"
  pid=$(find_optional_pod_pid haproxy)
  [[ -n $pid ]] || return 0
  printf '%s' "$config" >"$LOAD_BALANCER_CONFIG"
  kill -USR2 "$pid"
}

# stop_node POD...: keeps this machine from acting as its Node until a reconcile step enables the kubelet again.
stop_node() {
  : >"$STATE_DIR/dirty"
  disable_kubelet
  stop_pods "$@"
}

# mark_superseded POD...
mark_superseded() {
  write_state superseded yes
  stop_node "$@"
}

clear_superseded() {
  [[ -e $STATE_DIR/superseded ]] || return 0
  systemctl enable --quiet --now kubelet
  rm -f "$STATE_DIR/superseded"
}
