// The upgrade checks of one run. A run that upgrades nothing opens no connection.
import { getApiEndpoint } from "../config/endpoints.ts";
import { isCheckIgnored } from "../config/preflight-names.ts";
import { getMinorVersion } from "../config/versions.ts";
import { willDrain, type NodePlan } from "../plan/node.ts";
import { findPreparedStep } from "../plan/observed-node.ts";
import { findPodFlag, findPodVersion } from "../policy/manifests.ts";
import { getSshTarget, type PlanInput } from "../policy/plan-input.ts";
import type { PrepareStep } from "../state/steps.ts";
import type { Diagnostic } from "../util/errors.ts";
import { redactSecrets } from "../util/secrets.ts";
import { checkApi, type ApiCheckRequest, type ConnectHost } from "./check-api.ts";
import { checkArtifacts, type ArtifactRequest } from "./check-artifacts.ts";
import { formatFinding, type Finding } from "./findings.ts";
import { parseImageReference } from "./registry-endpoints.ts";

/** Returns each artifact's name without its version, by its name with the version. */
const indexArtifacts = ({ spec }: PrepareStep): Map<string, string> =>
  new Map([
    ...spec.downloads.map(({ directory }) => [directory, directory.replace(/-\d[^/]*$/, "")] as const),
    ...spec.images.map((image) => [image, parseImageReference(image).repository] as const),
  ]);

/** Returns undefined unless the node gets another version of a binary or an image that it has. */
function findArtifactRequest({ observed, prepareStep: { step, willRun } }: NodePlan): ArtifactRequest | undefined {
  const { facts } = observed;
  const previous = findPreparedStep(observed);
  if (!willRun || !previous || !facts) return undefined;
  const previousArtifacts = indexArtifacts(previous);
  const previousNames = new Set(previousArtifacts.values());
  const isNew = (artifact: string): boolean => !previousArtifacts.has(artifact);
  if (
    !indexArtifacts(step)
      .entries()
      .some(([artifact, name]) => isNew(artifact) && previousNames.has(name))
  )
    return undefined;
  const { sandboxImage } = step.runOptions;
  return {
    step,
    facts,
    downloads: step.spec.downloads.filter(({ directory }) => isNew(directory)),
    images: [
      ...step.spec.images.filter(isNew),
      ...(sandboxImage && sandboxImage !== previous.runOptions.sandboxImage ? [sandboxImage] : []),
    ],
  };
}

function willEvictPods(plan: NodePlan): boolean {
  const drain = plan.reconcileStep?.step.spec.rollout.drain;
  return !!plan.canDrain && willDrain(plan) && !!drain && !drain.disableEviction;
}

/** The hosts' versions decide, so that the rerun of a failed upgrade is checked too. */
function isKubeletUpgraded({ observed: { facts }, reconcileStep }: NodePlan): boolean {
  return (
    !!facts?.isInitialized &&
    !!reconcileStep?.willRun &&
    facts.kubeletVersion !== reconcileStep.step.spec.kubeletVersion
  );
}

/** `plans` are the nodes that the run plans together. */
export async function checkUpgrade(
  { config, secretValues }: PlanInput,
  plans: NodePlan[],
  connectHost: ConnectHost,
): Promise<{ errors: Diagnostic[]; warnings: string[] }> {
  const artifactRequests = plans.flatMap((plan) => findArtifactRequest(plan) ?? []);
  if (artifactRequests.length === 0 && !plans.some(isKubeletUpgraded)) return { errors: [], warnings: [] };
  const controlPlanes = plans.flatMap(({ observed }) => {
    const version = findPodVersion(observed.facts, "kube-apiserver");
    return version
      ? [{ observed, isBehind: getMinorVersion(version) < getMinorVersion(config.kubernetesVersion) }]
      : [];
  });
  const apiRequest: ApiCheckRequest = {
    servers: controlPlanes.map(({ observed }) => ({
      target: getSshTarget(observed),
      endpoint: getApiEndpoint(observed.node),
      auditLogPath: findPodFlag(observed.facts, "kube-apiserver", "audit-log-path"),
    })),
    newMinorVersion: controlPlanes.some(({ isBehind }) => isBehind) ? config.kubernetesVersion : undefined,
    willEvictPods: plans.some(willEvictPods),
  };
  const [artifactFindings, apiFindings] = await Promise.all([
    checkArtifacts(artifactRequests, connectHost),
    checkApi(apiRequest, connectHost),
  ]);
  // A minor upgrade cannot be undone, so one that has started must be able to finish.
  const hasStarted = controlPlanes.some(({ isBehind }) => !isBehind);
  const isBlocking = (finding: Finding): boolean =>
    finding.severity === "error" &&
    !isCheckIgnored(config.ignorePreflightErrors, finding.check!) &&
    !(hasStarted && apiFindings.includes(finding));
  const findings = [...artifactFindings, ...apiFindings];
  const format = (finding: Finding): string => redactSecrets(formatFinding(finding), secretValues);
  return {
    errors: findings.filter(isBlocking).map((finding) => ({ path: "upgrade", message: format(finding) })),
    warnings: findings.filter((finding) => !isBlocking(finding)).map((finding) => `upgrade: ${format(finding)}`),
  };
}
