// `pulumi up` and `pulumi destroy` for a simulated stack, with the invariants checked throughout.
import assert from "node:assert/strict";
import { decodeStoredClusters } from "../../lib/state/stored-cluster.ts";
import { UserError } from "../../lib/util/errors.ts";
import { listEncryptionKeys, listProviderKeys } from "./api-store.js";
import { applyResources } from "./engine.js";
import { planUpdate } from "./planner.js";
import { SimulatedRun } from "./run.js";
import { SafetyMonitor } from "./safety-monitor.js";
import { cloneData } from "./values.js";
import { createWorld, getLiveCluster, settleWorld } from "./world.js";

/** A stack is plain data, which `cloneData` copies. `trace` lists what has happened to it. */
export const createStack = (program) => ({
  world: createWorld(),
  program,
  state: [],
  trace: [],
  removalContext: undefined,
});

/**
 * A known limit: until a first run has marked a host as initialized, `etcd-guard.sh` does not protect it. If it loses its
 * data while no peer answers, the kubelet bootstraps it again with no step involved. Such a simulation is discarded.
 */
export class KnownLimitError extends Error {}

export function assertInvariant(stack, isHeld, message) {
  if (stack.world.hasReusedBootstrapFlags)
    throw new KnownLimitError("An initial etcd member was bootstrapped a second time.");
  if (!isHeld) assert.fail(`${message}\nTrace:\n${stack.trace.slice(-150).join("\n")}`);
}

/** A `TypeError` is a defect in the library or in the simulator, and never an expected failure. */
function findDefect(error) {
  if (error instanceof TypeError || error instanceof ReferenceError || error instanceof RangeError) return error;
  return [error.cause, error.error, error.suppressed, ...(error.errors ?? [])]
    .filter(Boolean)
    .map(findDefect)
    .find(Boolean);
}

/** Calls `work` with a new run, and returns that run and the error that ended it, if any. */
export async function executeRun(stack, { monitorOptions, fault, forgottenAddresses }, work) {
  const { world, trace, removalContext } = stack;
  const monitor = new SafetyMonitor(world, monitorOptions);
  const run = new SimulatedRun({ world, monitor, fault, trace, removalContext, forgottenAddresses });
  const error = await work(run).then(
    () => undefined,
    (cause) => cause,
  );
  await run.finish();
  if (error && findDefect(error)) throw findDefect(error);
  if (error) trace.push(`failed: ${error.message}`);
  assertInvariant(stack, monitor.violations.length === 0, monitor.violations[0]);
  return { run, error };
}

function getMonitorOptions({ program, state, world }, plan) {
  // Until a first run has seen the cluster work, its members restart together.
  const isCreated =
    state.some(({ name }) => name === "cluster-cluster") ||
    Object.values(world.machines).some(({ marks }) => marks.isInitialized);
  const nodePlans = [...plan.controlPlanes, ...plan.workers];
  return {
    mayStopEtcd:
      !isCreated ||
      plan.isRestoring ||
      nodePlans.some(
        ({ reconcileStep }) => reconcileStep?.step.runOptions.shouldRollBackRestore && reconcileStep.willRun,
      ),
    workerNames: Object.keys(program.workers),
    maxUnavailable: program.maxUnavailable ?? 1,
    isRestartPredicted({ address }, component) {
      const diff = nodePlans.find(({ observed }) => observed.node.address === address)?.diff;
      return diff?.kind === "join" || !!diff?.restartTargets.has(component);
    },
  };
}

/** Every key that the live data needs must be in state, or on a machine that holds that data. */
function assertKeysAreKept(stack) {
  const cluster = getLiveCluster(stack.world);
  const machines = Object.values(stack.world.machines).filter(
    ({ etcdData }) => cluster && etcdData?.clusterId === cluster.id,
  );
  if (machines.length === 0) return;
  const stashes = stack.state.filter(({ outputs }) => outputs.input);
  const keyring = decodeStoredClusters(stashes).flatMap((stored) => stored.keyring);
  const keptKeys = [
    ...keyring.flatMap(({ name, key }) => (name === "encryption" ? listProviderKeys(JSON.parse(key.key)) : [])),
    // State alone must be enough to restore a snapshot, unless an injected fault has taken keys from it.
    ...(stack.hasLostState ? machines.flatMap(({ files }) => listEncryptionKeys(files)) : []),
  ];
  for (const [path, key] of Object.entries(cluster.store.encryptionKeyByPath))
    assertInvariant(stack, keptKeys.includes(key), `keys: the key of ${path} is lost`);
}

/** A cluster is gone once state has no cluster step and no machine has its data, and a new one may then be created. */
function markIfDestroyed({ world, state }) {
  const cluster = getLiveCluster(world);
  const hasData = Object.values(world.machines).some(({ etcdData }) => etcdData);
  if (cluster && !hasData && !state.some(({ name }) => name === "cluster-cluster")) cluster.isDestroyed = true;
}

async function applyToStack(stack, resources, monitorOptions, { parallelism = 8, onStep, ...options }) {
  markIfDestroyed(stack);
  const result = await executeRun(stack, { monitorOptions, ...options }, (run) => {
    const executeStep = (name, action, inputs, previousOutput) => {
      const execute = () => (stack.trace.push(`${name}: ${action}`), run.executeStep(action, inputs, previousOutput));
      return onStep ? onStep({ name, action, inputs, previousOutput, monitorOptions, run, execute }) : execute();
    };
    return applyResources(stack, resources, executeStep, parallelism);
  });
  assertKeysAreKept(stack);
  return result;
}

/** Returns `{ error, isUnchanged }`. `onStep` wraps each step, and must call the `execute` that it receives. */
export async function runUp(stack, options = {}) {
  stack.trace.push("pulumi up");
  settleWorld(stack.world);
  let planned;
  try {
    planned = await planUpdate(stack);
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    stack.trace.push(`refused: ${error.message}`);
    return { error };
  }
  const { plan, resources, removalContext } = planned;
  const isUnchanged = resources.length === stack.state.length && !resources.some(({ willRun }) => willRun);
  stack.removalContext = Object.freeze(removalContext);
  const result = await applyToStack(stack, resources, getMonitorOptions(stack, plan), options);
  if (!result.error) stack.appliedProgram = cloneData(stack.program);
  return { ...result, isUnchanged };
}

export async function runDestroy(stack, options = {}) {
  stack.trace.push("pulumi destroy");
  const monitorOptions = { mayStopEtcd: true, workerNames: [], maxUnavailable: 0, isRestartPredicted: () => false };
  return applyToStack(stack, [], monitorOptions, options);
}
