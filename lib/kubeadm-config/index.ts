import type { Diagnostic } from "../util/errors.ts";
import type { ClusterSettings } from "../config/types/index.ts";
import { toSettings, type ConvertOptions } from "./to-settings.ts";

export { renderStackSource } from "./stack-source.ts";

export interface KubeadmConfigOptions extends ConvertOptions {
  /** Called for each field that is dropped or changed. By default it is printed on standard error. */
  onWarning?: (warning: Diagnostic) => void;
}

const printWarning = ({ path, message }: Diagnostic): void => console.warn(`warning: ${path}: ${message}`);

/**
 * Converts the content of a kubeadm file, of any API version, into `Cluster` arguments. Add `ssh` and the other nodes.
 * It throws one error that lists all of the file's errors.
 */
export function fromKubeadmConfig(text: string, options: KubeadmConfigOptions = {}): ClusterSettings {
  const { settings, notes } = toSettings(text, options);
  for (const note of notes) (options.onWarning ?? printWarning)(note);
  return settings;
}
