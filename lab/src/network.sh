# shellcheck shell=bash
# The lab's network namespace: a bridge with no route out, and the servers that hosts download from.

GATEWAY=10.77.0.1
GATEWAY6=fd77::1

run_in_lab() { ip netns exec "$NAMESPACE" "$@"; }

is_port_open() { (: <>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

wait_for_port() {
  for _ in {1..200}; do
    if is_port_open "$1"; then return; fi
    sleep 0.1
  done
  return 1
}

ensure_network() {
  ensure_tools ip:iproute2
  ensure_registry_server
  [[ -x /bin/busybox ]] || ensure_packages busybox-static
  run_with_lock "network$INSTANCE_SUFFIX" start_network
}

start_network() {
  [[ -e /run/netns/$NAMESPACE ]] || ip netns add "$NAMESPACE"
  run_in_lab "$SELF" internal configure_network
}

# Runs inside the namespace, and adds whatever is missing.
configure_network() {
  [[ -d /proc/sys/net/bridge ]] || exit_with_error "hosts cannot load kernel modules; run: modprobe br_netfilter"
  if [[ ! -e /sys/class/net/br0 ]]; then
    echo 0 | tee /proc/sys/net/bridge/bridge-nf-call-{iptables,ip6tables} >/dev/null
    ip -batch - <<IP
link set lo up
link add br0 address 02:77:00:00:00:01 type bridge
addr add $GATEWAY/24 dev br0
addr add $GATEWAY6/64 dev br0 nodad
link set br0 up
IP
  fi
  is_port_open 5000 || serve_registry
  if ! is_port_open 8080; then
    mkdir -p "$MIRROR"
    /bin/busybox httpd -p '[::]:8080' -h "$MIRROR" 9>&-
  fi
  [[ ! -e $LOCKED_MIRROR_DIR ]] || is_port_open 8443 || serve_locked_mirror
}

# attach_network NAME N KIND: give a host a network namespace on the bridge.
attach_network() {
  ip netns add "$NAMESPACE-$1"
  ip -n "$NAMESPACE" link add "v$2" master br0 up type veth peer name eth0 address "$(printf 02:77:00:00:00:%02x "$2")" netns "$NAMESPACE-$1"
  if is_emulated_kind "$3"; then
    add_tap_device "$1"
    return
  fi
  ip -n "$NAMESPACE-$1" -batch - <<IP
link set lo up
link set eth0 up
addr add fd77::$2/64 dev eth0 nodad
route add default via $GATEWAY6
IP
  [[ $3 == ipv6 ]] || ip -n "$NAMESPACE-$1" -batch - <<IP
addr add 10.77.0.$2/24 dev eth0
route add default via $GATEWAY
IP
}

# add_tap_device NAME: bridge a tap device for QEMU to the link of the host's network namespace.
add_tap_device() {
  ip netns exec "$NAMESPACE-$1" tee /proc/sys/net/bridge/bridge-nf-call-{iptables,ip6tables} <<<0 >/dev/null
  ip -n "$NAMESPACE-$1" -batch - <<IP
link add br0 up type bridge
tuntap add tap0 mode tap
link set tap0 master br0 up
link set eth0 master br0 up
IP
}

# set_cloud_filter on|off: like a cloud's network, drop IP-in-IP between hosts, and packets from or to other addresses than hosts'.
set_cloud_filter() {
  [[ $1 == on || $1 == off ]] || exit_with_error "filter takes on or off, not '$1'"
  ensure_tools nft:nftables
  ensure_network
  run_in_lab nft 'add table bridge cloud; delete table bridge cloud'
  [[ $1 == off ]] || run_in_lab nft -f - <<'RULES'
table bridge cloud {
  chain forward {
    type filter hook forward priority 0;
    meta l4proto { 4, 41 } counter drop
    ip saddr != 10.77.0.0/24 counter drop
    ip daddr != 10.77.0.0/24 counter drop
    ip6 saddr != { fd77::/64, fe80::/10, :: } counter drop
    ip6 daddr != { fd77::/64, fe80::/10, ff02::/16 } counter drop
  }
}
RULES
}

# detach_network NAME
detach_network() {
  [[ -e /run/netns/$NAMESPACE-$1 ]] || return 0
  ip -n "$NAMESPACE-$1" link del eth0 2>/dev/null || true
  ip netns del "$NAMESPACE-$1"
}

stop_network() {
  [[ -e /run/netns/$NAMESPACE ]] || return 0
  [[ ! /proc/self/ns/net -ef /run/netns/$NAMESPACE ]] || exit_with_error "the hosts are gone; to stop the network too, call down from outside 'lab run'"
  ip netns pids "$NAMESPACE" | xargs -r kill 2>/dev/null || true
  ip netns del "$NAMESPACE"
}
