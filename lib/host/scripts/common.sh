# shellcheck shell=bash
# What all scripts on a host share. Each script defines functions and ends by running the one its arguments name.
set -euo pipefail
shopt -s nullglob
export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
export STATE=/var/lib/pulumi-kubeadm PROGRAMS=/opt/pulumi-kubeadm PKI=/etc/kubernetes/pki MANIFESTS=/etc/kubernetes/manifests
# The manifests of pods that a swap has stopped. After a power cut, the kubelet's unit puts them back.
export PARKED=/etc/kubernetes/tmp/stopped
umask 077
cd / # coreutils 9.1 copies absolute paths with --parents only from here

fail() {
  printf '%s\n' "$*" >&2
  exit 1
}

# Prints a named value for the library to read.
fact() { printf '%s\0%s\0' "$1" "$2"; }

# Puts a file's text in REPLY, without NULs. It starts no program, since a survey's cost is in how many it starts.
slurp() { [[ -f $1 ]] && { IFS= read -rN 1000000000 <"$1" || true; }; }

file_fact() { ! slurp "$2" || fact "$1" "$REPLY"; }

recall() { [[ ! -f $STATE/$1 ]] || printf '%s' "$(<"$STATE/$1")"; }

remember() {
  mkdir -p "$STATE"
  printf '%s' "$2" >"$STATE/.$1"
  sync "$STATE/.$1"
  mv "$STATE/.$1" "$STATE/$1"
}

# A request to this host or a peer, never through a proxy.
ask() { curl -q --silent --noproxy '*' --globoff "$@"; }

# Prints "FINGERPRINT PATH" for each path that exists: a link's target, or a file's mode and hash.
fingerprints() {
  local path files=()
  for path in "$@"; do
    if [[ -L $path && -e $path ]]; then
      echo "link:$(readlink "$path") $path"
    elif [[ -f $path ]]; then
      files+=("$path")
    fi
  done
  ((${#files[@]} == 0)) || paste -d: <(stat -c %a "${files[@]}") <(sha256sum "${files[@]}" | sed 's/  / /')
}

managed_paths() { [[ ! -f $STATE/record ]] || cut -d' ' -f2- "$STATE/record"; }

has_etcd_data() { compgen -G "$1/member/wal/*.wal" >/dev/null; }

# Moves etcd's data, and a copy of the key that its Secrets are encrypted with, to a folder whose name it prints.
set_etcd_aside() {
  local data=$1 aside
  [[ -d $data/member ]] || return 0
  aside=$data-$2-$(date -u +%Y%m%dT%H%M%SZ)
  if mountpoint -q "$data"; then aside=$data/${aside##*/}; fi
  mkdir -p "$aside"
  [[ ! -f $PKI/encryption.yaml ]] || cp "$PKI/encryption.yaml" "$aside/"
  mv "$data/member" "$aside/"
  echo "$aside"
}
