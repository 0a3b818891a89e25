// The kubelet's checkpoints of CPU and memory assignments. It exits at startup if one was written under other settings.
import { isDeepStrictEqual } from "node:util";
import { KUBELET_CONFIG, KUBELET_DIR, KUBELET_FLAGS } from "../config/paths.ts";
import { tryParseYaml } from "../util/yaml.ts";

const FLAG_FILES = [KUBELET_FLAGS, "/etc/default/kubelet", "/etc/sysconfig/kubelet"];

/** The files that hold the kubelet's settings. */
export const KUBELET_SETTINGS_PATHS = [KUBELET_CONFIG, ...FLAG_FILES];

/** By checkpoint: the configuration fields that it depends on, each with its flag. */
const SETTINGS_BY_CHECKPOINT = {
  cpu_manager_state: {
    cpuManagerPolicy: "cpu-manager-policy",
    cpuManagerPolicyOptions: "cpu-manager-policy-options",
    reservedSystemCPUs: "reserved-cpus",
    kubeReserved: "kube-reserved",
    systemReserved: "system-reserved",
  },
  memory_manager_state: {
    memoryManagerPolicy: "memory-manager-policy",
    reservedMemory: "reserved-memory",
  },
};

type FileContents = Record<string, string | undefined>;

function listFlagValues(files: FileContents, flag: string): string[] {
  const pattern = new RegExp(String.raw`--${flag}[= ]([^\s"'\\]*)`, "g");
  return FLAG_FILES.flatMap((path) => [...(files[path] ?? "").matchAll(pattern)].map(([, value]) => value!));
}

/** Returns the checkpoints that a change of `KUBELET_SETTINGS_PATHS` from `previousFiles` to `nextFiles` invalidates. */
export function listStaleCheckpoints(previousFiles: FileContents, nextFiles: FileContents): string[] {
  const readSettings = (files: FileContents, flagsByField: Record<string, string>): unknown[] => {
    const config = tryParseYaml<Record<string, unknown>>(files[KUBELET_CONFIG]);
    return Object.entries(flagsByField).map(([field, flag]) => [config?.[field], listFlagValues(files, flag)]);
  };
  const rootDirectory = listFlagValues(nextFiles, "root-dir").at(-1) ?? KUBELET_DIR;
  return Object.entries(SETTINGS_BY_CHECKPOINT)
    .filter(
      ([, settings]) => !isDeepStrictEqual(readSettings(previousFiles, settings), readSettings(nextFiles, settings)),
    )
    .map(([checkpoint]) => `${rootDirectory}/${checkpoint}`);
}
