// The settings that a command works on, from a kubeadm file, a file of Cluster arguments, and its options.
import { DEFAULT_VERSION, applyDefaults, type ClusterConfig } from "../config/defaults.ts";
import { toNodeConfig, type NodeConfig } from "../config/node.ts";
import { getErrorMessage, throwIfErrors, UserError } from "../util/errors.ts";
import { readDocuments } from "../util/read-yaml.ts";
import type { ClusterSettings } from "../config/types/index.ts";
import { validateCluster, validateNodes } from "../config/validate.ts";
import { isMap } from "../util/values.ts";
import { toSettings, type ConvertOptions } from "../kubeadm-config/to-settings.ts";
import { applyNodeTemplate } from "../plan/node-template.ts";
import { readInput, printWarnings } from "./io.ts";

export interface StackOptions extends ConvertOptions {
  config?: string;
  settings?: string;
  imageRepository?: string;
}

/** A kubeadm file's `Cluster` arguments, with an exact version. Its notes are printed. */
export async function readKubeadmFile(file: string, options: ConvertOptions): Promise<ClusterSettings> {
  const { settings, notes } = toSettings(await readInput(file), options);
  printWarnings(notes);
  if (/^\d/.test(settings.kubernetesVersion)) return settings;
  const message = `the file names no exact version, so ${DEFAULT_VERSION} is used. Choose with --kubernetes-version.`;
  printWarnings([{ path: "kubernetesVersion", message }]);
  return { ...settings, kubernetesVersion: DEFAULT_VERSION };
}

async function readSettingsFile(file: string): Promise<Partial<ClusterSettings>> {
  const text = await readInput(file);
  try {
    const [settings, ...otherDocuments] = readDocuments(text);
    if (!isMap(settings) || otherDocuments.length > 0 || "kind" in settings)
      throw new Error("it must hold one object of Cluster arguments. A kubeadm file goes with --config.");
    return settings;
  } catch (cause) {
    throw new UserError(`${file} cannot be read: ${getErrorMessage(cause)}`);
  }
}

export const listNodeConfigs = (settings: ClusterSettings): NodeConfig[] =>
  [
    ...Object.entries(settings.controlPlanes ?? {}).map(([key, node]) => toNodeConfig("control-plane", key, node)),
    ...Object.entries(settings.workers ?? {}).map(([key, node]) => toNodeConfig("worker", key, node)),
  ].map((node) => applyNodeTemplate(settings, node));

/** Validates the arguments as a preview does, except that no control plane is required. */
function toValidatedConfig(args: ClusterSettings): ClusterConfig {
  const subject = "The settings have problems";
  throwIfErrors(subject, validateCluster(args));
  const config = applyDefaults(args);
  const diagnostics = validateNodes(config, listNodeConfigs(config)).filter(({ path }) => path !== "controlPlanes");
  throwIfErrors(subject, diagnostics);
  return config;
}

export async function loadClusterConfig(options: StackOptions): Promise<ClusterConfig> {
  const { config: kubeadmFile, settings: settingsFile, kubernetesVersion, imageRepository } = options;
  return toValidatedConfig({
    ...(kubeadmFile ? await readKubeadmFile(kubeadmFile, options) : { kubernetesVersion: DEFAULT_VERSION }),
    ...(settingsFile && (await readSettingsFile(settingsFile))),
    ...(kubernetesVersion && { kubernetesVersion }),
    ...(imageRepository && { imageRepository }),
  });
}
