// Renders firewall rules in the syntax of each firewall, as firewall.sh takes them. For ufw and firewalld that is also
// the form in which they list a rule, since the script compares the two.
import { isIPv6 } from "../util/network.ts";
import type { FirewallName, FirewallRule, FirewallSpec } from "./host-setup.ts";

type SingleRule = Omit<FirewallRule, "sources"> & { source?: string; isIpv6: boolean };

function splitBySource({ sources, ...rule }: FirewallRule): SingleRule[] {
  const { destination } = rule;
  if (!sources) return [{ ...rule, isIpv6: isIPv6(destination!) }];
  return sources
    .filter((source) => !destination || isIPv6(source) === isIPv6(destination))
    .map((source) => ({
      ...rule,
      source: source.replace(isIPv6(source) ? /\/128$/ : /\/32$/, ""),
      isIpv6: isIPv6(source),
    }));
}

const splitByPort = (rule: SingleRule): SingleRule[] =>
  rule.ports?.map((port) => ({ ...rule, ports: [port] })) ?? [rule];
const joinWords = (...words: (string | false | undefined)[]): string => words.filter(Boolean).join(" ");
const formatProtocol = ({ protocol, isIpv6 }: SingleRule): string | undefined =>
  protocol === "ipip" ? (isIpv6 ? "41" : "4") : protocol;

const renderUfwRule = ({ chain, source, destination, protocol, ports }: SingleRule): string =>
  joinWords(
    chain === "forward" && "route",
    "allow",
    source && `from ${source}`,
    (destination || ports) && `to ${destination ?? "any"}`,
    ports && `port ${ports.toSorted((a, b) => a - b).join()} proto ${protocol}`,
  );

function renderFirewalldRule(rule: SingleRule): string {
  const { chain, source, destination, protocol, ports, isIpv6 } = rule;
  return joinWords(
    chain === "input" ? "pulumi-kubeadm-in" : "pulumi-kubeadm-fw",
    `rule family="${isIpv6 ? "ipv6" : "ipv4"}"`,
    source && `source address="${source}"`,
    destination && `destination address="${destination}"`,
    ports ? `port port="${ports[0]}" protocol="${protocol}"` : protocol && `protocol value="${formatProtocol(rule)}"`,
    "accept",
  );
}

/** A policy forwards the packets of a subnet only if a zone has that subnet as a source. */
const renderFirewalldSources = (rules: SingleRule[]): string[] =>
  rules.flatMap(({ chain, source }) => (chain === "forward" && source ? [`source ${source}`] : []));

function renderNftablesRule(rule: SingleRule): string {
  const { chain, source, destination, protocol, ports, isIpv6 } = rule;
  const family = isIpv6 ? "ip6" : "ip";
  return joinWords(
    chain,
    source && `${family} saddr ${source}`,
    destination && `${family} daddr ${destination}`,
    ports ? `${protocol} dport { ${ports.join(", ")} }` : protocol && `meta l4proto ${formatProtocol(rule)}`,
  );
}

function renderIptablesRule(rule: SingleRule): string {
  const { chain, source, destination, protocol, ports, isIpv6 } = rule;
  return joinWords(
    isIpv6 ? "ip6tables" : "iptables",
    chain.toUpperCase(),
    source && `-s ${source}`,
    destination && `-d ${destination}`,
    protocol && `-p ${formatProtocol(rule)}`,
    ports && `-m multiport --dports ${ports.join()}`,
  );
}

export function renderFirewallRules({ names, rules }: FirewallSpec): Partial<Record<FirewallName, string[]>> {
  const singleRules = rules.flatMap(splitBySource);
  // ufw has no syntax for IP-in-IP, so those rules go directly into iptables, which ufw is built on.
  const { ipip = [], other = [] } = Object.groupBy(singleRules, (rule) =>
    rule.protocol === "ipip" ? "ipip" : "other",
  );
  const iptablesRules = names.includes("iptables") ? singleRules : names.includes("ufw") ? ipip : undefined;
  const removeDuplicates = (lines: string[]): string[] => [...new Set(lines)];
  return {
    ...(names.includes("firewalld") && {
      firewalld: removeDuplicates([
        ...singleRules.flatMap(splitByPort).map(renderFirewalldRule),
        ...renderFirewalldSources(singleRules),
      ]),
    }),
    ...(names.includes("ufw") && { ufw: removeDuplicates(other.map(renderUfwRule)) }),
    ...(names.includes("nftables") && { nftables: removeDuplicates(singleRules.map(renderNftablesRule)) }),
    ...(iptablesRules && { iptables: removeDuplicates(iptablesRules.map(renderIptablesRule)) }),
  };
}
