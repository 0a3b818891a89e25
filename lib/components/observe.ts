// Reads a declared node's host, with the host keys from the user, known_hosts and state.
import { probeExternalEtcd } from "../clients/external-etcd.ts";
import { getEtcdDataDirectory, type ClusterConfig } from "../config/defaults.ts";
import { getApiEndpoint } from "../config/endpoints.ts";
import type { NodeConfig } from "../config/node.ts";
import { getKubeconfigPath, getPkiPath } from "../config/paths.ts";
import { isHostError } from "../host/errors.ts";
import { gatherHostFacts } from "../host/gather-facts.ts";
import type { HostClient } from "../host/host-client.ts";
import type { HostFacts } from "../host/host-state.ts";
import { createHostKeyPolicy } from "../host/known-hosts.ts";
import { createObservedNode, findPreparedStep, getConfiguredSsh } from "../plan/observed-node.ts";
import { planHostProperties } from "../policy/host-setup.ts";
import { listDriftedPaths } from "../policy/node-diff.ts";
import type { ObservedNode, RegisteredNode } from "../policy/plan-input.ts";
import type { StoredCluster } from "../state/stored-cluster.ts";
import { createAdminClient } from "../steps/access.ts";
import { NODES_PATH, toRegisteredNode, type KubernetesNode } from "../steps/kubernetes/nodes.ts";
import { parseDurationSeconds } from "../util/duration.ts";
import { getErrorMessage, UNKNOWN, UserError } from "../util/errors.ts";

export interface ObserveRequest {
  config: ClusterConfig;
  stored: StoredCluster;
  isPreview: boolean;
  onWait: () => void;
}

/** `ssh.dialErrorLimit` is for known hosts. It may be unlimited, and a new machine has `ssh.readyTimeout` instead. */
const NEW_HOST_DIAL_ATTEMPT_LIMIT = 2;

/** Returns undefined unless the host's API server is healthy and its credentials are as the library wrote them. */
async function listRegisteredNodes(
  host: HostClient,
  facts: HostFacts,
  node: NodeConfig,
): Promise<RegisteredNode[] | undefined> {
  const driftedPaths = listDriftedPaths(facts);
  const hasCredentials = [getKubeconfigPath("admin"), getPkiPath("ca.crt")].every(
    (path) => facts.recordedFingerprints.has(path) && !driftedPaths.includes(path),
  );
  if (!hasCredentials || !facts.isInitialized || facts.unhealthyComponents.includes("kube-apiserver")) return undefined;
  const client = await createAdminClient(host, [getApiEndpoint(node)]);
  if (!(await client.findReadyServer())) return undefined;
  return (await client.list<KubernetesNode>(NODES_PATH)).map(toRegisteredNode);
}

/** Reads what a control plane sees of the cluster. It rejects if the host cannot open the tunnels that steps need. */
async function observeThroughHost(
  { config, isPreview }: ObserveRequest,
  node: NodeConfig,
  host: HostClient,
  facts: HostFacts,
): Promise<Pick<ObservedNode, "registeredNodes" | "externalEtcd">> {
  if (node.role === "worker") return {};
  const registeredNodes = node.role === "control-plane" ? await listRegisteredNodes(host, facts, node) : undefined;
  if (!registeredNodes)
    await host.createHttpsClient({}).send({ host: "127.0.0.1", port: 2379 }, { path: "/version", timeoutSeconds: 3 });
  const external = node.role === "control-plane" ? config.etcd?.external : undefined;
  if (!external || JSON.stringify(external).includes(UNKNOWN)) return { registeredNodes };
  const externalEtcd = await probeExternalEtcd(host, external);
  // In a preview, an etcd that does not answer may be one that the same `up` creates first.
  return { registeredNodes, externalEtcd: isPreview ? { ...externalEtcd, errors: [] } : externalEtcd };
}

export async function observeNode(request: ObserveRequest, node: NodeConfig): Promise<ObservedNode> {
  const { config, stored, isPreview, onWait } = request;
  const observed = createObservedNode(config, stored, node);
  const isUnknown = JSON.stringify([observed.machine, observed.ssh]).includes(UNKNOWN);
  if (node.paused || isUnknown || (isPreview && config.survey === "off")) return observed;
  const isPrepared = !!findPreparedStep(observed);
  const { knownHostsFile, readyTimeout = "5m" } = { ...config.ssh, ...node.ssh };
  try {
    const { facts, ssh, more } = await gatherHostFacts({
      target: { name: node.name, ssh: observed.ssh },
      address: node.address,
      criSocket: node.criSocket,
      etcdDataDirectory: getEtcdDataDirectory(config),
      hostKeyPolicy: createHostKeyPolicy(getConfiguredSsh(config, node), knownHostsFile),
      dialAttemptLimit: isPrepared ? undefined : NEW_HOST_DIAL_ATTEMPT_LIMIT,
      bootTimeoutSeconds: isPrepared || isPreview ? undefined : Math.ceil(parseDurationSeconds(readyTimeout)),
      onWait,
      readMore: (host, hostFacts) => observeThroughHost(request, node, host, hostFacts),
    });
    // A runtime that is stopped cannot report its properties.
    const hostProperties =
      isPrepared && !facts.runtime.isRunning ? observed.hostProperties : planHostProperties(config, node, facts);
    return { ...observed, ...more, facts, ssh, hostProperties };
  } catch (error) {
    // An unread host is never taken to be gone: it only blocks the steps that need it.
    const isTolerated = isPrepared ? config.survey !== "required" : isPreview;
    if (isTolerated && isHostError(error, "no-answer", "connection-lost", "bastion", "client"))
      return { ...observed, unreachableReason: error.detail };
    throw new UserError(getErrorMessage(error), { cause: error });
  }
}
