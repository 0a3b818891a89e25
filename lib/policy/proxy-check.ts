// Whether a proxy would capture traffic that has to stay in the cluster.
import ipaddr from "ipaddr.js";
import { getApiEndpoint, getInternalEndpoint } from "../config/endpoints.ts";
import { isInSubnet, isAddress, getPrefixLength, parseSubnets } from "../util/network.ts";
import type { ExtraEnv } from "../config/types/index.ts";
import { renderProxyEnvs } from "../render/http-proxy.ts";
import type { PlanInput, ObservedNode } from "./plan-input.ts";

type Variables = Record<string, string | undefined>;

/** As Go reads one entry of `no_proxy`. `target` is a host or a subnet. */
export function isExempted(entry: string, target: string): boolean {
  const [address = "", prefix] = target.split("/");
  if (ipaddr.isValidCIDR(entry))
    return isAddress(address) && isInSubnet(address, entry) && (!prefix || getPrefixLength(entry) <= Number(prefix));
  const name = entry.toLowerCase().replace(/^\*\./, ".");
  return (
    name === "*" ||
    name === target ||
    (!isAddress(address) && name !== "" && target.endsWith(name.startsWith(".") ? name : `.${name}`))
  );
}

function listProxiedTargets(variables: Variables, targets: string[]): string[] {
  const entries = (variables.NO_PROXY || variables.no_proxy || "").split(",").map((entry) => entry.trim());
  const isProxied = variables.HTTPS_PROXY || variables.https_proxy;
  return isProxied ? targets.filter((target) => !entries.some((entry) => isExempted(entry, target))) : [];
}

/** The kubelet inherits systemd's variables, and a static pod's `extraEnvs` override the library's. */
export function validateProxyBypass(
  { config, controlPlanes }: PlanInput,
  { node, facts }: ObservedNode,
): string | undefined {
  const endpoints = controlPlanes.map((controlPlane) => getApiEndpoint(controlPlane.node));
  const toVariables = (envs: ExtraEnv[] = []): Variables =>
    Object.fromEntries(envs.map(({ name, value }) => [name, value]));
  const configured = toVariables(renderProxyEnvs(config, endpoints));
  const { podSubnet, serviceSubnet } = config.networking;
  const hosts = [...endpoints, getInternalEndpoint(config)]
    .map(({ host }) => host)
    .filter((host) => host !== "127.0.0.1");
  const targets = [...new Set(hosts), ...parseSubnets(podSubnet), ...parseSubnets(serviceSubnet)];
  const components = node.role === "control-plane" ? (["apiServer", "controllerManager", "scheduler"] as const) : [];
  const sources: [string, Variables][] = [
    ["systemd's environment on the host", { ...facts?.systemdEnvironment, ...configured }],
    ...components.map((name): [string, Variables] => [
      `${name}.extraEnvs`,
      { ...configured, ...toVariables(config[name]?.extraEnvs) },
    ]),
  ];
  const [source, variables] = sources.find(([, candidate]) => listProxiedTargets(candidate, targets).length > 0) ?? [];
  return (
    variables &&
    `${source} would send ${listProxiedTargets(variables, targets).join(", ")} through a proxy. Add them to its NO_PROXY, or use httpProxy instead.`
  );
}
