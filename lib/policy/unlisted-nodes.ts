// Rules about Nodes that the stack does not list, such as those that joined with a token. No run upgrades them.
import { getMinorVersion, KUBELET_SKEW } from "../config/versions.ts";
import type { Diagnostic } from "../util/errors.ts";
import { formatNameList } from "../util/name-list.ts";
import { findRegisteredNodes, type PlanInput, type RegisteredNode } from "./plan-input.ts";

type Input = Pick<PlanInput, "config" | "stored" | "controlPlanes" | "workers">;

/** Returns undefined if no API server was read. */
export function listUnlistedNodes({ stored, controlPlanes, workers }: Input): RegisteredNode[] | undefined {
  const declaredNames = new Set([...controlPlanes, ...workers].map(({ node }) => node.name));
  return findRegisteredNodes(controlPlanes)?.filter(({ name }) => !declaredNames.has(name) && !stored.nodes.has(name));
}

/** Returns how `kubeletVersion` violates Kubernetes' version skew policy, if it does. */
export function describeSkewViolation(kubeletVersion: string, clusterVersion: string): string | undefined {
  const minorsBehind = getMinorVersion(clusterVersion) - getMinorVersion(kubeletVersion);
  if (minorsBehind < 0) return `kubelet ${kubeletVersion} is of a newer minor than ${clusterVersion}`;
  if (minorsBehind > KUBELET_SKEW)
    return `kubelet ${kubeletVersion} is more than ${KUBELET_SKEW} minors behind ${clusterVersion}`;
  return undefined;
}

/** Only a run that widens the skew is rejected, so that one stray machine cannot block a repair. */
export function validateUnlistedNodes(input: Input): { errors: Diagnostic[]; warnings: string[] } {
  const { config, stored } = input;
  const desiredMinor = getMinorVersion(config.kubernetesVersion);
  const recordedVersion = stored.clusterStep?.spec.versions.kubernetes;
  const isMinorUpgrade = recordedVersion !== undefined && desiredMinor > getMinorVersion(recordedVersion);
  const nodes = listUnlistedNodes(input);
  if (!nodes) {
    const warning = "the Nodes could not be listed, so the versions of token-joined kubelets were not checked";
    return { errors: [], warnings: isMinorUpgrade && stored.tokens.size > 0 ? [warning] : [] };
  }
  const errors: Diagnostic[] = [];
  const warnings: string[] = [];
  for (const [version, group] of Map.groupBy(nodes, ({ kubeletVersion }) => kubeletVersion)) {
    const violation = version && describeSkewViolation(version, config.kubernetesVersion);
    if (!violation) continue;
    const names = formatNameList(group.map(({ name }) => name));
    const message = `${violation}, and the stack does not list this Node. Replace the machine, list it in \`workers\`, or delete the Node if it is gone`;
    if (isMinorUpgrade && !config.force && getMinorVersion(version) < desiredMinor)
      errors.push({ path: names, message: `${message}. \`force\` skips this check.` });
    else warnings.push(`${names}: ${message}`);
  }
  return { errors, warnings };
}
