# shellcheck shell=bash
# Runs before every start of the kubelet. An initial member keeps `--initial-cluster-state=new` until etcd first restarts,
# so members that boot without their data directory, such as an unmounted disk, would form a second, empty cluster.
# shellcheck source=common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"

# With the state `existing`, etcd does not start without data, and starts as usual once the data is back.
prevent_etcd_bootstrap() {
  local manifest=$MANIFESTS_DIR/etcd.yaml ETCD_DATA_DIR
  [[ -f $STATE_DIR/established && -f $manifest ]] || return 0
  # shellcheck source=/dev/null
  source "$STATE_DIR/services.env"
  has_etcd_data "$ETCD_DATA_DIR" || sed -i 's/--initial-cluster-state=new/--initial-cluster-state=existing/' "$manifest"
}

[[ ${BASH_SOURCE[0]:-} != "$0" ]] || prevent_etcd_bootstrap
