// Describes the nodes' plans for the preview.
import { basename } from "node:path/posix";
import { parseArgs } from "../config/args.ts";
import { isHostConfigurationPath } from "../config/host-configuration.ts";
import type { FileChange, NodeUpdate } from "../policy/node-diff.ts";
import { findAppliedStep } from "../policy/plan-input.ts";
import { listNamedComponents } from "../policy/restarts.ts";
import type { ReconcileStep } from "../state/steps.ts";
import { formatNameList } from "../util/name-list.ts";
import { containsSecret, redactSecrets } from "../util/secrets.ts";
import { isMap } from "../util/values.ts";
import { tryParseYaml } from "../util/yaml.ts";
import { describeHostChanges } from "./host-changes.ts";
import type { NodePlan } from "./node.ts";

/** Steps set these flags from the live member list. */
const BOOTSTRAP_FLAGS = /^--initial-cluster(-state)?$/;
/** What kubeadm writes for a field that is not set. */
const UNSET_VALUES = ["", "0s", "null"];

/** Adds each flag and field of a document to `fields`, under a short name. */
function flattenFields(value: unknown, path: string, fields: Map<string, string>): Map<string, string> {
  if (path === "command" && Array.isArray(value)) {
    for (const { name, value: text } of parseArgs(value.map(String)))
      fields.set(`--${name}`, [fields.get(`--${name}`), text].filter((part) => part !== undefined).join(", "));
  } else if (Array.isArray(value) && value.every((item) => isMap(item) && typeof item.name === "string")) {
    const isOnlyContainer = path === "spec.containers" && value.length === 1;
    for (const { name, ...item } of value as { name: string }[])
      flattenFields(item, isOnlyContainer ? "" : `${path}.${name}`, fields);
  } else if (isMap(value)) {
    for (const [key, item] of Object.entries(value)) flattenFields(item, path ? `${path}.${key}` : key, fields);
  } else if (!UNSET_VALUES.includes(String(value))) {
    fields.set(path, typeof value === "string" ? value : JSON.stringify(value));
  }
  return fields;
}

function parseFields(path: string, text: string): Map<string, string> {
  if (path.endsWith(".yaml")) return flattenFields(tryParseYaml(text) ?? {}, "", new Map());
  return flattenFields(path.endsWith("flags.env") ? (text.match(/--[^\s"]+/g) ?? []) : [], "command", new Map());
}

function describeFileChange({ file, previousContent, wasSecret }: FileChange, secretValues: string[]): string[] {
  if (file.path.endsWith("/kubelet-minor") || isHostConfigurationPath(file.path)) return [];
  if (file.mode === "link") return [`${basename(file.path)}: ${/\d+\.\d+\.\d+[^/]*/.exec(file.content)?.[0]}`];
  // A file that is secret as a whole, such as a key, is only named.
  if (previousContent === undefined || (file.isSecret && !/\/manifests\/|^\/var\/lib\/kubelet\//.test(file.path)))
    return [file.path];
  const [previous, next] = [parseFields(file.path, previousContent), parseFields(file.path, file.content)];
  const changedNames = [...new Set([...previous.keys(), ...next.keys()])].filter(
    (name) => previous.get(name) !== next.get(name) && !BOOTSTRAP_FLAGS.test(name),
  );
  const formatValue = (value: string | undefined, isSecret = false): string =>
    value === undefined ? "(none)" : isSecret || containsSecret(value, secretValues) ? "[secret]" : value;
  const describeField = (name: string): string =>
    `${basename(file.path)}: ${name}: ${formatValue(previous.get(name), wasSecret)} => ${formatValue(next.get(name))}`;
  return changedNames.length === 0 ? [file.path] : changedNames.map(describeField);
}

function flattenMetadata(step: ReconcileStep): Map<string, string> {
  const { labels = {}, taints = [] } = step.spec.nodeMetadata ?? {};
  return new Map([
    ...Object.entries(labels).map(([key, value]) => [`label ${key}`, JSON.stringify(value)] as const),
    ...taints.map(({ key, value = "", effect }) => [`taint ${key}:${effect}`, JSON.stringify(value)] as const),
  ]);
}

function describeMetadataChanges({ observed, reconcileStep, secretValues }: NodePlan): string[] {
  const appliedStep = findAppliedStep(observed);
  if (!appliedStep) return [];
  const [previous, next] = [flattenMetadata(appliedStep), flattenMetadata(reconcileStep!.step)];
  const hiddenValues = [...secretValues, ...(appliedStep.redactedValues ?? [])];
  return [...new Set([...previous.keys(), ...next.keys()])]
    .filter((name) => previous.get(name) !== next.get(name))
    .map((name) =>
      redactSecrets(`${name}: ${previous.get(name) ?? "(none)"} => ${next.get(name) ?? "(none)"}`, hiddenValues),
    );
}

function describeUpdate(diff: NodeUpdate, plan: NodePlan): string[] {
  const { secretValues, canDrain, observed } = plan;
  const components = listNamedComponents(diff.restartTargets);
  const actions = [
    diff.willDrain && canDrain && "be drained",
    diff.willDrain && observed.node.drained && "stay cordoned",
    components.length > 0 && `restart ${components.join(", ")}`,
    diff.restartTargets.has("balancer") && !components.includes("haproxy") && "reload its load balancer",
    diff.willMaintain && plan.reconcileStep!.step.spec.rollout.maintenance!.reboot && "reboot",
    diff.willUncordon && "be uncordoned",
  ].filter(Boolean);
  const hasReason = (path: string): boolean => diff.reconcileReasons.some((reason) => reason.startsWith(`${path} `));
  const details = [
    ...diff.reconcileReasons,
    ...diff.changes.flatMap((change) => describeFileChange(change, secretValues)).filter((line) => !hasReason(line)),
    ...describeMetadataChanges(plan),
    ...diff.removedPaths.map((path) => `${path} is no longer managed`),
  ];
  if (actions.length + details.length === 0) return [];
  return [`will ${actions.join(", and ") || "restart nothing"}`, ...new Set(details)];
}

/** The first line continues the node's name, and the others give the reasons. Empty if nothing happens to the node. */
function describeNodeChange(plan: NodePlan): string[] {
  const { diff, reconcileStep, observed } = plan;
  if (!diff || !reconcileStep?.willRun) return [];
  const replacement = reconcileStep.step.runOptions.replacedTargets
    ? `, in place of the machine ${observed.stored.reconcileStep!.spec.machine}, which will be drained and reset`
    : "";
  const cordon = observed.node.drained ? " cordoned" : "";
  return diff.kind === "join"
    ? [`will join the cluster${cordon}${replacement}`, ...diff.reconcileReasons]
    : describeUpdate(diff, plan);
}

function describeNodeAndHost(plan: NodePlan): string[] {
  const [headline = "will restart nothing", ...details] = describeNodeChange(plan);
  const lines = [...details, ...describeHostChanges(plan)];
  return lines.length > 0 || headline !== "will restart nothing" ? [headline, ...lines] : [];
}

/** Describes each distinct change once, for all nodes of a role that have it. */
export function describeNodePlans(plans: NodePlan[]): string[] {
  const changes = plans
    .map((plan) => ({ node: plan.observed.node, lines: describeNodeAndHost(plan) }))
    .filter(({ lines }) => lines.length > 0);
  const groups = Map.groupBy(changes, ({ node, lines }) => JSON.stringify([node.role, lines]));
  return [...groups.values()].flatMap((group) => {
    const [headline, ...details] = group[0]!.lines;
    return [`${formatNameList(group.map(({ node }) => node.name))} ${headline}`, ...details.map((line) => `  ${line}`)];
  });
}

export const describeNodePlan = (plan: NodePlan): string[] => describeNodePlans([plan]);
