// Every object that the library manages in the cluster.
import type { ClusterConfig } from "../config/defaults.ts";
import type { KubernetesObject } from "../config/types/index.ts";
import { applyCustomizations } from "../render/customize.ts";
import { getObjectKey } from "../render/objects/kinds.ts";
import { renderKubeadmObjects } from "../render/objects/kubeadm.ts";
import { renderUserBindings } from "../render/objects/users.ts";
import type { ClusterFacts } from "./addon.ts";
import { listEnabledAddons } from "./registry.ts";

export type { ClusterFacts };

export function renderClusterObjects(config: ClusterConfig, facts: ClusterFacts): KubernetesObject[] {
  const baseObjects = [
    ...renderKubeadmObjects(config, facts.discovery, facts.cgroupDriver),
    ...renderUserBindings(config, facts.userGroups),
  ];
  return [
    ...baseObjects.map((object) => applyCustomizations(config, object)),
    ...listEnabledAddons(config).flatMap((addon) =>
      addon
        .renderObjects(config, facts)
        .map((object) => applyCustomizations(config, object, { target: addon.patchTargets?.[getObjectKey(object)] })),
    ),
  ];
}
