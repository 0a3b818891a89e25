// What a preview says about `networking.overlay`.
import { getOverlay, hasOverlayRecord, type RouterDaemonSet } from "../addons/overlay.ts";
import { parseYaml } from "../util/yaml.ts";
import type { PlanInput } from "./plan-input.ts";

export function listOverlayWarnings({ config, stored }: Pick<PlanInput, "config" | "stored">): string[] {
  if (config.cni !== "kube-router") return [];
  const { overlay = "auto" } = config.networking;
  const file = stored.clusterStep?.files.find(({ path }) => path === "/DaemonSet/kube-system/kube-router");
  if (!file)
    return overlay === "auto" && config.cloudProvider
      ? [
          'networking.overlay: with cloudProvider, pod traffic is not checked, so "auto" selects plain routes, which most clouds drop. Set "fou", or "none" if the cloud controller creates routes',
        ]
      : [];
  const previous = parseYaml<RouterDaemonSet>(file.content)!;
  const previousSetting = hasOverlayRecord(previous) ? getOverlay(previous).mode : "auto";
  if (overlay === "auto" || overlay === previousSetting) return [];
  const condition = previousSetting === "auto" ? `unless the cluster has "${overlay}" already, ` : "";
  return [`networking.overlay: ${condition}pod traffic between nodes is interrupted until every node has "${overlay}"`];
}
