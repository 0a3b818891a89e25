// Turns an InitConfiguration or a JoinConfiguration into a node of a Cluster.
import { findArgValue } from "../config/args.ts";
import { normalizeHost, isAddress, parseSubnets } from "../util/network.ts";
import type { Arg, ClusterSettings, ControlPlaneSettings, ExtraArgs, Taint } from "../config/types/index.ts";
import type { KubeadmDocuments } from "./documents.ts";
import { INIT, JOIN, type NODE_KINDS } from "./kinds.ts";

/** The values that kubeadm would detect on the host. */
export interface NodeIdentity {
  /** The node's IP address, for a file that gives none. */
  address?: string;
  /** The node's name, for a file that gives none. */
  nodeName?: string;
}

/** Flags as an object, unless a name repeats. */
export function compactArgs(args: Arg[]): ExtraArgs {
  const byName = Object.fromEntries(args.map(({ name, value }) => [name, value]));
  return Object.keys(byName).length === args.length ? byName : args;
}

/** Removes the node's own fields from `documents` and returns them. */
function extractNode(documents: KubeadmDocuments, kind: (typeof NODE_KINDS)[number], identity: NodeIdentity) {
  const extractField = <T>(field: string): T | undefined => documents.extractField(`${kind}.${field}`) as T | undefined;
  const endpoint = kind === INIT ? "localAPIEndpoint" : "controlPlane.localAPIEndpoint";
  const flags = extractField<Arg[]>("nodeRegistration.kubeletExtraArgs") ?? [];
  const advertiseAddress = extractField<string>(`${endpoint}.advertiseAddress`)?.replace(/^(0\.0\.0\.0|::)$/, "");
  const [nodeIp = "", secondIp] = parseSubnets(findArgValue(flags, "node-ip") ?? "");
  const hasNodeIp = isAddress(nodeIp) && !/^(0\.0\.0\.0|::)$/.test(nodeIp);
  const address = advertiseAddress || (hasNodeIp ? nodeIp : identity.address);
  const isNodeIpTheAddress = hasNodeIp && normalizeHost(nodeIp) === normalizeHost(address!);
  const hasExternalCloudProvider = findArgValue(flags, "cloud-provider") === "external";
  const convertedFlags = [
    "hostname-override",
    isNodeIpTheAddress && "node-ip",
    hasExternalCloudProvider && "cloud-provider",
  ];
  const remainingFlags = flags.filter(({ name }) => !convertedFlags.includes(name));
  const registeredName = extractField<string>("nodeRegistration.name");
  const name = (findArgValue(flags, "hostname-override") ?? registeredName ?? identity.nodeName)?.toLowerCase();
  if (registeredName && registeredName.toLowerCase() !== name)
    documents.addWarning(
      `${kind}.nodeRegistration.name`,
      `is left out. The kubelet's hostname-override, ${name}, wins.`,
    );
  const fields = {
    secondaryAddress: isNodeIpTheAddress ? secondIp : undefined,
    bindPort: extractField<number>(`${endpoint}.bindPort`) || undefined,
    criSocket: extractField<string>("nodeRegistration.criSocket"),
    taints: extractField<Taint[]>("nodeRegistration.taints"),
    kubeletExtraArgs: remainingFlags.length > 0 ? compactArgs(remainingFlags) : undefined,
  };
  const definedFields = Object.entries(fields).filter(([, value]) => value !== undefined);
  return {
    name,
    address,
    external: hasExternalCloudProvider,
    fields: Object.fromEntries(definedFields) as Partial<ControlPlaneSettings>,
  };
}

export function addNode(
  settings: ClusterSettings,
  documents: KubeadmDocuments,
  kind: (typeof NODE_KINDS)[number],
  identity: NodeIdentity,
): void {
  const group = kind === INIT || documents.getField(`${JOIN}.controlPlane`) ? "controlPlanes" : "workers";
  const { name, address, external: hasExternalCloudProvider, fields } = extractNode(documents, kind, identity);
  if (hasExternalCloudProvider) settings.cloudProvider = "external";
  if (!address) {
    const droppedFields = [...(name ? ["name"] : []), ...Object.keys(fields)];
    if (droppedFields.length > 0)
      documents.addWarning(
        kind,
        `gives no address, so its node is left out, with its ${droppedFields.join(", ")}. Pass \`address\`.`,
      );
    return;
  }
  // One file often serves both `kubeadm init` and `kubeadm join` on the same host, of which only one runs.
  if (
    Object.values(settings.controlPlanes ?? {}).some((node) => normalizeHost(node.address) === normalizeHost(address))
  )
    return documents.addWarning(kind, `has the address of ${INIT}, ${address}, so its node is left out.`);
  const key = name ?? (group === "workers" ? "w1" : kind === INIT ? "cp1" : "cp2");
  if (!name) documents.addWarning(`${kind}.nodeRegistration.name`, `is not set, so the node is called ${key}.`);
  if (settings.controlPlanes && Object.hasOwn(settings.controlPlanes, key))
    documents.addError(`${kind}.nodeRegistration.name`, `is also the name in ${INIT}. Give each node its own.`);
  settings[group] = { ...settings[group], [key]: { address, ...fields } };
}
