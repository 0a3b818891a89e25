// Decides what the prepare step changes in a host's operating system.
import { listBackupTools } from "../config/backup.ts";
import type { ClusterConfig } from "../config/defaults.ts";
import type { HostProperties, NodeConfig } from "../config/node.ts";
import { REGISTRIES_DIR, ROUTER_CNI_CONFIG } from "../config/paths.ts";
import type { HostFacts } from "../host/host-state.ts";
import { REQUIRED_TOOLS, type OsPackages, type Tool } from "../os/family.ts";
import type { ContainerdChange, HostSetup } from "../os/host-setup.ts";
import { findOsFamily, listToolPackages } from "../os/registry.ts";
import { getKubeletSettings } from "./kubelet-settings.ts";
import type { ObservedNode } from "./plan-input.ts";

/** Whether the host is a node of no cluster, so that changing its runtime or network disrupts nothing. */
export const isNewHost = (facts: HostFacts): boolean => !facts.clusterId && !facts.hasKubeletKubeconfig;

/** A check that `ignorePreflightErrors` lists by its own name also turns off the change that would satisfy it. */
export const isLeftToUser = (config: ClusterConfig, checkName: "Tools" | "Firewall" | "KernelModules"): boolean =>
  !!config.ignorePreflightErrors?.some((name) => name.toLowerCase() === checkName.toLowerCase());

/** Undefined for an unknown family, and for an immutable variant of a known one. */
export const findOsPackages = ({ os, hostProperties }: HostFacts): OsPackages | undefined =>
  hostProperties.isUsrReadOnly ? undefined : findOsFamily(os)?.packages;

export const listMissingTools = (config: ClusterConfig, node: NodeConfig, facts: HostFacts): Tool[] =>
  [...REQUIRED_TOOLS, ...listBackupTools(config, node.role)].filter((tool) => facts.missingTools.includes(tool));

function listRequiredModules(config: ClusterConfig, node: NodeConfig): string[] {
  if (node.role === "etcd") return ["overlay"];
  return ["overlay", "br_netfilter", "nf_conntrack", ...(config.cni === "kube-router" ? ["ip_set"] : [])];
}

/** The kernel does not load these on demand, and kube-router's image cannot load compressed modules. */
function listOverlayModules({ cni, networking }: ClusterConfig, node: NodeConfig): string[] {
  if (node.role === "etcd" || cni !== "kube-router") return [];
  return ["fou", ...(networking.podSubnet.includes(":") ? ["fou6"] : [])];
}

export const listMissingModules = (config: ClusterConfig, node: NodeConfig, { os }: HostFacts): string[] =>
  listRequiredModules(config, node).filter((name) => os.kernelModules?.missing.includes(name));

const listModulePackages = (facts: HostFacts): string[] =>
  findOsPackages(facts)?.listModulePackages(facts.os.ids[0]!, facts.os.kernelRelease) ?? [];

export const canInstallModules = (config: ClusterConfig, facts: HostFacts): boolean =>
  !isLeftToUser(config, "KernelModules") && listModulePackages(facts).length > 0;

function listPackages(config: ClusterConfig, { node, hostProperties }: ObservedNode, facts: HostFacts): string[] {
  const packages = findOsPackages(facts);
  if (!packages) return [];
  const tools = isLeftToUser(config, "Tools") ? [] : listMissingTools(config, node, facts);
  const lacksModules = listMissingModules(config, node, facts).length > 0;
  const lacksPolicy = facts.os.isSelinuxEnforcing && hostProperties.isRuntimeManaged && !facts.os.hasContainerPolicy;
  const names = [
    ...tools.flatMap((tool) => listToolPackages(packages, tool, facts.os.kernelRelease)),
    ...(isNewHost(facts) && lacksModules && canInstallModules(config, facts) ? listModulePackages(facts) : []),
    isNewHost(facts) && lacksPolicy && packages.containerPolicy,
  ];
  return [...new Set(names.filter((name) => typeof name === "string"))];
}

/** A running node has what it needs, unless its overlay has been changed to `fou`. */
function listModulesToLoad(config: ClusterConfig, node: NodeConfig, facts: HostFacts): string[] {
  const { kernelModules } = facts.os;
  if (!kernelModules || isLeftToUser(config, "KernelModules")) return [];
  const willInstall = isNewHost(facts) && listMissingModules(config, node, facts).length > 0;
  const isLoadable = (name: string): boolean =>
    kernelModules.loadable.includes(name) || (willInstall && canInstallModules(config, facts));
  const overlayModules = listOverlayModules(config, node).filter(isLoadable);
  const lacksOverlay =
    config.networking.overlay === "fou" && overlayModules.some((name) => kernelModules.unloaded.includes(name));
  return isNewHost(facts) || lacksOverlay
    ? [...listRequiredModules(config, node).filter(isLoadable), ...overlayModules]
    : [];
}

export const readsRegistriesDirectory = ({ runtime }: HostFacts): boolean =>
  !!runtime.registriesDirectory?.split(":").includes(REGISTRIES_DIR);

/** The changes to a preinstalled containerd on a joining host. */
export function listContainerdChanges(config: ClusterConfig, node: NodeConfig, facts: HostFacts): ContainerdChange[] {
  const { containerd, cniDirectory } = facts.runtime;
  const { isRuntimeManaged, isUsrReadOnly } = facts.hostProperties;
  if (!containerd || isRuntimeManaged || !isNewHost(facts)) return [];
  const isReadOnly = (path = ""): boolean => !!isUsrReadOnly && path.startsWith("/usr/");
  const hostProperties = { ...facts.hostProperties, cgroupDriver: "systemd" as const };
  const { cgroupDriver } = getKubeletSettings(config, { node, hostProperties });
  const edits = [
    containerd.isCriDisabled && "enable-cri",
    containerd.cgroupDriver === "cgroupfs" && cgroupDriver === "systemd" && "systemd-cgroup",
    // containerd rejects a configuration that has both.
    !!config.registries && !readsRegistriesDirectory(facts) && !containerd.hasMirrors && "registries",
    config.cni === "kube-router" && isReadOnly(cniDirectory) && "cni-directory",
  ] as const;
  return [containerd.needsStart && ("start" as const), ...(isReadOnly(containerd.configPath) ? [] : edits)].filter(
    (change) => change !== false,
  );
}

/** The properties that the host will have after its prepare step. */
export function planHostProperties(config: ClusterConfig, node: NodeConfig, facts: HostFacts): HostProperties {
  const { hostProperties, runtime } = facts;
  const changes = listContainerdChanges(config, node, facts);
  if (changes.length === 0) return hostProperties;
  return {
    ...hostProperties,
    cgroupDriver: changes.includes("systemd-cgroup") ? "systemd" : runtime.containerd!.cgroupDriver,
  };
}

/** A host that is in state may have been wiped, with its pods still running. */
export const isUnknownToState = ({ stored, machine }: ObservedNode): boolean =>
  stored.reconcileStep?.spec.machine !== machine;

/** Returns undefined if nothing has to change, or if the host was not read. */
export function planHostSetup(config: ClusterConfig, observed: ObservedNode): HostSetup | undefined {
  const { node, facts } = observed;
  if (!facts) return undefined;
  const { os, runtime } = facts;
  const omitEmpty = <T>(items: T[]): T[] | undefined => (items.length > 0 ? items : undefined);
  const changes = omitEmpty(listContainerdChanges(config, node, facts));
  const hasSwapUnits = os.swapUnits.length > 0 || os.hasMaskedSwapUnits;
  const allowsSwap = hasSwapUnits && getKubeletSettings(config, observed).failSwapOn === false;
  const hasConfiguration = !!(node.packages ?? node.setupCommand ?? node.kernelModules ?? node.sysctls);
  const hasEarlierNetwork = os.interfaces.includes("kube-bridge") || os.cniConfigPaths.includes(ROUTER_CNI_CONFIG);
  const setup: HostSetup = {
    packages: omitEmpty(listPackages(config, observed, facts)),
    shouldApplyConfiguration: isNewHost(facts) && hasConfiguration,
    kernelModules: omitEmpty(listModulesToLoad(config, node, facts)),
    swapUnits: allowsSwap ? undefined : omitEmpty(os.swapUnits),
    shouldUnmaskSwap: allowsSwap && os.hasMaskedSwapUnits,
    shouldClearNetwork: isNewHost(facts) && isUnknownToState(observed) && hasEarlierNetwork,
    shouldAllowCurl: os.isCurlConfined,
    containerd: changes && { configPath: runtime.containerd!.configPath, changes },
  };
  const entries = Object.entries(setup).filter(([, value]) => value);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}
