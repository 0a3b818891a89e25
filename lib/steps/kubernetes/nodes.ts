// Node objects: their metadata, their cordon and their status.
import { getObjectPath, hasStatus, type KubernetesClient, type Metadata } from "../../clients/kubernetes.ts";
import { stripVersionPrefix } from "../../config/defaults.ts";
import type { KubernetesObject, Taint } from "../../config/types/index.ts";
import type { RegisteredNode } from "../../policy/plan-input.ts";
import type { NodeMetadata } from "../../render/node-metadata.ts";
import { computeSha256 } from "../../util/hash.ts";
import { normalizeHost } from "../../util/network.ts";
import { RetryableError, retryUntilTimeout } from "../../util/retry.ts";

interface NodeCondition {
  type: string;
  status: string;
  message?: string;
  lastHeartbeatTime?: string;
}

export interface KubernetesNode {
  metadata: Metadata & { creationTimestamp?: string };
  spec: { taints?: Taint[]; unschedulable?: boolean };
  status: {
    addresses?: { type: string; address: string }[];
    conditions?: NodeCondition[];
    nodeInfo: { kubeletVersion: string; machineID: string; bootID: string };
  };
}

/** Lists the labels and taints that the library set, so that it removes only those. */
const OWNED_ANNOTATION = "pulumi-kubeadm/owned";
export const MACHINE_ANNOTATION = "pulumi-kubeadm/machine";
const CORDONED_ANNOTATION = "pulumi-kubeadm/cordoned";
/** While a Node has it, `uncordonNode` changes nothing. */
const DRAINED_ANNOTATION = "pulumi-kubeadm/drained";
const UNINITIALIZED_TAINT: Taint = {
  key: "node.cloudprovider.kubernetes.io/uninitialized",
  value: "true",
  effect: "NoSchedule",
};
/** What kubeadm set on an adopted control plane. */
const KUBEADM_OWNED = {
  labels: ["node.kubernetes.io/exclude-from-external-load-balancers"],
  taints: ["node-role.kubernetes.io/control-plane:NoSchedule"],
};

export const NODES_PATH = "/api/v1/nodes";
export const getNodePath = (name: string): string => `${NODES_PATH}/${name}`;
export const getNode = (client: KubernetesClient, name: string): Promise<KubernetesNode | undefined> =>
  client.get(getNodePath(name));

export const getReadyCondition = (node: KubernetesNode | undefined): NodeCondition | undefined =>
  node?.status.conditions?.find(({ type }) => type === "Ready");
export const isNodeReady = (node: KubernetesNode | undefined): boolean => getReadyCondition(node)?.status === "True";
export const getHeartbeatTime = (node: KubernetesNode | undefined): string | undefined =>
  getReadyCondition(node)?.lastHeartbeatTime;

export const isNodeDrained = (node: KubernetesNode | undefined): boolean =>
  !!node?.spec.unschedulable && !!node.metadata.annotations?.[DRAINED_ANNOTATION];

export const toRegisteredNode = (node: KubernetesNode): RegisteredNode => ({
  name: node.metadata.name,
  createdAtMs: Date.parse(node.metadata.creationTimestamp!),
  kubeletVersion: stripVersionPrefix(node.status.nodeInfo.kubeletVersion) || undefined,
  isDrained: isNodeDrained(node),
});

export function isOtherMachine({ status }: KubernetesNode, address: string, machineId?: string): boolean {
  const addresses = (status.addresses ?? [])
    .filter(({ type }) => type === "InternalIP")
    .map((entry) => normalizeHost(entry.address));
  const { machineID } = status.nodeInfo;
  return (
    (addresses.length > 0 && !addresses.includes(address)) || (!!machineID && !!machineId && machineID !== machineId)
  );
}

const getTaintKey = ({ key, effect }: Taint): string => `${key}:${effect}`;

export interface DesiredNode {
  name: string;
  machine: string;
  nodeMetadata?: NodeMetadata;
  hasCloudProvider?: boolean;
  /** What a new Node has until its kubelet reports. A kubelet whose Node has none rejects its static pods permanently. */
  capacity: Record<string, string>;
}

/** The ConfigMap from which the approver reads the names that a node's serving certificate may have. No kubelet can write it. */
const renderNodeNamesConfigMap = (nodeName: string, addresses: string[] = []): KubernetesObject => ({
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: {
    name: `pulumi-kubeadm-node-${computeSha256(nodeName).slice(0, 16)}`,
    namespace: "kube-system",
    labels: { "pulumi-kubeadm/node-names": "true" },
  },
  data: { node: nodeName, names: [nodeName, ...addresses].join(" ") },
});

export const deleteNodeNames = (client: KubernetesClient, nodeName: string): Promise<void> =>
  client.delete(getObjectPath(renderNodeNamesConfigMap(nodeName)));

/** `isCordoned` is the Node's current state. A cordon that someone else set is not marked as the library's. */
function renderAnnotations(machine: string, nodeMetadata: NodeMetadata, isCordoned = false): Record<string, string> {
  const { annotations, labels, taints, isDrained } = nodeMetadata;
  const owned = JSON.stringify({ labels: Object.keys(labels), taints: taints.map(getTaintKey) });
  return {
    ...annotations,
    [OWNED_ANNOTATION]: owned,
    [MACHINE_ANNOTATION]: machine,
    ...(isDrained && { [DRAINED_ANNOTATION]: "true" }),
    ...(isDrained && !isCordoned && { [CORDONED_ANNOTATION]: "true" }),
  };
}

async function createNode(client: KubernetesClient, desired: DesiredNode, nodeMetadata: NodeMetadata): Promise<void> {
  const { name, machine, hasCloudProvider, capacity } = desired;
  await client.send("POST", NODES_PATH, {
    metadata: { name, labels: nodeMetadata.labels, annotations: renderAnnotations(machine, nodeMetadata) },
    spec: {
      taints: [...nodeMetadata.taints, ...(hasCloudProvider ? [UNINITIALIZED_TAINT] : [])],
      ...(nodeMetadata.isDrained && { unschedulable: true }),
    },
    status: {
      // The kubelet may request its serving certificate, for the Node's addresses, before it has reported.
      addresses: [
        ...nodeMetadata.addresses.map((address) => ({ type: "InternalIP", address })),
        { type: "Hostname", address: name },
      ],
      // With no condition, the Node would lose its not-ready taint, and get pods before it has a network.
      conditions: [{ type: "Ready", status: "False", message: "its kubelet has not reported" }],
      capacity,
    },
  });
}

async function updateNode(
  client: KubernetesClient,
  node: KubernetesNode,
  machine: string,
  nodeMetadata: NodeMetadata,
): Promise<void> {
  const ownedJson = node.metadata.annotations?.[OWNED_ANNOTATION];
  const previouslyOwned = ownedJson ? (JSON.parse(ownedJson) as typeof KUBEADM_OWNED) : KUBEADM_OWNED;
  const ownedTaintKeys = [...previouslyOwned.taints, ...nodeMetadata.taints.map(getTaintKey)];
  const otherTaints = (node.spec.taints ?? []).filter((taint) => !ownedTaintKeys.includes(getTaintKey(taint)));
  await client.merge(getNodePath(node.metadata.name), {
    metadata: {
      resourceVersion: node.metadata.resourceVersion,
      labels: { ...Object.fromEntries(previouslyOwned.labels.map((label) => [label, null])), ...nodeMetadata.labels },
      annotations: { [DRAINED_ANNOTATION]: null, ...renderAnnotations(machine, nodeMetadata, node.spec.unschedulable) },
    },
    spec: { taints: [...otherTaints, ...nodeMetadata.taints], ...(nodeMetadata.isDrained && { unschedulable: true }) },
  });
}

/** Creates or updates the Node. Created before its kubelet starts, a Node is never schedulable without its taints. */
export function applyNodeMetadata(client: KubernetesClient, desired: DesiredNode): Promise<void> {
  const nodeMetadata = desired.nodeMetadata!;
  const writeNode = async (): Promise<void> => {
    try {
      const [node] = await Promise.all([
        getNode(client, desired.name),
        client.apply(renderNodeNamesConfigMap(desired.name, nodeMetadata.addresses)),
      ]);
      if (node) await updateNode(client, node, desired.machine, nodeMetadata);
      else await createNode(client, desired, nodeMetadata);
    } catch (error) {
      // 404: a new API server has not created kube-system yet, or the Node was deleted after it was read.
      throw hasStatus(error, 404, 409) ? new RetryableError(error.message) : error;
    }
  };
  return retryUntilTimeout(30, writeNode, 50);
}

/** An existing cordon is not marked as the library's, so `uncordonNode` keeps it. */
export async function cordonNode(client: KubernetesClient, name: string): Promise<void> {
  const node = await getNode(client, name);
  if (!node || node.spec.unschedulable) return;
  await client.merge(getNodePath(name), {
    metadata: { annotations: { [CORDONED_ANNOTATION]: "true" } },
    spec: { unschedulable: true },
  });
}

/** Removes only the library's own cordon, and not that of a `drained` node. */
export async function uncordonNode(client: KubernetesClient, name: string): Promise<void> {
  const annotations = (await getNode(client, name))?.metadata.annotations;
  if (!annotations?.[CORDONED_ANNOTATION] || annotations[DRAINED_ANNOTATION]) return;
  await client.merge(getNodePath(name), {
    metadata: { annotations: { [CORDONED_ANNOTATION]: null } },
    spec: { unschedulable: null },
  });
}

export interface ExpectedNodeStatus {
  version: string;
  /** Whether the Node must be Ready. */
  isReady: boolean;
  bootId?: string;
  /** A status with this heartbeat time was written by the previous kubelet process, and proves nothing. */
  previousHeartbeatTime?: string;
}

export function waitForNode(
  client: KubernetesClient,
  name: string,
  expected: ExpectedNodeStatus,
  timeoutSeconds: number,
): Promise<void> {
  return retryUntilTimeout(timeoutSeconds, async () => {
    const node = await getNode(client, name);
    const { kubeletVersion, bootID } = node?.status.nodeInfo ?? {};
    // A vendor's suffix may follow the version, but 1.37.10 is not 1.37.1.
    const expectedPrefix = `v${expected.version}`;
    if (!kubeletVersion?.startsWith(expectedPrefix) || /^\d/.test(kubeletVersion.slice(expectedPrefix.length)))
      throw new RetryableError(`the kubelet ${expected.version} has not registered ${name}`);
    if (expected.bootId && bootID !== expected.bootId)
      throw new RetryableError(`${name} has not reported since its reboot`);
    if (expected.previousHeartbeatTime && getHeartbeatTime(node) === expected.previousHeartbeatTime)
      throw new RetryableError(`${name} has not reported since its kubelet restarted`);
    if (expected.isReady && !isNodeReady(node))
      throw new RetryableError(`${name} is not Ready: ${getReadyCondition(node)?.message}`);
  });
}
