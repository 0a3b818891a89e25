// The files that hold a node's `packages`, `setupCommand`, `kernelModules` and `sysctls`. host-configuration.sh applies them.
import { HOST_CONFIGURATION_PATHS } from "../config/host-configuration.ts";
import { createHostFile, type HostFile, type NodeConfig } from "../config/node.ts";

export function renderHostConfigurationFiles(node: NodeConfig): HostFile[] {
  const paths = HOST_CONFIGURATION_PATHS;
  const renderLines = (path: string, lines: string[] = [], mode?: string): HostFile[] =>
    lines.length > 0 ? [createHostFile(path, `${lines.join("\n")}\n`, ["host"], mode)] : [];
  const sysctls = Object.entries(node.sysctls ?? {}).map(([key, value]) => `${key}=${value.trim()}`);
  // Bash would take the carriage returns of a file from Windows as part of each line.
  const command = node.setupCommand?.replace(/^\uFEFF/, "").replaceAll("\r\n", "\n");
  return [
    ...renderLines(paths.packages, node.packages?.toSorted()),
    ...renderLines(paths.setupCommand, command ? [command] : []),
    ...renderLines(paths.kernelModules, node.kernelModules, "644"),
    ...renderLines(paths.sysctls, sysctls, "644"),
  ];
}
