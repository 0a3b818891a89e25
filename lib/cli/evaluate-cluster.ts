// Derives a cluster's status from its state and from what was observed. Whatever could not be read needs attention, so
// an empty `attention` list means that the cluster is healthy.
import type { Role } from "../config/node.ts";
import type { EtcdFacts } from "../host/host-state.ts";
import { getEarliestExpiry, isDueForRenewal } from "../pki/certificates.ts";
import { CERTIFICATE_AUTHORITIES } from "../pki/cluster-keys.ts";
import { findLargestDatabase, getQuotaBytes, listDatabaseFindings } from "../policy/etcd-quota.ts";
import { describeSkewViolation } from "../policy/unlisted-nodes.ts";
import { CONTROL_PLANE_ROLE } from "../render/node-metadata.ts";
import type { ReconcileStep } from "../state/steps.ts";
import type { KeyVersion, StoredCluster } from "../state/stored-cluster.ts";
import { isNodeDrained, isNodeReady, type KubernetesNode } from "../steps/kubernetes/nodes.ts";
import { stripVersionPrefix } from "../config/defaults.ts";
import { evaluateBackups } from "./evaluate-backups.ts";
import { listHostCertificates, listHostFindings } from "./evaluate-host.ts";
import { isNodePaused, type ApiObservation, type ClusterObservation } from "./observe-cluster.ts";

/** `Missing`: the API has no such Node. `Unknown`: the API could not be read. */
type KubernetesNodeState = "Ready" | "NotReady" | "Cordoned" | "Drained" | "Missing" | "Unknown";

/** The field names are public: `status --json` prints them. */
export interface NodeStatus {
  name: string;
  role: Role;
  address: string;
  state: KubernetesNodeState | "Running" | "Unreachable" | "Paused";
  version?: string;
  etcd?: string;
  certificatesExpire?: string;
  /** The stack does not list this Node, which joined by token, for example. */
  isUnlisted?: true;
}

/** The field names are public: `status --json` prints them. */
export interface ClusterStatus {
  name: string;
  nodes: NodeStatus[];
  /** The expiry time of each CA that signs, by name. */
  authorities: Record<string, string>;
  /** The largest among the members. `quotaBytes` is absent if there is no quota. */
  database?: { sizeBytes: number; inUseBytes: number; quotaBytes?: number; alarms: string[] };
  lastBackup?: string;
  lastUpload?: string;
  attention: string[];
}

interface NodeEvaluation {
  status: NodeStatus;
  findings: string[];
}

function getNodeState(node: KubernetesNode | undefined): KubernetesNodeState {
  if (!node) return "Missing";
  if (!isNodeReady(node)) return "NotReady";
  if (isNodeDrained(node)) return "Drained";
  return node.spec.unschedulable ? "Cordoned" : "Ready";
}

function getMemberHealth(etcd: EtcdFacts | undefined, address: string): string {
  if (!etcd) return "unknown";
  const member = etcd.members.find((candidate) => candidate.address === address);
  if (!member) return "no member";
  if (member.isLearner) return "learner";
  return member.isHealthy ? "healthy" : "unhealthy";
}

/** Each answering member's view of etcd. An isolated member's view is stale, so the one with most healthy members is first. */
function listEtcdViews({ hosts }: ClusterObservation): EtcdFacts[] {
  const countHealthy = ({ members }: EtcdFacts): number => members.filter(({ isHealthy }) => isHealthy).length;
  return [...hosts.values()]
    .flatMap(({ value }) => value?.facts.etcd ?? [])
    .sort((a, b) => countHealthy(b) - countHealthy(a));
}

function evaluateListedNode(
  step: ReconcileStep,
  isPaused: boolean,
  { hosts, api }: ClusterObservation,
  etcd: EtcdFacts | undefined,
  nowMs: number,
): NodeEvaluation {
  const { name, role, address, etcdDataDirectory } = step.spec;
  const { value: host, error: hostError } = hosts.get(name) ?? {};
  const node = api?.value?.nodes.find(({ metadata }) => metadata.name === name);
  const nodeState = role === "etcd" ? "Running" : api?.value ? getNodeState(node) : "Unknown";
  const memberHealth = etcdDataDirectory && getMemberHealth(etcd, address);
  const findings = [
    nodeState === "Missing" && "the cluster has no Node with this name",
    (nodeState === "NotReady" || nodeState === "Cordoned") && `it is ${nodeState}`,
    etcd && etcdDataDirectory !== undefined && memberHealth !== "healthy" && `etcd: ${memberHealth}`,
    host?.backups?.error && `its backups could not be listed: ${host.backups.error}`,
    ...(host ? listHostFindings(host.facts, step, nowMs) : []),
  ].filter((finding) => typeof finding === "string");
  return {
    status: {
      name,
      role,
      address,
      state: isPaused ? "Paused" : host ? nodeState : "Unreachable",
      version: host?.facts.kubeletVersion,
      etcd: memberHealth && [memberHealth, host?.facts.etcd?.version].filter(Boolean).join(" "),
      certificatesExpire: (host && getEarliestExpiry(listHostCertificates(host.facts, step))) || undefined,
    },
    // A host's error starts with the node's name.
    findings: [...(hostError === undefined ? [] : [hostError]), ...findings.map((finding) => `${name}: ${finding}`)],
  };
}

function evaluateUnlistedNode(node: KubernetesNode, clusterVersion: string | undefined): NodeEvaluation {
  const { name, labels } = node.metadata;
  const state = getNodeState(node);
  const version = stripVersionPrefix(node.status.nodeInfo.kubeletVersion) || undefined;
  const findings = [
    state === "NotReady" && "it is NotReady",
    version && clusterVersion && describeSkewViolation(version, clusterVersion),
  ];
  return {
    status: {
      name,
      role: labels?.[CONTROL_PLANE_ROLE] === undefined ? "worker" : "control-plane",
      address: node.status.addresses?.find(({ type }) => type === "InternalIP")?.address ?? "",
      state,
      version,
      isUnlisted: true,
    },
    findings: findings.flatMap((finding) => (finding ? [`${name}: ${finding}, and the stack does not list it`] : [])),
  };
}

function listAddonFindings({ addons }: ApiObservation): string[] {
  return addons.flatMap(({ name, workload }) => {
    if (!workload) return [`the add-on ${name} is missing`];
    const { spec, status } = workload;
    const desiredCount = spec.replicas ?? status?.desiredNumberScheduled ?? 0;
    const availableCount = status?.availableReplicas ?? status?.numberAvailable ?? 0;
    return availableCount < desiredCount
      ? [`the add-on ${name} has ${availableCount} of ${desiredCount} pods available`]
      : [];
  });
}

function listApiFindings(steps: ReconcileStep[], { api }: ClusterObservation): string[] {
  if (steps.every(({ spec }) => spec.role === "etcd")) return [];
  if (api?.value) return listAddonFindings(api.value);
  return [`the Kubernetes API could not be read: ${api?.error ?? "no control plane host can be used"}`];
}

function listEtcdFindings(steps: ReconcileStep[], views: EtcdFacts[]): string[] {
  const memberAddresses = steps.flatMap(({ spec }) => (spec.etcdDataDirectory ? [spec.address] : []));
  if (memberAddresses.length === 0) return [];
  if (!views[0]) return ["etcd could not be read: no member answers"];
  return [
    ...(views.some(({ hasNoSpaceAlarm }) => hasNoSpaceAlarm)
      ? ["etcd has a NOSPACE alarm and rejects writes. Raise its quota-backend-bytes flag if pulumi up cannot clear it"]
      : []),
    ...views[0].members
      .filter(({ address }) => !memberAddresses.includes(address))
      .map(({ address }) => `etcd has a member at ${address} that the stack does not list`),
  ];
}

function getDatabaseStatus(views: EtcdFacts[], quotaBytes: number): ClusterStatus["database"] {
  const largest = findLargestDatabase(views);
  const alarms = views.flatMap((view) => [...(view.hasNoSpaceAlarm ? ["NOSPACE"] : []), ...(view.otherAlarms ?? [])]);
  return (
    largest && {
      sizeBytes: largest.databaseSizeBytes,
      inUseBytes: largest.databaseInUseBytes ?? largest.databaseSizeBytes,
      quotaBytes: quotaBytes === Infinity ? undefined : quotaBytes,
      alarms: [...new Set(alarms)],
    }
  );
}

const listSigningCas = ({ keyring, clusterStep }: StoredCluster): KeyVersion[] =>
  keyring
    .filter(({ name }) => name in CERTIFICATE_AUTHORITIES)
    .filter(({ name, version }) => (clusterStep?.spec.keyVersions[name]?.[0] ?? version) === version)
    .sort((a, b) => a.name.localeCompare(b.name));

export function evaluateCluster(cluster: StoredCluster, observation: ClusterObservation, nowMs: number): ClusterStatus {
  const storedNodes = [...cluster.nodes].sort(([a], [b]) => (a < b ? -1 : 1));
  const steps = storedNodes.flatMap(([, node]) => node.reconcileStep ?? []);
  const etcdViews = listEtcdViews(observation);
  const evaluations = [
    ...steps.map((step) =>
      evaluateListedNode(step, isNodePaused(cluster.nodes.get(step.spec.name)!), observation, etcdViews[0], nowMs),
    ),
    ...(observation.api?.value?.nodes ?? [])
      .filter(({ metadata }) => !cluster.nodes.has(metadata.name))
      .map((node) => evaluateUnlistedNode(node, cluster.clusterStep?.spec.versions.kubernetes)),
  ];
  const signingCas = listSigningCas(cluster);
  const quotaBytes = getQuotaBytes(steps.find(({ spec }) => spec.etcdDataDirectory)?.files ?? []);
  const { findings: backupFindings, ...backupTimes } = evaluateBackups(
    [...observation.hosts].flatMap(([name, { value }]) => (value?.backups?.value ? [[name, value.backups.value]] : [])),
    nowMs,
  );
  return {
    name: cluster.urn?.split("::").at(-1) ?? "",
    nodes: evaluations.map(({ status }) => status),
    authorities: Object.fromEntries(signingCas.map(({ name, key }) => [name, getEarliestExpiry([key.cert])])),
    database: getDatabaseStatus(etcdViews, quotaBytes),
    ...backupTimes,
    attention: [
      ...(cluster.clusterStep
        ? []
        : ["the stack is incomplete: its first pulumi up or a pulumi destroy did not finish. Run that command again"]),
      ...storedNodes.filter(([, node]) => !node.reconcileStep).map(([name]) => `${name}: it has not joined yet`),
      ...evaluations.flatMap(({ findings }) => findings),
      ...listApiFindings(steps, observation),
      ...listEtcdFindings(steps, etcdViews),
      ...listDatabaseFindings(etcdViews, quotaBytes),
      ...backupFindings,
      ...signingCas
        .filter(({ key }) => isDueForRenewal(key.cert, nowMs))
        .map(({ name }) => `${name} is in the last third of its lifetime. Raise rotate.${name}`),
    ],
  };
}
