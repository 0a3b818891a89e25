// Every use of a part of Pulumi that its documentation does not describe. Check this file when the SDK is upgraded.
import * as pulumi from "@pulumi/pulumi";
import * as runtimeState from "@pulumi/pulumi/runtime/state.js";
import type { StoredResource } from "../state/stored-cluster.ts";

/** The members by which different copies of the SDK read each other's Outputs. */
interface OutputInternals<T> {
  isKnown: Promise<boolean>;
  promise(): Promise<T>;
}

export const isOutputKnown = (output: pulumi.Output<unknown>): Promise<boolean> =>
  (output as unknown as OutputInternals<unknown>).isKnown;

export const getOutputValue = <T>(output: pulumi.Output<T>): Promise<T> =>
  (output as unknown as OutputInternals<T>).promise();

interface ResourceInternals {
  __aliases?: unknown[];
  __parentResource?: pulumi.Resource;
}

/** Whether the resource, or one of its parents, has aliases. */
export function hasAliases(resource: pulumi.Resource): boolean {
  const { __aliases: aliases, __parentResource: parent } = resource as ResourceInternals;
  return !!aliases?.length || (!!parent && hasAliases(parent));
}

interface RunOptions {
  monitorAddr?: string;
  organization?: string;
}

const getRunOptions = (): RunOptions =>
  (runtimeState as unknown as { getStore(): { settings: { options: RunOptions } } }).getStore().settings.options;

/** Whether the program runs under `pulumi.runtime.setMocks`. */
export const isMocked = (): boolean => getRunOptions().monitorAddr === "mock";

/** Whether the program is a function that the Automation API calls, and has no process of its own that could fail. */
export const isInlineProgram = (): boolean =>
  !isMocked() && getRunOptions().monitorAddr !== process.env.PULUMI_NODEJS_MONITOR;

/** An object that is the same throughout one run of a program, and differs between the runs in one process. */
export const getRunIdentity = (): object => pulumi.runtime.getMonitor()!;

/** An inline program ends as soon as no RPC is open. This counts as one until the returned function is called. */
export const holdProgramOpen = (): (() => void) => pulumi.runtime.rpcKeepAlive();

/** Registers a resource that the engine rejects, which fails the deployment before its deletes start. */
export function failDeployment(name: string): void {
  new pulumi.Stash(name, {} as pulumi.StashArgs);
}

/** The outputs of every resource in the stack's latest checkpoint. */
export async function readOwnResources(): Promise<StoredResource[]> {
  const organization = getRunOptions().organization || "organization";
  const stackName = `${organization}/${pulumi.getProject()}/${pulumi.getStack()}`;
  const reply: unknown = await pulumi.runtime.invoke("pulumi:pulumi:readStackResourceOutputs", { stackName });
  const { outputs = {} } = (reply ?? {}) as { outputs?: Record<string, Omit<StoredResource, "urn">> };
  return Object.entries(outputs).map(([urn, resource]) => ({ ...resource, urn }));
}

/**
 * Declares a resource without the stack traces that Pulumi captures for it and for each of its properties. They show only
 * the library's own frames, cost more than the whole plan, and take over 1 kB of state. Pulumi overrides the limit for the
 * trace that it stores, so that one is emptied when it is formatted.
 */
export function declareWithoutStackTraces<T>(declare: () => T): T {
  const { stackTraceLimit, prepareStackTrace } = Error;
  Object.assign(Error, { stackTraceLimit: 0, prepareStackTrace: (error: Error) => String(error) });
  try {
    return declare();
  } finally {
    Object.assign(Error, { stackTraceLimit, prepareStackTrace });
  }
}
