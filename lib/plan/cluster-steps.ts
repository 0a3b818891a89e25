// The steps that belong to the cluster as a whole.
import { renderClusterObjects } from "../addons/cluster-objects.ts";
import { getEtcdImageTag } from "../config/artifacts.ts";
import { willNodesBecomeReady } from "../config/defaults.ts";
import { formatEndpointUrl, getApiEndpoint, type Endpoint } from "../config/endpoints.ts";
import { createHostFile } from "../config/node.ts";
import type { KubernetesObject } from "../config/types/index.ts";
import { renderCaBundle } from "../pki/cluster-keys.ts";
import { renderDiscoveryKubeconfig } from "../pki/kubeconfig.ts";
import { findBindingGroup } from "../pki/user-groups.ts";
import type { EtcdUpkeep } from "../policy/etcd-quota.ts";
import { listDepartingSteps } from "../policy/membership.ts";
import { getSshTarget, isAbsent, listOwnFacts, type PlanInput } from "../policy/plan-input.ts";
import { areSecretsRewritten, computeEncryptionKeyDigest, getAcceptedKeys, listKeyNames } from "../policy/rotation.ts";
import { getImmutableSettings } from "../policy/version-skew.ts";
import { renderNodeMetadata } from "../render/node-metadata.ts";
import { getObjectKey } from "../render/objects/kinds.ts";
import type { RestoreCleanup } from "../state/backup.ts";
import type { ClusterStep, ReadyStep, SnapshotStep } from "../state/steps.ts";
import type { ClusterStash } from "../state/stored-cluster.ts";
import { parseDurationSeconds } from "../util/duration.ts";
import { computeDigest } from "../util/hash.ts";
import { parseYaml, toYaml } from "../util/yaml.ts";
import { diffStep, markSecretFiles, type PlannedStep } from "./diff-step.ts";
import { getNodeIdentity } from "./node-inputs.ts";
import { willDrain, type NodePlan } from "./node.ts";

const toObjectReference = ({ apiVersion, kind, metadata }: KubernetesObject): KubernetesObject => ({
  apiVersion,
  kind,
  metadata: { name: metadata?.name, namespace: metadata?.namespace },
});

const listRunCounts = (plans: NodePlan[]): unknown[] =>
  plans.map(({ observed, reconcileStep }) => [observed.node.name, reconcileStep?.step.runOptions.runCount]).sort();

/** `endpoint` is where users and joining machines reach the API. */
export function listClusterObjects(input: PlanInput, endpoint: Endpoint, stash: ClusterStash): KubernetesObject[] {
  const { config, controlPlanes, keyring, keyVersions } = input;
  if (!keyVersions.ca) return [];
  const caBundle = renderCaBundle(getAcceptedKeys(keyring, keyVersions).ca);
  return renderClusterObjects(config, {
    apiEndpoints: controlPlanes.map(({ node }) => getApiEndpoint(node)),
    discovery: renderDiscoveryKubeconfig(formatEndpointUrl(endpoint), caBundle),
    cgroupDriver: controlPlanes[0]!.hostProperties.cgroupDriver,
    credentials: `${keyVersions.ca[0]} ${keyVersions.serviceAccount![0]}`,
    userGroups: Object.fromEntries(
      Object.keys(config.users ?? {}).map((name) => [name, findBindingGroup(stash.clientCertificates[name]!.cert)]),
    ),
  });
}

/** Every restore that state or a host records, and the requested one. */
function listRestoreIds(input: PlanInput): string[] {
  const { config, stored } = input;
  const onHosts = listOwnFacts(input).flatMap(({ completedRestoreIds }) => completedRestoreIds);
  const requested = config.restore ? [config.restore.id] : [];
  return [...new Set([...(stored.clusterStep?.spec.restoreIds ?? []), ...onHosts, ...requested])];
}

export interface ClusterStepRequest {
  objects: KubernetesObject[];
  controlPlanes: NodePlan[];
  workers: NodePlan[];
  /** Present if the run restores. */
  restoreCleanup?: RestoreCleanup;
  upkeep?: EtcdUpkeep;
}

export function planClusterStep(input: PlanInput, request: ClusterStepRequest): PlannedStep<ClusterStep> {
  const { config, stored, keyring, keyVersions, secretValues } = input;
  const { objects, controlPlanes, workers, restoreCleanup, upkeep } = request;
  const isRestoring = !!restoreCleanup;
  const shouldClearNoSpaceAlarm = upkeep?.alarm === "clear";
  const fragmentedAddresses = upkeep?.fragmentedAddresses.length ? upkeep.fragmentedAddresses : undefined;
  const previous = stored.clusterStep;
  const objectFiles = objects.map((object) => createHostFile(`/${getObjectKey(object)}`, toYaml(object)));
  const obsoleteFiles = (previous?.files ?? []).filter((old) => !objectFiles.some(({ path }) => path === old.path));
  // A snapshot does not know which control planes have been removed, and dead ones cannot remove themselves.
  const departing = isRestoring ? listDepartingSteps(input) : [];
  const superseded = departing.filter(
    ({ spec }) => !input.controlPlanes.some(({ node }) => node.address === spec.address),
  );
  const removed = departing.filter(({ spec }) => !input.controlPlanes.some(({ node }) => node.name === spec.name));
  const isUpgrade = !!previous && previous.spec.versions.kubernetes !== config.kubernetesVersion;
  const willDrainWorkers = isUpgrade || (!!previous && workers.some(willDrain));
  const hasAbsentNodes = [...controlPlanes, ...workers].some(({ observed }) => isAbsent(observed));
  const acceptedKeys = getAcceptedKeys(keyring, keyVersions);
  const encryptionKey = acceptedKeys.encryption?.[0];
  const oldVersions = keyVersions.encryption?.slice(1) ?? [];
  const hasRotatedEncryption = keyring.filter(({ name }) => name === "encryption").length > 1;
  const shouldRewriteSecrets =
    oldVersions.length > 0 && (isRestoring || !areSecretsRewritten(input, encryptionKey!, oldVersions));
  const spec: ClusterStep["spec"] = {
    clusterId: stored.id,
    controlPlaneNodes: input.controlPlanes.map((observed) => ({
      ...getNodeIdentity(input, observed),
      endpoint: getApiEndpoint(observed.node),
      nodeMetadata: keyVersions.ca && renderNodeMetadata(config, observed.node, observed.hostProperties),
    })),
    keyVersions,
    immutableSettings: getImmutableSettings(config),
    versions: {
      kubernetes: config.kubernetesVersion,
      etcd: config.etcd?.external ? undefined : getEtcdImageTag(config),
    },
    restoreIds: listRestoreIds(input),
    rewrittenKeyDigest: hasRotatedEncryption ? computeEncryptionKeyDigest(encryptionKey!) : undefined,
    hasCloudProvider: config.cloudProvider && true,
    timeoutSeconds: parseDurationSeconds(config.timeouts.controlPlaneComponentHealthCheck),
    dependencyDigest: computeDigest(listRunCounts(controlPlanes)),
  };
  const runOptions = {
    absentNodeNames: input.controlPlanes.filter(isAbsent).map(({ node }) => node.name),
    obsoleteObjects: [
      ...obsoleteFiles.map(({ content }) => toObjectReference(parseYaml<KubernetesObject>(content)!)),
      ...removed.map(({ spec: { name } }) => ({ apiVersion: "v1", kind: "Node", metadata: { name } })),
    ],
    // A node whose kube-proxy is restarting would keep sending requests to the pods that a drain has evicted.
    awaitedWorkloads:
      willDrainWorkers && !hasAbsentNodes
        ? objects.filter(({ kind }) => kind === "DaemonSet").map(toObjectReference)
        : undefined,
    isRestoring: isRestoring || undefined,
    restoreCleanup,
    fragmentedAddresses,
    shouldRewriteSecrets,
    shouldClearNoSpaceAlarm: shouldClearNoSpaceAlarm || undefined,
    replacedTargets: superseded.map(({ spec: { name }, secrets }) => ({ name: `the old ${name}`, ssh: secrets.ssh })),
  };
  const secrets = { controlPlaneTargets: input.controlPlanes.map(getSshTarget), acceptedKeys };
  return diffStep(
    "establish",
    { spec, files: markSecretFiles(objectFiles, secretValues), secrets, runOptions },
    {
      stored: previous,
      secretValues,
      shouldRerun: shouldClearNoSpaceAlarm || shouldRewriteSecrets || !!fragmentedAddresses,
    },
  );
}

const canRunAddons = ({ reconcileStep }: NodePlan): boolean =>
  !reconcileStep?.step.spec.nodeMetadata?.isDrained &&
  !!reconcileStep?.step.spec.nodeMetadata?.taints.every(
    ({ key, effect }) => effect === "PreferNoSchedule" || key.startsWith("node-role."),
  );

export function planReadyStep(
  input: PlanInput,
  objects: KubernetesObject[],
  clusterStep: ClusterStep,
  nodes: NodePlan[],
): PlannedStep<ReadyStep> {
  const { config, stored, keyVersions, controlPlanes, secretValues } = input;
  const previous = stored.readyStep;
  const presentNodes = nodes.map(({ observed }) => observed).filter((observed) => !isAbsent(observed));
  const workloads = objects.filter(
    ({ kind }) => kind === "DaemonSet" || (kind === "Deployment" && nodes.some(canRunAddons)),
  );
  const signerChangedAtMs = listKeyNames(keyVersions).map((name) => {
    const isSameSigner = previous?.spec.keyVersions[name]?.[0] === keyVersions[name]![0];
    return [name, isSameSigner ? previous!.runOptions.signerChangedAtMs[name] : Date.now()] as const;
  });
  // A dead node holds a rollout back, and Pulumi removes it only after this step.
  const machines = new Set(nodes.map(({ observed }) => observed.machine));
  const hasDepartingNodes = clusterStep.runOptions.isRestoring
    ? stored.nodes
        .values()
        .some(({ prepareStep: step }) => step?.spec.role === "worker" && !machines.has(step.spec.machine))
    : listDepartingSteps(input).length > 0;
  const desired = {
    spec: {
      clusterId: stored.id,
      apiEndpoints: controlPlanes.map(({ node }) => getApiEndpoint(node)),
      keyVersions,
      workloads: workloads.map(toObjectReference),
      timeoutSeconds: parseDurationSeconds(config.timeouts.tlsBootstrap),
      dependencyDigest: computeDigest([clusterStep.runOptions.runCount, listRunCounts(nodes)]),
    },
    files: [],
    secrets: { controlPlaneTargets: controlPlanes.map(getSshTarget) },
    runOptions: {
      nodeNames: willNodesBecomeReady(config) ? presentNodes.map(({ node }) => node.name) : [],
      hasAbsentNodes: presentNodes.length < nodes.length || hasDepartingNodes,
      hasServingCertificates: config.kubelet?.serverTLSBootstrap !== false,
      signerChangedAtMs: Object.fromEntries(signerChangedAtMs),
    },
  };
  return diffStep("await-ready", desired, { stored: previous, secretValues });
}

/** Only a new `id` or path takes another snapshot. */
export function planSnapshotStep(input: PlanInput): PlannedStep<SnapshotStep> | undefined {
  const { config, stored, controlPlanes, secretValues } = input;
  const { fetch, dir: backupDirectory } = config.backup;
  const previous = stored.snapshotStep;
  if (!fetch) return undefined;
  if (previous?.spec.id === fetch.id && previous.spec.to === fetch.to) return { step: previous, willRun: false };
  const desired = {
    spec: { clusterId: stored.id, ...fetch },
    files: [],
    secrets: { controlPlaneTargets: controlPlanes.map(getSshTarget) },
    runOptions: { backupDirectory },
  };
  return diffStep("fetch-snapshot", desired, { stored: previous, secretValues });
}
