// The checks that a host must pass before anything on it changes.
import coerce from "semver/functions/coerce.js";
import { findArgValue } from "../config/args.ts";
import { getKubeletVersion, usesLocalLoadBalancer, type ClusterConfig } from "../config/defaults.ts";
import { getApiEndpoint } from "../config/endpoints.ts";
import { LOAD_BALANCER_PORT, REGISTRIES_DIR } from "../config/paths.ts";
import { isCheckIgnored, type PREFLIGHT_CHECKS } from "../config/preflight-names.ts";
import type { Diagnostic } from "../util/errors.ts";
import { hasFeature, getMinorVersion, listRemovedFlags } from "../config/versions.ts";
import type { HostFacts } from "../host/host-state.ts";
import { validateAdoption, willAdopt } from "./adoption.ts";
import { checkOperatingSystem } from "./host-preflight.ts";
import { listContainerdChanges, readsRegistriesDirectory } from "./host-setup.ts";
import { getKubeletSettings } from "./kubelet-settings.ts";
import { hasEtcdMember, type PlanInput, type ObservedNode } from "./plan-input.ts";
import { validateProxyBypass } from "./proxy-check.ts";

type Failure = string | false | undefined;
export type Checks = Partial<Record<(typeof PREFLIGHT_CHECKS)[number] | `Port-${number}`, Failure>>;

const MAX_CLOCK_SKEW_SECONDS = 30;
const OLDEST_EXTERNAL_ETCD = "3.5.24";
const MIN_FREE_DISK_MIB = 1024;

function listRequiredPorts(config: ClusterConfig, observed: ObservedNode): number[] {
  const { node } = observed;
  const getSecurePort = (component: "controllerManager" | "scheduler", defaultPort: number): number =>
    Number(findArgValue(config[component]?.extraArgs, "secure-port") ?? defaultPort);
  return [
    ...(node.role === "etcd"
      ? []
      : [getKubeletSettings(config, observed).port, ...(usesLocalLoadBalancer(config) ? [LOAD_BALANCER_PORT] : [])]),
    ...(node.role === "control-plane"
      ? [getApiEndpoint(node).port, getSecurePort("controllerManager", 10257), getSecurePort("scheduler", 10259)]
      : []),
    ...(hasEtcdMember(config, node) ? [2379, 2380] : []),
  ];
}

/** For a host that is not part of the cluster yet. */
function checkNewHost(config: ClusterConfig, observed: ObservedNode, facts: HostFacts): Checks {
  const isControlPlane = observed.node.role === "control-plane";
  const ports = listRequiredPorts(config, observed);
  const usedPorts = ports.filter((port) => facts.listeningPorts.includes(port));
  return {
    ...Object.fromEntries(
      usedPorts.map((port) => [`Port-${port}`, `port ${port} is in use. Stop what listens on it.`]),
    ),
    NumCPU: isControlPlane && facts.cpuCount < 2 && `it has ${facts.cpuCount} CPU, and a control plane needs 2.`,
    Mem:
      isControlPlane &&
      facts.memoryMiB < 1700 &&
      `it has ${Math.round(facts.memoryMiB)} MiB of memory, and a control plane needs 1700.`,
    KubeletVersion:
      !!facts.kubeletVersion &&
      getMinorVersion(facts.kubeletVersion) > getMinorVersion(config.kubernetesVersion) &&
      `it has the kubelet ${facts.kubeletVersion}, which is newer than the control plane. Uninstall it.`,
  };
}

function checkMachine(config: ClusterConfig, observed: ObservedNode, facts: HostFacts): Checks {
  const { node } = observed;
  const kubelet = getKubeletSettings(config, observed);
  const version = getKubeletVersion(config, node);
  const address = [node.address, node.secondaryAddress].find(
    (candidate) => candidate && !facts.addresses.includes(candidate),
  );
  const flag = listRemovedFlags("kubelet", version).find((name) =>
    new RegExp(`^[^#]*--${name}(?![\\w-])`, "m").test(facts.kubeletDefaults),
  );
  const cgroupSetting =
    node.role === "etcd" ? 'failCgroupV1, in a patch with the target "kubeletconfiguration",' : "kubelet.failCgroupV1";
  const isLoopbackOnly =
    facts.nameServers.length > 0 && facts.nameServers.every((server) => /^(127\.|::1$)/.test(server));
  return {
    Architecture:
      !["x86_64", "aarch64"].includes(facts.architecture) &&
      `it is ${facts.architecture}. Use an amd64 or arm64 machine.`,
    Address:
      address &&
      facts.addresses.length > 0 &&
      `no interface has ${address}. Set address to the host's own, and ssh.host to the one that SSH dials.`,
    ClockSkew:
      Math.abs(facts.clockSkewSeconds) > MAX_CLOCK_SKEW_SECONDS &&
      `its clock is ${Math.round(facts.clockSkewSeconds)} s off this machine's. Synchronise both.`,
    Swap:
      facts.swapExcessMiB > 0 &&
      kubelet.failSwapOn !== false &&
      "more is swapped out than fits in memory, so swap cannot be turned off. Free memory, or set kubelet.failSwapOn to false.",
    MemoryCgroup: !facts.cgroups.hasMemoryController && "the memory cgroup is off. Boot with cgroup_enable=memory.",
    CgroupV1:
      facts.cgroups.isV1 &&
      hasFeature(version, "refusesCgroupV1") &&
      kubelet.failCgroupV1 !== false &&
      `it uses cgroup v1, which the kubelet ${version} refuses. Boot with cgroup v2, or set ${cgroupSetting} to false.`,
    KubeletFlags:
      flag &&
      `/etc/default/kubelet or /etc/sysconfig/kubelet has --${flag}, which the kubelet ${version} refuses. Remove it.`,
    ResolvConf:
      node.role !== "etcd" &&
      isLoopbackOnly &&
      !config.dns?.forwarders &&
      kubelet.resolvConf === observed.hostProperties.resolvConf &&
      "/etc/resolv.conf names only a loopback server, so CoreDNS would forward to itself. Set kubelet.resolvConf to a file with real servers.",
  };
}

function checkRuntime(config: ClusterConfig, observed: ObservedNode, facts: HostFacts): Checks {
  const { node, hostProperties } = observed;
  const { runtime } = facts;
  if (hostProperties.isRuntimeManaged) return {};
  const driver = getKubeletSettings(config, observed).cgroupDriver;
  const changes = listContainerdChanges(config, node, facts);
  if (!runtime.isRunning && !changes.includes("start") && !changes.includes("enable-cri"))
    return {
      CRI: `its container runtime does not serve the CRI at ${hostProperties.criSocket}${runtime.error ? ` (${runtime.error})` : ""}. Start it with its CRI plugin on, or uninstall it.`,
    };
  return {
    CgroupDriver:
      driver !== hostProperties.cgroupDriver &&
      `the runtime uses the ${hostProperties.cgroupDriver} cgroup driver, not ${driver}. Remove kubelet.cgroupDriver, or change the runtime.`,
    RegistryConfig:
      config.registries &&
      !readsRegistriesDirectory(facts) &&
      !changes.includes("registries") &&
      `its runtime does not read ${REGISTRIES_DIR}, so \`registries\` would have no effect. Set containerd's registry config_path to that directory.`,
  };
}

function checkExternalEtcd({ externalEtcd }: ObservedNode): Checks {
  const { missingFiles = [], versions = [], errors = [] } = externalEtcd ?? {};
  const oldVersion = versions.find((version) => coerce(version)!.compare(OLDEST_EXTERNAL_ETCD) < 0);
  return {
    ExternalEtcdClientCertificates:
      missingFiles.length > 0 &&
      `it lacks ${missingFiles.join(", ")}. Put the files there, or give etcd.external their contents.`,
    ExternalEtcdVersion: oldVersion
      ? `the external etcd is ${oldVersion}. Upgrade it to ${OLDEST_EXTERNAL_ETCD} or later.`
      : versions.length === 0 &&
        errors.length > 0 &&
        `the external etcd does not answer from here (${errors.join("; ")}). Check its endpoints and certificates.`,
  };
}

/** Returns an error message if the host must not be changed. `ignorePreflightErrors` does not apply to it. */
function validateHostOwner(input: PlanInput, observed: ObservedNode, facts: HostFacts): Failure {
  const { node } = observed;
  if (facts.isResetIncomplete)
    return "a reset of this host was interrupted. Finish it: run pulumi destroy again, or remove the node with one pulumi up and add it with the next.";
  if (willAdopt(input, observed)) return undefined;
  if (facts.clusterId === input.stored.id) {
    if (facts.nodeName && facts.nodeName !== node.name)
      return `this host is the node ${facts.nodeName}. Remove that node with one pulumi up, and add this one with the next.`;
    const hasMoved = facts.hasEtcdData && facts.address !== node.address;
    return (
      hasMoved &&
      `its etcd member was created at ${facts.address}, and cannot move. Remove the node with one pulumi up, and add it with the next.`
    );
  }
  const fix = input.config.adopt
    ? "Its CA is not this cluster's, so reset it first."
    : "Reset it first, or set `adopt` to take that cluster over.";
  if (facts.clusterId || facts.hasKubeletKubeconfig)
    return `it belongs to another cluster, and was left untouched. ${fix}`;
  return (
    hasEtcdMember(input.config, node) &&
    facts.hasEtcdData &&
    "it holds another etcd's data, and was left untouched. Move that data away first."
  );
}

/** The errors, and the failed checks that the user has chosen to ignore. `willDownload` is whether the host gets new binaries. */
export function runPreflight(
  input: PlanInput,
  observed: ObservedNode,
  willDownload: boolean,
): { errors: Diagnostic[]; ignored: Diagnostic[] } {
  const { config } = input;
  const { node, facts } = observed;
  const toDiagnostic = (message: string): Diagnostic => ({ path: `${node.name} (${node.address})`, message });
  if (!facts) return { errors: [], ignored: [] };
  const ownerError = validateHostOwner(input, observed, facts);
  if (ownerError) return { errors: [toDiagnostic(ownerError)], ignored: [] };
  const checks: Checks = {
    ...checkMachine(config, observed, facts),
    ...checkOperatingSystem(input, observed, facts),
    ...checkRuntime(config, observed, facts),
    ...(facts.clusterId || willAdopt(input, observed) ? {} : checkNewHost(config, observed, facts)),
    ...checkExternalEtcd(observed),
    HTTPProxy: node.role !== "etcd" && validateProxyBypass(input, observed),
    DiskSpace:
      willDownload &&
      facts.freeDiskMiB < MIN_FREE_DISK_MIB &&
      `its disk is full: /var/lib or /opt has ${Math.round(facts.freeDiskMiB)} MiB free. Free at least ${MIN_FREE_DISK_MIB}.`,
  };
  const listFailures = (shouldBeIgnored: boolean): Diagnostic[] =>
    Object.entries(checks).flatMap(([name, failure]) =>
      failure && isCheckIgnored(config.ignorePreflightErrors, name) === shouldBeIgnored
        ? [toDiagnostic(`[${name}] ${failure}`)]
        : [],
    );
  return {
    errors: [...validateAdoption(input, observed), ...listFailures(false)],
    ignored: listFailures(true),
  };
}
