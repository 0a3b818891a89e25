import { toArgList } from "../args.ts";
import { getEtcdImageTag } from "../artifacts.ts";
import type { ClusterConfig } from "../defaults.ts";
import { getEtcdLine, getMinorVersion } from "../versions.ts";
import type { Diagnostic } from "../../util/errors.ts";

/** Rejects the `extraArgs` of etcd, whose setting is at `path`, that the configured etcd version has removed. */
export function validateEtcdFlags(config: ClusterConfig, path: string): Diagnostic[] {
  const imageTag = getEtcdImageTag(config);
  const { removedFlagPattern } = getEtcdLine(imageTag);
  return toArgList(config.etcd?.local?.extraArgs)
    .filter(({ name }) => removedFlagPattern?.test(name))
    .map(({ name }) => ({
      path,
      message: `--${name} does not exist in etcd 3.${getMinorVersion(imageTag)}, and would stop etcd from starting. Remove it, or use the flag or feature gate that replaces it.`,
    }));
}
