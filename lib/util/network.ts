import ipaddr from "ipaddr.js";
import { isIP, isIPv4 } from "node:net";

export const isIPv6 = (address: string): boolean => address.includes(":");

export const formatHostPort = (host: string, port: number): string =>
  isIPv6(host) ? `[${host}]:${port}` : `${host}:${port}`;

export const formatHttpsUrl = (host: string, port: number): string => `https://${formatHostPort(host, port)}`;

/** Returns the peer URL of the etcd member at `address`. */
export const formatPeerUrl = (address: string): string => formatHttpsUrl(address, 2380);

/** Splits `host`, `host:port`, `[v6]:port`, a bare IPv6 address or a URL. */
export function parseEndpoint(endpoint: string, defaultPort = 6443): { host: string; port: number } {
  const text = endpoint.replace(/^https?:\/\//, "").replace(/\/$/, "");
  if (ipaddr.IPv6.isValid(text)) return { host: text, port: defaultPort };
  const [, host = "", port] = /^(.*?)(?::(\d+))?$/s.exec(text)!;
  return { host: host.replace(/^\[(.*:.*)\]$/, "$1"), port: port ? Number(port) : defaultPort };
}

/** Returns the canonical form of an address or host name, for comparison. */
export function normalizeHost(host: string): string {
  return ipaddr.IPv6.isValid(host) ? ipaddr.IPv6.parse(host).toRFC5952String() : host.toLowerCase();
}

export const parseSubnets = (list: string): string[] => list.split(",").map((cidr) => cidr.trim());

export const getPrefixLength = (cidr: string): number => Number(cidr.split("/")[1]);

/** Returns the address at `offset` in the first subnet of `list`. `offset` must be below 256. */
export function getNthAddress(list: string, offset: number): string {
  const cidr = parseSubnets(list)[0]!;
  const bytes = (isIPv6(cidr) ? ipaddr.IPv6 : ipaddr.IPv4).networkAddressFromCIDR(cidr).toByteArray();
  bytes[bytes.length - 1]! += offset;
  return normalizeHost(ipaddr.fromByteArray(bytes).toString());
}

/** The mask size of each node's range in an IPv6 pod subnet: /64 where that fits, else a multiple of 8 that does. */
export function getIpv6NodeMaskSize(prefixLength: number): number {
  if (prefixLength >= 48 && prefixLength < 64) return 64;
  return Math.min(120, Math.floor((prefixLength + 16) / 8) * 8);
}

/** Whether `text` is an IP address in an unambiguous notation: no leading zeros, short forms or zone. */
export const isAddress = (text: string): boolean =>
  isIPv6(text) ? isIP(text) === 6 && !text.includes("%") : isIPv4(text);

/** A CIDR with its host bits cleared. */
export const getNetworkAddress = (cidr: string): string => `${getNthAddress(cidr, 0)}/${getPrefixLength(cidr)}`;

export function isInSubnet(address: string, cidr: string): boolean {
  return isIPv6(address) === isIPv6(cidr) && ipaddr.parse(address).match(ipaddr.parseCIDR(cidr));
}
