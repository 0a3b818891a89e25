# shellcheck shell=bash
# A cgroup subtree for each host, on machines with cgroup v1 or v2.

is_cgroup_v2() { [[ -e /sys/fs/cgroup/cgroup.controllers ]]; }

# With cgroup v2, systemd owns the machine's tree, and must be asked for a part of it.
needs_delegation() { is_cgroup_v2 && [[ -d /run/systemd/system ]]; }

# This process's v1 hierarchies, as "MOUNT_NAME OWN_PATH" lines.
list_v1_hierarchies() { sed -E 's/^0::/unified /; s/^[0-9]+:(name=)?([^:]+):/\2 /' /proc/self/cgroup; }

# create_cgroups NAME: create a host's cgroups and print their directories.
create_cgroups() {
  if needs_delegation; then
    create_delegated_cgroup
  elif is_cgroup_v2; then
    mkdir -p "/sys/fs/cgroup/$NAMESPACE-$1"
    echo "/sys/fs/cgroup/$NAMESPACE-$1"
  else
    create_v1_cgroups "$1"
  fi
}

create_v1_cgroups() {
  local hierarchy path dir file
  while read -r hierarchy path; do
    [[ -d /sys/fs/cgroup/$hierarchy ]] || continue
    dir=/sys/fs/cgroup/$hierarchy${path%/}/$NAMESPACE-$1
    mkdir -p "$dir"
    echo "$dir"
    [[ $hierarchy == cpuset ]] || continue
    for file in cpus mems; do cat "$dir/../cpuset.$file" >"$dir/cpuset.$file"; done
  done <<<"$(list_v1_hierarchies)"
}

# A v2 cgroup hands controllers to its children only while it holds no process, so this process moves into a child cgroup.
create_delegated_cgroup() {
  local scope
  scope=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)
  mkdir "$scope/supervisor" "$scope/host"
  echo $$ >"$scope/supervisor/cgroup.procs"
  sed -E 's/[^ ]+/+&/g' "$scope/cgroup.controllers" >"$scope/cgroup.subtree_control"
  echo "$scope/host"
}

# mount_cgroups DIR: from inside the host's cgroup namespace.
mount_cgroups() {
  local hierarchy controller
  if is_cgroup_v2; then
    mount -t cgroup2 cgroup2 "$1"
    return
  fi
  mount -t tmpfs tmpfs "$1"
  while read -r hierarchy _; do
    [[ -d /sys/fs/cgroup/$hierarchy ]] || continue
    mkdir "$1/$hierarchy"
    case $hierarchy in
      unified) mount -t cgroup2 cgroup2 "$1/$hierarchy" ;;
      systemd) mount -t cgroup -o none,name=systemd cgroup "$1/$hierarchy" ;;
      *) mount -t cgroup -o "$hierarchy" cgroup "$1/$hierarchy" ;;
    esac
    [[ $hierarchy == *,* ]] || continue
    for controller in ${hierarchy//,/ }; do ln -s "$hierarchy" "$1/$controller"; done
  done <<<"$(list_v1_hierarchies)"
}

# thaw_cgroup DIR: with cgroup v1, a process that runc has frozen does not exit until it is thawed.
thaw_cgroup() { [[ ! -e $1/freezer.state ]] || find "$1" -name freezer.state -exec sh -c 'echo THAWED >"$0"' {} \; 2>/dev/null || true; }

# remove_cgroup DIR: waits until its processes have exited.
remove_cgroup() {
  for _ in {1..300}; do
    [[ -d $1 ]] || return 0
    find "$1" -depth -type d -exec rmdir {} + 2>/dev/null || sleep 0.1
  done
  exit_with_error "processes in $1 still run after their host was powered off"
}
