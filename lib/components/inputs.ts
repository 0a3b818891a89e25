// Turns arguments that hold Outputs into plain values, also in a preview in which some are not known.
import * as pulumi from "@pulumi/pulumi";
import { UNKNOWN, UserError } from "../util/errors.ts";
import { formatPath, isMap, type Path } from "../util/values.ts";
import { getOutputValue, isOutputKnown } from "./pulumi-internals.ts";

/** Settings in which every string, number, boolean and array of strings may be an Input. */
export type Inputs<T> =
  ([Extract<T, Scalar>] extends [never] ? never : pulumi.Input<Extract<T, Scalar>>) | Structured<Exclude<T, Scalar>>;
export type Args<T> = { [K in keyof T]: Inputs<T[K]> };
type Scalar = string | number | boolean;
type Structured<T> = T extends string[]
  ? pulumi.Input<pulumi.Input<T[number]>[]>
  : T extends (...args: never[]) => unknown
    ? T
    : T extends object
      ? { [K in keyof T]: Inputs<T[K]> }
      : T;

export interface ResolvedArgs<T> {
  value: T;
  /** The strings that are secret and may be rendered into a file. */
  secretValues: string[];
  /** An entry of `dependsOn` that has no value, and depends on all that `value` came from. */
  dependencies: pulumi.Output<pulumi.Resource>;
}

/** The values at these paths are only ever part of a step's secrets. */
const UNRENDERED_PATHS = /(^|\.)ssh(\.|$)|^ca(\.|$)/;
const ARRAY_PATHS =
  /(SANs|endpoints|noProxy|groups|usages|recipients|ignorePreflightErrors|packages|kernelModules|nodeSubnets|\.after)$/;

export const isPlainValue = (value: unknown): boolean =>
  !pulumi.Output.isInstance(value) &&
  !(value instanceof Promise) &&
  (typeof value !== "object" || Object.values(value ?? {}).every(isPlainValue));

/** Properties that are undefined are omitted. */
export async function resolveArgs<T>(args: unknown, resourceName: string): Promise<ResolvedArgs<T>> {
  const secretValues: string[] = [];
  const outputs: pulumi.Output<unknown>[] = [];
  const resolveValue = async (value: unknown, path: Path, isSecret: boolean): Promise<unknown> => {
    if (value instanceof Promise) return resolveValue(await value, path, isSecret);
    if (pulumi.Output.isInstance(value)) {
      outputs.push(value);
      if (await isOutputKnown(value))
        return resolveValue(await getOutputValue(value), path, isSecret || (await pulumi.isSecret(value)));
      if (!pulumi.runtime.isDryRun())
        throw new UserError(`${resourceName}: ${formatPath(path)} comes from a resource that failed or was left out.`);
      return ARRAY_PATHS.test(formatPath(path)) ? [UNKNOWN] : UNKNOWN;
    }
    if (isSecret && typeof value === "string" && !UNRENDERED_PATHS.test(formatPath(path))) secretValues.push(value);
    if (Array.isArray(value))
      return Promise.all(value.map((item, index) => resolveValue(item, [...path, index], isSecret)));
    if (!isMap(value) || pulumi.Resource.isInstance(value)) return value;
    const entries = await Promise.all(
      Object.entries(value).map(async ([key, item]) => [key, await resolveValue(item, [...path, key], isSecret)]),
    );
    return Object.fromEntries(entries.filter(([, item]) => item !== undefined));
  };
  const value = (await resolveValue(args, [], false)) as T;
  return { value, secretValues, dependencies: pulumi.all(outputs).apply<pulumi.Resource>(() => undefined!) };
}
