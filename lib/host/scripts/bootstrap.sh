# shellcheck shell=bash
# The end of the kubelet's TLS bootstrap. It is separate from kubelet.sh because cloud-init user data has a size limit.
# shellcheck source=common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"

# Waits for the kubelet's client certificate, and deletes the bootstrap kubeconfig.
finish_kubelet_bootstrap() {
  local timeout_seconds=$1 deadline=$((SECONDS + $1))
  until [[ -s $KUBELET_CLIENT ]]; do
    ((SECONDS < deadline)) ||
      exit_with_error "the kubelet got no certificate in $timeout_seconds s. Its last errors:"$'\n'"$(read_unit_log kubelet 200 | grep ^E | tail -n 6)"
    sleep 0.2
  done
  rm -f "$KUBERNETES_DIR/bootstrap-kubelet.conf"
}
