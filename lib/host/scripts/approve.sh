# shellcheck shell=bash
# Approves a kubelet's request for a serving certificate if every name in the request is provably that node's own.
# A node can write any address into its Node object, so that object alone proves nothing.
# shellcheck source=api.sh
source "${BASH_SOURCE[0]%/*}/api.sh"
# shellcheck source=addresses.sh
source "${BASH_SOURCE[0]%/*}/addresses.sh"

SIGNER_NAME=kubernetes.io/kubelet-serving
KUBELET_PORT=${KUBELET_PORT:-10250}
PASS_SECONDS=60
PROBE_TIMEOUT_SECONDS=2
RETRY_DELAYS_SECONDS=(1 2 4 8 15 15)
MAX_BATCH_COUNT=8
# Unspecified, loopback, link-local, multicast and broadcast addresses, and IPv4 addresses written as IPv6.
RESERVED_SUBNETS=(0.0.0.0/8 127.0.0.0/8 169.254.0.0/16 224.0.0.0/4 255.255.255.255/32 ::/96 ::ffff:0:0/96 fe80::/10 ff00::/8)

# The exit statuses of a review that does not approve. REASON has the cause.
DENIED=1 UNDECIDED=2
REASON=''

# Both templates URL-encode every value that a node controls, so that a value cannot add a field or a line.
# One line for each new pending request. The last field is the approval: its uid and resourceVersion make the API server
# reject the update unless the stored request is the one that was reviewed.
REQUEST_TEMPLATE='{{if eq .type "ADDED"}}{{with .object}}{{if not .status.conditions -}}
{{urlquery .metadata.name}} {{urlquery .spec.signerName}} {{urlquery .spec.username}} ,
{{- range .spec.groups}}{{urlquery .}},{{end}} ,{{range .spec.usages}}{{urlquery .}},{{end}} {{.spec.request}} {"apiVersion":
{{- printf "%q" .apiVersion}},"kind":{{printf "%q" .kind}},"metadata":{"name":{{printf "%q" .metadata.name}},"uid":
{{- printf "%q" .metadata.uid}},"resourceVersion":{{printf "%q" .metadata.resourceVersion -}}
},"status":{"conditions":[{"type":"Approved","status":"True","reason":"OwnAddresses"}]}}
{{end}}{{end}}{{end}}'

# Lines of "KIND OWNER NAME+NAME...".
INVENTORY_TEMPLATE='{{range .items}}
{{- if eq .kind "Node"}}node {{.metadata.name}} {{range .status.addresses}}{{urlquery .address}}+{{end}}
{{else if eq .kind "Namespace"}}namespace {{.metadata.name}}
{{else if .metadata.labels}}{{if index .metadata.labels "pulumi-kubeadm/node-names" -}}
declared {{urlquery .data.node}} {{urlquery .data.names}}
{{end}}{{end}}{{end}}'

# The keys of DECLARED_NAMES, REPORTED_NAMES and PROBE_RESULTS are "NODE NAME". NAME_OWNERS maps a name to a list of nodes.
declare -A NODES=() NAMESPACES=() DECLARED_NAMES=() REPORTED_NAMES=() NAME_OWNERS=() API_NAMES=() PROBE_RESULTS=()

deny_request() {
  REASON=$1
  return "$DENIED"
}

defer_request() {
  REASON=$1
  return "$UNDECIDED"
}

# Reads the Nodes, the namespaces and the declared nodes' ConfigMaps with one kubectl start.
load_inventory() {
  local inventory kind owner encoded_names name names
  inventory=$(run_kubectl get nodes,namespaces,configmaps --namespace kube-system --output "go-template=$INVENTORY_TEMPLATE") || return
  NODES=() NAMESPACES=() DECLARED_NAMES=() REPORTED_NAMES=() NAME_OWNERS=() API_NAMES=() PROBE_RESULTS=()
  while read -r kind owner encoded_names; do
    case $kind in
      namespace) NAMESPACES[$owner]=1 && continue ;;
      node) NODES[$owner]=1 NAME_OWNERS[$owner]+=" $owner" ;;
    esac
    IFS=+ read -ra names <<<"${encoded_names//%3A/:}"
    for name in "${names[@]}"; do
      normalize_host "$name" || continue
      NAME_OWNERS[$REPLY]+=" $owner"
      if [[ $kind == node ]]; then REPORTED_NAMES["$owner $REPLY"]=1; else DECLARED_NAMES["$owner $REPLY"]=1; fi
    done
  done <<<"$inventory"
}

# Reads the names in the API server's certificate, once for each inventory.
load_api_names() {
  local extension entry entries
  ((${#API_NAMES[@]} == 0)) || return 0
  extension=$(openssl x509 -in "$PKI_DIR/apiserver.crt" -noout -ext subjectAltName) || return
  IFS=, read -ra entries <<<"${extension#*$'\n'}"
  for entry in "${entries[@]}"; do
    if normalize_host "${entry#*:}"; then API_NAMES[$REPLY]=1; fi
  done
  ((${#API_NAMES[@]} > 0))
}

# Checks the subject and the extensions of encoded_request (PEM in base64), and sets REQUESTED_NAMES.
parse_request() {
  local node=$1 encoded_request=$2 pem description structure entry entries newline=$'\n'
  local pem_pattern="^-----BEGIN CERTIFICATE REQUEST-----[A-Za-z0-9+/=$newline]+-----END CERTIFICATE REQUEST-----$"
  local extension_pattern="^ *Requested Extensions:$newline *X509v3 Subject Alternative Name: *(critical)?$newline *([^$newline]+)$"
  REQUESTED_NAMES=()
  pem=$(base64 -d <<<"$encoded_request") && [[ $pem =~ $pem_pattern ]] ||
    deny_request "the request is not a single PEM block" || return
  description=$(openssl req -noout -subject -text -nameopt RFC2253 \
    -reqopt no_header,no_version,no_subject,no_pubkey,no_attributes,no_sigdump <<<"$pem") &&
    structure=$(openssl asn1parse <<<"$pem") || defer_request "openssl could not parse the request" || return
  case ${description##*$'\n'} in
    "subject=CN=system:node:$node,O=system:nodes" | "subject=O=system:nodes,CN=system:node:$node") ;;
    *) deny_request "the subject is not O=system:nodes, CN=system:node:$node" || return ;;
  esac
  [[ $description == *'Subject Alternative Name'* ]] || deny_request "the request has no subject alternative name" || return
  # OpenSSL prints names unescaped, and prints only the first list of extensions. A line break or a separator (", DNS:" or
  # ", IP " in the hex dump) inside a name, or a second list, would make its output differ from what the signer reads.
  [[ $structure != *'Subject Alternative Name'*'Subject Alternative Name'* && ! $structure =~ 2C20(444E533A|495020) &&
    ${description%$'\n'*} =~ $extension_pattern ]] ||
    deny_request "the extensions are not a single well-formed list of subject alternative names" || return
  IFS=, read -ra entries <<<"${BASH_REMATCH[2]}"
  for entry in "${entries[@]}"; do
    entry=${entry# }
    case $entry in
      DNS:*) REPLY=${entry#DNS:} && REPLY=${REPLY,,} && is_dns_name "$REPLY" ;;
      'IP Address:'*) normalize_ip_address "${entry#*:}" ;;
      *) deny_request "only DNS names and IP addresses are allowed, found ${entry@Q}" || return ;;
    esac || deny_request "${entry@Q} is not a valid DNS name or IP address" || return
    REQUESTED_NAMES+=("$REPLY")
  done
}

# Prints the output of a TLS handshake with the kubelet port of address.
connect_to_kubelet() {
  local address=$1
  [[ $address != *:* ]] || address="[$address]"
  timeout "$PROBE_TIMEOUT_SECONDS" openssl s_client -connect "$address:$KUBELET_PORT" </dev/null 2>&1
}

# Prints what listens on the kubelet port of address: no-certificate, own-certificate, other-certificate or no-answer.
probe_kubelet() {
  local node=$1 address=$2 handshake subject
  # The exit status does not tell an alert from a closed port, so the output decides.
  handshake=$(connect_to_kubelet "$address") || true
  if [[ $handshake == *'-----BEGIN CERTIFICATE-----'* ]]; then
    subject=$(openssl x509 -noout -subject -nameopt RFC2253 <<<"$handshake") || return
    if [[ $subject == "subject=CN=system:node:$node,O=system:nodes" ]]; then echo own-certificate; else echo other-certificate; fi
  elif [[ $handshake == *'SSL alert number 80'* ]]; then
    # A kubelet without a serving certificate ends the handshake with the internal_error alert.
    echo no-certificate
  else
    echo no-answer
  fi
}

# Prints the addresses of name, one for each line.
resolve_name() {
  local name=$1
  timeout "$PROBE_TIMEOUT_SECONDS" getent ahosts "$name" | cut -d' ' -f1 | sort -u
}

# Checks that node reports name, and that neither another node nor the API has that name.
verify_exclusive_name() {
  local node=$1 name=$2 owner
  [[ -n ${REPORTED_NAMES["$node $name"]:-} ]] || deny_request "$name is not among the addresses of Node $node" || return
  for owner in ${NAME_OWNERS[$name]}; do
    [[ $owner == "$node" ]] || deny_request "$name also belongs to node $owner" || return
  done
  # A control plane shares its names with its own API server, and holds that server's key anyway.
  [[ $node != "$NODE_NAME" ]] || return 0
  load_api_names || defer_request "could not read the names in $PKI_DIR/apiserver.crt" || return
  [[ -z ${API_NAMES[$name]:-} ]] || deny_request "$name is a name of the Kubernetes API"
}

verify_ip_address() {
  local node=$1 address=$2 key="$1 $2" cluster_subnets
  IFS=', ' read -ra cluster_subnets <<<"$SERVICE_SUBNET,$POD_SUBNET"
  ! is_in_subnets "$address" "${RESERVED_SUBNETS[@]}" || deny_request "$address is a loopback, link-local or reserved address" || return
  ! is_in_subnets "$address" "${cluster_subnets[@]}" || deny_request "$address is in the service subnet or the pod subnet" || return
  verify_exclusive_name "$node" "$address" || return
  [[ -n ${PROBE_RESULTS[$key]:-} ]] || PROBE_RESULTS[$key]=$(probe_kubelet "$node" "$address") ||
    defer_request "could not read the certificate on port $KUBELET_PORT of $address" || return
  case ${PROBE_RESULTS[$key]} in
    no-certificate | own-certificate) ;;
    other-certificate) deny_request "port $KUBELET_PORT of $address presents a certificate that is not $node's" ;;
    *) defer_request "no kubelet answers on port $KUBELET_PORT of $address" ;;
  esac
}

verify_dns_name() {
  local node=$1 name=$2 addresses address status
  [[ .$name != *.localhost && $name != localhost.* ]] || deny_request "$name is a loopback name" || return
  [[ $name. != *.svc.* && .$name != *."${DNS_DOMAIN,,}" && ($name != *.* || -z ${NAMESPACES[${name#*.}]:-}) ]] ||
    deny_request "$name has the form of a Service name or is in the cluster domain" || return
  verify_exclusive_name "$node" "$name" || return
  [[ $name != "$node" ]] || return 0
  addresses=$(resolve_name "$name") && [[ -n $addresses ]] || defer_request "could not resolve $name" || return
  for address in $addresses; do
    normalize_ip_address "$address" || deny_request "$name resolves to the unsupported address $address" || return
    verify_name "$node" "$REPLY" && continue
    status=$? REASON="$name resolves to an unproven address: $REASON"
    return "$status"
  done
}

# Succeeds if name, in canonical form, is proven to belong to node.
verify_name() {
  local node=$1 name=$2
  [[ -z ${DECLARED_NAMES["$node $name"]:-} ]] || return 0
  [[ -n ${SERVICE_SUBNET:-} && -n ${POD_SUBNET:-} && -n ${DNS_DOMAIN:-} ]] ||
    defer_request "services.env lacks the cluster's subnets or DNS domain. Run pulumi up to write them" || return
  if is_dns_name "$name"; then verify_dns_name "$node" "$name"; else verify_ip_address "$node" "$name"; fi
}

# Reviews a line of REQUEST_TEMPLATE. Returns 0, DENIED or UNDECIDED.
review_csr() {
  local csr_line=$1 csr_name signer username groups usages encoded_request node name
  read -r csr_name signer username groups usages encoded_request _ <<<"$csr_line"
  [[ $csr_name =~ ^[A-Za-z0-9][A-Za-z0-9._-]*$ ]] || deny_request "the request's name has unsupported characters" || return
  [[ ${signer//%2F//} == "$SIGNER_NAME" ]] || deny_request "the signer is not $SIGNER_NAME" || return
  [[ $groups == *,system%3Anodes,* && $username =~ ^system%3Anode%3A([a-z0-9.-]+)$ ]] ||
    deny_request "the requester ${username//%3A/:} is not a node" || return
  node=${BASH_REMATCH[1]}
  [[ $usages =~ ^(,(digital\+signature|key\+encipherment|server\+auth))+,$ && $usages == *,server+auth,* && $usages == *,digital+signature,* ]] ||
    deny_request "the usages are not digital signature, server auth and optionally key encipherment" || return
  parse_request "$node" "$encoded_request" || return
  [[ -n ${NODES[$node]:-} ]] || defer_request "Node $node does not exist" || return
  for name in "${REQUESTED_NAMES[@]}"; do verify_name "$node" "$name" || return; done
}

# Reviews csr_line, approves the request if the review passes, and logs the result. Fails if a retry should follow soon.
process_csr() {
  local csr_line=$1 csr_name approval output status=0
  read -r csr_name _ _ _ _ _ approval <<<"$csr_line"
  review_csr "$csr_line" || status=$?
  if ((status == DENIED)); then
    echo "not approving $csr_name: $REASON"
  elif ((status != 0)); then
    echo "cannot decide on $csr_name yet: $REASON"
    return 1
  elif output=$(run_kubectl replace --raw "/apis/certificates.k8s.io/v1/certificatesigningrequests/$csr_name/approval" \
    --filename - <<<"$approval" 2>&1); then
    echo "approved $csr_name for ${REQUESTED_NAMES[*]}"
  else
    # Usually another control plane approved it first. If the request is still pending, the next pass lists it.
    echo "did not update $csr_name: $output"
  fi
}

# Processes the given lines against one inventory, and retries the undecided requests after each of RETRY_DELAYS_SECONDS.
process_batch() {
  local csr_lines=("$@") undecided_lines csr_line delay_seconds
  for delay_seconds in 0 "${RETRY_DELAYS_SECONDS[@]}"; do
    [[ $delay_seconds == 0 ]] || sleep "$delay_seconds"
    if ! load_inventory; then
      echo "cannot decide on ${csr_lines[*]%% *} yet: could not list the Nodes and their ConfigMaps"
      continue
    fi
    undecided_lines=()
    for csr_line in "${csr_lines[@]}"; do process_csr "$csr_line" || undecided_lines+=("$csr_line"); done
    ((${#undecided_lines[@]} > 0)) || return 0
    csr_lines=("${undecided_lines[@]}")
  done
}

# Prints a line for each pending request, and then for each new one, for PASS_SECONDS.
watch_csrs() {
  local status=0
  KUBECTL_TIMEOUT_SECONDS=$PASS_SECONDS run_kubectl get certificatesigningrequests.v1.certificates.k8s.io \
    --field-selector "spec.signerName=$SIGNER_NAME" --watch --output-watch-events --output "go-template=$REQUEST_TEMPLATE" || status=$?
  ((status == 0 || status == 124))
}

# Groups the lines on standard input that arrive together. Batches run in the background, so that a slow probe or a retry
# does not delay later requests.
dispatch_csrs() {
  local csr_line csr_lines
  while read -r csr_line; do
    csr_lines=("$csr_line")
    while (($(jobs -rp | wc -l) >= MAX_BATCH_COUNT)); do sleep 0.2; done
    sleep 0.05
    while read -rt 0 && read -r csr_line; do csr_lines+=("$csr_line"); done
    process_batch "${csr_lines[@]}" &
  done
}

# When a pass ends, systemd stops its batches, reads services.env again and starts the next pass.
run_approval_pass() {
  until is_api_server_ready || ((SECONDS > PASS_SECONDS)); do sleep 0.5; done
  watch_csrs | dispatch_csrs
}

[[ ${BASH_SOURCE[0]:-} != "$0" ]] || run_approval_pass
