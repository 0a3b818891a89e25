# shellcheck shell=bash
# Calls this control plane's own API server as its administrator.
# shellcheck source=health.sh
source "${BASH_SOURCE[0]%/*}/health.sh"

ADMIN_KUBECONFIG=$KUBERNETES_DIR/admin.conf
KUBECTL_CACHE_DIR=$RUN_DIR/kubectl-cache
KUBECTL_TIMEOUT_SECONDS=20

# Runs the newest installed kubectl with the given arguments. Exits with status 124 after KUBECTL_TIMEOUT_SECONDS.
run_kubectl() {
  local kubectl_path
  if ! kubectl_path=$(find_binary kubectl); then
    echo "kubectl is not installed in $BINARIES_DIR. Run pulumi up to install it." >&2
    return 127
  fi
  no_proxy='*' NO_PROXY='*' timeout "$KUBECTL_TIMEOUT_SECONDS" \
    "$kubectl_path" --kubeconfig "$ADMIN_KUBECONFIG" --cache-dir "$KUBECTL_CACHE_DIR" "$@"
}

# Succeeds if the local API server passes its health check, or has none. This costs much less CPU than a kubectl start.
is_api_server_ready() {
  local health_url
  health_url=$(get_health_url kube-apiserver) || return
  [[ -z $health_url ]] || is_url_healthy "$health_url"
}
