// `proxy`: reaches the API of a stack's clusters through SSH. Clients find it by HTTPS_PROXY alone, so kubeconfigs, providers
// and state are the same with and without it.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { parse as parsePath } from "node:path";
import { parseArgs } from "node:util";
import { PROXY_SOCKET_VARIABLE, type ApiRoute } from "../host/api-route.ts";
import { quoteShellArg } from "../host/scripts.ts";
import { isExempted } from "../policy/proxy-check.ts";
import type { StoredCluster } from "../state/stored-cluster.ts";
import { getErrorMessage, UserError } from "../util/errors.ts";
import { parseEndpoint } from "../util/network.ts";
import { parseYaml } from "../util/yaml.ts";
import { ProxyServer } from "./proxy-server.ts";
import { exportStoredClusters } from "./stack-state.ts";

/** Pulumi's engine and plugins talk over loopback, which gRPC for Node.js would send through the proxy. */
const LOOPBACK_HOSTS = ["127.0.0.1", "localhost", "::1"];

const printWarning = (message: string): void => console.error(`warning: ${message}`);

/** Returns undefined for an `EtcdCluster`, and for a cluster whose API has not been configured yet. */
export function findStoredRoute({ clusterStep, nodes }: StoredCluster): ApiRoute | undefined {
  const clusterInfo = clusterStep?.files
    .map(({ content }) => parseYaml<{ metadata: { name: string }; data?: { kubeconfig?: string } }>(content)!)
    .find(({ metadata, data }) => metadata.name === "cluster-info" && data?.kubeconfig);
  if (!clusterStep || !clusterInfo) return undefined;
  const { clusters } = parseYaml<{ clusters: { cluster: { server: string } }[] }>(clusterInfo.data!.kubeconfig!)!;
  return {
    endpoint: parseEndpoint(clusters[0]!.cluster.server),
    controlPlanes: clusterStep.spec.controlPlaneNodes.flatMap(({ name, endpoint }) => {
      const ssh = nodes.get(name)?.prepareStep?.secrets.ssh;
      return ssh ? [{ name, ssh, endpoint }] : [];
    }),
  };
}

/** Returns the stack that a `pulumi` command names. */
export function findStackArgument([executable = "", ...args]: string[]): string | undefined {
  if (parsePath(executable).name !== "pulumi") return undefined;
  const { stack } = parseArgs({ args, strict: false, options: { stack: { type: "string", short: "s" } } }).values;
  return typeof stack === "string" ? stack.replace(/^=/, "") : undefined;
}

function loadStoredRoutes(stack: string | undefined, command: string[]): ApiRoute[] {
  try {
    return exportStoredClusters(stack ?? findStackArgument(command)).flatMap(
      (cluster) => findStoredRoute(cluster) ?? [],
    );
  } catch (error) {
    if (stack !== undefined || command.length === 0 || !(error instanceof UserError)) throw error;
    // The command may be about to create its stack.
    printWarning(`${error.message}\nOnly the clusters of a program that the command runs are reached through SSH.`);
    return [];
  }
}

export function parseUpstreamProxy({ HTTPS_PROXY, https_proxy }: NodeJS.ProcessEnv): URL | undefined {
  const value = HTTPS_PROXY || https_proxy;
  if (!value) return undefined;
  const url = URL.parse(value.includes("://") ? value : `http://${value}`);
  if (url?.protocol === "http:" || url?.protocol === "https:") return url;
  throw new UserError("HTTPS_PROXY must be an http:// or https:// URL, since proxy passes other traffic on to it.");
}

/** The user's NO_PROXY has a purpose only together with a proxy of the user's. */
export function listBypassedHosts(environment: NodeJS.ProcessEnv): string[] {
  const hasProxy = Object.entries(environment).some(([name, value]) => /^(https?|all)_proxy$/i.test(name) && value);
  const entries = hasProxy ? (environment.NO_PROXY || environment.no_proxy)?.match(/[^,\s]+/g) : undefined;
  return [...new Set([...(entries ?? []), ...LOOPBACK_HOSTS])];
}

/** Returns the command's exit status, as a shell would report it. */
async function runCommand([executable, ...args]: string[], variables: Record<string, string>): Promise<number> {
  const child = spawn(executable!, args, { stdio: "inherit", env: { ...process.env, ...variables } });
  // The terminal sends Ctrl-C to the command too, and Pulumi takes a second one as an order to stop at once.
  process.on("SIGINT", () => undefined);
  for (const signal of ["SIGTERM", "SIGHUP"] as const) process.on(signal, () => child.kill(signal));
  try {
    const [status, signal] = (await once(child, "exit")) as [number | null, NodeJS.Signals];
    return status ?? 128 + constants.signals[signal];
  } catch (error) {
    throw new UserError(`cannot run ${executable}: ${getErrorMessage(error)}`);
  }
}

async function serveUntilInterrupted(variables: Record<string, string>): Promise<void> {
  const interrupted = Promise.race(["SIGINT", "SIGTERM", "SIGHUP"].map((signal) => once(process, signal)));
  for (const [name, value] of Object.entries(variables)) console.log(`export ${name}=${quoteShellArg(value)}`);
  console.error("Run these lines in the shell that needs the API. Press Ctrl-C to stop the proxy.");
  await interrupted;
}

export async function run({ stack, command = [] }: { stack?: string; command?: string[] }): Promise<string> {
  const routes = loadStoredRoutes(stack, command);
  const bypassedHosts = listBypassedHosts(process.env);
  using server = new ProxyServer({
    upstreamProxy: parseUpstreamProxy(process.env),
    onRoute({ endpoint: { host } }) {
      const entry = bypassedHosts.find((candidate) => isExempted(candidate, host));
      if (entry)
        printWarning(`clients bypass the proxy for ${host}, because NO_PROXY has "${entry}". Remove that entry.`);
    },
    // A command reports its own errors, and Pulumi's display must not be written over.
    onFailure: (message) => command.length === 0 && printWarning(message),
  });
  await server.listen();
  for (const route of routes) server.addRoute(route);
  const noProxy = bypassedHosts.join(",");
  const variables = {
    HTTPS_PROXY: server.url,
    https_proxy: server.url,
    NO_PROXY: noProxy,
    no_proxy: noProxy,
    [PROXY_SOCKET_VARIABLE]: server.socketPath,
  };
  if (command.length > 0) process.exitCode = await runCommand(command, variables);
  else await serveUntilInterrupted(variables);
  return "";
}
