// The script with which a machine joins as a worker by itself, from cloud-init.
import type { Download } from "../config/artifacts.ts";
import { isHostConfigurationPath } from "../config/host-configuration.ts";
import { CONTAINERD_SOCKET, type HostFile } from "../config/node.ts";
import { CNI_PLUGINS_DIR, PROXY_ENV } from "../config/paths.ts";
import { REQUIRED_TOOLS } from "../os/family.ts";
import { listToolPackages, OS_FAMILIES } from "../os/registry.ts";
import { listDownloadArgs, listFileArgs, type DownloadAccess } from "./downloads.ts";
import { bundleScript, quoteShellArg, renderShellCommand } from "./scripts.ts";

export interface JoinScriptInput {
  access: DownloadAccess;
  /** The kubelet and crictl. */
  downloads: Download[];
  files: HostFile[];
  /** Installed only on a machine that has no containerd. */
  runtime: { downloads: Download[]; cniPlugins: Download; files: HostFile[] };
}

/** The machine's OS is not known beforehand, so the script has a command for each. The empty tag matches every kernel. */
const listToolCommands = (): string[][] =>
  OS_FAMILIES.flatMap(({ packages }) => packages ?? []).flatMap((packages) =>
    [...Object.keys(packages.byKernelTag ?? {}), ""].map((kernelTag) => [
      "install_missing_tools",
      packages.manager,
      kernelTag,
      ...REQUIRED_TOOLS.flatMap((tool) => listToolPackages(packages, tool, kernelTag).flatMap((name) => [tool, name])),
    ]),
  );

/** URLs and file contents occur in the result as plain single-quoted words, so that a stored script can be searched. */
export function renderJoinScript({ access, downloads, files, runtime }: JoinScriptInput): string {
  const runtimeCommands = [
    ["download_binaries", ...listDownloadArgs([...runtime.downloads, runtime.cniPlugins], access)],
    ["install_cni_plugins", runtime.cniPlugins.directory, CNI_PLUGINS_DIR],
    ["install_files", ...listFileArgs(runtime.files)],
  ];
  const commands = [
    ["install_files", ...listFileArgs(files.filter(({ path }) => path === PROXY_ENV))],
    ...listToolCommands(),
    ["configure_joining_host", "", ...listFileArgs(files.filter(({ path }) => isHostConfigurationPath(path)))],
    ["download_binaries", ...listDownloadArgs(downloads, access)],
    ["install_files", ...listFileArgs(files)],
    ...runtimeCommands.map((args) => ["run_if_runtime_missing", ...args]),
    ["join_cluster"],
  ];
  const criSocket = `CRI_SOCKET=${quoteShellArg(CONTAINERD_SOCKET)}`;
  return [criSocket, bundleScript("join"), ...commands.map(renderShellCommand)].join("\n");
}
