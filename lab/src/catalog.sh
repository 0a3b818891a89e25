# shellcheck shell=bash disable=SC2034
# Every version and image tag that the lab serves.

KUBERNETES_VERSIONS=${LAB_VERSIONS:-1.32.3 1.33.4 1.34.3 1.37.3}

# Keep these in sync with package.json and programs/*/go.mod.
PULUMI_VERSION=3.281.0
COMMAND_PLUGIN_VERSION=1.2.1
# The Go module proxy serves no Kubernetes provider newer than the first version.
# When the provider is built from source, that one build is installed under both versions.
KUBERNETES_PLUGIN_SOURCE_VERSION=4.24.1
KUBERNETES_PLUGIN_VERSION=4.34.2

# The version of each program that programs/*/go.mod pins. Each is the library's default.
declare -A PROGRAM_VERSIONS=(
  [etcd-3.5]=3.5.33
  [etcd-3.6]=3.6.14
  [etcd-3.7]=3.7.1
  [coredns]=1.14.6
  [kube-router]=2.12.1
  [kube-router-2.1]=2.1.0
  [metrics-server]=0.9.1
)

# The module that pins the newest Kubernetes. It also pins the add-ons that use client-go, so that it is compiled once.
KUBERNETES_MODULE=kubernetes-1.37

# The tags that the library, its previous release and kubeadm ask for.
# When images are assembled, one build serves every tag of its row.
declare -A IMAGES=(
  [etcd-3.5]="registry.k8s.io/etcd 3.5.33-0 3.5.26-0 3.5.24-0 3.5.21-0 3.5.16-0"
  [etcd-3.6]="registry.k8s.io/etcd 3.6.14-0 3.6.8-0 3.6.5-0"
  [etcd-3.7]="registry.k8s.io/etcd 3.7.1-0 3.7.0-0"
  [coredns]="registry.k8s.io/coredns/coredns v1.14.6 v1.14.2 v1.12.1 v1.12.0 v1.11.3"
  [pause]="registry.k8s.io/pause 3.10.2 3.10.1 3.10"
  [kube-router]="docker.io/cloudnativelabs/kube-router v2.12.1"
  [kube-router-2.1]="docker.io/cloudnativelabs/kube-router v2.1.0"
  [metrics-server]="registry.k8s.io/metrics-server/metrics-server v0.9.1 v0.8.1"
  [haproxy]="docker.io/library/haproxy 3.2.21-alpine 3.2.9-alpine"
  [busybox]="docker.io/library/busybox latest"
)
# Every cluster needs these images, and that of its etcd. `lab build image-NAME` builds any other row of IMAGES.
COMMON_IMAGES="coredns pause kube-router haproxy busybox"

# What hosts without a container runtime can download.
CONTAINERD_VERSIONS="2.3.9 2.1.5"
RUNC_VERSION=1.5.4
CNI_PLUGINS_VERSION=1.10.0

# What hosts can install with apt-get, in addition to these packages' dependencies. No host has hello or tree.
# Each line is resolved by itself, so packages that conflict are on different lines.
REPOSITORY_PACKAGES="ca-certificates curl gzip iproute2 iptables kmod openssl procps tar conntrack ethtool ipset socat
apparmor containerd runc firewalld nftables nfs-common age rclone hello tree
cloud-init ufw"

SEAWEEDFS_VERSION=4.18

# get_etcd_minor_version VERSION: etcd's minor version for a Kubernetes version, or for an etcd version.
get_etcd_minor_version() {
  local major minor
  IFS=. read -r major minor _ <<<"${1#v}"
  if ((major == 3)); then
    echo "3.$minor"
  elif ((minor >= 37)); then
    echo 3.7
  elif ((minor >= 34)); then
    echo 3.6
  else
    echo 3.5
  fi
}
