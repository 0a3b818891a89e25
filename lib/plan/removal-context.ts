// What a run tells its own deletes about the cluster as it is now.
import { isDeepStrictEqual } from "node:util";
import type { ClusterConfig } from "../config/defaults.ts";
import { getApiEndpoint } from "../config/endpoints.ts";
import type { NodeConfig } from "../config/node.ts";
import type { SshConfig } from "../host/ssh-config.ts";
import type { RemovalContext, SshAddress } from "../state/removal-context.ts";
import type { RemoveStep } from "../state/steps.ts";
import type { ClusterPlan } from "./cluster.ts";
import { getRollout } from "./node-inputs.ts";

const toSshAddress = ({ host, port, user, hostKey, transport, configFile, proxy }: SshConfig): SshAddress => ({
  host,
  port,
  user,
  hostKey,
  transport,
  configFile,
  proxy: proxy && toSshAddress(proxy),
});

function getCurrentDrain(config: ClusterConfig, { spec }: RemoveStep): RemoveStep["spec"]["drain"] {
  // Format 1 does not record the pool. A stored setting that some pool still has is taken to be that pool's.
  const pools = Object.entries(config.pools ?? {}).filter(([name]) => name !== "default");
  const pool = spec.pool ?? pools.find(([, { drain }]) => isDeepStrictEqual(drain, spec.drain))?.[0];
  const isPoolRemoved = pool !== undefined && !config.pools?.[pool];
  const { drain } = getRollout(config, { role: spec.role, pool });
  // A pool that is removed with its workers leaves them its settings, beneath any of the cluster's.
  return isPoolRemoved && drain && spec.drain ? { ...spec.drain, ...drain } : drain;
}

/** `nodes` are all nodes that the program has declared so far. */
export function getRemovalContext({ input }: ClusterPlan, nodes: NodeConfig[]): RemovalContext {
  const removeSteps = [...input.stored.nodes.values()].flatMap(({ removeStep }) => removeStep ?? []);
  return {
    controlPlanes: input.controlPlanes
      .filter(({ ssh }) => ssh.hostKey)
      .map(({ node, ssh }) => ({
        name: node.name,
        address: node.address,
        endpoint: getApiEndpoint(node),
        ssh: toSshAddress(ssh),
      })),
    declaredAddresses: nodes.map(({ address }) => address),
    drainByNodeName: Object.fromEntries(
      removeSteps.map((step) => [step.spec.name, getCurrentDrain(input.config, step)]),
    ),
  };
}
