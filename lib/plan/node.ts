// The plan for one node.
import { validateChangeDuringAlarm } from "../policy/etcd-quota.ts";
import { validateFinalConfig } from "../policy/final-config.ts";
import { findHostKeyVersions } from "../policy/host-keys.ts";
import { diffNode, type NodeDiff } from "../policy/node-diff.ts";
import {
  findAppliedStep,
  findOwnFacts,
  findRegisteredNodes,
  type ObservedNode,
  type PlanInput,
} from "../policy/plan-input.ts";
import { runPreflight } from "../policy/preflight.ts";
import { getAdoptedKeyVersions, planTrustPass } from "../policy/rotation.ts";
import { validateKubeletSkew } from "../policy/version-skew.ts";
import type { KeyVersions, PrepareStep, ReconcileOptions, ReconcileStep, RemoveStep } from "../state/steps.ts";
import type { Diagnostic } from "../util/errors.ts";
import { diffStep, type PlannedStep } from "./diff-step.ts";
import { getPrepareInputs, getReconcileInputs, getRemoveInputs } from "./node-inputs.ts";
import { findPreparedStep } from "./observed-node.ts";

export interface NodePlan {
  observed: ObservedNode;
  prepareStep: PlannedStep<PrepareStep>;
  stageRestoreStep?: PlannedStep<ReconcileStep>;
  trustStep?: PlannedStep<ReconcileStep>;
  /** Absent only for a paused node whose step is not in state, as after a removal that failed. */
  reconcileStep?: PlannedStep<ReconcileStep>;
  removeStep: PlannedStep<RemoveStep>;
  /** Absent for a paused node. */
  diff?: NodeDiff;
  /** False for the only node of a cluster, and where the user has disabled drains. */
  canDrain?: boolean;
  secretValues: string[];
  errors: Diagnostic[];
  warnings: string[];
}

/** The key versions that a control plane accepts now. What the host has overrides what state records. */
function findCurrentKeyVersions(
  input: PlanInput,
  observed: ObservedNode,
  isAdopting?: boolean,
): KeyVersions | undefined {
  if (isAdopting) return getAdoptedKeyVersions(input.keyring);
  const recorded = findAppliedStep(observed)?.spec.keyVersions;
  const facts = findOwnFacts(observed, input.stored);
  return facts?.isInitialized ? { ...recorded, ...findHostKeyVersions(facts, input.keyring) } : recorded;
}

function findTrustPassVersions(
  input: PlanInput,
  observed: ObservedNode,
  isAdopting?: boolean,
): KeyVersions | undefined {
  const current = observed.node.role !== "worker" && findCurrentKeyVersions(input, observed, isAdopting);
  return current ? planTrustPass(current, input.keyVersions) : undefined;
}

function planTrustStep(input: PlanInput, observed: ObservedNode, options: ReconcileOptions): NodePlan["trustStep"] {
  // A restore starts every control plane at once with all keys.
  const keyVersions = !options.restore && findTrustPassVersions(input, observed, options.isAdopting);
  if (!keyVersions) return undefined;
  const desired = getReconcileInputs(input, observed, keyVersions, options);
  const { secretValues } = input;
  // The host's own files show that it has not accepted the new keys, whatever state records.
  const diffOptions = { stored: observed.stored.trustStep, secretValues, shouldRerun: !!observed.facts };
  return diffStep("converge", { ...desired, spec: { ...desired.spec, isTrustOnly: true } }, diffOptions);
}

const planRemoveStep = (input: PlanInput, observed: ObservedNode): NodePlan["removeStep"] =>
  diffStep("leave", getRemoveInputs(input, observed), {
    stored: observed.stored.removeStep,
    secretValues: input.secretValues,
  });

/** A step that stays in state as it is. */
const keepStep = (step: ReconcileStep | undefined): PlannedStep<ReconcileStep> | undefined =>
  step && { step, willRun: false };

/** Only the inputs of the two deletes follow the program, so that a later removal has the current credentials. */
function planPausedNode(input: PlanInput, observed: ObservedNode): NodePlan {
  const { secretValues } = input;
  const { node, ssh, stored } = observed;
  const prepared = stored.prepareStep!;
  const paused = { ...prepared, spec: { ...prepared.spec, isPaused: true }, secrets: { ...prepared.secrets, ssh } };
  const message = "it is paused, and every control plane must take part in a rotation. Unpause or remove it.";
  return {
    observed,
    secretValues,
    prepareStep: diffStep("prepare", paused, { stored: prepared, secretValues }),
    stageRestoreStep: keepStep(stored.stageRestoreStep),
    reconcileStep: keepStep(stored.reconcileStep),
    removeStep: planRemoveStep(input, observed),
    warnings: ["is paused, and is left as it is"],
    errors: findTrustPassVersions(input, observed) ? [{ path: node.name, message }] : [],
  };
}

/** Whether the host has lost what its prepare step left: its claim, or a binary. */
function isPreparationLost(observed: ObservedNode, diff: NodeDiff): boolean {
  const { facts, stored } = observed;
  if (!facts || !findPreparedStep(observed)) return false;
  if (facts.isDirty || !facts.claims.some(({ id }) => id === stored.claimId)) return true;
  if (diff.kind === "join") return diff.reconcileReasons.length > 0;
  return diff.changes.some(({ isDrifted, file }) => isDrifted && file.mode === "link");
}

export function planNode(input: PlanInput, observed: ObservedNode, options: ReconcileOptions): NodePlan {
  const { secretValues } = input;
  const { node, stored, facts } = observed;
  if (node.paused) return planPausedNode(input, observed);
  const appliedStep = findAppliedStep(observed);
  const replacedStep = appliedStep ? undefined : stored.reconcileStep;
  const replacedTargets = replacedStep && [{ name: `the old ${node.name}`, ssh: replacedStep.secrets.ssh }];
  const desired = getReconcileInputs(input, observed, input.keyVersions, { ...options, replacedTargets });
  const registeredNodes =
    options.restore || options.isAfterRestore ? undefined : findRegisteredNodes(input.controlPlanes);
  const diff = diffNode({
    step: desired,
    hostState: facts,
    appliedStep,
    isNodeMissing: registeredNodes?.every(({ name }) => name !== node.name),
    isNodeDrained: registeredNodes?.some(({ name, isDrained }) => name === node.name && isDrained),
  });
  const prepareInputs = getPrepareInputs(input, observed);
  const hasFirewallDrift = !!prepareInputs.spec.firewall && !!facts?.os.driftedFirewalls.length;
  const prepareStep = diffStep("prepare", prepareInputs, {
    stored: stored.prepareStep,
    secretValues,
    shouldRerun: isPreparationLost(observed, diff) || !!prepareInputs.runOptions.hostSetup || hasFirewallDrift,
  });
  const trustStep = planTrustStep(input, observed, options);
  const isAffectedByRestore = !!(options.restore || options.isAfterRestore || options.shouldRollBackRestore);
  const shouldRerun = diff.reconcileReasons.length > 0 || isAffectedByRestore || !!trustStep?.willRun;
  const reconcileStep = diffStep("converge", desired, { stored: stored.reconcileStep, secretValues, shouldRerun });
  const { errors, ignored } = runPreflight(input, observed, prepareStep.willRun);
  return {
    observed,
    secretValues,
    prepareStep,
    stageRestoreStep:
      options.restore || options.shouldRollBackRestore
        ? diffStep("stage-restore", desired, { stored: stored.stageRestoreStep, secretValues, shouldRerun })
        : // A finished staging step leaves state with the node's next change, so that the run after a restore changes nothing.
          keepStep(reconcileStep.willRun ? undefined : stored.stageRestoreStep),
    trustStep,
    reconcileStep,
    removeStep: planRemoveStep(input, observed),
    diff,
    canDrain: desired.spec.rollout.drain !== false && (registeredNodes?.length ?? input.stored.nodes.size) !== 1,
    errors: [
      ...errors,
      ...validateFinalConfig(input.config, observed, desired.files),
      ...validateKubeletSkew(input, observed),
      ...(options.restore ? [] : validateChangeDuringAlarm(input, node.name, diff)),
    ],
    warnings: [
      ...ignored.map(({ message }) => message),
      ...(diff.kind === "update" && diff.warning ? [diff.warning] : []),
    ],
  };
}

export const willDrain = ({ diff }: NodePlan): boolean => diff?.kind === "update" && diff.willDrain;
