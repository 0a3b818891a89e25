# shellcheck shell=bash
# Which images the registry holds, and how each is assembled where upstream's cannot be pulled.

ensure_images() {
  local version name
  for version in $KUBERNETES_VERSIONS; do
    for name in kube-apiserver kube-controller-manager kube-scheduler kube-proxy; do
      ensure_image "$name" "registry.k8s.io/$name" "v$version"
    done
    ensure_catalog_image "etcd-$(get_etcd_minor_version "$version")"
  done
  for name in $COMMON_IMAGES; do ensure_catalog_image "$name"; done
}

# ensure_catalog_image NAME: NAME is a key of IMAGES.
ensure_catalog_image() {
  local row
  [[ -n $1 && -n ${IMAGES[$1]:-} ]] || exit_with_error "there is no image called '$1'; the images are: ${!IMAGES[*]}"
  read -ra row <<<"${IMAGES[$1]}"
  ensure_image "$1" "${row[@]}"
}

# ensure_image NAME REPOSITORY TAG...
ensure_image() {
  local tag
  for tag in "${@:3}"; do
    if is_source_upstream; then
      build_if_missing "image $2:$tag" "$(get_tag_path "$2" "$tag")" copy_image "$2" "$tag"
    else
      build_if_missing "image $2:$tag" "$(get_tag_path "$2" "$tag")" assemble_image "$1" "$2" "$tag"
    fi
  done
}

# assemble_image NAME REPOSITORY TAG. Each assemble_*_image function fills a directory, and prints the image's configuration.
assemble_image() {
  local name=$1 repository=$2 tag=$3 tree oci config
  tree=$(create_temp_dir) oci=$(create_temp_dir)
  case $name in
    kube-router*) config=$(assemble_kube_router_image "$tree" "$name") ;;
    kube-apiserver | kube-controller-manager | kube-scheduler | kube-proxy) config=$(assemble_kubernetes_image "$tree" "$name" "${tag#v}") ;;
    etcd-*) config=$(assemble_etcd_image "$tree" "$name" "$tag") ;;
    *) config=$("assemble_${name//-/_}_image" "$tree") ;;
  esac
  pack_image "$tree" "$config" "$oci"
  push_image "$oci" "$repository" "$tag"
  rm -rf "$tree" "$oci"
}

assemble_kubernetes_image() {
  ensure_kubernetes "$3"
  ensure_rootfs standard
  install -D "$LAB/k8s/$3/bin/$2" "$1/usr/local/bin/$2"
  add_binaries "$LAB/rootfs" "$1" /usr/bin/true # conda-forge's builds need the C library's loader
  [[ $2 != kube-proxy ]] || add_netfilter_tools "$1"
  echo '{}'
}

assemble_etcd_image() {
  local tree=$1 program=$2 tag=$3
  ensure_etcd "${program#etcd-}"
  install -D -t "$tree/usr/local/bin" "$(get_program_directory "$program")"/*
  # Upstream's images with these tags have no etcdutl.
  [[ $tag != 3.5.16-0 && $tag != 3.5.21-0 ]] || rm "$tree/usr/local/bin/etcdutl"
  echo '{"Cmd":["/usr/local/bin/etcd"]}'
}

# As in upstream's image, the user is not root, and the binary has the capability to bind port 53.
assemble_coredns_image() {
  ensure_tools setcap:libcap2-bin
  ensure_program coredns "$KUBERNETES_MODULE" "" ./coredns
  install "$(get_program_directory coredns)/coredns" "$1"
  setcap cap_net_bind_service=+ep "$1/coredns"
  echo '{"User":"65532:65532","WorkingDir":"/","Entrypoint":["/coredns"]}'
}

assemble_metrics_server_image() {
  ensure_program metrics-server "$KUBERNETES_MODULE" "$(format_version_flags "${PROGRAM_VERSIONS[metrics-server]}")" \
    sigs.k8s.io/metrics-server/cmd/metrics-server
  install "$(get_program_directory metrics-server)/metrics-server" "$1"
  echo '{"User":"65534","Entrypoint":["/metrics-server"]}'
}

assemble_pause_image() {
  ensure_packages gcc libc6-dev
  gcc -static -o "$1/pause" "$LAB_SOURCE_DIR/programs/pause.c"
  echo '{"User":"65535:65535","Entrypoint":["/pause"]}'
}

assemble_kube_router_image() {
  ensure_program "$2" "$2" "" tool
  ensure_rootfs standard
  install -D -t "$1/usr/local/bin" "$(get_program_directory "$2")/kube-router"
  add_shell "$1"
  add_netfilter_tools "$1"
  add_binaries "$LAB/rootfs" "$1" /usr/sbin/{ip,ipset} /usr/bin/{bash,curl}
  ln -s /usr/bin/bash "$1/bin/bash"
  install -d -m 700 "$1/root"
  install -d -m 1777 "$1/tmp"
  install -D -m 644 -t "$1/etc" "$LAB/rootfs/etc/protocols"
  install -D -m 644 -t "$1/etc/iproute2" "$LAB/rootfs/usr/share/iproute2/rt_tables"
  echo '{"WorkingDir":"/root","Entrypoint":["/usr/local/bin/kube-router"]}'
}

# The official image's user, paths and stop signal. Its entrypoint runs HAProxy in the foreground in master-worker mode.
assemble_haproxy_image() {
  ensure_haproxy
  cp -a "$LAB/haproxy/." "$1"
  add_shell "$1"
  mkdir -p "$1/etc" "$1/usr/local/etc/haproxy"
  printf 'root:x:0:0::/root:/bin/sh\nhaproxy:x:99:99::/var/lib/haproxy:/sbin/nologin\n' >"$1/etc/passwd"
  printf 'root:x:0:\nhaproxy:x:99:\n' >"$1/etc/group"
  install -d -o 99 -g 99 "$1/var/lib/haproxy"
  install -D /dev/stdin "$1/usr/local/bin/docker-entrypoint.sh" <<'SCRIPT'
#!/bin/sh
case $1 in
  haproxy) shift ;;
  -*) ;;
  *) exec "$@" ;;
esac
exec haproxy -W -db "$@"
SCRIPT
  echo '{"User":"haproxy","WorkingDir":"/var/lib/haproxy","StopSignal":"SIGUSR1","Entrypoint":["docker-entrypoint.sh"],
    "Cmd":["haproxy","-f","/usr/local/etc/haproxy/haproxy.cfg"]}'
}

assemble_busybox_image() {
  add_shell "$1"
  install -d -m 1777 "$1/tmp"
  echo '{"Cmd":["sh"]}'
}

# Debian's HAProxy and the libraries it loads, as a directory to chroot into.
ensure_haproxy() { build_if_missing HAProxy "$LAB/haproxy" extract_haproxy; }

extract_haproxy() {
  local root tree
  ensure_rootfs standard
  root=$(create_temp_dir) tree=$(create_temp_dir)
  cp -a --reflink=auto "$LAB/rootfs/." "$root"
  run_apt_in_root "$root" install haproxy
  cp "$root/usr/sbin/haproxy" "$root/usr/local/sbin"
  add_binaries "$root" "$tree" /usr/local/sbin/haproxy
  install_atomically "$tree" "$LAB/haproxy"
}

# add_binaries ROOT TREE BINARY...: copy binaries of a root filesystem, with the libraries they load.
add_binaries() {
  local root=$1 tree=$2 file libraries
  shift 2
  libraries=$(chroot "$root" ldd "$@" | grep -o '/[^ ]*\.so[^ :]*' | sort -u)
  for file in "$@" $libraries; do
    chroot "$root" cat "$file" | install -D /dev/stdin "$tree$file"
  done
}

add_netfilter_tools() {
  local tool extensions=/usr/lib/x86_64-linux-gnu/xtables
  add_binaries "$LAB/rootfs" "$1" /usr/sbin/{xtables-nft-multi,nft,conntrack} "$extensions/libxt_statistic.so"
  cp -a "$LAB/rootfs$extensions" "$1${extensions%/*}"
  for tool in {iptables,ip6tables}{,-save,-restore}; do ln -s xtables-nft-multi "$1/usr/sbin/$tool"; done
}

# add_shell TREE [BUSYBOX_PATH]
add_shell() {
  ensure_packages busybox-static
  install -D "${2:-/bin/busybox}" "$1/bin/busybox"
  chroot "$1" /bin/busybox --install -s /bin
}
