// What is known about a declared node before its host is read.
import type { ClusterConfig } from "../config/defaults.ts";
import { DEFAULT_HOST_PROPERTIES, type NodeConfig } from "../config/node.ts";
import type { SshConfig } from "../host/ssh-config.ts";
import { getMachineId, type ObservedNode } from "../policy/plan-input.ts";
import type { PrepareStep } from "../state/steps.ts";
import type { StoredCluster } from "../state/stored-cluster.ts";

/** The node's SSH settings. A bastion takes the node's user, and its credentials unless it has its own. */
export function getConfiguredSsh(config: ClusterConfig, node: NodeConfig): SshConfig {
  const { knownHostsFile, readyTimeout, proxy, ...ssh } = { host: node.address, ...config.ssh, ...node.ssh };
  if (!proxy) return ssh;
  const { user, privateKey, privateKeyPassword, password, agentSocketPath } = ssh;
  const hasOwnCredentials = proxy.privateKey ?? proxy.password ?? proxy.agentSocketPath;
  const credentials = hasOwnCredentials ? {} : { privateKey, privateKeyPassword, password, agentSocketPath };
  return { ...ssh, proxy: { user, ...credentials, ...proxy } as SshConfig };
}

/** Adds the host keys that state has recorded, where the user has pinned none. */
function addRecordedHostKeys(ssh: SshConfig, recorded: SshConfig | undefined, { nodes }: StoredCluster): SshConfig {
  const { proxy } = ssh;
  const recordedProxy =
    proxy &&
    nodes
      .values()
      .map(({ prepareStep }) => prepareStep?.secrets.ssh.proxy)
      .find((candidate) => candidate?.host === proxy.host && candidate.port === proxy.port);
  return {
    ...ssh,
    hostKey: ssh.hostKey ?? recorded?.hostKey,
    ...(proxy && { proxy: { ...proxy, hostKey: proxy.hostKey ?? recordedProxy?.hostKey } }),
  };
}

/** The prepare step that has run on this machine. */
export const findPreparedStep = ({
  stored,
  machine,
}: Pick<ObservedNode, "stored" | "machine">): PrepareStep | undefined =>
  stored.prepareStep?.spec.machine === machine ? stored.prepareStep : undefined;

export function createObservedNode(config: ClusterConfig, cluster: StoredCluster, node: NodeConfig): ObservedNode {
  const stored = cluster.nodes.get(node.name) ?? {};
  const machine = getMachineId(node);
  const assumed = stored.prepareStep?.spec.hostProperties ?? DEFAULT_HOST_PROPERTIES;
  const recordedSsh = findPreparedStep({ stored, machine })?.secrets.ssh;
  return {
    node,
    machine,
    stored,
    ssh: addRecordedHostKeys(getConfiguredSsh(config, node), recordedSsh, cluster),
    hostProperties: { ...assumed, criSocket: node.criSocket ?? assumed.criSocket },
  };
}
