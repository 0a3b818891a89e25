# shellcheck shell=bash
# Upstream's test suites, and the images of its conformance tests.

# The tags that the suite of KUBERNETES_MODULE's version asks for, in test/utils/image/manifest.go.
declare -A TEST_IMAGE_TAGS=(
  [agnhost]="2.66.1 2.55"
  [busybox]=1.37.0-2
  [glibc-dns-testing]=2.1.1
  [kitten]=1.8
  [nautilus]=1.8
  [nginx]=1.27.0-2
  [nonewprivs]=1.4
  [sample-apiserver]=1.29.2
)
declare -A TEST_PROGRAM_PACKAGES=(
  [e2e]=k8s.io/kubernetes/test/e2e
  [e2e_kubeadm]=k8s.io/kubernetes/test/e2e_kubeadm
  [ginkgo]=github.com/onsi/ginkgo/v2/ginkgo
  [agnhost]=k8s.io/kubernetes/test/images/agnhost
  [nnp]=k8s.io/kubernetes/test/images/nonewprivs
  [sample-apiserver]=k8s.io/sample-apiserver
)
TEST_TOOLS_ROOTFS=$LAB/rootfs-test-tools
BUSYBOX_VERSION=1.37.0
BUSYBOX_SHA256=3311dff32e746499f4df0d5df04d7eb396382d7e108bb9250e7b519b837043a4

# get_test_program_path NAME VERSION: NAME is a key of TEST_PROGRAM_PACKAGES. Builds the program if it is missing.
get_test_program_path() {
  build_if_missing "$1 $2" "$LAB/programs/$1-$2" build_test_program "$@"
  echo "$LAB/programs/$1-$2"
}

# These programs import modules that Kubernetes' binaries do not, so Go adds them to a copy of go.mod.
build_test_program() {
  local name=$1 version=$2 module=kubernetes-${2%.*} directory subcommand=build options=()
  validate_kubernetes_module "$version"
  directory=$(create_temp_dir)
  cp "$LAB_SOURCE_DIR/programs/$module"/go.{mod,sum} "$directory"
  [[ $name != e2e* ]] || subcommand=test options=(-c -vet=off)
  GO_SUBCOMMAND=$subcommand go_build "$module" "$LAB/programs/$name-$version" "$(format_version_flags "$version")" \
    "${options[@]}" -mod=mod -modfile "$directory/go.mod" "${TEST_PROGRAM_PACKAGES[$name]}"
}

# get_kubernetes_module_field FIELD: the Version or Dir of the Kubernetes source that KUBERNETES_MODULE pins.
get_kubernetes_module_field() {
  ensure_tools jq:jq
  go mod download -C "$LAB_SOURCE_DIR/programs/$KUBERNETES_MODULE" -json k8s.io/kubernetes | jq -r ".$1 | ltrimstr(\"v\")"
}

ensure_test_images() {
  local name tags
  for name in "${!TEST_IMAGE_TAGS[@]}"; do
    read -ra tags <<<"${TEST_IMAGE_TAGS[$name]}"
    ensure_image "test-$name" "registry.k8s.io/e2e-test-images/$name" "${tags[@]}"
  done
}

build_test_tools_rootfs() {
  local root
  ensure_rootfs standard
  root=$(create_temp_dir)/root
  cp -a --reflink=auto "$LAB/rootfs" "$root"
  run_apt_in_root "$root" install bind9-dnsutils netcat-openbsd nginx socat
  install_atomically "$root" "$TEST_TOOLS_ROOTFS"
}

# The tests expect the shell of an unpatched busybox. That of Debian's binary drops variables with names such as data-1.
build_busybox() {
  local directory
  ensure_packages bzip2 curl gcc libc6-dev make
  directory=$(create_temp_dir)
  curl -fsSL -o "$directory/source" "$DEBIAN_MIRROR/pool/main/b/busybox/busybox_$BUSYBOX_VERSION.orig.tar.bz2"
  [[ $(get_sha256 "$directory/source") == "$BUSYBOX_SHA256" ]] || exit_with_error "busybox's source has the wrong checksum"
  tar -xf "$directory/source" -C "$directory" --strip-components=1
  run_quietly make -C "$directory" defconfig
  # tc does not compile with the headers of Linux 6.8 and later.
  sed -i 's/^# CONFIG_STATIC is not set/CONFIG_STATIC=y/; s/^CONFIG_TC=y/CONFIG_TC=n/' "$directory/.config"
  run_quietly make -C "$directory" -j "$(nproc)" busybox
  install_atomically "$directory/busybox" "$1"
}

# add_test_tools TREE [BINARY...]: busybox, Bash and these binaries.
add_test_tools() {
  local tree=$1 busybox=$LAB/programs/busybox-$BUSYBOX_VERSION
  build_if_missing "busybox $BUSYBOX_VERSION" "$busybox" build_busybox "$busybox"
  build_if_missing "the test images' tools" "$TEST_TOOLS_ROOTFS" build_test_tools_rootfs
  add_shell "$tree" "$busybox"
  add_binaries "$TEST_TOOLS_ROOTFS" "$tree" /usr/bin/bash "${@:2}"
  ln -s /usr/bin/bash "$tree/bin/bash"
  install -d -m 1777 "$tree/tmp"
  mkdir -p "$tree"/{etc,root,var/log}
  printf 'root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n' >"$tree/etc/passwd"
  printf 'root:x:0:\nnogroup:x:65534:\n' >"$tree/etc/group"
}

# add_test_program TREE NAME
add_test_program() {
  local version path
  version=$(get_kubernetes_module_field Version)
  path=$(get_test_program_path "$2" "$version")
  install "$path" "$1/$2"
}

assemble_test_agnhost_image() {
  local tree=$1
  add_test_tools "$tree" /usr/bin/{curl,dig,getent,ip,nc,socat,ss}
  add_test_program "$tree" agnhost
  ln -s agnhost "$tree/agnhost-2"
  install -m 644 -t "$tree" "$(get_kubernetes_module_field Dir)"/test/images/agnhost/porter/localhost.{crt,key}
  mkdir "$tree/uploads"
  echo 'user-defined-in-image:x:1000:1000::/:/bin/sh' >>"$tree/etc/passwd"
  printf 'user-defined-in-image:x:1000:\ngroup-defined-in-image:x:50000:user-defined-in-image\n' >>"$tree/etc/group"
  echo '{"Entrypoint":["/agnhost"],"Cmd":["pause"]}'
}

assemble_test_busybox_image() {
  add_test_tools "$1"
  echo '{"Cmd":["sh"]}'
}

assemble_test_glibc_dns_testing_image() {
  add_test_tools "$1" /usr/bin/{dig,getent}
  echo '{"Cmd":["bash"]}'
}

# assemble_web_server_image TREE NAME: agnhost, serving the pages of upstream's image NAME.
assemble_web_server_image() {
  add_test_program "$1" agnhost
  install -m 644 -t "$1" "$(get_kubernetes_module_field Dir)/test/images/$2"/html/*
  echo '{"Entrypoint":["/agnhost"],"Cmd":["test-webserver"]}'
}

# A test mounts this image as a volume, and looks for the name of upstream's base image in its os-release.
assemble_test_kitten_image() {
  install -D -m 644 /dev/stdin "$1/etc/os-release" <<<'NAME="Stand-in for Alpine Linux"'
  assemble_web_server_image "$1" kitten
}

assemble_test_nautilus_image() { assemble_web_server_image "$1" nautilus; }

assemble_test_nginx_image() {
  local tree=$1
  add_test_tools "$tree" /usr/sbin/nginx
  mkdir -p "$tree"/{etc/nginx,var/{lib,log}/nginx,run,usr/share/nginx/html}
  echo nginx >"$tree/usr/share/nginx/html/index.html"
  echo 'events {} http { server { listen 80; root /usr/share/nginx/html; } }' >"$tree/etc/nginx/nginx.conf"
  echo '{"StopSignal":"SIGQUIT","Cmd":["nginx","-g","daemon off;"]}'
}

assemble_test_nonewprivs_image() {
  add_test_program "$1" nnp
  chmod u+s "$1/nnp"
  echo '{"Cmd":["/nnp"]}'
}

assemble_test_sample_apiserver_image() {
  add_test_program "$1" sample-apiserver
  echo '{"Entrypoint":["/sample-apiserver"]}'
}
