// Checks of a node's rendered files, which include the user's patches and `transform`.
import { basename } from "node:path/posix";
import type { ClusterConfig } from "../config/defaults.ts";
import { STATIC_PODS, type HostFile } from "../config/node.ts";
import { getManifestPath, KUBELET_CONFIG, MANIFESTS_DIR } from "../config/paths.ts";
import { validateRemovedFlags } from "../config/validators/flags.ts";
import type { Pod } from "../render/static-pod.ts";
import type { Diagnostic } from "../util/errors.ts";
import { tryParseYaml } from "../util/yaml.ts";
import { listPodFlags } from "./manifests.ts";
import type { ObservedNode } from "./plan-input.ts";

export const PODS_BY_COMPONENT = {
  apiServer: "kube-apiserver",
  controllerManager: "kube-controller-manager",
  scheduler: "kube-scheduler",
} as const;

type FileContents = Readonly<Record<string, string>>;

/** Returns an error message for each flag in the manifests of `files` that `version` does not accept. */
export const validateManifestFlags = (files: FileContents, version: string): string[] =>
  Object.entries(PODS_BY_COMPONENT).flatMap(([component, pod]) =>
    validateRemovedFlags(component as keyof typeof PODS_BY_COMPONENT, version, listPodFlags({ files }, pod)).map(
      ({ message }) => `${pod}: ${message}`,
    ),
  );

/** Finds other files that define a pod which the library runs on this host. The kubelet would run whichever it read last. */
function validateOtherManifests(hostFiles: FileContents, desiredFiles: FileContents): string[] {
  const desiredPods: unknown[] = STATIC_PODS.filter((pod) => getManifestPath(pod) in desiredFiles);
  return Object.entries(hostFiles).flatMap(([path, text]) => {
    if (!path.startsWith(MANIFESTS_DIR) || desiredPods.some((pod) => path === getManifestPath(String(pod)))) return [];
    const { name, namespace } = tryParseYaml<Pod>(text)?.metadata ?? {};
    return namespace === "kube-system" && desiredPods.includes(name)
      ? [`${basename(path)} in ${MANIFESTS_DIR} defines ${name} a second time. Move it out of that directory.`]
      : [];
  });
}

/** The API server verifies kubelet certificates, and `up` waits for them, unless the cluster's own setting is false. */
function validateServingCertificates(config: ClusterConfig, { node }: ObservedNode, files: FileContents): string[] {
  if (node.role === "etcd" || config.kubelet?.serverTLSBootstrap === false) return [];
  return tryParseYaml<{ serverTLSBootstrap?: boolean }>(files[KUBELET_CONFIG])?.serverTLSBootstrap
    ? []
    : [
        "its final kubelet configuration disables serverTLSBootstrap, so the API server could not verify the kubelet. Set the cluster's kubelet.serverTLSBootstrap to false, or remove the override.",
      ];
}

export function validateFinalConfig(config: ClusterConfig, observed: ObservedNode, files: HostFile[]): Diagnostic[] {
  const { node, facts } = observed;
  const desiredFiles = Object.fromEntries(files.map(({ path, content }) => [path, content]));
  // Without an override, the settings that validation has checked are final, and parsing the files would only cost time.
  const hasOverrides = !!(config.patches || config.transform || node.kubelet);
  return [
    ...validateOtherManifests(facts?.files ?? {}, desiredFiles),
    ...(hasOverrides ? validateManifestFlags(desiredFiles, config.kubernetesVersion) : []),
    ...(hasOverrides ? validateServingCertificates(config, observed, desiredFiles) : []),
  ].map((message) => ({ path: `${node.name} (${node.address})`, message }));
}
