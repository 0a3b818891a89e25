// Parses what runtime-facts.sh prints.
import { parse as parseToml } from "smol-toml";
import { CONTAINERD_SOCKET, type HostProperties } from "../config/node.ts";
import { REGISTRIES_DIR } from "../config/paths.ts";
import { isCriPlugin } from "../os/containerd-config.ts";
import { getErrorMessage } from "../util/errors.ts";
import type { HostFacts } from "./host-state.ts";
import { splitLines, splitWords, type RawFacts } from "./raw-facts.ts";

type CgroupDriver = HostProperties["cgroupDriver"];
type RuntimeSettings = Omit<HostFacts["runtime"], "isRunning" | "error" | "containerd"> & {
  cgroupDriver?: CgroupDriver;
  labelsContainers?: boolean;
  isCriDisabled?: boolean;
  hasMirrors?: boolean;
};
type RuntimeHandlers = Record<string, { options?: { SystemdCgroup?: boolean } | null } | undefined>;

interface ContainerdCriConfig {
  sandbox_image?: string;
  pinned_images?: { sandbox?: string };
  enable_selinux?: boolean;
  registry?: { config_path?: string; mirrors?: object };
  cni?: { bin_dir?: string; bin_dirs?: string[] };
  containerd?: { default_runtime_name?: string; runtimes?: RuntimeHandlers };
}

interface CriInfo {
  config?: {
    sandboxImage?: string;
    enableSelinux?: boolean;
    registry?: { configPath?: string };
    cni?: { binDir?: string; binDirs?: string[] | null };
    containerd?: { defaultRuntimeName?: string; runtimes?: RuntimeHandlers };
  };
}

/**
 * containerd 1 uses cgroupfs unless its default handler sets SystemdCgroup. containerd 2 reports the setting of the first
 * handler that has options, starting with the default one, and otherwise detects systemd.
 */
function getContainerdCgroupDriver(
  isVersion1: boolean,
  defaultName = "runc",
  handlers: RuntimeHandlers = {},
): CgroupDriver {
  const names = isVersion1 ? [defaultName] : [defaultName, ...Object.keys(handlers).sort()];
  const options = names.map((name) => handlers[name]?.options).find((value) => value && Object.keys(value).length > 0);
  if (!options) return isVersion1 ? "cgroupfs" : "systemd";
  return options.SystemdCgroup ? "systemd" : "cgroupfs";
}

function parseContainerdConfig(toml: string): RuntimeSettings {
  const { plugins = {}, disabled_plugins: disabledPlugins = [] } = parseToml(toml, {
    integersAsBigInt: "asNeeded",
  }) as {
    plugins?: Record<string, ContainerdCriConfig | undefined>;
    disabled_plugins?: string[];
  };
  const version2Config = plugins["io.containerd.cri.v1.runtime"];
  const runtime = version2Config ?? plugins["io.containerd.grpc.v1.cri"];
  const images = plugins["io.containerd.cri.v1.images"] ?? runtime;
  const isCriDisabled = disabledPlugins.some(isCriPlugin);
  // A disabled plugin may be absent from the dump. It then has the default driver.
  if (!runtime) return isCriDisabled ? { isCriDisabled, cgroupDriver: "cgroupfs" } : {};
  const hasMirrors = Object.keys(images?.registry?.mirrors ?? {}).length > 0;
  const { default_runtime_name: defaultName, runtimes } = runtime.containerd ?? {};
  return {
    cgroupDriver: getContainerdCgroupDriver(!version2Config, defaultName, runtimes),
    isCriDisabled,
    hasMirrors,
    labelsContainers: runtime.enable_selinux,
    // containerd 2 fills in this default after it has dumped its configuration.
    registriesDirectory: images?.registry?.config_path || (version2Config && !hasMirrors ? REGISTRIES_DIR : undefined),
    sandboxImage: images?.pinned_images?.sandbox || images?.sandbox_image || undefined,
    cniDirectory: runtime.cni?.bin_dir || runtime.cni?.bin_dirs?.[0],
  };
}

function parseCriInfo(json: string): RuntimeSettings {
  const { config: { sandboxImage, enableSelinux, registry, cni, containerd } = {} } = JSON.parse(json) as CriInfo;
  const isVersion1 = sandboxImage !== undefined;
  return {
    cgroupDriver:
      containerd && getContainerdCgroupDriver(isVersion1, containerd.defaultRuntimeName, containerd.runtimes),
    labelsContainers: enableSelinux,
    registriesDirectory: registry?.configPath || undefined,
    sandboxImage: sandboxImage || undefined,
    cniDirectory: cni?.binDir || cni?.binDirs?.[0],
  };
}

function parseCrioConfig(toml: string): RuntimeSettings {
  const { crio } = parseToml(toml, { integersAsBigInt: "asNeeded" }) as {
    crio?: { runtime?: { cgroup_manager?: CgroupDriver; selinux?: boolean }; image?: { pause_image?: string } };
  };
  return {
    cgroupDriver: crio?.runtime?.cgroup_manager,
    sandboxImage: crio?.image?.pause_image,
    labelsContainers: crio?.runtime?.selinux,
  };
}

function parseRuntimeSettings({
  criInfo,
  containerdConfig,
  crioConfig,
  dockerCgroupDriver,
}: RawFacts): RuntimeSettings {
  if (crioConfig) return parseCrioConfig(crioConfig);
  if (dockerCgroupDriver) return { cgroupDriver: dockerCgroupDriver.trim() === "systemd" ? "systemd" : "cgroupfs" };
  const liveSettings = Object.entries(criInfo ? parseCriInfo(criInfo) : {}).filter(([, value]) => value !== undefined);
  return { ...(containerdConfig && parseContainerdConfig(containerdConfig)), ...Object.fromEntries(liveSettings) };
}

/** `pluginTable` is the output of `ctr plugins ls`, with the columns TYPE, ID, PLATFORMS and STATUS. */
function findCriPluginError(pluginTable: string): string | undefined {
  const row = splitLines(pluginTable)
    .map(splitWords)
    .find(([type, id]) => type === "io.containerd.grpc.v1" && id === "cri");
  if (!row) return "containerd's CRI plugin is disabled";
  return row.at(-1) === "ok" ? undefined : `containerd's CRI plugin has the status "${row.at(-1)}"`;
}

export function parseRuntimeFacts(facts: RawFacts): {
  runtime: HostFacts["runtime"];
  properties: Pick<HostProperties, "criSocket" | "cgroupDriver" | "isRuntimeManaged">;
  /** The runtime gives containers an SELinux label, where SELinux is enabled. */
  labelsContainers?: boolean;
} {
  let error = splitLines(facts.runtimeError).at(-1);
  if (facts.containerdPlugins !== undefined) error ??= findCriPluginError(facts.containerdPlugins);
  let settings: RuntimeSettings = {};
  try {
    settings = parseRuntimeSettings(facts);
  } catch (cause) {
    error ??= `its configuration cannot be parsed: ${splitLines(getErrorMessage(cause))[0]}`;
  }
  const {
    cgroupDriver = "systemd",
    labelsContainers,
    isCriDisabled = false,
    hasMirrors = false,
    ...runtimeSettings
  } = settings;
  const unitProperties = splitLines(facts.containerdUnit);
  const containerd = unitProperties.includes("LoadState=loaded") &&
    settings.cgroupDriver && {
      configPath: facts.containerdConfigPath!,
      needsStart: !unitProperties.includes("ActiveState=active") || unitProperties.includes("UnitFileState=disabled"),
      isCriDisabled,
      cgroupDriver,
      hasMirrors,
    };
  const isRunning = Boolean(facts.criSocket) && error === undefined;
  return {
    runtime: { isRunning, error, ...runtimeSettings, ...(containerd && { containerd }) },
    ...(labelsContainers && { labelsContainers }),
    properties: {
      criSocket: facts.criSocket || CONTAINERD_SOCKET,
      cgroupDriver: isRunning ? cgroupDriver : "systemd",
      // A socket of a runtime that has no binary on the PATH belongs to the user if the runtime answers.
      isRuntimeManaged: facts.runtimeOwner ? facts.runtimeOwner === "library" : !isRunning,
    },
  };
}
