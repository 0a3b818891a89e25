import { getImages } from "../config/artifacts.ts";
import type { ClusterConfig } from "../config/defaults.ts";
import type { Role } from "../config/node.ts";
import { listEnabledAddons } from "./registry.ts";

/** The images that a host with this role runs, except the sandbox image, which the container runtime selects. */
export function listRoleImages(config: ClusterConfig, role: Role): string[] {
  const images = getImages(config);
  if (role === "etcd") return [images.etcd];
  const addonImages = listEnabledAddons(config).flatMap((addon) => addon.listImages(config));
  if (role === "worker") return addonImages;
  return [
    images.apiServer,
    images.controllerManager,
    images.scheduler,
    ...(config.etcd?.external ? [] : [images.etcd]),
    ...(config.vip ? [images.kubeVip] : []),
    ...addonImages,
  ];
}
