# shellcheck shell=bash
# TLS from a private CA, and a password, in front of the download mirror (8443) and the registry (5443).

LOCKED_MIRROR_DIR=$LAB/locked
LOCKED_USER=mirror

ensure_locked_mirror() { build_if_missing "the locked mirror" "$LOCKED_MIRROR_DIR" build_locked_mirror; }

# issue_server_certificate DIRECTORY NAME: write a new CA as ca.crt, and server.crt and server.crt.key for the gateway.
issue_server_certificate() {
  local directory=$1 name=$2 new_certificate=(openssl req -x509 -newkey rsa:2048 -nodes -days 3650)
  ensure_tools openssl:openssl
  run_quietly "${new_certificate[@]}" -subj "/CN=$name CA" -addext keyUsage=critical,keyCertSign \
    -keyout "$directory/ca.key" -out "$directory/ca.crt"
  run_quietly "${new_certificate[@]}" -subj "/CN=$name" -CA "$directory/ca.crt" -CAkey "$directory/ca.key" \
    -addext basicConstraints=critical,CA:FALSE -addext "subjectAltName=IP:$GATEWAY,IP:$GATEWAY6" \
    -keyout "$directory/server.crt.key" -out "$directory/server.crt"
}

build_locked_mirror() {
  local dir password
  ensure_haproxy
  dir=$(create_temp_dir)
  cp -a "$LAB/haproxy/." "$dir"
  issue_server_certificate "$dir" "lab mirror"
  password=$(openssl rand -hex 16)
  echo "$password" >"$dir/password"
  cat >"$dir/haproxy.cfg" <<CONFIG
global
  maxconn 256
userlist users
  user $LOCKED_USER insecure-password $password
defaults
  mode http
  timeout connect 5s
  timeout client 5m
  timeout server 5m
listen downloads
  bind :::8443 v4v6 ssl crt /server.crt
  http-request auth realm lab unless { http_auth(users) }
  server mirror 127.0.0.1:8080
listen registry
  bind :::5443 v4v6 ssl crt /server.crt
  http-request auth realm lab unless { http_auth(users) }
  server registry 127.0.0.1:5000
CONFIG
  install_atomically "$dir" "$LOCKED_MIRROR_DIR"
}

# Starts it in the current network namespace.
serve_locked_mirror() {
  setsid -f chroot "$LOCKED_MIRROR_DIR" /usr/local/sbin/haproxy -db -f /haproxy.cfg </dev/null >"$LAB/locked.log" 2>&1 9>&-
  wait_for_port 8443 || exit_with_error "the locked mirror did not start: see $LAB/locked.log"
}
