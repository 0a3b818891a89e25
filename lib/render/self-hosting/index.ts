// The experimental self-hosted control plane. Each component runs as a DaemonSet made from its rendered static pod.
// The static manifest is stored in a standby directory, and a service on the host starts it whenever the hosted pod is
// not running. That service performs the pivot, and recovers the cluster after a power failure.
import type { ClusterConfig } from "../../config/defaults.ts";
import { COMPONENTS, createHostFile, findManifest, type HostFile } from "../../config/node.ts";
import { KUBERNETES_DIR, getManifestPath } from "../../config/paths.ts";
import type { Diagnostic } from "../../util/errors.ts";
import type { KubernetesObject } from "../../config/types/index.ts";
import { parseYaml, toYaml } from "../../util/yaml.ts";
import { SYSTEM_NAMESPACE } from "../objects/kinds.ts";
import { renderServiceUnits } from "../services.ts";
import type { Pod } from "../static-pod.ts";
import { listCredentialPaths, renderSelfHostedDaemonSet, getSecretName } from "./daemon-set.ts";

const STANDBY_DIR = `${KUBERNETES_DIR}/standby`;

const parseComponentPods = (files: HostFile[]): Pod[] =>
  COMPONENTS.map((name) => parseYaml<Pod>(findManifest(files, name)!.content)!);
const usesSecrets = ({ selfHosting }: ClusterConfig): boolean =>
  typeof selfHosting === "object" && !!selfHosting.certificatesInSecrets;

/** A control plane's files. Both copies of a component share its port, so one starts before the other stops. */
export function toSelfHostedFiles(config: ClusterConfig, files: HostFile[]): HostFile[] {
  if (!config.selfHosting || !findManifest(files, "kube-apiserver")) return files;
  const toStandbyFile = (file: HostFile): HostFile => {
    const name = COMPONENTS.find((component) => file.path === getManifestPath(component));
    if (!name) return file;
    const pod = parseYaml<Pod>(file.content)!;
    pod.spec.containers[0]!.command!.push("--permit-port-sharing=true");
    return { ...file, path: `${STANDBY_DIR}/${name}.yaml`, content: toYaml(pod) };
  };
  const uploadedPaths = [...new Set(parseComponentPods(files).flatMap(listCredentialPaths))]
    .map((path) => `${path}\n`)
    .join("");
  return [
    ...files.map(toStandbyFile),
    ...renderServiceUnits("recover"),
    ...(usesSecrets(config) ? [createHostFile(`${STANDBY_DIR}/uploads`, uploadedPaths)] : []),
  ];
}

/** One control plane's DaemonSets, from its files. The host fills the Secret, since only it has its leaf certificates. */
export function renderSelfHostedObjects(
  config: ClusterConfig,
  nodeName: string,
  files: HostFile[],
): KubernetesObject[] {
  if (!config.selfHosting || !files.some(({ path }) => path.startsWith(STANDBY_DIR))) return [];
  const secret = {
    apiVersion: "v1",
    kind: "Secret",
    metadata: { name: getSecretName(nodeName), namespace: SYSTEM_NAMESPACE },
  };
  return [
    ...(usesSecrets(config) ? [secret] : []),
    ...parseComponentPods(files).map((pod) => renderSelfHostedDaemonSet(pod, nodeName, usesSecrets(config))),
  ];
}

/** `appliedNodes` are the control planes as state has them. */
export function validateSelfHosting(
  config: ClusterConfig,
  appliedNodes: { version: string; files: HostFile[] }[],
): Diagnostic[] {
  const isSelfHosted =
    config.selfHosting || appliedNodes.some(({ files }) => files.some(({ path }) => path.startsWith(STANDBY_DIR)));
  const message =
    "a self-hosted control plane cannot be upgraded. Switch selfHosting off with one pulumi up, and upgrade with the next.";
  return isSelfHosted && appliedNodes.some(({ version }) => version !== config.kubernetesVersion)
    ? [{ path: "kubernetesVersion", message }]
    : [];
}

export const listSelfHostingWarnings = ({ selfHosting }: ClusterConfig): string[] =>
  selfHosting ? ["selfHosting is experimental, and has to be switched off for an upgrade"] : [];
