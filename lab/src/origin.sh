# shellcheck shell=bash
# Whether parts come from upstream's sites or are built from package registries.

# Succeeds when parts come from upstream. The first answer is kept, so that a cache never mixes the two.
is_source_upstream() {
  local origin
  if [[ ! -s $LAB/source ]]; then
    origin=${LAB_SOURCE:-$(detect_source)}
    [[ $origin == upstream || $origin == registries ]] || exit_with_error "LAB_SOURCE must be 'upstream' or 'registries'"
    echo "$origin" >"$LAB/source"
    log_message "taking parts from $origin (to choose, set LAB_SOURCE to upstream or registries)"
  fi
  origin=$(<"$LAB/source")
  [[ ${LAB_SOURCE:-$origin} == "$origin" ]] ||
    exit_with_error "$LAB was filled from $origin; for LAB_SOURCE=$LAB_SOURCE, delete it or set LAB to another directory"
  [[ $origin == upstream ]]
}

# Contacts none of upstream's sites. A machine that reaches the Go registry through a mirror, by setting
# or by DNS, is taken to reach nothing but registries.
detect_source() {
  local proxy address
  local not_public='^(10|127|172\.(1[6-9]|2[0-9]|3[01])|192\.168|100\.(6[4-9]|[7-9][0-9]|1[01][0-9]|12[0-7])|192\.0\.2|198\.(18|19|51\.100)|203\.0\.113)\.'
  proxy=$(go env GOPROXY 2>/dev/null) || proxy=${GOPROXY:-https://proxy.golang.org}
  if [[ $proxy == https://proxy.golang.org* ]] &&
    read -r address _ < <(getent ahostsv4 proxy.golang.org) && [[ ! $address =~ $not_public ]]; then
    echo upstream
  else
    echo registries
  fi
}

# download_file URL FILE
download_file() {
  ensure_tools curl:curl
  curl -fsSL --retry 3 --connect-timeout 20 -o "$2" "$1" ||
    exit_with_error "cannot download $1. If only package registries answer on this machine, delete $LAB and set LAB_SOURCE=registries."
}

# download_verified URL CHECKSUMS_URL FILE
download_verified() {
  download_file "$1" "$3"
  download_file "$2" "$3.sums"
  grep -q "$(get_sha256 "$3")" "$3.sums" || exit_with_error "$1 does not match $2"
  rm "$3.sums"
}
