# shellcheck shell=bash
# The image registry: its server, and putting images into its storage.

REGISTRY_SERVER=$LAB/tools/docker-registry

# Unpacked rather than installed, since the package would start a registry on the machine's own network.
ensure_registry_server() { build_if_missing "the registry server" "$REGISTRY_SERVER" unpack_registry_server; }

unpack_registry_server() {
  local dir
  dir=$(create_temp_dir)
  (cd "$dir" && run_with_lock apt apt_get download docker-registry)
  dpkg-deb -x "$dir"/docker-registry_*.deb "$dir"
  install_atomically "$dir/usr/bin/docker-registry" "$REGISTRY_SERVER"
}

# Starts a server on port 5000 of the current network namespace.
serve_registry() {
  local config
  config=$(mktemp -p "$LAB")
  cat >"$config" <<YAML
version: 0.1
log: {level: error, accesslog: {disabled: true}}
storage: {filesystem: {rootdirectory: "$LAB/registry"}}
http: {addr: ":5000"}
YAML
  mv "$config" "$LAB/registry.yaml"
  setsid -f "$REGISTRY_SERVER" serve "$LAB/registry.yaml" </dev/null >>"$LAB/registry.log" 2>&1 9>&-
  wait_for_port 5000 || exit_with_error "the registry did not start: see $LAB/registry.log"
}

# get_tag_path REPOSITORY TAG: exists once the registry holds the tag. One registry mirrors all, so names lose their host.
get_tag_path() { echo "$LAB/registry/docker/registry/v2/repositories/${1#*/}/_manifests/tags/$2/current/link"; }

# push_image OCI_DIR REPOSITORY TAG: through a short-lived server, so that building never touches the lab's network.
push_image() {
  ensure_tools skopeo:skopeo ip:iproute2
  ensure_registry_server
  unshare --net --pid --fork --kill-child "$SELF" internal push_in_namespace "$@"
}

push_in_namespace() {
  ip link set lo up
  serve_registry
  skopeo copy -q --dest-tls-verify=false "oci:$1" "docker://127.0.0.1:5000/${2#*/}:$3"
}

# copy_image REPOSITORY TAG: from upstream's registry into the lab's.
copy_image() {
  local oci
  ensure_tools skopeo:skopeo
  oci=$(create_temp_dir)
  run_quietly skopeo copy --retry-times 3 "docker://$1:$2" "oci:$oci"
  push_image "$oci" "$1" "$2"
  rm -rf "$oci"
}

# pack_image TREE CONFIG_JSON OCI_DIR: a one-layer image of TREE.
pack_image() {
  local tree=$1 oci=$3 layer config manifest
  ensure_tools jq:jq
  mkdir -p "$oci/blobs/sha256"
  chmod 755 "$tree"
  tar -C "$tree" --numeric-owner --xattrs --xattrs-include=security.capability -cf "$oci/layer.tar" .
  layer=$(gzip -1 <"$oci/layer.tar" | add_blob "$oci" layer.v1.tar+gzip)
  config=$(jq --arg layer "sha256:$(get_sha256 "$oci/layer.tar")" '{
    architecture: "amd64", os: "linux", rootfs: {type: "layers", diff_ids: [$layer]},
    config: ({Env: ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"]} + .)
  }' <<<"$2" | add_blob "$oci" config.v1+json)
  manifest=$(printf '{"schemaVersion":2,"config":%s,"layers":[%s]}' "$config" "$layer" | add_blob "$oci" manifest.v1+json)
  printf '{"schemaVersion":2,"manifests":[%s]}' "$manifest" >"$oci/index.json"
  echo '{"imageLayoutVersion":"1.0.0"}' >"$oci/oci-layout"
}

# add_blob OCI_DIR TYPE: store standard input and print its descriptor.
add_blob() {
  local sum
  cat >"$1/blob"
  sum=$(get_sha256 "$1/blob")
  printf '{"mediaType":"application/vnd.oci.image.%s","digest":"sha256:%s","size":%s}' "$2" "$sum" "$(stat -c%s "$1/blob")"
  mv "$1/blob" "$1/blobs/sha256/$sum"
}
