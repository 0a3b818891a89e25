# shellcheck shell=bash
# Pulumi, its plugins, and the Kubernetes and etcd binaries.

# go_build MODULE OUTPUT LINKER_FLAGS ARGUMENT...: build from the Go modules that programs/MODULE pins.
go_build() {
  local output
  command -v go >/dev/null || exit_with_error "building $1 needs Go 1.27 or newer on PATH: see https://go.dev/doc/install"
  output=$(create_temp_dir)/output
  [[ $2 != */ ]] || output+=/
  # Less garbage collection and no debug information make the compiler faster.
  GOGC=400 CGO_ENABLED=${CGO_ENABLED_FOR_BUILD:-0} run_quietly go "${GO_SUBCOMMAND:-build}" -C "$LAB_SOURCE_DIR/programs/$1" -buildvcs=false \
    -gcflags all=-dwarf=false -tags osusergo,grpcnotrace,selinux,notest -ldflags "-s $3" -o "$output" "${@:4}"
  install_atomically "${output%/}" "${2%/}"
}

# get_program_directory PROGRAM: PROGRAM is a key of PROGRAM_VERSIONS.
get_program_directory() { echo "$LAB/programs/${1%-[0-9]*}-${PROGRAM_VERSIONS[$1]}"; }

# ensure_program PROGRAM MODULE LINKER_FLAGS PACKAGE...
ensure_program() {
  local directory
  directory=$(get_program_directory "$1")
  build_if_missing "${directory##*/}" "$directory" go_build "$2" "$directory/" "${@:3}"
}

# install_conda_packages DIRECTORY PACKAGE...
install_conda_packages() {
  command -v micromamba >/dev/null ||
    exit_with_error "$2 comes from conda-forge, which needs micromamba on PATH: see https://mamba.readthedocs.io"
  run_quietly micromamba create -y -p "$1" --override-channels -c conda-forge "${@:2}"
}

get_plugin_path() { echo "$LAB/pulumi/plugins/resource-$1-v$2/pulumi-resource-$1"; }

ensure_pulumi() {
  local command kubernetes kubernetes_source stamp="-X github.com/pulumi/pulumi/sdk/v3/go/common/version.Version=v$PULUMI_VERSION"
  command=$(get_plugin_path command "$COMMAND_PLUGIN_VERSION")
  kubernetes=$(get_plugin_path kubernetes "$KUBERNETES_PLUGIN_VERSION")
  kubernetes_source=$(get_plugin_path kubernetes "$KUBERNETES_PLUGIN_SOURCE_VERSION")
  if is_source_upstream; then
    build_if_missing "Pulumi $PULUMI_VERSION" "$LAB/bin/pulumi" download_pulumi
    build_if_missing "the command plugin" "$command" install_plugin command "$COMMAND_PLUGIN_VERSION"
    build_if_missing "the Kubernetes provider" "$kubernetes" install_plugin kubernetes "$KUBERNETES_PLUGIN_VERSION"
  else
    build_if_missing "Pulumi $PULUMI_VERSION" "$LAB/bin/pulumi" go_build pulumi "$LAB/bin/pulumi" "$stamp" tool
    build_if_missing "a stand-in for Pulumi's Node.js language host" "$LAB/bin/pulumi-language-nodejs" \
      go_build pulumi "$LAB/bin/pulumi-language-nodejs" "$stamp" ./pulumi-language-nodejs
    build_if_missing "a stand-in for the command plugin" "$command" go_build pulumi "$command" "$stamp" ./pulumi-resource-command
    build_if_missing "the Kubernetes provider" "$kubernetes_source" go_build kubernetes "$kubernetes_source" "$stamp" .
    build_if_missing "the Kubernetes provider" "$kubernetes" link_plugin "$kubernetes_source" "$kubernetes"
  fi
}

download_pulumi() {
  local dir release=https://github.com/pulumi/pulumi/releases/download/v$PULUMI_VERSION
  dir=$(create_temp_dir)
  download_verified "$release/pulumi-v$PULUMI_VERSION-linux-x64.tar.gz" "$release/pulumi-$PULUMI_VERSION-checksums.txt" "$dir/archive"
  tar -C "$dir" --no-same-owner -xzf "$dir/archive"
  install_atomically "$dir/pulumi" "$LAB/bin"
}

link_plugin() {
  local source_path=$1 target_path=$2
  mkdir -p "${target_path%/*}"
  ln "$source_path" "$target_path"
}

install_plugin() { PULUMI_HOME=$LAB/pulumi run_quietly "$LAB/bin/pulumi" plugin install resource "$1" "$2"; }

ensure_kubernetes() {
  [[ $1 =~ ^1\.[0-9]+\.[0-9]+$ ]] || exit_with_error "'$1' is not a Kubernetes version such as 1.37.3"
  build_if_missing "Kubernetes $1" "$LAB/k8s/$1" install_kubernetes "$1"
}

install_kubernetes() {
  local dir binary url
  dir=$(create_temp_dir)/kubernetes
  if is_source_upstream; then
    mkdir -p "$dir/bin"
    for binary in kubeadm kubectl kubelet; do
      url=https://dl.k8s.io/release/v$1/bin/linux/amd64/$binary
      download_verified "$url" "$url.sha256" "$dir/bin/$binary"
      chmod +x "$dir/bin/$binary"
    done
  elif has_kubernetes_module "$1"; then
    build_kubernetes_binaries "$1" "$dir/bin/" k8s.io/kubernetes/cmd/kube{adm,ctl,let,-apiserver,-controller-manager,-scheduler,-proxy}
  else
    install_conda_packages "$dir" "kubernetes-server=$1" "kubernetes-client=$1"
  fi
  install_atomically "$dir" "$LAB/k8s/$1"
}

# conda-forge has no Kubernetes after 1.34, so later versions are built from a module in programs/.
has_kubernetes_module() { [[ -d $LAB_SOURCE_DIR/programs/kubernetes-${1%.*} ]]; }

# format_version_flags VERSION: the linker flags that set the version of a program that uses Kubernetes' libraries.
format_version_flags() {
  local major minor package
  IFS=. read -r major minor _ <<<"$1"
  for package in k8s.io/{component-base,client-go/pkg}/version; do
    printf -- '-X %s ' "$package".{gitVersion="v$1",gitMajor="$major",gitMinor="$minor"}
  done
}

validate_kubernetes_module() {
  grep -sqwF "k8s.io/kubernetes v$1" "$LAB_SOURCE_DIR/programs/kubernetes-${1%.*}/go.mod" ||
    exit_with_error "cannot build Kubernetes $1: no module in lab/programs pins that version"
}

# build_kubernetes_binaries VERSION OUTPUT PACKAGE...
build_kubernetes_binaries() {
  validate_kubernetes_module "$1"
  go_build "kubernetes-${1%.*}" "$2" "$(format_version_flags "$1")" "${@:3}"
}

# A directory with kubectl alone, to put on PATH.
ensure_kubectl() {
  ensure_kubernetes "$1"
  [[ ! -e $LAB/kubectl/$1/kubectl ]] || return 0
  mkdir -p "$LAB/kubectl/$1"
  ln -sf "$LAB/k8s/$1/bin/kubectl" "$LAB/kubectl/$1/kubectl"
}

ensure_etcd() { build_if_missing "etcd ${PROGRAM_VERSIONS[etcd-$1]}" "$(get_program_directory "etcd-$1")" install_etcd "$1"; }

install_etcd() {
  local dir tool release version=${PROGRAM_VERSIONS[etcd-$1]}
  dir=$(create_temp_dir)
  if is_source_upstream; then
    release=https://github.com/etcd-io/etcd/releases/download/v$version
    download_verified "$release/etcd-v$version-linux-amd64.tar.gz" "$release/SHA256SUMS" "$dir.tar.gz"
    tar -C "$dir" --no-same-owner --strip-components=1 -xzf "$dir.tar.gz"
  else
    go_build "etcd-$1" "$dir/etcd" "" go.etcd.io/etcd/server/v3
    for tool in etcdctl etcdutl; do go_build "etcd-$1" "$dir/$tool" "" "go.etcd.io/etcd/$tool/v3"; done
  fi
  install_atomically "$dir" "$(get_program_directory "etcd-$1")"
}

get_binary_path() {
  local version=${2#v} minor_version
  case $1 in
    kubeadm | kubectl)
      ensure_kubernetes "$version"
      echo "$LAB/k8s/$version/bin/$1"
      ;;
    e2e | e2e_kubeadm | ginkgo) get_test_program_path "$1" "$version" ;;
    etcdctl)
      [[ $version =~ ^(1\.[0-9]+|3\.[567])(\.|$) ]] || exit_with_error "'$2' is neither a Kubernetes version nor one of etcd 3.5 to 3.7"
      minor_version=$(get_etcd_minor_version "$version")
      ensure_etcd "$minor_version"
      echo "$(get_program_directory "etcd-$minor_version")/etcdctl"
      ;;
    *) exit_with_error "path takes kubeadm, kubectl, etcdctl, e2e, e2e_kubeadm and ginkgo, not '$1'" ;;
  esac
}
