// Runs the real planner against the simulated hosts, as the library's components do against real ones.
import { readSnapshotSummary } from "../../lib/clients/etcd-snapshot.ts";
import { applyDefaults, toEtcdClusterSettings } from "../../lib/config/defaults.ts";
import { toNodeConfig } from "../../lib/config/node.ts";
import { planDeployment } from "../../lib/plan/deployment.ts";
import { applyNodeTemplate } from "../../lib/plan/node-template.ts";
import { createObservedNode, findPreparedStep } from "../../lib/plan/observed-node.ts";
import { getRemovalContext } from "../../lib/plan/removal-context.ts";
import { ResourcePlan } from "../../lib/plan/resources.ts";
import { planTokenStep } from "../../lib/plan/token.ts";
import { validateRename } from "../../lib/policy/renames.ts";
import { createEmptyCluster, decodeStoredClusters } from "../../lib/state/stored-cluster.ts";
import { toRegisteredNode } from "../../lib/steps/kubernetes/nodes.ts";
import { throwIfErrors, UserError } from "../../lib/util/errors.ts";
import { findServedStore, isApiServerReady, listObjects } from "./api-store.js";
import { readFiles, readHostFacts } from "./host-facts.js";
import { getHostKey } from "./machine.js";

/** Returns the configuration and the nodes that `program` declares. */
export function evaluateProgram({ isDedicatedEtcd, controlPlanes, workers, tokens, kubeletExtraArgs, ...settings }) {
  const listNodes = (role, entries) =>
    Object.keys(entries)
      .sort()
      .map((name) => applyNodeTemplate(settings, toNodeConfig(role, name, { kubeletExtraArgs, ...entries[name] })));
  const config = applyDefaults(
    isDedicatedEtcd
      ? toEtcdClusterSettings({ ...settings, ...settings.etcd?.local })
      : { ...settings, controlPlanes, workers },
  );
  return {
    config,
    nodes: [...listNodes(isDedicatedEtcd ? "etcd" : "control-plane", controlPlanes), ...listNodes("worker", workers)],
  };
}

function listRegisteredNodes(world, machine) {
  if (!isApiServerReady(world, machine) || !machine.isForwardingAllowed) return undefined;
  return listObjects(findServedStore(world, machine), "/api/v1/nodes").map(([, node]) => toRegisteredNode(node));
}

function observeNode(world, observed) {
  const { node, ssh } = observed;
  const machine = world.machines[node.address];
  if (node.paused) return observed;
  if (!machine.isPoweredOn || !machine.isSshRunning) {
    const unreachableReason = "the SSH port does not answer";
    if (!findPreparedStep(observed)) throw new UserError(`${node.name}: ${unreachableReason}`);
    return { ...observed, unreachableReason };
  }
  const hostKey = getHostKey(machine);
  if ((ssh.hostKey ?? hostKey) !== hostKey) throw new UserError(`${node.name}: its host key has changed`);
  const facts = readHostFacts(world, machine);
  const { hostProperties } = facts;
  return {
    ...observed,
    facts,
    hostProperties,
    ssh: { ...ssh, hostKey },
    registeredNodes: listRegisteredNodes(world, machine),
  };
}

/** Rejects with a `UserError` if the library refuses the run. */
export async function planUpdate({ world, program, state }) {
  const { config, nodes } = evaluateProgram(program);
  const [stored = createEmptyCluster(`cluster-${world.nextSerial++}`)] = decodeStoredClusters(
    state.filter(({ isReplaced }) => !isReplaced),
  );
  const resource = { urn: "", hasAliases: true };
  throwIfErrors(
    "cluster",
    nodes.flatMap((node) => validateRename(stored, resource, node)),
  );
  const plan = await planDeployment(
    { config, nodes, stored, secretValues: [], isPreview: false },
    {
      observeNode: async (node) => observeNode(world, createObservedNode(config, stored, node)),
      readHostFiles: async ({ node }, paths) => readFiles(world.machines[node.address], paths),
      readSnapshotSummary,
    },
  );
  throwIfErrors("cluster", plan.errors);
  const { resources, clusterStep, clusterIdStash } = new ResourcePlan(plan);
  const tokenResources = Object.entries(program.tokens ?? {}).map(([name, settings]) => ({
    kind: "step",
    ...planTokenStep(plan, name, settings),
    suffix: `${name}-token`,
    create: "grant-token",
    delete: "revoke-token",
    dependsOn: [clusterStep],
    deletedWith: clusterIdStash,
  }));
  return { plan, resources: [...resources, ...tokenResources], removalContext: getRemovalContext(plan, nodes) };
}
