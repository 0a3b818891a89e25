// Edits the configuration of a containerd that came with Docker or the distribution.
import { parse, stringify } from "smol-toml";
import { CNI_PLUGINS_DIR, REGISTRIES_DIR, STATE_DIR } from "../config/paths.ts";
import type { ContainerdChange } from "./host-setup.ts";

type Table = Record<string, unknown>;

const CRI_PLUGIN_PATTERN = /^(cri|io\.containerd\.grpc\.v1\.cri|io\.containerd\.cri\.v1\.\w+)$/;

export const isCriPlugin = (name: string): boolean => CRI_PLUGIN_PATTERN.test(name);

const ensureTable = (parent: Table, ...keys: string[]): Table =>
  keys.reduce((table, key) => (table[key] ??= {}) as Table, parent);

/** The plugins that hold the CRI's runtime and image settings in this version of the file format. */
function getPluginNames(version: number): { runtime: string; images: string } {
  if (version >= 3) return { runtime: "io.containerd.cri.v1.runtime", images: "io.containerd.cri.v1.images" };
  const name = version === 2 ? "io.containerd.grpc.v1.cri" : "cri";
  return { runtime: name, images: name };
}

/** Returns `content` with `changes`. Every other setting is kept, and comments are not. */
export function editContainerdConfig(content: string, changes: ContainerdChange[]): string {
  const document: Table = parse(content.replace(/^\uFEFF/, ""), { integersAsBigInt: true });
  const listNames = (key: string): string[] => (document[key] ?? []) as string[];
  if (changes.includes("enable-cri"))
    document.disabled_plugins = listNames("disabled_plugins").filter((name) => !isCriPlugin(name));
  // A file without a version has format 1, which names plugins differently. It stays so if it names any.
  const pluginNames = [
    ...Object.keys(document.plugins ?? {}),
    ...listNames("disabled_plugins"),
    ...listNames("required_plugins"),
  ];
  if (pluginNames.length === 0) document.version ??= 2n;
  const { runtime, images } = getPluginNames(Number(document.version ?? 1));
  if (changes.includes("systemd-cgroup")) {
    const settings = ensureTable(document, "plugins", runtime, "containerd");
    const handler = ensureTable(settings, "runtimes", (settings.default_runtime_name as string | undefined) || "runc");
    handler.runtime_type ||= "io.containerd.runc.v2";
    ensureTable(handler, "options").SystemdCgroup = true;
  }
  if (changes.includes("registries")) {
    const registry = ensureTable(document, "plugins", images, "registry");
    registry.config_path = [REGISTRIES_DIR, registry.config_path].filter(Boolean).join(":");
  }
  if (changes.includes("cni-directory")) {
    const cni = ensureTable(document, "plugins", runtime, "cni");
    if (cni.bin_dir || !Array.isArray(cni.bin_dirs)) cni.bin_dir = CNI_PLUGINS_DIR;
    else cni.bin_dirs = [CNI_PLUGINS_DIR, ...(cni.bin_dirs as string[])];
  }
  const header = `# Edited by pulumi-kubeadm. A reset restores the original from ${STATE_DIR}/originals.`;
  return `${header}\n${stringify(document, { numbersAsFloat: true })}\n`;
}
