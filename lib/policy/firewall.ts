// What a node's firewall must accept.
import { getApiEndpoint } from "../config/endpoints.ts";
import type { NodeConfig } from "../config/node.ts";
import type { FirewallName, FirewallRule, FirewallSpec } from "../os/host-setup.ts";
import { UNKNOWN } from "../util/errors.ts";
import { isInSubnet, parseSubnets } from "../util/network.ts";
import { isLeftToUser } from "./host-setup.ts";
import { getKubeletSettings } from "./kubelet-settings.ts";
import { hasEtcdMember, type ObservedNode, type PlanInput } from "./plan-input.ts";

const BGP_PORT = 179;
const FOU_PORT = 5555;

const listAddresses = ({ address, secondaryAddress, advertiseAddress }: NodeConfig): string[] =>
  [address, secondaryAddress, advertiseAddress].filter((value) => value !== undefined);

/**
 * Includes the nodes that are only in state. One that this run removes needs its peers until it has left: without an
 * etcd member that still votes, the others could lose quorum.
 */
function listPeerAddresses({ controlPlanes, workers, stored }: PlanInput, shouldIncludeWorkers: boolean): string[] {
  const declaredNodes = [...controlPlanes, ...(shouldIncludeWorkers ? workers : [])];
  const storedSpecs = [...stored.nodes.values()]
    .flatMap(({ prepareStep, reconcileStep, removeStep }) => [prepareStep, reconcileStep, removeStep])
    .flatMap((step) => (step && (shouldIncludeWorkers || step.spec.role !== "worker") ? [step.spec] : []));
  const addresses = [
    ...declaredNodes.flatMap(({ node }) => listAddresses(node)),
    ...storedSpecs.map(({ address }) => address),
  ];
  return [...new Set(addresses)].sort();
}

function listRules(input: PlanInput, observed: ObservedNode): FirewallRule[] {
  const { config } = input;
  const { node } = observed;
  const { nodeSubnets = [] } = node;
  const acceptInput = (sources: string[], protocol?: FirewallRule["protocol"], ports?: number[]): FirewallRule => ({
    chain: "input",
    sources,
    ...(protocol && { protocol }),
    ...(ports && { ports }),
  });
  const etcdRules = hasEtcdMember(config, node)
    ? [acceptInput(listPeerAddresses(input, false), "tcp", [2379, 2380])]
    : [];
  if (node.role === "etcd") return [...etcdRules, acceptInput(nodeSubnets, "tcp", [2379])];
  const nodes = [...listPeerAddresses(input, true), ...nodeSubnets];
  const podSubnets = parseSubnets(config.networking.podSubnet);
  const ports = [
    getKubeletSettings(config, observed).port,
    ...(node.role === "worker" ? [] : [getApiEndpoint(node).port]),
  ];
  // The overlay can be selected after this step, so every mode is allowed. Another plugin's ports are unknown.
  const nodeRules =
    config.cni === "kube-router"
      ? [
          acceptInput(nodes, "tcp", [BGP_PORT, ...ports]),
          acceptInput(nodes, "udp", [FOU_PORT]),
          acceptInput(nodes, "ipip"),
        ]
      : [acceptInput(nodes)];
  // With IPVS, the Services' addresses are the host's own.
  const serviceSubnets = config.proxy?.config?.mode === "ipvs" ? parseSubnets(config.networking.serviceSubnet) : [];
  return [
    ...etcdRules,
    ...nodeRules,
    acceptInput(podSubnets, "tcp", ports),
    ...serviceSubnets.map((destination) => ({ ...acceptInput(podSubnets), destination })),
    { chain: "forward", sources: podSubnets },
    ...podSubnets.map((destination) => ({ chain: "forward" as const, destination })),
  ];
}

function listManagedFirewalls({ config }: PlanInput, { facts, stored, machine }: ObservedNode): FirewallName[] {
  if (isLeftToUser(config, "Firewall")) return [];
  const { spec } = stored.prepareStep ?? {};
  return facts?.os.firewalls ?? (spec?.machine === machine ? spec.firewall?.names : undefined) ?? [];
}

/** Returns undefined for a host with no active firewall. */
export function planFirewall(input: PlanInput, observed: ObservedNode): FirewallSpec | undefined {
  const names = listManagedFirewalls(input, observed);
  return names.length > 0 ? { names, rules: listRules(input, observed) } : undefined;
}

/** Returns an error message if a firewall would keep a joining node from its peers or clients. */
export function validateFirewall(input: PlanInput, observed: ObservedNode): string | undefined {
  const { node } = observed;
  if (node.role === "etcd") {
    const [name] = observed.facts?.os.firewalls ?? [];
    return name && !node.nodeSubnets
      ? `${name} is active, and etcd's clients are not known here. Set nodeSubnets to the addresses of the control planes.`
      : undefined;
  }
  if (node.address.includes(UNKNOWN) || listPeerAddresses(input, true).includes(node.address)) return undefined;
  const closedPeer = [...input.controlPlanes, ...input.workers].find(
    (peer) =>
      listManagedFirewalls(input, peer).length > 0 &&
      !peer.node.nodeSubnets?.some((cidr) => cidr.includes(UNKNOWN) || isInSubnet(node.address, cidr)),
  );
  return (
    closedPeer &&
    `it is declared after the cluster, so the firewall of ${closedPeer.node.name} does not accept it. Add a CIDR that contains ${node.address} to the cluster's nodeSubnets.`
  );
}
