// Which changes of version and of immutable settings a running cluster can take. The hosts' versions count as well as
// the stored ones, since state may be older than the hosts.
import coerce from "semver/functions/coerce.js";
import { getEtcdImageTag } from "../config/artifacts.ts";
import { getEtcdDataDirectory, getKubeletVersion, type ClusterConfig } from "../config/defaults.ts";
import { getManifestPath, KUBELET_CONFIG } from "../config/paths.ts";
import { getEtcdLine, getMinorVersion, KUBELET_SKEW } from "../config/versions.ts";
import type { HostFacts } from "../host/host-state.ts";
import { validateSelfHosting } from "../render/self-hosting/index.ts";
import { UNKNOWN, type Diagnostic } from "../util/errors.ts";
import { parseSubnets } from "../util/network.ts";
import { tryParseYaml } from "../util/yaml.ts";
import { willAdopt } from "./adoption.ts";
import { findPodFlag, findPodVersion } from "./manifests.ts";
import { findAppliedStep, findOwnFacts, type ObservedNode, type PlanInput } from "./plan-input.ts";

export function getImmutableSettings(config: ClusterConfig): Record<string, string> {
  const { podSubnet, serviceSubnet, dnsDomain } = config.networking;
  return {
    "networking.podSubnet": parseSubnets(podSubnet).join(),
    "networking.serviceSubnet": parseSubnets(serviceSubnet).join(),
    "networking.dnsDomain": dnsDomain,
    etcd: config.etcd?.external ? "external" : "local",
    "etcd.local.dataDir": getEtcdDataDirectory(config),
  };
}

function readImmutableSettings(facts: HostFacts): Record<string, string | undefined> {
  const dataDirectory = findPodFlag(facts, "etcd", "data-dir");
  // A managed manifest that has been deleted is drift, and does not mean that etcd is external.
  const hasLocalEtcd = dataDirectory || facts.recordedFingerprints.has(getManifestPath("etcd"));
  const hasExternalEtcd = findPodFlag(facts, "kube-apiserver", "etcd-servers");
  return {
    "networking.podSubnet": findPodFlag(facts, "kube-controller-manager", "cluster-cidr"),
    "networking.serviceSubnet": findPodFlag(facts, "kube-apiserver", "service-cluster-ip-range"),
    "networking.dnsDomain": tryParseYaml<{ clusterDomain?: string }>(facts.files[KUBELET_CONFIG])?.clusterDomain,
    etcd: hasLocalEtcd ? "local" : hasExternalEtcd ? "external" : undefined,
    "etcd.local.dataDir": dataDirectory,
  };
}

/** The facts of a host that runs this cluster already. */
function findMemberFacts(input: PlanInput, observed: ObservedNode): HostFacts | undefined {
  const isMember = findOwnFacts(observed, input.stored)?.isInitialized || willAdopt(input, observed);
  return isMember ? observed.facts : undefined;
}

function validateImmutableSettings(input: PlanInput, hosts: HostFacts[]): Diagnostic[] {
  const current = input.stored.clusterStep?.spec.immutableSettings ?? (hosts[0] ? readImmutableSettings(hosts[0]) : {});
  return Object.entries(getImmutableSettings(input.config))
    .filter(([path, value]) => current[path] !== undefined && current[path] !== value && value !== UNKNOWN)
    .map(([path, value]) => ({
      path,
      message: `it is ${current[path]} in the running cluster, and cannot become ${value}. Set it back, or create a new cluster.`,
    }));
}

/** The minor version can only increase, by one at a time. */
function validateMinorStep(path: string, running: string[], desired: string): Diagnostic[] {
  const newer = running.find((version) => getMinorVersion(version) > getMinorVersion(desired));
  if (newer)
    return [
      { path, message: `${desired} is a downgrade from ${newer}, which cannot cross a minor. Stay on that minor.` },
    ];
  const older = running.find((version) => getMinorVersion(version) < getMinorVersion(desired) - 1);
  if (!older) return [];
  const nextMinor = `${older.split(".")[0]}.${getMinorVersion(older) + 1}`;
  return [{ path, message: `going from ${older} to ${desired} skips a minor. Upgrade to ${nextMinor} first.` }];
}

function validateEtcdUpgrade({ config, controlPlanes, stored }: PlanInput): Diagnostic[] {
  const desired = coerce(getEtcdImageTag(config))?.version;
  if (config.etcd?.external || !desired) return [];
  const observed = controlPlanes.flatMap(({ facts }) => facts?.etcd?.version ?? findPodVersion(facts, "etcd") ?? []);
  const running = observed.length > 0 ? observed : [coerce(stored.clusterStep?.spec.versions.etcd)?.version ?? desired];
  const stepErrors = validateMinorStep("etcd", running, desired);
  const minSource = getEtcdLine(desired).minUpgradeSource;
  // Once a member runs the desired line, the upgrade can only be completed.
  const hasStarted = running.some((version) => getMinorVersion(version) === getMinorVersion(desired));
  if (stepErrors.length > 0 || !minSource || hasStarted) return stepErrors;
  const unsafe = running.find((version) => coerce(version)!.compare(minSource) < 0);
  const message = `a member runs ${unsafe}, and the upgrade to ${desired} requires ${minSource} or a later patch release on every member. Run pulumi up with the current kubernetesVersion and etcd's default imageTag first.`;
  return unsafe ? [{ path: "etcd", message }] : [];
}

function findKubeletError(input: PlanInput, observed: ObservedNode): string | undefined {
  const { config } = input;
  const facts = findMemberFacts(input, observed);
  const recorded = findAppliedStep(observed)?.spec.kubeletVersion;
  const running = facts?.kubeletVersion ?? recorded;
  const desired = getKubeletVersion(config, observed.node);
  if (!running) return undefined;
  const isNewerThan = (version: string): boolean => coerce(running)!.compare(coerce(version)!) > 0;
  // A dirty host is ahead of state because its step failed, and the user may go back to the earlier patch release.
  if (recorded && !facts?.isDirty && isNewerThan(recorded) && isNewerThan(desired))
    return `it runs ${running}, and the stack's state records ${recorded}, so the state is older than the host. Set kubernetesVersion to ${running}, or import a newer checkpoint.`;
  // A worker's kubelet may skip minors, since the node is drained.
  if (observed.node.role !== "worker") return undefined;
  if (getMinorVersion(running) > getMinorVersion(desired))
    return `its kubelet is ${running}, and cannot go back to ${desired}. Replace the node instead.`;
  if (!config.force && getMinorVersion(config.kubernetesVersion) - getMinorVersion(running) > KUBELET_SKEW)
    return `its kubelet ${running} would be more than ${KUBELET_SKEW} minors behind. Upgrade it first, or set \`force\`.`;
  return undefined;
}

export function validateKubeletSkew(input: PlanInput, observed: ObservedNode): Diagnostic[] {
  const message = findKubeletError(input, observed);
  return message ? [{ path: observed.node.name, message }] : [];
}

export function validateTransition(input: PlanInput): Diagnostic[] {
  const { config, controlPlanes, stored } = input;
  const recorded = [...stored.nodes.values()].flatMap(({ reconcileStep: step }) =>
    step?.spec.role === "control-plane" ? [{ version: step.spec.kubeletVersion, files: step.files }] : [],
  );
  const hosts = controlPlanes.flatMap((observed) => findMemberFacts(input, observed) ?? []);
  const hostVersions = hosts.flatMap((facts) => findPodVersion(facts, "kube-apiserver") ?? []);
  // Hosts that an older checkpoint does not know of have passed the recorded version, which then cannot be skipped.
  const hasAllVersions = hostVersions.length === controlPlanes.length;
  const recordedVersions = recorded
    .map(({ version }) => version)
    .filter(
      (version) => !hasAllVersions || hostVersions.some((host) => getMinorVersion(host) <= getMinorVersion(version)),
    );
  return [
    ...validateImmutableSettings(input, hosts),
    ...validateMinorStep("kubernetesVersion", [...hostVersions, ...recordedVersions], config.kubernetesVersion),
    ...validateEtcdUpgrade(input),
    ...validateSelfHosting(config, recorded),
  ];
}
