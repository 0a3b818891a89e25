// What surrounds a change that disrupts a node's pods: the user's commands, the drain and maintenance.
import type { KubernetesClient } from "../../clients/kubernetes.ts";
import { HostError, isHostError } from "../../host/errors.ts";
import { parseDurationSeconds } from "../../util/duration.ts";
import { RetryableError, retryUntilTimeout } from "../../util/retry.ts";
import { drainNode } from "../kubernetes/drain.ts";
import type { NodeReconcileContext } from "./context.ts";

const USER_COMMAND_TIMEOUT_SECONDS = 3600;
const HEALTH_GATE_INTERVAL_MS = 2000;

async function runUserCommand(
  { host, step }: NodeReconcileContext,
  settingName: string,
  command: string,
  timeoutSeconds = USER_COMMAND_TIMEOUT_SECONDS,
): Promise<void> {
  try {
    await host.client.runUserCommand(command, step.spec.name, timeoutSeconds);
  } catch (error) {
    throw isHostError(error, "command") ? new HostError(host.client, `${settingName} failed: ${error.detail}`) : error;
  }
}

/** `client` is absent only while no API server is up, and then no pod can be evicted. */
export async function runHookAndDrain(
  context: NodeReconcileContext,
  client: KubernetesClient | undefined,
  willContainersKeepRunning: boolean,
): Promise<void> {
  const { name, rollout } = context.step.spec;
  if (rollout.beforeDrain) await runUserCommand(context, "beforeDrain", rollout.beforeDrain);
  const options = rollout.drain && { ...rollout.drain, willContainersKeepRunning };
  if (client) await drainNode(client, name, options, context.dependencies.logProgress);
}

export async function waitForHealthGate(context: NodeReconcileContext): Promise<void> {
  const { rollout, timeoutSeconds, nodeMetadata } = context.step.spec;
  const { healthGate } = rollout;
  // The gate may need the pods that a drained node does not have.
  if (!healthGate || nodeMetadata?.isDrained) return;
  context.dependencies.logProgress("waiting for healthGate");
  const runHealthGate = async (): Promise<void> => {
    try {
      await runUserCommand(context, "healthGate", healthGate, timeoutSeconds.join);
    } catch (error) {
      throw isHostError(error, "command") ? new RetryableError(error.message) : error;
    }
  };
  await retryUntilTimeout(timeoutSeconds.join, runHealthGate, HEALTH_GATE_INTERVAL_MS);
}

/** Runs the maintenance command and the reboot. Returns the new boot ID if the host was rebooted. */
export async function runMaintenance(context: NodeReconcileContext): Promise<string | undefined> {
  const { host, hostState, step, dependencies } = context;
  const { id, command, reboot, rebootTimeout = "20m" } = step.spec.rollout.maintenance!;
  if (command && hostState.pendingRebootMaintenanceId !== id) {
    dependencies.logProgress("running the maintenance command");
    await runUserCommand(context, "maintenance.command", command);
    if (reboot) await host.client.recordMaintenance(id, "pending-reboot");
  }
  if (reboot) dependencies.logProgress("rebooting");
  const bootId = reboot ? await host.reboot(parseDurationSeconds(rebootTimeout)) : undefined;
  await host.client.recordMaintenance(id, "completed");
  await host.client.waitForComponents(Math.ceil(step.spec.timeoutSeconds.component));
  return bootId;
}
