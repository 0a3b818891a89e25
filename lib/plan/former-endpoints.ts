import { listApiServerNames } from "../config/endpoints.ts";
import type { PlanInput } from "../policy/plan-input.ts";
import { normalizeHost, parseEndpoint } from "../util/network.ts";

/**
 * The names by which workers have reached the API, and that the settings no longer list. Control planes change first, so
 * their certificates must keep these names. They stay until the endpoint next changes, which saves a second restart.
 */
export function listFormerEndpoints({ config, stored }: PlanInput): string[] | undefined {
  const currentNames = listApiServerNames(config);
  const omitCurrent = (hosts: string[]): string[] =>
    [...new Set(hosts)].filter((host) => !currentNames.includes(host)).sort();
  const namesInUse = [...stored.nodes.values()].flatMap(({ reconcileStep: step }) =>
    step?.spec.role === "worker" ? normalizeHost(parseEndpoint(step.spec.kubeletServer!).host) : [],
  );
  return [namesInUse, stored.stash.formerEndpoints ?? []].map(omitCurrent).find((hosts) => hosts.length > 0);
}
