# shellcheck shell=bash
# The Debian package repository on the download mirror, from which hosts install packages.

# get_debian_release KIND
get_debian_release() { if [[ $1 == bare-bookworm ]]; then echo bookworm; else echo trixie; fi; }

# get_repository_path RELEASE: relative to the mirror. Each package list has its own repository.
get_repository_path() { echo "debian/$1-$(sha256sum <<<"$REPOSITORY_PACKAGES" | head -c 8)"; }

# render_apt_source SERVER KIND: the line for a host's sources.list.
render_apt_source() { echo "deb [trusted=yes] http://$1:8080/$(get_repository_path "$(get_debian_release "$2")") ./"; }

# ensure_package_repository RELEASE
ensure_package_repository() {
  build_if_missing "the $1 package repository" "$MIRROR/$(get_repository_path "$1")" build_package_repository "$1"
}

build_package_repository() {
  local release=$1 state_directory repository packages apt_options
  ensure_packages apt-utils debian-archive-keyring
  state_directory=$(create_temp_dir) repository=$(create_temp_dir)
  mkdir -p "$state_directory/lists/partial" "$repository/partial"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $DEBIAN_MIRROR $release main" >"$state_directory/sources.list"
  # With an empty status file, apt-get downloads every dependency.
  apt_options=(-o "Dir::Etc::SourceList=$state_directory/sources.list" -o Dir::Etc::SourceParts=- -o "Dir::State=$state_directory"
    -o Dir::State::Status=/dev/null -o "Dir::Cache=$state_directory" -o "Dir::Cache::Archives=$repository" -o APT::Sandbox::User=root)
  run_quietly apt-get "${apt_options[@]}" update
  while read -ra packages; do
    run_quietly apt-get "${apt_options[@]}" install -y --download-only --no-install-recommends "${packages[@]}" </dev/null
  done <<<"$REPOSITORY_PACKAGES"
  rm -r "$repository"/{partial,lock}
  apt-ftparchive packages "$repository" | sed "s|^Filename: $repository/|Filename: |" >"$state_directory/Packages"
  mv "$state_directory/Packages" "$repository"
  apt-ftparchive release "$repository" >"$state_directory/Release"
  mv "$state_directory/Release" "$repository"
  chmod 755 "$repository"
  install_atomically "$repository" "$MIRROR/$(get_repository_path "$release")"
}

# run_apt_in_root ROOT ARGUMENT...: run apt-get in a Debian 13 root filesystem, against Debian's mirror. No service starts.
run_apt_in_root() {
  local root=$1
  cp --remove-destination /etc/resolv.conf /etc/hosts "$root/etc"
  echo "deb $DEBIAN_MIRROR trixie main" >"$root/etc/apt/sources.list"
  install /dev/stdin "$root/usr/sbin/policy-rc.d" <<<$'#!/bin/sh\nexit 101'
  run_in_root "$root" apt-get update
  run_in_root "$root" apt-get -y --no-install-recommends -o Dpkg::Options::=--force-unsafe-io "${@:2}"
  rm -f "$root"/usr/sbin/policy-rc.d "$root"/var/cache/apt/archives/*.deb
}

# run_in_root ROOT COMMAND...
run_in_root() {
  # shellcheck disable=SC2016
  DEBIAN_FRONTEND=noninteractive LC_ALL=C run_quietly unshare --mount --pid --fork \
    sh -ec 'mount -t proc proc "$0/proc"; exec chroot "$0" "$@"' "$@" </dev/null
}
