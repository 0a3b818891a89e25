// The part of the prepare step that changes the operating system.
import { isHostConfigurationPath } from "../config/host-configuration.ts";
import { createHostFile } from "../config/node.ts";
import { PROXY_ENV } from "../config/paths.ts";
import type { HostClient } from "../host/host-client.ts";
import type { HostFacts } from "../host/host-state.ts";
import { editContainerdConfig } from "../os/containerd-config.ts";
import { renderFirewallRules } from "../os/firewall-rules.ts";
import type { HostSetup } from "../os/host-setup.ts";
import type { PrepareStep } from "../state/steps.ts";
import type { StepDependencies } from "./dependencies.ts";

/** Returns the runtime's facts afterwards. They are verified, since a file that the configuration imports overrides it. */
async function reconfigureContainerd(
  host: HostClient,
  { name, address, hostProperties }: PrepareStep["spec"],
  { configPath, changes }: NonNullable<HostSetup["containerd"]>,
): Promise<HostFacts["runtime"]> {
  const { [configPath]: content = "" } = await host.readFiles([configPath]);
  const hasEdits = changes.some((change) => change !== "start");
  const containerdFiles = hasEdits ? [createHostFile(configPath, editContainerdConfig(content, changes))] : [];
  await host.setUpHost({ containerdFiles });
  const facts = await host.gatherFacts({ address, etcdDataDirectory: "" });
  const { cgroupDriver } = facts.hostProperties;
  if (facts.runtime.isRunning && cgroupDriver === hostProperties.cgroupDriver) return facts.runtime;
  const cause = facts.runtime.isRunning
    ? `uses the ${cgroupDriver} cgroup driver, expected ${hostProperties.cgroupDriver}`
    : `does not serve the CRI (${facts.runtime.error})`;
  throw new Error(`${name} (${address}): containerd ${cause}. Correct ${configPath}, or the files that it imports.`);
}

/** Returns the runtime's facts if it has been reconfigured. */
export async function setUpOperatingSystem(
  host: HostClient,
  { spec, runOptions, files }: PrepareStep,
  { logProgress }: StepDependencies,
): Promise<HostFacts["runtime"] | undefined> {
  if (!runOptions.hostSetup && !spec.firewall) return undefined;
  const { shouldApplyConfiguration, containerd, ...changes } = runOptions.hostSetup ?? {};
  logProgress("setting up the operating system");
  // The package manager needs the proxy. A node that has the file keeps it until its reconcile step.
  const proxyFile = files.find(({ path }) => path === PROXY_ENV);
  if (proxyFile && !(PROXY_ENV in (await host.readFiles([PROXY_ENV])))) await host.installFiles([proxyFile]);
  await host.setUpHost({
    ...changes,
    configuration: shouldApplyConfiguration
      ? { nodeName: spec.name, files: files.filter(({ path }) => isHostConfigurationPath(path)) }
      : undefined,
    firewallRules: spec.firewall && renderFirewallRules(spec.firewall),
  });
  return containerd && reconfigureContainerd(host, spec, containerd);
}
