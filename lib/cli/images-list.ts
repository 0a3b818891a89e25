import { listRoleImages } from "../addons/images.ts";
import { getImages } from "../config/artifacts.ts";
import { applyNodeVersion } from "../plan/node-template.ts";
import { UNKNOWN } from "../util/errors.ts";
import { formatUniqueLines } from "./io.ts";
import { listNodeConfigs, loadClusterConfig, type StackOptions } from "./stack.ts";

export async function run(options: StackOptions & { all?: boolean }): Promise<string> {
  const config = await loadClusterConfig({ ...options, address: UNKNOWN });
  const nodeConfigs = [config, ...listNodeConfigs(config).map((node) => applyNodeVersion(config, node))];
  return formatUniqueLines(
    nodeConfigs.flatMap((nodeConfig) => {
      const images = getImages(nodeConfig);
      return options.all ? Object.values(images) : [...listRoleImages(nodeConfig, "control-plane"), images.pause];
    }),
  );
}
