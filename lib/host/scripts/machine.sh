# shellcheck shell=bash
# Operations on the machine that do not involve Kubernetes.
# shellcheck source=common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"

# read_files PATH...
read_files() {
  local path
  for path in "$@"; do print_file_fact "file:$path" "$path"; done
}

# Prints the host's resources, named as in a Node's capacity.
read_capacity() {
  local directory page_size unit cpu_count memory_kib disk_size_expression
  cpu_count=$(nproc)
  memory_kib=$(sed -n 's/^MemTotal: *\([0-9]*\).*/\1/p' /proc/meminfo)
  disk_size_expression=$(stat --file-system --format '%b * %S' "$ROOT_DIR/var/lib")
  print_fact cpu "$cpu_count"
  print_fact memory "${memory_kib}Ki"
  print_fact ephemeral-storage "$((disk_size_expression))"
  print_fact pods 110
  for directory in /sys/kernel/mm/hugepages/hugepages-*kB; do
    page_size=${directory//[^0-9]/}
    for unit in Ki Mi Gi; do
      ((page_size % 1024 == 0)) || break
      page_size=$((page_size / 1024))
    done
    print_fact "hugepages-$page_size$unit" "$(($(<"$directory/nr_hugepages") * page_size))$unit"
  done
}

read_boot_id() { cat /proc/sys/kernel/random/boot_id; }

# find_open_endpoint (HOST PORT)...: prints the first host that accepts a TCP connection within 5 s, or nothing.
find_open_endpoint() {
  while (($# > 0)); do
    # shellcheck disable=SC2016 # the inner shell expands its arguments
    if timeout 5 bash -c ': <>"/dev/tcp/$1/$2"' bash "$1" "$2" 2>/dev/null; then
      echo "$1"
      return
    fi
    shift 2
  done
}

schedule_reboot() { systemd-run --quiet --on-active=1 --timer-property=AccuracySec=100ms systemctl reboot; }

print_file() {
  local path=$1
  cat "$path"
}
