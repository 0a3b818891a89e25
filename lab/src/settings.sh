# shellcheck shell=bash
# The Cluster arguments that lab hosts need.

print_settings() {
  local option server=$GATEWAY is_locked=false has_registry=false version='' settings
  for option in "$@"; do
    case $option in
      --locked) is_locked=true ;;
      --registry) has_registry=true ;;
      --ipv6) server="[$GATEWAY6]" ;;
      --kubernetes=*) version=${option#*=} ;;
      *) exit_with_error "settings takes --locked, --registry, --ipv6 and --kubernetes=VERSION, not '$option'" ;;
    esac
  done
  ensure_tools jq:jq
  ensure_key
  if $is_locked; then
    ensure_locked_mirror
    [[ ! -e /run/netns/$NAMESPACE ]] || ensure_network
    settings=$(render_settings "https://$server:8443" | add_credentials "https://$server:5443")
  else
    settings=$(render_settings "http://$server:8080")
    ! $has_registry || settings=$(jq --arg mirror "http://$server:5000" '.registries._default = {$mirror}' <<<"$settings")
  fi
  [[ -z $version ]] || settings=$(add_kubernetes_version "$version" <<<"$settings")
  echo "$settings"
}

# From 1.35 the kubelet refuses cgroup v1 by default, and hosts in namespaces have the machine's cgroup version.
add_kubernetes_version() {
  local minor
  # shellcheck disable=SC2016
  local filter='.kubernetesVersion = $version'
  IFS=. read -r _ minor _ <<<"$1"
  is_cgroup_v2 || ((minor < 35)) || filter+=' | .kubelet.failCgroupV1 = false'
  jq --arg version "$1" "$filter"
}

# Hosts share the machine's disk, so the kubelet's default eviction thresholds, which are percentages, would depend on its other contents.
render_settings() {
  jq -n --arg mirror "$1" --rawfile key "$LAB/key" '{
    ssh: {user: "root", privateKey: $key},
    downloads: {
      kubernetes: $mirror,
      containerd: "\($mirror)/containerd",
      runc: "\($mirror)/runc",
      cniPlugins: "\($mirror)/cni-plugins",
      crictl: "\($mirror)/crictl"
    },
    proxy: {config: {conntrack: {maxPerCore: 0}}},
    kubelet: {evictionHard: {"memory.available": "100Mi", "nodefs.available": "1Gi", "imagefs.available": "1Gi"}},
    ignorePreflightErrors: []
  }'
}

add_credentials() {
  jq --arg registry "$1" --arg username "$LOCKED_USER" --rawfile password "$LOCKED_MIRROR_DIR/password" --rawfile ca "$LOCKED_MIRROR_DIR/ca.crt" '
    {$username, password: ($password | rtrimstr("\n")), $ca} as $credentials
    | .downloads += $credentials
    | .registries._default = {mirror: $registry} + $credentials'
}
