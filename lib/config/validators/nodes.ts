// Rules between nodes, and between a node and its cluster.
import ipaddr from "ipaddr.js";
import { getKubeletVersion, type ClusterConfig } from "../defaults.ts";
import type { NodeConfig } from "../node.ts";
import {
  normalizeHost,
  formatHostPort,
  isInSubnet,
  isAddress,
  getPrefixLength,
  parseSubnets,
} from "../../util/network.ts";
import type { Diagnostic } from "../../util/errors.ts";
import { requireDnsName } from "../schemas/scalars.ts";
import { getPoolName } from "../pools.ts";
import { getMinorVersion } from "../versions.ts";
import { formatPath } from "../../util/values.ts";
import { validateRemovedFlags, validateReservedLabels } from "./flags.ts";
import { validateKubeletVersion } from "./kubelet-version.ts";
import { allocatesSubnets, getAddressFamily, getNodeMaskSize } from "./networks.ts";
import { validatePoolName } from "./pools.ts";
import { isUnknown } from "./validator.ts";
import { validateKubernetesVersion } from "./versions.ts";

const parseKnownSubnets = (list: string | undefined): string[] =>
  list === undefined || isUnknown(list) ? [] : parseSubnets(list);

/** Returns the properties of `node` that must be unique, each with the fix for a duplicate. */
function listUniqueProperties(config: ClusterConfig, node: NodeConfig): [claim: string, fix: string][] {
  const { host = node.address, port = 22, proxy } = { ...config.ssh, ...node.ssh };
  const proxySuffix = proxy ? ` through ${proxy.host}:${proxy.port ?? 22}` : "";
  const addresses = new Set(
    [node.address, node.secondaryAddress].flatMap((address) => (address ? [normalizeHost(address)] : [])),
  );
  return [
    [`the name ${node.name}`, "Names are compared in lower case. Rename one."],
    ...[...addresses].map((address): [string, string] => [
      `the address ${address}`,
      "Give each node its own, on the network that they share.",
    ]),
    [`the SSH target ${formatHostPort(normalizeHost(host), port)}${proxySuffix}`, "Declare each machine once."],
  ];
}

export function validateUniqueNodes(config: ClusterConfig, nodes: NodeConfig[]): Diagnostic[] {
  const owners = new Map<string, string>();
  if (config.vip) owners.set(`the address ${config.vip.address}`, "virtualIp");
  return nodes.flatMap((node) => {
    const properties = listUniqueProperties(config, node).filter(
      ([property]) => !isUnknown(property) && !(isUnknown(node.ssh) && property.includes("SSH")),
    );
    const [property, fix] = properties.find(([description]) => owners.has(description)) ?? [];
    const diagnostics = property
      ? [{ path: node.name, message: `shares ${property} with ${owners.get(property)}. ${fix}` }]
      : [];
    for (const [description] of properties) if (!owners.has(description)) owners.set(description, node.name);
    return diagnostics;
  });
}

/** Returns an error message if `address` cannot be a node's address, or is in one of the cluster's `subnets`. */
export function validateNodeAddress(
  address: string | undefined,
  subnets: Partial<ClusterConfig["networking"]>,
): string | undefined {
  if (!address || !isAddress(address)) return undefined;
  const range = ipaddr.process(address).range();
  if (["loopback", "unspecified", "linkLocal", "multicast", "broadcast"].includes(range)) {
    return `${address} is not an address that other machines can reach (${range}). Use the one on the network that the nodes share.`;
  }
  const setting = (["podSubnet", "serviceSubnet"] as const).find((name) =>
    parseKnownSubnets(subnets[name]).some((cidr) => isInSubnet(address, cidr)),
  );
  return (
    setting && `${address} is in networking.${setting} (${subnets[setting]}). Choose a subnet that contains no node.`
  );
}

function validateAddressFamilies({ networking }: ClusterConfig, node: NodeConfig): (string | false | undefined)[] {
  const [serviceSubnet] = parseKnownSubnets(networking.serviceSubnet);
  const { address, advertiseAddress, secondaryAddress } = node;
  const mismatchedAddress = [address, advertiseAddress].find(
    (candidate) =>
      candidate &&
      serviceSubnet &&
      isAddress(candidate) &&
      getAddressFamily(candidate) !== getAddressFamily(serviceSubnet),
  );
  return [
    mismatchedAddress &&
      `${mismatchedAddress} is ${getAddressFamily(mismatchedAddress)}, but the first serviceSubnet (${serviceSubnet}) is not. Use an address of that family, or change \`networking\`.`,
    secondaryAddress &&
      isAddress(secondaryAddress) &&
      isAddress(address) &&
      getAddressFamily(secondaryAddress) === getAddressFamily(address) &&
      `secondaryAddress is ${getAddressFamily(secondaryAddress)}, as address is. Give one of the other family, or none.`,
  ];
}

function validateNodeVersion(config: ClusterConfig, node: NodeConfig): string | undefined {
  const { kubernetesVersion: version, role } = node;
  const clusterVersion = config.kubernetesVersion;
  if (!version || isUnknown(version) || isUnknown(clusterVersion)) return undefined;
  const message =
    role === "control-plane" && getMinorVersion(version) !== getMinorVersion(clusterVersion)
      ? `${version} is not of the same minor as the cluster's ${clusterVersion}. Control planes change their minor together, so set it on the cluster.`
      : (validateKubeletVersion(version, clusterVersion, config.force) ?? validateKubernetesVersion(version, config));
  return message && `kubernetesVersion: ${message}`;
}

export function validateNodeSettings(config: ClusterConfig, node: NodeConfig): Diagnostic[] {
  const isKubernetesNode = node.role !== "etcd";
  const version = getKubeletVersion(config, node);
  const flags = [
    ...validateRemovedFlags("kubelet", version, node.kubeletExtraArgs),
    ...validateReservedLabels(node.kubeletExtraArgs),
  ];
  const nameError = !isUnknown(node.name) && requireDnsName(node.name);
  const messages = [
    nameError && `a node's name ${nameError} Rename it, or set \`name\`.`,
    ...[...new Set([node.address, node.secondaryAddress, node.advertiseAddress])].map((address) =>
      validateNodeAddress(address, isKubernetesNode ? config.networking : {}),
    ),
    ...(isKubernetesNode ? validateAddressFamilies(config, node) : []),
    validatePoolName(config.pools, getPoolName(node)),
    validateNodeVersion(config, node),
    ...flags.map(({ path, message }) => `${formatPath(path, "kubeletExtraArgs")}: ${message}`),
  ];
  return messages.flatMap((message) => (message ? [{ path: node.name, message }] : []));
}

export function validateSubnetCapacity(config: ClusterConfig, nodes: NodeConfig[]): Diagnostic[] {
  const args = config.controllerManager?.extraArgs;
  if (isUnknown(config.controllerManager) || isUnknown(args) || !allocatesSubnets(args)) return [];
  const nodeCount = nodes.filter(({ role }) => role !== "etcd").length;
  return parseKnownSubnets(config.networking.podSubnet).flatMap((cidr) => {
    const mask = getNodeMaskSize(cidr, args);
    const capacity = 2 ** (mask - getPrefixLength(cidr));
    return nodeCount > capacity
      ? [
          {
            path: "networking.podSubnet",
            message: `${cidr} has capacity for ${capacity} of the ${nodeCount} nodes, at /${mask} each. Use a larger subnet.`,
          },
        ]
      : [];
  });
}
