# shellcheck shell=bash
# Removes what kube-proxy and kube-router leave on a host.
# shellcheck source=cri.sh
source "${BASH_SOURCE[0]%/*}/cri.sh"

# The host-local plugin keeps one file for each allocated address, which contains the ID of its sandbox.
POD_ADDRESSES_DIR=$ROOT_DIR/var/lib/cni/networks/pods

# Stops the kubelet, kube-router and every sandbox that has a pod address. Without the CNI configuration, no pod gets an
# address until kube-router has started again and has read the Node's pod CIDR.
release_pod_addresses() {
  local sandbox_ids sandbox_id pids=()
  [[ -e $ROUTER_CNI_CONFIG ]] || return 0
  stop_kubelet
  sandbox_ids=$(list_sandboxes k8s-app=kube-router)
  stop_sandboxes "$sandbox_ids"
  sandbox_ids=$(list_sandboxes)
  for sandbox_id in $sandbox_ids; do
    grep --recursive --quiet --no-messages --fixed-strings "$sandbox_id" "$POD_ADDRESSES_DIR" || continue
    stop_sandboxes "$sandbox_id" &
    pids+=($!)
  done
  wait_for_jobs "${pids[@]}"
  rm "$ROUTER_CNI_CONFIG"
}

# Best effort: a host may lack any of these tools, tables and links, and a reboot removes whatever remains.
clear_network() {
  local tool family link had_kube_router=''
  for tool in iptables ip6tables; do
    if "$tool-save" 2>/dev/null | grep KUBE- >/dev/null; then "$tool-save" | grep -v KUBE- | "$tool-restore" || true; fi
  done
  for family in ip ip6; do nft delete table "$family" kube-proxy 2>/dev/null || true; done
  # A node that never ran a pod has no bridge.
  if ip link del kube-bridge 2>/dev/null || [[ -e $ROUTER_CNI_CONFIG ]]; then had_kube_router=yes; fi
  if [[ -n $had_kube_router ]]; then
    for family in -4 -6; do
      ip "$family" route flush proto 17 || true
      ip "$family" rule del lookup 77 || true
      ip "$family" fou del port 5555 || true
    done 2>/dev/null
    for link in $(ip -o link | grep -oE ' tun-[0-9a-f]+' || true); do ip link del "$link" || true; done
  fi
  rm -rf "$ROUTER_CNI_CONFIG" "$POD_ADDRESSES_DIR"
}
