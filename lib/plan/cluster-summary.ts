// Describes the cluster's own part of a plan for the preview.
import { formatEndpointUrl } from "../config/endpoints.ts";
import { getPoolName, listPrecedingPools } from "../config/pools.ts";
import { listUnlistedNodes } from "../policy/unlisted-nodes.ts";
import { formatNameList } from "../util/name-list.ts";
import { redactSecrets } from "../util/secrets.ts";
import type { ClusterPlan } from "./cluster.ts";

/** States the settings that cannot change later, or that are hard to change. */
function describeNewCluster({ input, endpoint, clusterStep, controlPlanes, isRestoring }: ClusterPlan): string[] {
  const { kubernetesVersion, networking } = input.config;
  const { etcd } = clusterStep.step.spec.versions;
  const isAdopting = controlPlanes.some(({ reconcileStep }) => reconcileStep?.step.runOptions.isAdopting);
  const action = isRestoring ? "restore" : isAdopting ? "adopt" : "create";
  if (input.controlPlanes[0]!.node.role === "etcd") return [`will ${action} a cluster of etcd ${etcd}`];
  return [
    `will ${action} a cluster of Kubernetes ${kubernetesVersion}, with ${etcd ? `etcd ${etcd}` : "an external etcd"}`,
    `  endpoint: ${formatEndpointUrl(endpoint)}`,
    `  pod subnet: ${networking.podSubnet}`,
    ...(input.config.cni === "kube-router" ? [`  overlay: ${networking.overlay ?? "auto"}`] : []),
    `  service subnet: ${networking.serviceSubnet}`,
    `  DNS domain: ${networking.dnsDomain}`,
  ];
}

function describeClusterUpdate({ input: { stored }, clusterStep: { step } }: ClusterPlan): string[] {
  const previous = stored.clusterStep!;
  const previousContents = new Map(previous.files.map(({ path, content }) => [path, content]));
  const changedObjects = step.files.filter(({ path, content }) => previousContents.get(path) !== content);
  const [previousVersion, version] = [previous.spec.versions.kubernetes, step.spec.versions.kubernetes];
  return [
    ...(previousVersion === version ? [] : [`will go from Kubernetes ${previousVersion} to ${version}`]),
    ...(changedObjects.length > 0 ? [`will update ${changedObjects.map(({ path }) => path.slice(1)).join(", ")}`] : []),
  ];
}

function describeRemovals({ input: { stored } }: ClusterPlan, declaredNames: string[]): string[] {
  const removedNames = [...stored.nodes.keys()].filter((name) => !declaredNames.includes(name));
  const groups = Map.groupBy(removedNames, (name) => !!stored.nodes.get(name)!.prepareStep?.spec.etcdDataDirectory);
  return [...groups].map(
    ([hasEtcdMember, names]) =>
      `${formatNameList(names)} will be drained, leave the cluster${hasEtcdMember ? " and etcd" : ""}, and be reset`,
  );
}

function describePoolOrder({ input: { config }, workers }: ClusterPlan): string[] {
  const changingWorkers = workers.filter(({ reconcileStep }) => reconcileStep?.willRun);
  const changingPools = [...new Set(changingWorkers.map(({ observed }) => getPoolName(observed.node)))];
  return changingPools.flatMap((pool) => {
    const precedingPools = listPrecedingPools(config.pools, pool);
    const awaitedPools = changingPools.filter((other) => precedingPools.has(other));
    return awaitedPools.length > 0 ? [`the pool ${pool} will wait for ${awaitedPools.join(", ")}`] : [];
  });
}

function describeUnlistedNodes({ input }: ClusterPlan, declaredNames: string[]): string[] {
  const nodes = (listUnlistedNodes(input) ?? []).filter(({ name }) => !declaredNames.includes(name));
  return [...Map.groupBy(nodes, ({ kubeletVersion }) => kubeletVersion ?? "unknown")].map(
    ([version, group]) =>
      `not listed in the stack, and not changed: ${formatNameList(group.map(({ name }) => name))} (kubelet ${version})`,
  );
}

/** `declaredNames` are the names of all nodes that the program has declared so far. */
export function describeClusterPlan(plan: ClusterPlan, declaredNames: string[]): string[] {
  const { config, stored, secretValues } = plan.input;
  const lines = [
    ...describeRemovals(plan, declaredNames),
    ...(stored.clusterStep ? describeClusterUpdate(plan) : describeNewCluster(plan)),
    ...describePoolOrder(plan),
    ...describeUnlistedNodes(plan, declaredNames),
    ...(config.survey === "off"
      ? [
          "survey is off, so these were not checked: host keys, preflight, drift, health, the keys, versions and scripts on hosts, certificate expiry, Nodes, and etcd's live quorum",
        ]
      : []),
  ];
  return lines.map((line) => redactSecrets(line, secretValues));
}
