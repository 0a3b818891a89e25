// The versions that can come next, and what blocks each. It reads state and the hosts, and does not run the program.
import gt from "semver/functions/gt.js";
import valid from "semver/functions/valid.js";
import { validateKubernetesVersion } from "../config/validators/versions.ts";
import { getMinorVersion } from "../config/versions.ts";
import { connectHost } from "../host/connect.ts";
import { findPodFlag } from "../policy/manifests.ts";
import type { ClusterStep } from "../state/steps.ts";
import type { StoredCluster } from "../state/stored-cluster.ts";
import { connectToAnyControlPlane } from "../steps/access.ts";
import { toRegisteredNode } from "../steps/kubernetes/nodes.ts";
import { findCandidates, listChangedArtifacts, type Candidate } from "../upgrade/candidates.ts";
import { checkApi } from "../upgrade/check-api.ts";
import { checkArtifacts } from "../upgrade/check-artifacts.ts";
import { formatFinding, type Finding } from "../upgrade/findings.ts";
import { findHostBlockers } from "../upgrade/host-blockers.ts";
import { getErrorMessage, UserError } from "../util/errors.ts";
import { observeCluster, type ClusterObservation } from "./observe-cluster.ts";
import { getResourceName, loadStoredClusters, selectKubernetesCluster } from "./stack-state.ts";

interface Options {
  stack?: string;
  cluster?: string;
  kubernetesVersion?: string;
  json?: boolean;
}

export interface UpgradePlan {
  name: string;
  version: string;
  targets: { version: string; state: "ready" | "blocked" | "not fully checked"; findings: Finding[] }[];
}

type CreatedCluster = StoredCluster & { clusterStep: ClusterStep };

async function listCandidates(cluster: CreatedCluster, requestedVersion: string | undefined): Promise<Candidate[]> {
  const { spec, secrets } = cluster.clusterStep;
  const currentVersion = spec.versions.kubernetes;
  if (requestedVersion !== undefined) {
    const version = valid(requestedVersion);
    if (!version || !gt(version, currentVersion))
      throw new UserError(
        `--kubernetes-version must be a full version that is newer than the cluster's ${currentVersion}.`,
      );
    return [{ version }];
  }
  const targets = secrets.controlPlaneTargets.filter(({ name }) => cluster.nodes.get(name)?.prepareStep);
  using controlPlane = await connectToAnyControlPlane(
    { connectHost: (target) => connectHost(target) },
    targets,
    (host) => findCandidates(host, cluster.nodes.get(host.name)!.prepareStep!, currentVersion),
  ).catch((cause: unknown) => {
    throw new UserError(getErrorMessage(cause), { cause });
  });
  return controlPlane.result;
}

async function checkCandidate(
  cluster: CreatedCluster,
  observation: ClusterObservation,
  candidate: Candidate,
): Promise<Finding[]> {
  const { version, lookupError } = candidate;
  const { versions, controlPlaneNodes } = cluster.clusterStep.spec;
  const minorCount = getMinorVersion(version) - getMinorVersion(versions.kubernetes);
  const versionError =
    minorCount > 1
      ? `it skips a minor. Upgrade to 1.${getMinorVersion(versions.kubernetes) + 1} first.`
      : validateKubernetesVersion(version, {});
  const hosts = [...cluster.nodes].flatMap(([name, { prepareStep, reconcileStep }]) => {
    const facts = observation.hosts.get(name)?.value?.facts;
    if (!facts || !prepareStep || !reconcileStep) return [];
    return [
      {
        name,
        facts,
        prepareStep,
        reconcileStep,
        followsCluster: reconcileStep.spec.kubeletVersion === versions.kubernetes,
      },
    ];
  });
  const artifactRequests = hosts
    .filter(({ followsCluster }) => followsCluster && !lookupError)
    .map(({ prepareStep: step, facts }) => ({
      step,
      facts,
      ...listChangedArtifacts(step, versions.kubernetes, version),
    }));
  const servers = hosts.flatMap(({ name, facts, prepareStep }) => {
    const endpoint = controlPlaneNodes.find((node) => node.name === name)?.endpoint;
    const auditLogPath = findPodFlag(facts, "kube-apiserver", "audit-log-path");
    return endpoint ? [{ target: { name, ssh: prepareStep.secrets.ssh }, endpoint, auditLogPath }] : [];
  });
  const nodes = observation.api?.value?.nodes.map(toRegisteredNode);
  const willEvictPods =
    nodes?.length !== 1 &&
    hosts.some(({ reconcileStep: { spec } }) => spec.rollout.drain && !spec.rollout.drain.disableEviction);
  const unknownMessages = [
    lookupError &&
      `the newest release is not known (${lookupError}). Name one with --kubernetes-version to check its downloads and images`,
    !nodes && "the Nodes could not be listed, so kubelet versions were not checked",
    ...[...cluster.nodes.keys()]
      .filter((name) => !hosts.some((host) => host.name === name))
      .map(
        (name) => `${name} was not read: ${observation.hosts.get(name)?.error ?? "it is paused, or has not joined"}`,
      ),
  ];
  return [
    ...(versionError ? [{ severity: "error" as const, message: versionError }] : []),
    ...findHostBlockers(hosts, nodes ?? [], version),
    ...(await checkArtifacts(artifactRequests, connectHost)),
    ...(await checkApi({ servers, newMinorVersion: minorCount > 0 ? version : undefined, willEvictPods }, connectHost)),
    ...unknownMessages.flatMap((message) => (message ? [{ severity: "unknown" as const, message }] : [])),
  ];
}

const SEVERITY_LABELS = { error: "blocker", warning: "warning", unknown: "unknown" };

export const formatUpgradePlan = ({ name, version, targets }: UpgradePlan): string =>
  [
    `Cluster ${name} runs ${version}.`,
    ...targets.flatMap((target) => [
      `${target.version}: ${target.state}`,
      ...target.findings.map((finding) => `  ${SEVERITY_LABELS[finding.severity]}: ${formatFinding(finding)}`),
    ]),
    "",
  ].join("\n");

export async function run({ stack, cluster: name, kubernetesVersion, json }: Options): Promise<string> {
  const stored = selectKubernetesCluster(loadStoredClusters(stack), name);
  const { clusterStep } = stored;
  if (!clusterStep)
    throw new UserError(`the cluster ${getResourceName(stored)} has not been created completely. Run pulumi up.`);
  const cluster = { ...stored, clusterStep };
  const candidates = await listCandidates(cluster, kubernetesVersion);
  const observation = await observeCluster(cluster);
  const plan: UpgradePlan = {
    name: getResourceName(cluster),
    version: clusterStep.spec.versions.kubernetes,
    targets: [],
  };
  for (const candidate of candidates) {
    const findings = await checkCandidate(cluster, observation, candidate);
    const hasSeverity = (severity: Finding["severity"]): boolean =>
      findings.some((finding) => finding.severity === severity);
    plan.targets.push({
      version: candidate.lookupError ? candidate.version.replace(/0$/, "x") : candidate.version,
      state: hasSeverity("error") ? "blocked" : hasSeverity("unknown") ? "not fully checked" : "ready",
      findings,
    });
  }
  if (plan.targets.some(({ state }) => state === "blocked")) process.exitCode = 2;
  return json ? `${JSON.stringify(plan, null, 2)}\n` : formatUpgradePlan(plan);
}
