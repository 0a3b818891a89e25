# shellcheck shell=bash
# The download mirror, laid out like each project's own release pages.

MIRROR=$LAB/mirror

ensure_kubernetes_mirror() {
  local version
  for version in $KUBERNETES_VERSIONS; do
    build_if_missing "the mirror of Kubernetes $version" "$MIRROR/v$version/bin" mirror_kubernetes "$version"
    ensure_crictl_release "${version%.*}.0"
  done
}

# Every node downloads the first crictl release of its Kubernetes minor version.
ensure_crictl_release() {
  local version=$1 file=crictl-v$1-linux-amd64.tar.gz
  ensure_release crictl kubernetes-sigs/cri-tools "$version" "$file" "$file.sha256"
}

mirror_kubernetes() {
  local dir binary
  ensure_kubernetes "$1"
  dir=$(create_temp_dir)/bin
  mkdir -p "$dir/linux/amd64"
  for binary in kubelet kubectl kubeadm; do
    ln -s "$LAB/k8s/$1/bin/$binary" "$dir/linux/amd64"
    get_sha256 "$LAB/k8s/$1/bin/$binary" >"$dir/linux/amd64/$binary.sha256"
  done
  install_atomically "$dir" "$MIRROR/v$1/bin"
}

ensure_runtime_mirror() {
  local version file
  for version in $CONTAINERD_VERSIONS; do
    file=containerd-static-$version-linux-amd64.tar.gz
    ensure_release containerd containerd/containerd "$version" "$file" "$file.sha256sum"
  done
  ensure_release runc opencontainers/runc "$RUNC_VERSION" runc.amd64 runc.sha256sum
  file=cni-plugins-linux-amd64-v$CNI_PLUGINS_VERSION.tgz
  ensure_release cni-plugins containernetworking/plugins "$CNI_PLUGINS_VERSION" "$file" "$file.sha256"
}

# ensure_release NAME GITHUB_REPOSITORY VERSION FILE CHECKSUM_FILE
ensure_release() { build_if_missing "$1 $3" "$MIRROR/$1/v$3" mirror_release "$@"; }

mirror_release() {
  local dir file
  dir=$(create_temp_dir)/release
  mkdir "$dir"
  if is_source_upstream; then
    for file in "$4" "$5"; do download_file "https://github.com/$2/releases/download/v$3/$file" "$dir/$file"; done
    grep -q "$(get_sha256 "$dir/$4")" "$dir/$5" || exit_with_error "$4 does not match $5"
  else
    "build_${1//-/_}_release" "$3" "$dir/$4" "$dir/$5"
  fi
  install_atomically "$dir" "$MIRROR/$1/v$3"
}

# Each of these takes VERSION FILE CHECKSUM_FILE, and builds the version that programs/ pins.

build_containerd_release() {
  local dir
  dir=$(create_temp_dir)
  go_build "containerd-${1%.*}" "$dir/bin/" "-X github.com/containerd/containerd/v2/version.Version=v$1" tool
  tar -C "$dir" -czf "$2" bin
  format_checksum_line "$2" >"$3"
}

build_runc_release() {
  ensure_packages gcc libc6-dev libseccomp-dev pkg-config
  CGO_ENABLED_FOR_BUILD=1 go_build runc "$2" "-linkmode external -extldflags -static" -tags seccomp,netgo,osusergo tool
  # Upstream's file lists every architecture, inside a PGP signature.
  cat >"$3" <<SUMS
-----BEGIN PGP SIGNED MESSAGE-----
Hash: SHA256

$(get_sha256 /dev/null)  runc.386
$(format_checksum_line "$2")
$(get_sha256 /dev/null)  runc.arm64
-----BEGIN PGP SIGNATURE-----

unsigned
-----END PGP SIGNATURE-----
SUMS
}

build_cni_plugins_release() {
  local dir
  dir=$(create_temp_dir)
  go_build cni-plugins "$dir/bin/" "-X github.com/containernetworking/plugins/pkg/utils/buildversion.BuildVersion=v$1" tool
  tar -C "$dir/bin" -czf "$2" .
  format_checksum_line "$2" >"$3"
}

# The Go module proxy has only some releases of crictl, so each build serves several versions.
build_crictl_release() {
  local dir module=crictl-1.34
  ! has_kubernetes_module "$1" || module=$KUBERNETES_MODULE
  dir=$(create_temp_dir)
  go_build "$module" "$dir/crictl" "-X sigs.k8s.io/cri-tools/pkg/version.Version=v$1" sigs.k8s.io/cri-tools/cmd/crictl
  tar -C "$dir" -czf "$2" crictl
  format_checksum_line "$2" | cut -d' ' -f1 >"$3"
}

format_checksum_line() { echo "$(get_sha256 "$1")  ${1##*/}"; }
