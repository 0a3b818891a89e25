// Reads the hosts and plans one run. All input and output goes through `DeploymentReaders`.
import type { ClusterConfig } from "../config/defaults.ts";
import type { NodeConfig } from "../config/node.ts";
import { addArchivedKeys, isNewCluster } from "../policy/archive.ts";
import { recoverStoredKeyring } from "../policy/key-recovery.ts";
import type { ObservedNode } from "../policy/plan-input.ts";
import { completeKeyring, omitUnknownCa } from "../policy/rotation.ts";
import { validateUnlistedNodes } from "../policy/unlisted-nodes.ts";
import type { StoredCluster } from "../state/stored-cluster.ts";
import { getErrorMessage, UserError, type Diagnostic } from "../util/errors.ts";
import { planCluster, type ClusterPlan } from "./cluster.ts";
import { recoverKeyring, type ReadHostFiles } from "./keyring.ts";
import type { NodePlan } from "./node.ts";
import { readRestoreSource, validateRestoreSource, type BackupReaders } from "./restore-source.ts";
import { sortWorkers } from "./rollout-queue.ts";

export interface DeploymentReaders extends BackupReaders {
  observeNode(node: NodeConfig): Promise<ObservedNode>;
  readHostFiles: ReadHostFiles;
}

export interface DeploymentRequest {
  config: ClusterConfig;
  /** Sorted by name. */
  nodes: NodeConfig[];
  stored: StoredCluster;
  secretValues: string[];
  isPreview: boolean;
}

/** Reports every host that fails, and not only the first. */
async function observeNodes(nodes: NodeConfig[], readers: DeploymentReaders): Promise<ObservedNode[]> {
  const results = await Promise.allSettled(nodes.map((node) => readers.observeNode(node)));
  const messages = results.flatMap((result) => (result.status === "rejected" ? [getErrorMessage(result.reason)] : []));
  if (messages.length > 0) throw new UserError(messages.join("\n"));
  return results.flatMap((result) => (result.status === "fulfilled" ? [result.value] : []));
}

/**
 * A run stops before its first change if a host that it needs is unreachable. A preview stops too, except for a new
 * machine, which the same run may create, and except where it reaches no host at all, as in a job with no route to them.
 */
export function validateReachability(
  plans: NodePlan[],
  controlPlanes: ObservedNode[],
  isPreview: boolean,
): Diagnostic[] {
  const hasNoControlPlane = controlPlanes.every(({ unreachableReason }) => unreachableReason);
  if (isPreview && ![...controlPlanes, ...plans.map(({ observed }) => observed)].some(({ facts }) => facts)) return [];
  return plans.flatMap(({ observed, prepareStep, reconcileStep }) => {
    const { node, unreachableReason, stored, machine } = observed;
    const isNeeded = prepareStep.willRun || reconcileStep?.willRun || (hasNoControlPlane && node.role !== "worker");
    const isNewMachine = stored.prepareStep?.spec.machine !== machine;
    if (!unreachableReason || !isNeeded || (isPreview && isNewMachine)) return [];
    const message = `${unreachableReason}. Bring it back, set \`paused\` on it, or remove it.`;
    return [{ path: `${node.name} (${node.address})`, message }];
  });
}

export async function planDeployment(request: DeploymentRequest, readers: DeploymentReaders): Promise<ClusterPlan> {
  const { config, nodes, secretValues, isPreview } = request;
  const keyConfig = omitUnknownCa(config);
  const { role } = nodes.find((node) => node.role !== "worker")!;
  const storedKeyring = recoverStoredKeyring(request.stored);
  // A preview stores none of its keys, and an ECDSA key takes a hundredth of an RSA key's time.
  const generatorConfig: ClusterConfig = isPreview ? { ...keyConfig, encryptionAlgorithm: "ECDSA-P256" } : keyConfig;
  // Generating keys is slow, so it runs while the hosts are read. The result is discarded if the hosts have other keys.
  const [observedNodes, generatedKeyring] = await Promise.all([
    observeNodes(nodes, readers),
    completeKeyring(generatorConfig, role, storedKeyring),
  ]);
  const controlPlanes = observedNodes.filter(({ node }) => node.role !== "worker");
  const source = await readRestoreSource({ config, stored: request.stored, controlPlanes }, readers);
  const archive = source?.archive;
  // The cluster keeps its identity in a new stack, so surviving hosts are its own.
  const stored =
    archive && isNewCluster(request.stored) ? { ...request.stored, id: archive.manifest.clusterId } : request.stored;
  const recovery = await recoverKeyring({
    config: keyConfig,
    stored,
    keyring: archive ? addArchivedKeys(storedKeyring, stored, archive) : storedKeyring,
    controlPlanes,
    readHostFiles: readers.readHostFiles,
  });
  const hasRecoveredKeys = recovery.keyring.length > storedKeyring.length;
  const input = {
    config,
    stored: { ...stored, keyring: recovery.keyring },
    secretValues,
    controlPlanes,
    workers: sortWorkers(
      config,
      observedNodes.filter(({ node }) => node.role === "worker"),
    ),
    keyring: hasRecoveredKeys ? await completeKeyring(generatorConfig, role, recovery.keyring) : generatedKeyring,
  };
  const plan = await planCluster(input, source);
  const sourceErrors = source ? validateRestoreSource(plan.input, source) : [];
  const reachErrors = validateReachability([...plan.controlPlanes, ...plan.workers], controlPlanes, isPreview);
  const unlisted = validateUnlistedNodes(input);
  return {
    ...plan,
    errors: [...recovery.errors, ...plan.errors, ...sourceErrors, ...reachErrors, ...unlisted.errors],
    warnings: [...recovery.warnings, ...plan.warnings, ...unlisted.warnings],
  };
}
