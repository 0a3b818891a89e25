# shellcheck shell=bash
# A host that format 1 set up may have no crictl, and can be removed or destroyed before it gets one. Its installed
# cri.sh has a CRI client of its own, which replaces the crictl calls of cri.sh here. Format 1 has no paths.sh.

# call_format_1_cri FUNCTION ARG...: runs in its own process, because that script defines conflicting names.
call_format_1_cri() { CRI_SOCKET=$CRI_SOCKET bash -c 'source "$1" && shift && "$@"' bash "$SCRIPTS_DIR/cri.sh" "$@"; }

if [[ -f $SCRIPTS_DIR/cri.sh && ! -f $SCRIPTS_DIR/paths.sh ]] && ! find_binary crictl >/dev/null; then
  list_containers() { call_format_1_cri containers "$@"; }
  list_running_containers() { call_format_1_cri running_in "${1:-}"; }
  list_sandboxes() { call_format_1_cri sandboxes "$@"; }
  stop_containers() {
    local grace_seconds=$1 container_id should_kill=''
    ((grace_seconds > 0)) || should_kill=now
    for container_id in "${@:2}"; do call_format_1_cri stop_container "$container_id" "$should_kill" || return; done
  }
  remove_sandboxes() {
    local sandbox_id pids=()
    for sandbox_id in "$@"; do
      call_format_1_cri remove_sandbox "$sandbox_id" &
      pids+=($!)
    done
    wait_for_jobs "${pids[@]}"
  }
  find_pod_pid() {
    local pod=$1 container_ids
    container_ids=$(list_containers "$pod" running) || return 2
    [[ -n $container_ids ]] || return 1
    call_format_1_cri pod_pid "$pod" | grep -x '[1-9][0-9]*' || return 2
  }
fi
