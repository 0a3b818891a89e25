// Pulumi creates a renamed resource first and deletes the old one last, on the same host. These rules reject that early.
import type { NodeConfig } from "../config/node.ts";
import type { NodeIdentity } from "../state/steps.ts";
import type { StoredCluster } from "../state/stored-cluster.ts";
import { UNKNOWN, type Diagnostic } from "../util/errors.ts";
import { getMachineId } from "./plan-input.ts";

export interface DeclaredResource {
  urn: string;
  /** Whether the resource, or one of its parents, has aliases. */
  hasAliases: boolean;
}

const describeAliasFix = (urn: string | undefined): string => `add the option aliases: [${JSON.stringify(urn)}]`;

export const getUrnName = (urn: string | undefined): string => urn?.split("::").at(-1) ?? "";

/** A machine at the same address is another machine only if both have an instance ID, and the IDs differ. */
const isSameMachine = (node: NodeConfig, { address, machine }: NodeIdentity): boolean =>
  node.address === address && (!node.instanceId || machine === address || machine === getMachineId(node));

/** The stored cluster with this URN, or else the one that has any of these control planes. */
export function findCluster(
  clusters: StoredCluster[],
  { urn, hasAliases }: DeclaredResource,
  nodes: NodeConfig[],
): { cluster?: StoredCluster; errors: Diagnostic[] } {
  const hasControlPlane = (cluster: StoredCluster): boolean =>
    [...cluster.nodes.values()].some(
      ({ prepareStep }) =>
        prepareStep && nodes.some((node) => node.role !== "worker" && isSameMachine(node, prepareStep.spec)),
    );
  const cluster = clusters.find((stored) => stored.urn === urn) ?? clusters.find(hasControlPlane);
  if (!cluster?.urn || cluster.urn === urn || hasAliases) return { cluster, errors: [] };
  const message = `its hosts belong to the cluster ${getUrnName(cluster.urn)} of this stack. If it was renamed or moved, ${describeAliasFix(cluster.urn)}.`;
  return { cluster, errors: [{ path: getUrnName(urn), message }] };
}

function findRenameError(cluster: StoredCluster, resource: DeclaredResource, node: NodeConfig): string | undefined {
  const { prepareStep, urn } = cluster.nodes.get(node.name) ?? {};
  const fix = "Remove it with one pulumi up, and add it again with the next.";
  const owner = cluster.nodes
    .values()
    .find((stored) => stored.prepareStep && isSameMachine(node, stored.prepareStep.spec));
  const ownerName = owner?.prepareStep!.spec.name ?? node.name;
  if (ownerName !== node.name) return `${node.address} is the node ${ownerName}, and a node cannot be renamed. ${fix}`;
  if (prepareStep && prepareStep.spec.role !== node.role)
    return `it is a ${prepareStep.spec.role} node, and cannot change its role. ${fix}`;
  if (prepareStep && urn !== resource.urn && !resource.hasAliases)
    return `it was declared as another resource. Declare it as before, or on its own and ${describeAliasFix(urn)}.`;
  const machine = getMachineId(node);
  if (node.paused && (!prepareStep || (prepareStep.spec.machine !== machine && !machine.includes(UNKNOWN))))
    return "it is paused, but this machine is not in the stack yet. Remove `paused`.";
  return undefined;
}

export function validateRename(cluster: StoredCluster, resource: DeclaredResource, node: NodeConfig): Diagnostic[] {
  const message = findRenameError(cluster, resource, node);
  return message ? [{ path: node.name, message }] : [];
}
