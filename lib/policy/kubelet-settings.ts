// The settings that a node's kubelet runs with, after patches, `transform` and flags.
import { findArgValue } from "../config/args.ts";
import type { ClusterConfig } from "../config/defaults.ts";
import type { KubeletConfiguration } from "../config/types/index.ts";
import { renderKubeletConfig } from "../render/kubelet.ts";
import type { ObservedNode } from "./plan-input.ts";

export function getKubeletSettings(
  config: ClusterConfig,
  { node, hostProperties }: Pick<ObservedNode, "node" | "hostProperties">,
): KubeletConfiguration & { port: number } {
  const settings = renderKubeletConfig(config, node, hostProperties) as KubeletConfiguration;
  const findFlag = (name: string): string | undefined => findArgValue(node.kubeletExtraArgs, name);
  return {
    ...settings,
    port: Number(findFlag("port") ?? settings.port ?? 10250),
    staticPodPath: findFlag("pod-manifest-path") ?? settings.staticPodPath,
    resolvConf: findFlag("resolv-conf") ?? settings.resolvConf,
    failCgroupV1: findFlag("fail-cgroupv1") ? findFlag("fail-cgroupv1") !== "false" : settings.failCgroupV1,
  };
}
