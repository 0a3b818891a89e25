# shellcheck shell=bash
# For a self-hosted control plane: runs each component's static pod while its self-hosted pod is not running.
# shellcheck source=api.sh
source "${BASH_SOURCE[0]%/*}/api.sh"

# How long a self-hosted container must run before its static pod stops.
MIN_UPTIME_SECONDS=10
UPLOAD_RETRY_SECONDS=3
KUBECTL_TIMEOUT_SECONDS=10

# The sandbox in which each component's self-hosted container last ran.
declare -A LAST_SANDBOX_IDS=()
# The hash of the certificates that this process has uploaded. It starts empty, because the Secret may have been recreated.
UPLOADED_HASH=''

# Sets CONTAINER_IDS to the running self-hosted containers of component. Fails if the container runtime does not answer.
find_self_hosted_containers() {
  local component=$1 sandbox_ids sandbox_id
  CONTAINER_IDS=''
  # While nothing changes, this saves one crictl start for each component every second.
  sandbox_id=${LAST_SANDBOX_IDS[$component]:-}
  [[ -z $sandbox_id ]] || CONTAINER_IDS=$(list_running_containers "$sandbox_id") || return
  [[ -z $CONTAINER_IDS ]] || return 0
  LAST_SANDBOX_IDS[$component]=''
  sandbox_ids=$(list_self_hosted_sandboxes "$component") || return
  for sandbox_id in $sandbox_ids; do
    CONTAINER_IDS=$(list_running_containers "$sandbox_id") || return
    if [[ -n $CONTAINER_IDS ]]; then
      LAST_SANDBOX_IDS[$component]=$sandbox_id
      return 0
    fi
  done
}

start_static_pod() {
  local component=$1 manifest=$MANIFESTS_DIR/$1.yaml standby_manifest=$STANDBY_DIR/$1.yaml
  [[ ! -f $STOPPED_MANIFESTS_DIR/$component.yaml ]] || return 0
  [[ ! -f $manifest || $(<"$standby_manifest") != "$(<"$manifest")" ]] || return 0
  cp "$standby_manifest" "$STANDBY_DIR/.$component.new"
  mv "$STANDBY_DIR/.$component.new" "$manifest"
  echo "started the static $component"
}

# If this host's certificates have changed, copies them into their Secret and restarts the pods that mount the Secret.
upload_certificates() {
  local path key paths hash patch previous_version version secret_name=self-hosted-$NODE_NAME file_options=()
  [[ -f $STANDBY_DIR/uploads ]] || return 0
  mapfile -t paths <"$STANDBY_DIR/uploads"
  hash=$(cat "${paths[@]}" | sha256sum) || return
  [[ $hash != "$UPLOADED_HASH" ]] || return 0
  is_api_server_ready || return
  for path in "${paths[@]}"; do
    key=${path#"$KUBERNETES_DIR"/}
    file_options+=("--from-file=${key//\//_}=$path")
  done
  patch=$(run_kubectl create secret generic "$secret_name" --namespace kube-system "${file_options[@]}" --dry-run=client --output json) || return
  local secret_options=(secret "$secret_name" --namespace kube-system --output 'jsonpath={.metadata.resourceVersion}')
  previous_version=$(run_kubectl get "${secret_options[@]}") || return
  version=$(run_kubectl patch "${secret_options[@]}" --type merge --patch-file /dev/stdin <<<"$patch") || return
  # The state file has the hash with which the pods last started, so a restart of this service restarts no pod.
  [[ $version == "$previous_version" ]] || write_state uploaded '' || return
  if [[ $hash != "$(read_state uploaded)" ]]; then
    # A single request deletes all pods, because one of them is the API server that receives it.
    run_kubectl delete --raw \
      "/api/v1/namespaces/kube-system/pods?labelSelector=pulumi-kubeadm/stands-for&fieldSelector=spec.nodeName=$NODE_NAME" >/dev/null || return
    write_state uploaded "$hash" || return
  fi
  UPLOADED_HASH=$hash
}

supervise_control_plane() {
  local component has_stopped_pod next_upload_time=0
  local -A last_container_ids=() start_times=()
  while sleep 1; do
    has_stopped_pod=''
    for component in kube-apiserver kube-controller-manager kube-scheduler; do
      if ! find_self_hosted_containers "$component"; then
        echo "could not find out whether the self-hosted $component is running"
        continue
      fi
      if [[ $CONTAINER_IDS != "${last_container_ids[$component]:-}" ]]; then
        last_container_ids[$component]=$CONTAINER_IDS start_times[$component]=$SECONDS
      fi
      if [[ -z $CONTAINER_IDS ]]; then
        start_static_pod "$component"
      elif [[ -z $has_stopped_pod && -f $MANIFESTS_DIR/$component.yaml ]] && ((SECONDS - start_times[$component] >= MIN_UPTIME_SECONDS)) &&
        is_url_healthy "$(get_health_url "$component")"; then
        rm "$MANIFESTS_DIR/$component.yaml"
        has_stopped_pod=yes
        echo "stopped the static $component"
      fi
    done
    if ((SECONDS >= next_upload_time)) && ! upload_certificates; then
      echo "could not upload the certificates. Retrying in $UPLOAD_RETRY_SECONDS s"
      next_upload_time=$((SECONDS + UPLOAD_RETRY_SECONDS))
    fi
  done
}

[[ ${BASH_SOURCE[0]:-} != "$0" ]] || supervise_control_plane
