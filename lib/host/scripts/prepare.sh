# shellcheck shell=bash
# Downloads binaries and pulls images. Nothing here disrupts a running node.
# shellcheck source=cri.sh
source "${BASH_SOURCE[0]%/*}/cri.sh"
# shellcheck source=files.sh
source "${BASH_SOURCE[0]%/*}/files.sh"

# curl reads these from a pipe, so that no password appears in the process list.
CURL_CONFIG='' MIRROR_CURL_CONFIG='' MIRROR_CA=''
# By image: USERNAME:PASSWORD in base64.
declare -gA IMAGE_CREDENTIALS=()

# On failure, prints the cause and returns curl's exit status.
fetch_url() {
  local url=$1 output_path=$2 is_mirrored=$3 config=$CURL_CONFIG options=()
  if [[ -n $is_mirrored ]]; then
    config+=$MIRROR_CURL_CONFIG
    [[ -z $MIRROR_CA ]] || options=(--cacert "$STATE_DIR/mirror-ca.crt")
  fi
  curl -q --config <(printf '%s' "$config") --fail --silent --show-error --location --globoff --retry 3 --retry-connrefused \
    --connect-timeout 10 --speed-limit 1024 --speed-time 20 "${options[@]}" --output "$output_path" "$url" 2>&1 | tail -n 1
}

# Under SELinux, systemd starts a binary in the domain that its type selects. A policy without container-selinux has no
# type for runtimes, and runs bin_t unconfined.
label_binaries() {
  local directory=$1 name=$2
  [[ -e $ROOT_DIR/sys/fs/selinux/enforce ]] || return 0
  [[ $name =~ ^(containerd|runc)- ]] && find "$directory" -type f -exec chcon --type container_runtime_exec_t {} + 2>/dev/null ||
    find "$directory" -type f -exec chcon --type bin_t {} + || true
}

# Creates `directory` only when its content is complete and verified. With an empty `binary`, the download is a tar.gz.
download_binary() {
  local url=$1 checksum_url=$2 directory=$3 binary=$4 is_mirrored=$5 work_directory=$3.part expected_sha256 actual_sha256 cause
  # The download of a killed run may still be in progress.
  exec 8>"$RUN_DIR/${directory##*/}.lock"
  flock 8
  [[ ! -e $directory/$binary ]] || return 0
  rm -rf "$work_directory"
  (umask 022 && mkdir -p "$work_directory/content") ||
    exit_with_error "cannot write to $BINARIES_DIR: $(df -h "${BINARIES_DIR%/*}" | tail -n 1)"
  # shellcheck disable=SC2064 # `work_directory` is out of scope when the trap runs
  trap "rm -rf $(printf %q "$work_directory")" EXIT
  cause=$(fetch_url "$checksum_url" "$work_directory/sums" "$is_mirrored") || exit_with_error "cannot download $checksum_url: $cause"
  expected_sha256=$(grep -E "^[0-9a-f]{64}(\s+\*?(.*/)?${url##*/})?\s*$" "$work_directory/sums" | cut -c1-64) ||
    exit_with_error "$checksum_url contains no checksum for ${url##*/}"
  for _ in 1 2; do
    cause=$(fetch_url "$url" "$work_directory/file" "$is_mirrored") || {
      # curl exits with 23 after a write error.
      (($? != 23)) || cause="the disk that holds $BINARIES_DIR is full"
      exit_with_error "cannot download $url: $cause"
    }
    actual_sha256=$(compute_sha256 "$work_directory/file")
    [[ $actual_sha256 != "$expected_sha256" ]] || break
  done
  [[ $actual_sha256 == "$expected_sha256" ]] ||
    exit_with_error "$url is corrupt: its SHA-256 is $actual_sha256, and should be $expected_sha256. Nothing was installed."
  if [[ -n $binary ]]; then
    chmod 755 "$work_directory/file"
    mv "$work_directory/file" "$work_directory/content/$binary"
  else
    tar -xzf "$work_directory/file" --no-same-owner -C "$work_directory/content"
  fi
  label_binaries "$work_directory/content" "${directory##*/}"
  find "$work_directory/content" -type f -exec sync --data {} +
  rm -rf "$directory"
  mv "$work_directory/content" "$directory"
}

# download_binaries CURL_CONFIG MIRROR_CURL_CONFIG MIRROR_CA (URL CHECKSUM_URL DIRECTORY BINARY IS_MIRRORED)...
download_binaries() {
  local architecture url checksum_url pids=()
  CURL_CONFIG=$1 MIRROR_CURL_CONFIG=$2 MIRROR_CA=$3
  shift 3
  mkdir -p "$RUN_DIR"
  architecture=$(uname -m)
  architecture=${architecture/x86_64/amd64}
  architecture=${architecture/aarch64/arm64}
  # One step makes concurrent calls, which would rename each other's temporary file.
  {
    flock 7
    [[ -z $MIRROR_CA || $(read_state mirror-ca.crt && echo .) == "$MIRROR_CA." ]] || write_state mirror-ca.crt "$MIRROR_CA"
  } 7>"$RUN_DIR/mirror-ca.lock"
  while (($# > 0)); do
    url=${1//\{arch\}/$architecture} checksum_url=${2//\{arch\}/$architecture}
    download_binary "$url" "$checksum_url" "${@:3:3}" &
    pids+=($!)
    shift 5
  done
  wait_for_jobs "${pids[@]}"
}

# Lists the plugins that the default pod network requires and `directory` lacks.
list_missing_cni_plugins() {
  local directory=$1 plugin
  for plugin in bridge host-local loopback portmap; do [[ -x $directory/$plugin ]] || echo "$plugin"; done
}

# Plugins that the library did not install are kept.
install_cni_plugins() {
  local source_directory=$1 target_directory=$2 source_path target_path
  (umask 022 && mkdir -p "$target_directory")
  for source_path in "$source_directory"/*; do
    target_path=$target_directory/${source_path##*/}
    if [[ ! -e $target_path || $(readlink "$target_path") == "$BINARIES_DIR"/* ]]; then ln -sfn "$source_path" "$target_path"; fi
  done
}

start_runtime() {
  local cause
  mkdir -p "$ROOT_DIR/etc/containerd/conf.d"
  systemctl daemon-reload
  systemctl enable --quiet --now containerd ||
    exit_with_error "containerd does not start. Its last log lines:"$'\n'"$(read_unit_log containerd)"
  for _ in {1..50}; do
    cause=$(CRI_TIMEOUT_SECONDS=5 run_crictl imagefsinfo 2>&1) && return
    sleep 0.2
  done
  exit_with_error "containerd does not serve the CRI: ${cause##*$'\n'}. Its last log lines:"$'\n'"$(read_unit_log containerd)"
}

# ensure_runtime_started (MODE PATH CONTENT)...: a running containerd keeps its files until its node has been drained.
ensure_runtime_started() {
  local state
  state=$(systemctl show --property ActiveState --value containerd)
  [[ $state != active ]] || return 0
  install_files "$@"
  start_runtime
}

has_images() { run_crictl inspecti --quiet "$@" >/dev/null 2>&1; }

# `description` is appended to the image's name in an error message.
pull_image() {
  local pull_policy=$1 image=$2 description=$3 cause delay_seconds
  [[ $pull_policy == Always ]] || ! has_images "$image" || return 0
  if [[ $pull_policy == Never ]]; then
    cause=$(run_crictl inspecti --quiet "$image" 2>&1 >/dev/null) && return
    exit_with_error "the image $image is not on the host, and imagePullPolicy is Never: ${cause##*$'\n'}"
  fi
  for delay_seconds in 1 3 0; do
    cause=$(CRICTL_AUTH=${IMAGE_CREDENTIALS[$image]:-} CRICTL_DEADLINE_SECONDS=900 run_crictl pull "$image" 2>&1 >/dev/null) && return
    cause=${cause##*$'\n'}
    # Only skips pointless retries: crictl has no exit status for the gRPC code.
    [[ $cause != *'code = NotFound'* ]] || break
    sleep "$delay_seconds"
  done
  exit_with_error "cannot pull $image$description: ${cause:-timed out after 900 s}"
}

# run_with_credentials (IMAGE CREDENTIALS)... -- COMMAND...
run_with_credentials() {
  while [[ $1 != -- ]]; do
    IMAGE_CREDENTIALS[$1]=$2
    shift 2
  done
  "${@:2}"
}

# pull_images PULL_POLICY IS_SERIAL SANDBOX_IMAGE IMAGE...
pull_images() {
  local pull_policy=$1 is_serial=$2 sandbox_image=$3 image pids=()
  shift 3
  # One crictl start covers the case that all images are present. Without arguments it would list every image.
  [[ -n $sandbox_image$* ]] || return 0
  if [[ $pull_policy != Always ]] && has_images ${sandbox_image:+"$sandbox_image"} "$@"; then return 0; fi
  if [[ -n $sandbox_image ]]; then
    pull_image "${pull_policy/Always/IfNotPresent}" "$sandbox_image" ", the sandbox image that the runtime's own configuration names" &
    pids+=($!)
  fi
  for image in "$@"; do
    if [[ -n $is_serial ]]; then wait_for_jobs "${pids[@]}" && pids=() || return; fi
    pull_image "$pull_policy" "$image" '' &
    pids+=($!)
  done
  wait_for_jobs "${pids[@]}"
}
