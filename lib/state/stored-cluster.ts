// What a stack's state holds of its clusters.
import type { BackupStep } from "./backup.ts";
import { decodeStep, RUNNER_INTERPRETER } from "./command-inputs.ts";
import { decodeStash, getStashSuffix, type ClusterStash, type KeyVersion } from "./stash.ts";
import type * as steps from "./steps.ts";

export type { ClusterStash, KeyVersion };

export interface StoredNode {
  /** The URN of the node's component. */
  urn?: string;
  prepareStep?: steps.PrepareStep;
  /** The prepare step's claim on the host. */
  claimId?: string;
  stageRestoreStep?: steps.ReconcileStep;
  trustStep?: steps.ReconcileStep;
  reconcileStep?: steps.ReconcileStep;
  removeStep?: steps.RemoveStep;
}

/** Any part may be missing: a run may have been interrupted, and `destroy` deletes resources one by one. */
export interface StoredCluster {
  id: string;
  /** The URN of the cluster's component. */
  urn?: string;
  keyring: KeyVersion[];
  stash: ClusterStash;
  nodes: Map<string, StoredNode>;
  tokens: Map<string, steps.TokenStep>;
  clusterStep?: steps.ClusterStep;
  readyStep?: steps.ReadyStep;
  snapshotStep?: steps.SnapshotStep;
  backupStep?: BackupStep;
}

export interface StoredResource {
  urn: string;
  outputs?: Partial<steps.CommandInputs> & {
    input?: unknown;
    interpreter?: unknown;
    create?: steps.StepAction;
    delete?: steps.StepAction;
    stdout?: string;
  };
}

export const createEmptyCluster = (id: string): StoredCluster => ({
  id,
  keyring: [],
  stash: { clientCertificates: {} },
  nodes: new Map(),
  tokens: new Map(),
});

/** A child has its parent's name, a hyphen and `suffix`. */
const getParentUrn = (urn: string, suffix: string): string =>
  urn.replace(/\$[^$]*?::/, "::").slice(0, -suffix.length - 1);

type GetCluster = (id: string) => StoredCluster;

function addStash(getCluster: GetCluster, { urn, outputs }: StoredResource): void {
  const value = decodeStash(outputs?.input);
  if (!value) return;
  const cluster = getCluster(value.clusterId);
  if (value.keyVersion) cluster.keyring.push(value.keyVersion);
  if (value.stash) cluster.stash = value.stash;
  cluster.urn = getParentUrn(urn, getStashSuffix(value));
}

function addStep(getCluster: GetCluster, { urn, outputs = {} }: StoredResource): void {
  const { interpreter, environment = {}, stdin = "", stdout } = outputs;
  const action = outputs.create ?? outputs.delete;
  if (!action || String(interpreter) !== String(RUNNER_INTERPRETER)) return;
  const storedInputs = { environment, stdin };
  const readStep = <Action extends steps.StepAction>(kind: Action): steps.StepByAction[Action] => ({
    ...decodeStep(kind, storedInputs),
    storedInputs,
  });
  const addToNode = ({ clusterId, name }: steps.NodeIdentity, parts: StoredNode): void => {
    const { nodes } = getCluster(clusterId);
    nodes.set(name, { ...nodes.get(name), ...parts });
  };
  if (action === "prepare") {
    const prepareStep = readStep(action);
    addToNode(prepareStep.spec, { prepareStep, claimId: stdout, urn: getParentUrn(urn, "host") });
  } else if (action === "converge" || action === "stage-restore") {
    const step = readStep(action);
    const part =
      action === "stage-restore" ? "stageRestoreStep" : step.spec.isTrustOnly ? "trustStep" : "reconcileStep";
    addToNode(step.spec, { [part]: step });
  } else if (action === "leave") {
    const removeStep = readStep(action);
    addToNode(removeStep.spec, { removeStep });
  } else if (action === "establish") {
    const clusterStep = readStep(action);
    const cluster = getCluster(clusterStep.spec.clusterId);
    cluster.clusterStep = clusterStep;
    cluster.urn ??= getParentUrn(urn, "cluster");
  } else if (action === "await-ready") {
    const readyStep = readStep(action);
    getCluster(readyStep.spec.clusterId).readyStep = readyStep;
  } else if (action === "back-up") {
    const backupStep = readStep(action);
    getCluster(backupStep.spec.clusterId).backupStep = backupStep;
  } else if (action === "fetch-snapshot") {
    const snapshotStep = readStep(action);
    getCluster(snapshotStep.spec.clusterId).snapshotStep = snapshotStep;
  } else {
    const tokenStep = readStep("grant-token");
    getCluster(tokenStep.spec.clusterId).tokens.set(tokenStep.spec.name, tokenStep);
  }
}

export function decodeStoredClusters(resources: StoredResource[]): StoredCluster[] {
  const clusters = new Map<string, StoredCluster>();
  const getCluster: GetCluster = (id) => clusters.getOrInsertComputed(id, createEmptyCluster);
  for (const resource of resources) {
    addStash(getCluster, resource);
    addStep(getCluster, resource);
  }
  return [...clusters.values()];
}
