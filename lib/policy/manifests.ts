// Reads the static pod manifests that a host has.
import { findArgValue, parseArgs } from "../config/args.ts";
import { getManifestPath } from "../config/paths.ts";
import type { Arg } from "../config/types/index.ts";
import type { HostState } from "../host/host-state.ts";
import type { Pod } from "../render/static-pod.ts";
import { tryParseYaml } from "../util/yaml.ts";

type HostFiles = Pick<HostState, "files"> | undefined;

const manifestCache = new Map<string, Partial<Pod> | undefined>();

/**
 * Returns undefined if `text` is missing or malformed. Cached, because a plan reads each manifest many times and every
 * node has the same load balancer, so callers must not modify the result.
 */
export const parseManifest = (text = ""): Readonly<Partial<Pod>> | undefined =>
  manifestCache.getOrInsertComputed(text, tryParseYaml<Partial<Pod>>);

const findContainer = (host: HostFiles, pod: string): Pod["spec"]["containers"][number] | undefined =>
  parseManifest(host?.files[getManifestPath(pod)])?.spec?.containers?.[0];

export const listPodFlags = (host: HostFiles, pod: string): Arg[] => parseArgs(findContainer(host, pod)?.command ?? []);

export const findPodFlag = (host: HostFiles, pod: string, flag: string): string | undefined =>
  findArgValue(listPodFlags(host, pod), flag);

/** The version in the tag of a pod's image. */
export const findPodVersion = (host: HostFiles, pod: string): string | undefined =>
  /:v?(\d+\.\d+\.\d+)[^/]*$/.exec(String(findContainer(host, pod)?.image))?.[1];
