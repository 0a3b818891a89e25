// Parses what os-facts.sh prints.
import ipaddr from "ipaddr.js";
import { parseEnv } from "node:util";
import type { FirewallName } from "../os/host-setup.ts";
import { isIPv6 } from "../util/network.ts";
import { splitLines, splitWords, type RawFacts } from "./raw-facts.ts";

/** A route of the main table, or the subnet of an interface's address. */
export interface HostRoute {
  cidr: string;
  interface?: string;
  hasGateway: boolean;
  /** kube-router's routes have the protocol `zebra`. */
  protocol?: string;
}

export interface OsFacts {
  /** `PRETTY_NAME` of os-release(5). */
  name: string;
  /** `ID`, followed by the words of `ID_LIKE`. */
  ids: string[];
  variantId?: string;
  kernelRelease: string;
  /** Of the modules that Kubernetes can need. Undefined if the running kernel has no module index. */
  kernelModules?: { loadable: string[]; missing: string[]; unloaded: string[] };
  isSelinuxEnforcing: boolean;
  hasContainerPolicy: boolean;
  /** An AppArmor profile keeps curl from the library's directories. */
  isCurlConfined: boolean;
  firewalls: FirewallName[];
  /** The firewalls that have lost a rule of the library. */
  driftedFirewalls: string[];
  /** The active units that turn swap on. */
  swapUnits: string[];
  hasMaskedSwapUnits: boolean;
  /** The remaining facts are gathered only on a host that belongs to no cluster. */
  routes: HostRoute[];
  interfaces: string[];
  cniConfigPaths: string[];
  /** The iptables chains of other network plugins. */
  iptablesChains: string[];
  /** The mount option of `/opt` that keeps binaries from being installed or run there. */
  optRestriction?: string;
}

const SWAP_SERVICES = ["zramswap", "zram-config", "dphys-swapfile"];
const KUBERNETES_MODULES = ["overlay", "br_netfilter", "nf_conntrack", "ip_set", "fou", "fou6"];

function parseKernelModules({ unloadedModules, moduleFiles }: RawFacts): OsFacts["kernelModules"] {
  if (unloadedModules === undefined) return undefined;
  const hasFile = (name: string): boolean => splitLines(moduleFiles).some((path) => path.endsWith(`/${name}.ko`));
  const unloaded = unloadedModules.split("|").filter(Boolean);
  const missing = unloaded.filter((name) => !hasFile(name));
  return { loadable: KUBERNETES_MODULES.filter((name) => !missing.includes(name)), missing, unloaded };
}

/** A line of `ip route` starts with the destination, or with a type such as `blackhole`. Default routes are skipped. */
function parseRoute(line: string): HostRoute[] {
  const words = splitWords(line);
  const destination = words.slice(0, 2).find((word) => /[.:]/.test(word) && ipaddr.isValid(word.split("/")[0]!));
  if (!destination) return [];
  const findValue = (key: string): string | undefined =>
    words.includes(key) ? words[words.indexOf(key) + 1] : undefined;
  const cidr = destination.includes("/") ? destination : `${destination}/${isIPv6(destination) ? 128 : 32}`;
  return [{ cidr, interface: findValue("dev"), hasGateway: words.includes("via"), protocol: findValue("proto") }];
}

export function parseOsFacts(facts: RawFacts): OsFacts {
  const release = parseEnv(facts.osRelease ?? "");
  const addressRoutes = splitLines(facts.addresses)
    .map(splitWords)
    .flatMap(([, name, , cidr]) => parseRoute(`${cidr} dev ${name}`));
  const activeServices = splitLines(facts.activeUnits).filter((name) => SWAP_SERVICES.includes(name));
  return {
    name: release.PRETTY_NAME ?? "an unknown distribution",
    ids: splitWords(`${release.ID ?? ""} ${release.ID_LIKE ?? ""}`),
    variantId: release.VARIANT_ID,
    kernelRelease: facts.kernelRelease ?? "",
    kernelModules: parseKernelModules(facts),
    isSelinuxEnforcing: facts.selinux?.trim() === "1",
    hasContainerPolicy: !!facts.selinuxModules,
    isCurlConfined: "confinedCurl" in facts,
    firewalls: splitWords(facts.firewalls) as FirewallName[],
    driftedFirewalls: [...new Set(splitWords(facts.driftedFirewalls))],
    swapUnits: [
      ...splitLines(facts.swapUnits).map((line) => splitWords(line)[0]!),
      ...activeServices.map((name) => `${name}.service`),
    ],
    hasMaskedSwapUnits: !!facts.maskedSwapUnits,
    routes: [...addressRoutes, ...splitLines(facts.routes).flatMap(parseRoute)],
    interfaces: splitLines(facts.links).map((line) => splitWords(line)[1]!.replace(/(@.*)?:$/, "")),
    cniConfigPaths: splitLines(facts.cniConfigs),
    iptablesChains: splitLines(facts.iptablesChains).map((line) => line.slice(1)),
    optRestriction: splitLines(facts.optMountOptions)
      .at(-1)
      ?.split(",")
      .find((option) => ["ro", "noexec"].includes(option)),
  };
}
