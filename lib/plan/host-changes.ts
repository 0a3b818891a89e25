// Describes the changes to a node's operating system for the preview.
import { isDeepStrictEqual } from "node:util";
import { HOST_CONFIGURATION_PATHS } from "../config/host-configuration.ts";
import { CNI_PLUGINS_DIR, REGISTRIES_DIR } from "../config/paths.ts";
import type { ContainerdChange, FirewallRule, HostSetup } from "../os/host-setup.ts";
import { findAppliedStep } from "../policy/plan-input.ts";
import type { ReconcileStep } from "../state/steps.ts";
import { redactSecrets } from "../util/secrets.ts";
import type { NodePlan } from "./node.ts";
import { findPreparedStep } from "./observed-node.ts";

const CONTAINERD_DESCRIPTIONS: Record<ContainerdChange, string> = {
  start: "start it, now and at boot",
  "enable-cri": "enable its CRI plugin",
  "systemd-cgroup": "use the systemd cgroup driver",
  registries: `read ${REGISTRIES_DIR}`,
  "cni-directory": `use the CNI plugins in ${CNI_PLUGINS_DIR}`,
};

const describeList = (prefix: string, items: string[] = []): string[] =>
  items.length > 0 ? [`${prefix} ${items.join(", ")}`] : [];

const subtract = (items: string[], others: string[]): string[] => items.filter((item) => !others.includes(item));

function describeContainerd({ configPath, changes }: NonNullable<HostSetup["containerd"]>): string {
  const restart = changes.some((change) => change !== "start") ? ` (edits ${configPath}, and restarts containerd)` : "";
  return `containerd: ${changes.map((change) => CONTAINERD_DESCRIPTIONS[change]).join(", ")}${restart}`;
}

const describeSetup = (setup: HostSetup): string[] => [
  ...describeList("install the required packages", setup.packages),
  ...describeList("load the required kernel modules", setup.kernelModules),
  ...describeList("turn swap off, and mask", setup.swapUnits),
  ...(setup.shouldUnmaskSwap ? ["unmask the swap units"] : []),
  ...(setup.shouldClearNetwork ? ["remove the pod network of an earlier cluster"] : []),
  ...(setup.shouldAllowCurl ? ["AppArmor: allow curl to use the library's directories"] : []),
  ...(setup.containerd ? [describeContainerd(setup.containerd)] : []),
];

function describeRule({ chain, sources = [], destination, protocol, ports }: FirewallRule): string {
  const traffic =
    protocol === "ipip" ? "IP-in-IP" : ports ? `${protocol!.toUpperCase()} ${ports.join(", ")}` : "all traffic";
  const origin = sources.length > 3 ? `${sources.length} nodes and subnets` : sources.join(", ");
  return [
    chain === "input" ? "accept" : "forward",
    traffic,
    origin && `from ${origin}`,
    destination && `to ${destination}`,
  ]
    .filter(Boolean)
    .join(" ");
}

function describeFirewall({ observed, prepareStep }: NodePlan): string[] {
  const { firewall } = prepareStep.step.spec;
  if (!firewall) return [];
  const previous = findPreparedStep(observed)?.spec.firewall;
  const omitSources = (rules: FirewallRule[] = []): object[] => rules.map((rule) => ({ ...rule, sources: undefined }));
  const listSources = (rules: FirewallRule[] = []): string[] => [
    ...new Set(rules.flatMap(({ sources = [] }) => sources)),
  ];
  const [previousSources, sources] = [listSources(previous?.rules), listSources(firewall.rules)];
  const hasSameRules = isDeepStrictEqual(
    [previous?.names, omitSources(previous?.rules)],
    [firewall.names, omitSources(firewall.rules)],
  );
  const lines = hasSameRules
    ? [
        ...describeList("open to", subtract(sources, previousSources)),
        ...describeList("close to", subtract(previousSources, sources)),
      ]
    : firewall.rules.filter((rule) => rule.sources?.length !== 0).map(describeRule);
  if (observed.facts?.os.driftedFirewalls.length) lines.push("add the rules that were removed on the host");
  if (firewall.names.includes("firewalld") && !previous?.names.includes("firewalld"))
    lines.push(
      ...(observed.node.role === "etcd" ? [] : ["add the pod subnet to the default zone, unless a zone has it"]),
      "reload the permanent configuration",
    );
  if (!hasSameRules && observed.node.role === "control-plane")
    lines.push("the API is opened only to the cluster, so allow your clients and load balancer yourself");
  return lines.map((line) => `${firewall.names.join(", ")}: ${line}`);
}

function describeConfiguration(plan: NodePlan): string[] {
  const appliedStep = plan.diff?.kind === "update" ? findAppliedStep(plan.observed) : undefined;
  const readLines = (step: ReconcileStep | undefined, path: string): string[] =>
    step?.files
      .find((file) => file.path === path)
      ?.content.split("\n")
      .filter(Boolean) ?? [];
  const readSetting = (setting: keyof typeof HOST_CONFIGURATION_PATHS): [next: string[], previous: string[]] => [
    readLines(plan.reconcileStep!.step, HOST_CONFIGURATION_PATHS[setting]),
    readLines(appliedStep, HOST_CONFIGURATION_PATHS[setting]),
  ];
  const [command, previousCommand] = readSetting("setupCommand");
  const [sysctls, previousSysctls] = readSetting("sysctls");
  const listKeys = (entries: string[]): string[] => entries.map((entry) => entry.split("=")[0]!);
  return [
    ...describeList("install the packages", subtract(...readSetting("packages"))),
    ...(command.length > 0 && !isDeepStrictEqual(command, previousCommand) ? ["run setupCommand"] : []),
    ...describeList("load the kernel modules", subtract(...readSetting("kernelModules"))),
    ...describeList("set the sysctls", subtract(sysctls, previousSysctls)),
    ...describeList("restore the sysctls", subtract(listKeys(previousSysctls), listKeys(sysctls))),
  ].map((line) => redactSecrets(line, plan.secretValues));
}

export const describeHostChanges = (plan: NodePlan): string[] => [
  ...(plan.prepareStep.willRun && !plan.observed.node.paused
    ? [...describeSetup(plan.prepareStep.step.runOptions.hostSetup ?? {}), ...describeFirewall(plan)]
    : []),
  ...(plan.reconcileStep?.willRun ? describeConfiguration(plan) : []),
];
