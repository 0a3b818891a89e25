// Turns a `HostSetupRequest` into calls of host-setup.sh.
import type { HostFile } from "../config/node.ts";
import type { FirewallName, HostSetup } from "../os/host-setup.ts";
import { listFileArgs } from "./downloads.ts";
import type { ScriptRunner } from "./script-runner.ts";

/** The timeout of a host's package installation and `setupCommand` together. */
export const CONFIGURATION_TIMEOUT_SECONDS = 3600;
const CHANGE_TIMEOUT_SECONDS = 900;

export interface HostSetupRequest extends Omit<HostSetup, "shouldApplyConfiguration" | "containerd"> {
  /** The files of the user's host configuration. They are applied, and the reconcile step installs them. */
  configuration?: { nodeName: string; files: HostFile[] };
  /** All the library's rules in each of these firewalls, in that firewall's syntax. */
  firewallRules?: Partial<Record<FirewallName, string[]>>;
  /** Installs these files, enables a containerd that the library did not install, and restarts it if there are any. */
  containerdFiles?: HostFile[];
}

export async function setUpHost(scripts: ScriptRunner, request: HostSetupRequest): Promise<void> {
  const { packages, configuration, kernelModules, swapUnits, firewallRules = {}, containerdFiles } = request;
  const call = (args: string[], timeoutSeconds = CHANGE_TIMEOUT_SECONDS): Promise<string> =>
    scripts.call("host-setup", args, { timeoutSeconds });
  if (packages) await call(["install_packages", ...packages], CONFIGURATION_TIMEOUT_SECONDS);
  if (request.shouldAllowCurl) await call(["allow_curl"]);
  if (request.shouldClearNetwork) await call(["clear_earlier_network"]);
  if (kernelModules) await call(["require_kernel_modules", ...kernelModules]);
  if (configuration) {
    const args = ["configure_joining_host", configuration.nodeName, ...listFileArgs(configuration.files)];
    await call(args, CONFIGURATION_TIMEOUT_SECONDS);
  }
  if (swapUnits) await call(["mask_swap_units", ...swapUnits]);
  if (request.shouldUnmaskSwap) await call(["unmask_swap_units"]);
  for (const [name, rules] of Object.entries(firewallRules)) await call(["set_firewall_rules", name, ...rules]);
  if (containerdFiles) await call(["reconfigure_containerd", ...listFileArgs(containerdFiles)]);
}
