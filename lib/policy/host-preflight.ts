// The preflight checks of a host's operating system, and of what an earlier installation left on it.
import { findArgValue } from "../config/args.ts";
import type { ClusterConfig } from "../config/defaults.ts";
import { getKubeconfigPath, KUBELET_CONFIG, KUBELET_DIR, MANIFESTS_DIR, ROUTER_CNI_CONFIG } from "../config/paths.ts";
import type { HostFacts } from "../host/host-state.ts";
import type { HostRoute } from "../host/os-facts.ts";
import { UNKNOWN } from "../util/errors.ts";
import { getPrefixLength, isAddress, isInSubnet, isIPv6, parseSubnets } from "../util/network.ts";
import { validateFirewall } from "./firewall.ts";
import {
  canInstallModules,
  findOsPackages,
  isLeftToUser,
  isNewHost,
  isUnknownToState,
  listMissingModules,
  listMissingTools,
} from "./host-setup.ts";
import { getKubeletSettings } from "./kubelet-settings.ts";
import type { ObservedNode, PlanInput } from "./plan-input.ts";
import type { Checks } from "./preflight.ts";

const OTHER_PLUGIN_INTERFACE = /^(cni0|flannel[.-].*|cilium_.*|vxlan(-v6)?\.calico|weave|antrea-gw0|kube-ipvs0)$/;

/** The kubelet's flags that the library's files and scripts depend on. */
const FIXED_FLAGS = {
  "cert-dir": `${KUBELET_DIR}/pki`,
  config: KUBELET_CONFIG,
  kubeconfig: getKubeconfigPath("kubelet"),
  "bootstrap-kubeconfig": getKubeconfigPath("bootstrap-kubelet"),
};

/** The prepare step removes these. */
const isOwnRoute = (route: HostRoute): boolean =>
  /^(kube-bridge|tun-[0-9a-f]+)$/.test(route.interface ?? "") || ["zebra", "17"].includes(route.protocol ?? "");

/** A wider route through a gateway, as clouds have for 10.0.0.0/8, only yields that part to the cluster. */
function collidesWithSubnet(route: HostRoute, subnet: string): boolean {
  if (isIPv6(route.cidr) !== isIPv6(subnet)) return false;
  if (getPrefixLength(route.cidr) >= getPrefixLength(subnet)) return isInSubnet(route.cidr.split("/")[0]!, subnet);
  return (
    !route.hasGateway &&
    !!route.interface &&
    getPrefixLength(route.cidr) > 1 &&
    isInSubnet(subnet.split("/")[0]!, route.cidr)
  );
}

function findSubnetOverlap({ networking }: ClusterConfig, { os, nameServers }: HostFacts): string | undefined {
  for (const setting of ["podSubnet", "serviceSubnet"] as const) {
    if (networking[setting].includes(UNKNOWN)) continue;
    for (const subnet of parseSubnets(networking[setting])) {
      const route = os.routes.find((candidate) => !isOwnRoute(candidate) && collidesWithSubnet(candidate, subnet));
      const nameServer = nameServers.find((address) => isAddress(address) && isInSubnet(address, subnet));
      const conflict = route
        ? `${route.cidr}${route.interface ? ` on ${route.interface}` : ""}`
        : nameServer && `its name server ${nameServer}`;
      if (conflict)
        return `networking.${setting} ${subnet} overlaps ${conflict}. Remove that from the host, or give a new cluster another subnet.`;
    }
  }
  return undefined;
}

function findLeftovers({ os }: HostFacts): string | undefined {
  const paths = os.cniConfigPaths.filter((path) => path !== ROUTER_CNI_CONFIG);
  const interfaces = os.interfaces.filter((name) => OTHER_PLUGIN_INTERFACE.test(name));
  const kernelState = [
    ...interfaces.map((name) => `the interface ${name}`),
    ...os.iptablesChains.slice(0, 1).map((name) => `iptables chains such as ${name}`),
  ];
  const fixes = [
    ...(paths.length > 0 ? ["move the files out of that directory"] : []),
    ...(kernelState.length > 0 ? ["reboot the host with that plugin stopped"] : []),
  ];
  if (fixes.length === 0) return undefined;
  return `another network plugin left ${[...paths, ...kernelState].join(", ")}, which would take precedence over kube-router. To fix it, ${fixes.join(", and ")}.`;
}

function findMovedPath(config: ClusterConfig, observed: ObservedNode): string | undefined {
  const { node } = observed;
  const isMoved = (value: string | undefined, path: string): boolean =>
    value !== undefined && !value.includes(UNKNOWN) && value.replace(/\/+$/, "") !== path;
  const flag = Object.entries(FIXED_FLAGS).find(([name, path]) =>
    isMoved(findArgValue(node.kubeletExtraArgs, name), path),
  );
  if (flag) return `the library requires the kubelet's --${flag[0]} to be ${flag[1]}. Remove it from kubeletExtraArgs.`;
  const hasStaticPods = node.role !== "worker" || config.controlPlaneEndpoint === undefined;
  return hasStaticPods && isMoved(getKubeletSettings(config, observed).staticPodPath, MANIFESTS_DIR)
    ? `the kubelet would not run the library's static pods in ${MANIFESTS_DIR}. Remove staticPodPath and --pod-manifest-path.`
    : undefined;
}

export function checkOperatingSystem(input: PlanInput, observed: ObservedNode, facts: HostFacts): Checks {
  const { config } = input;
  const { node } = observed;
  const { os } = facts;
  const canInstall = !!findOsPackages(facts);
  const missingTools = [
    ...facts.missingTools.filter((tool) => tool === "systemctl"),
    ...(canInstall && !isLeftToUser(config, "Tools") ? [] : listMissingTools(config, node, facts)),
  ];
  const checks: Checks = {
    Tools:
      missingTools.length > 0 &&
      `it lacks ${missingTools.join(", ")}${canInstall ? "" : `, and the library cannot install packages on ${os.name}`}. Install them.`,
    Packages:
      !!node.packages &&
      !canInstall &&
      `the library cannot install packages on ${os.name}. Set \`packages\` only for other hosts, or use setupCommand.`,
    KubeletPaths: findMovedPath(config, observed),
  };
  if (!isNewHost(facts)) return checks;
  const missingModules = canInstallModules(config, facts) ? [] : listMissingModules(config, node, facts);
  const hasNoOwnNetwork = isUnknownToState(observed) && node.role !== "etcd";
  return {
    ...checks,
    KernelModules:
      missingModules.length > 0 &&
      `its kernel ${os.kernelRelease} lacks the modules ${missingModules.join(", ")}. Boot a kernel that has them, such as kernel-default on SUSE.`,
    Firewall: validateFirewall(input, observed),
    OptMount:
      os.optRestriction &&
      `/opt is mounted ${os.optRestriction}, and Kubernetes' binaries are installed there. Mount a writable, executable directory there.`,
    Leftovers: hasNoOwnNetwork && config.cni === "kube-router" && findLeftovers(facts),
    SubnetOverlap: hasNoOwnNetwork && findSubnetOverlap(config, facts),
  };
}
