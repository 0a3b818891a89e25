import { getMinorVersion, listRemovedFlags, type Release } from "../versions.ts";
import { isMap, type Path } from "../../util/values.ts";

export interface FlagDiagnostic {
  /** Relative to the `extraArgs` property. */
  path: Path;
  message: string;
}

/** Returns the flags of an `extraArgs` map or list, and skips malformed entries. */
function listFlags(args: unknown): { path: Path; name: unknown; value: unknown }[] {
  if (isMap(args))
    return Object.entries(args).flatMap(([name, value]) =>
      value === undefined ? [] : [{ path: [name], name, value }],
    );
  return Array.isArray(args)
    ? args.flatMap((arg, index) => (isMap(arg) ? [{ path: [index], name: arg.name, value: arg.value }] : []))
    : [];
}

export function validateRemovedFlags(
  component: keyof Release["removedFlags"],
  version: string,
  args: unknown,
): FlagDiagnostic[] {
  const removedFlags: unknown[] = listRemovedFlags(component, version);
  return listFlags(args)
    .filter(({ name }) => removedFlags.includes(name))
    .map(({ path, name }) => ({
      path,
      message: `--${name} does not exist in Kubernetes 1.${getMinorVersion(version)}, and would stop the component from starting. Remove it.`,
    }));
}

const RESERVED_LABEL = /^([^/]+\.)?(kubernetes|k8s)\.io\//;
const KUBELET_LABEL =
  /^(([^/]+\.)?(kubelet|node)\.kubernetes\.io\/.+|kubernetes\.io\/(hostname|os|arch)|beta\.kubernetes\.io\/(os|arch|instance-type)|(topology|failure-domain\.beta)\.kubernetes\.io\/(zone|region))$/;

/** Whether a kubelet refuses to start when `--node-labels` has the label `key`. */
export const isReservedLabel = (key: string): boolean => RESERVED_LABEL.test(key) && !KUBELET_LABEL.test(key);

export function validateReservedLabels(args: unknown): FlagDiagnostic[] {
  return listFlags(args).flatMap(({ path, name, value }) => {
    const keys =
      name === "node-labels"
        ? String(value)
            .split(",")
            .map((label) => label.split("=")[0]!.trim())
        : [];
    return keys.filter(isReservedLabel).map((key) => ({
      path,
      message: `the kubelet may not give itself the label ${key}, and would not start. Move it to \`labels\`.`,
    }));
  });
}
