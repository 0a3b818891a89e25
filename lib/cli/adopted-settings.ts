// Completes the settings in a cluster's ConfigMaps with the values that its API reports.
import { toArgList } from "../config/args.ts";
import { API_PORT, stripVersionPrefix, applyDefaults } from "../config/defaults.ts";
import { OWNED_FLAGS } from "../config/schemas/components.ts";
import type { ClusterSettings, ComponentSettings } from "../config/types/index.ts";
import { compactArgs } from "../kubeadm-config/to-node.ts";
import { getApiServerSettings, getControllerManagerSettings, getSchedulerSettings } from "../render/additions.ts";
import { CONTROL_PLANE_ROLE } from "../render/node-metadata.ts";
import type { KubernetesNode } from "../steps/kubernetes/nodes.ts";

export interface LiveCluster {
  hasKubeProxy: boolean;
  hasCoredns: boolean;
  hasManagedKubeRouter: boolean;
}

/** Without the flags that the library would add anyway, or sets itself. */
function omitDefaultFlags<T extends ComponentSettings>(
  settings: T | undefined,
  defaultSettings: ComponentSettings,
  ownedFlags = {},
): T | undefined {
  const defaults = toArgList(defaultSettings.extraArgs).map((arg) => JSON.stringify(arg));
  const retainedArgs = toArgList(settings?.extraArgs).filter(
    ({ name, value }) => !(name in ownedFlags) && !defaults.includes(JSON.stringify({ name, value })),
  );
  const { extraArgs, ...rest } = settings ?? {};
  const component = { ...rest, ...(retainedArgs.length > 0 && { extraArgs: compactArgs(retainedArgs) }) };
  return Object.keys(component).length > 0 ? (component as T) : undefined;
}

export function toNodeSettings(
  kubernetesVersion: string,
  nodes: KubernetesNode[],
  bindPort: number,
): Pick<ClusterSettings, "controlPlanes" | "workers" | "pools"> {
  const nodeSettings: Required<ReturnType<typeof toNodeSettings>> = { controlPlanes: {}, workers: {}, pools: {} };
  for (const { metadata, spec, status } of nodes) {
    const [address = "", secondaryAddress] = (status.addresses ?? [])
      .filter(({ type }) => type === "InternalIP")
      .map((entry) => entry.address);
    const host = { address, ...(secondaryAddress?.includes(":") === !address.includes(":") && { secondaryAddress }) };
    const version = stripVersionPrefix(status.nodeInfo.kubeletVersion).replace(/[-+].*/, "");
    if (metadata.labels?.[CONTROL_PLANE_ROLE] !== undefined) {
      const isSchedulable = !spec.taints?.some(({ key }) => key === CONTROL_PLANE_ROLE);
      nodeSettings.controlPlanes[metadata.name] = {
        ...host,
        ...(bindPort !== API_PORT && { bindPort }),
        ...(isSchedulable && { taints: [] }),
      };
    } else if (version === kubernetesVersion) {
      nodeSettings.workers[metadata.name] = host;
    } else {
      const pool = `v${version.replaceAll(".", "-")}`;
      nodeSettings.workers[metadata.name] = { ...host, pool };
      nodeSettings.pools[pool] = { kubernetesVersion: version };
    }
  }
  return Object.fromEntries(Object.entries(nodeSettings).filter(([, entries]) => Object.keys(entries).length > 0));
}

export function createAdoptionSettings(
  { cni, ...settings }: ClusterSettings,
  liveCluster: LiveCluster,
): ClusterSettings {
  const { kubernetesVersion, controlPlaneEndpoint, networking } = settings;
  const defaultConfig = applyDefaults({ kubernetesVersion, controlPlaneEndpoint, networking });
  // With no pod subnet the pod network allocates addresses itself, and must continue to.
  const cidrAllocationArgs = networking?.podSubnet ? [] : [{ name: "allocate-node-cidrs", value: "false" }];
  const controllerManager = {
    ...settings.controllerManager,
    extraArgs: [...cidrAllocationArgs, ...toArgList(settings.controllerManager?.extraArgs)],
  };
  return {
    ...settings,
    adopt: true,
    apiServer: omitDefaultFlags(settings.apiServer, getApiServerSettings(defaultConfig), OWNED_FLAGS.apiServer),
    controllerManager: omitDefaultFlags(controllerManager, getControllerManagerSettings(defaultConfig)),
    scheduler: omitDefaultFlags(settings.scheduler, getSchedulerSettings(defaultConfig)),
    proxy: liveCluster.hasKubeProxy
      ? { config: { ...(cidrAllocationArgs.length > 0 && { clusterCIDR: "" }), ...settings.proxy?.config } }
      : { disabled: true },
    ...(!liveCluster.hasCoredns && { dns: { disabled: true } }),
    ...(!liveCluster.hasManagedKubeRouter && { cni: "none" }),
  };
}
