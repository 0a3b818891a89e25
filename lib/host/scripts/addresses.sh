# shellcheck shell=bash
# Validates and compares IP addresses and DNS names. Results are in REPLY, so that long lists start no subshells.

is_ipv4_address() {
  local address=$1 octet='(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])'
  [[ $address =~ ^($octet\.){3}$octet$ ]]
}

# Accepts lowercase host names without wildcards. A numeric last label is rejected, because resolvers read it as an address.
is_dns_name() {
  local name=$1 label='[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?'
  ((${#name} <= 253)) && [[ $name =~ ^($label\.)*$label$ && ! ${name##*.} =~ ^([0-9]+|0x[0-9a-f]*)$ ]]
}

# Sets REPLY to the canonical form of address: IPv4 unchanged, IPv6 as eight lowercase groups. Fails if address is invalid.
normalize_ip_address() {
  local address=${1,,} colons zeros=:0:0:0:0:0:0:0:0 groups
  REPLY=$address
  if is_ipv4_address "$address"; then return 0; fi
  if [[ $address == *::* ]]; then
    [[ $address != ::* ]] || address=0$address
    [[ $address != *:: ]] || address+=0
    colons=${address//[^:]/}
    ((${#colons} <= 8)) || return 1
    address=${address/::/${zeros:0:(8 - ${#colons}) * 2}:}
  fi
  [[ $address =~ ^([0-9a-f]{1,4}:){7}[0-9a-f]{1,4}$ ]] || return 1
  IFS=: read -ra groups <<<"$address"
  printf -v REPLY '%x:%x:%x:%x:%x:%x:%x:%x' "${groups[@]/#/0x}"
}

# Sets REPLY to the canonical form of name, which is an IP address or a DNS name. Fails if name is neither.
normalize_host() {
  local name=${1,,}
  normalize_ip_address "$name" || { REPLY=$name && is_dns_name "$name"; }
}

# Succeeds if address, in canonical form, is in one of the subnets that follow it.
is_in_subnets() {
  local address=$1 subnet separator=. group_bits=8 radix=10 remaining_bits shift_bits index address_groups subnet_groups
  [[ $address != *:* ]] || separator=: group_bits=16 radix=16
  IFS=$separator read -ra address_groups <<<"$address"
  for subnet in "${@:2}"; do
    if ! normalize_ip_address "${subnet%/*}" || [[ $REPLY != *"$separator"* ]]; then continue; fi
    IFS=$separator read -ra subnet_groups <<<"$REPLY"
    for ((index = 0, remaining_bits = ${subnet#*/}; remaining_bits > 0; index++, remaining_bits -= group_bits)); do
      shift_bits=$((remaining_bits < group_bits ? group_bits - remaining_bits : 0))
      (($radix#${address_groups[index]} >> shift_bits == $radix#${subnet_groups[index]} >> shift_bits)) || continue 2
    done
    return 0
  done
  return 1
}
