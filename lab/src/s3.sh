# shellcheck shell=bash
# An S3 store on the lab's network: SeaweedFS, with an access key and with TLS from a private CA.

S3_SERVER_DIR=$LAB/programs/seaweedfs-$SEAWEEDFS_VERSION
S3_DATA_DIR=$LAB/s3$INSTANCE_SUFFIX
S3_PORT=9443
S3_BUCKET=backups
S3_REGION=us-east-1

ensure_s3_server() { build_if_missing "SeaweedFS $SEAWEEDFS_VERSION" "$S3_SERVER_DIR" install_s3_server; }

install_s3_server() {
  local directory
  directory=$(create_temp_dir)/seaweedfs
  install_conda_packages "$directory" "seaweedfs=$SEAWEEDFS_VERSION"
  install_atomically "$directory" "$S3_SERVER_DIR"
}

# control_s3_store start|stop
control_s3_store() {
  case $1 in
    start)
      ensure_tools jq:jq curl:curl
      ensure_s3_server
      ensure_network
      [[ -d $S3_DATA_DIR ]] || create_s3_data_directory
      run_in_lab "$SELF" internal serve_s3_store
      cat "$S3_DATA_DIR/settings.json"
      ;;
    stop) stop_s3_store ;;
    *) exit_with_error "s3 takes start or stop, not '$1'" ;;
  esac
}

create_s3_data_directory() {
  local directory
  directory=$(create_temp_dir)
  mkdir "$directory/data"
  issue_server_certificate "$directory" "lab S3"
  jq -n --arg endpoint "https://$GATEWAY:$S3_PORT" --arg region "$S3_REGION" --arg bucket "$S3_BUCKET" --rawfile ca "$directory/ca.crt" \
    --arg accessKeyId "$(openssl rand -hex 10)" --rawfile secret <(openssl rand -base64 30) \
    '{$endpoint, $region, $bucket, $accessKeyId, secretAccessKey: ($secret | rtrimstr("\n")), $ca}' >"$directory/settings.json"
  jq '{identities: [{name: "lab", credentials: [{accessKey: .accessKeyId, secretKey: .secretAccessKey}],
    actions: ["Admin", "Read", "Write", "List", "Tagging"]}]}' "$directory/settings.json" >"$directory/identities.json"
  install_atomically "$directory" "$S3_DATA_DIR"
}

# Runs inside the lab's network namespace. Only the S3 gateway listens on the bridge.
serve_s3_store() {
  local deadline=$((SECONDS + 120))
  cd "$S3_DATA_DIR" || exit
  if ! is_s3_store_running; then
    # SeaweedFS creates sockets with fixed names in /tmp, so each instance has its own /tmp. The cache may be under it.
    setsid unshare --mount sh -ec 'mount -t tmpfs tmpfs /tmp; exec "$@"' sh "../${S3_SERVER_DIR#"$LAB/"}/bin/weed" server \
      -dir=data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none \
      -master.volumeSizeLimitMB=1024 -volume.max=64 -volume.port=9080 -s3 -s3.ip.bind="$GATEWAY" -s3.port="$S3_PORT" \
      -s3.config=identities.json -s3.cert.file=server.crt -s3.key.file=server.crt.key \
      -s3.port.iceberg=0 </dev/null >server.log 2>&1 9>&- &
    echo $! >pid
  fi
  # The store accepts objects only after its volume server has registered.
  until { send_s3_request "" --head || send_s3_request "" --request PUT; } && send_s3_request /.probe --request PUT --data probe; do
    ((SECONDS < deadline)) || exit_with_error "the S3 store did not start: $(tail -n 20 server.log)"
    sleep 0.5
  done
  send_s3_request /.probe --request DELETE
}

# send_s3_request PATH CURL_OPTION...: PATH is relative to the bucket.
send_s3_request() {
  jq -r '"user = \"\(.accessKeyId):\(.secretAccessKey)\""' "$S3_DATA_DIR/settings.json" |
    curl --config - --fail --silent --noproxy '*' --max-time 20 --output /dev/null --cacert "$S3_DATA_DIR/ca.crt" \
      --aws-sigv4 "aws:amz:$S3_REGION:s3" --header "x-amz-content-sha256: UNSIGNED-PAYLOAD" "${@:2}" "https://$GATEWAY:$S3_PORT/$S3_BUCKET$1"
}

is_s3_store_running() { [[ -s $S3_DATA_DIR/pid && /proc/$(<"$S3_DATA_DIR/pid")/cwd -ef $S3_DATA_DIR ]]; }

stop_s3_store() {
  is_s3_store_running || return 0
  kill_and_wait "$(<"$S3_DATA_DIR/pid")"
}
