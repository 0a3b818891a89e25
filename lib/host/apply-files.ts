// Turns an `ApplyFilesRequest` into the plan that apply-files.sh runs.
import { MANIFESTS_DIR } from "../config/paths.ts";
import { listFileArgs, toShellBoolean } from "./downloads.ts";
import { ExitStatusError, RollbackError } from "./errors.ts";
import type { ApplyFilesRequest } from "./host-client.ts";
import { CONFIGURATION_TIMEOUT_SECONDS } from "./host-setup.ts";
import { KUBELET_SETTINGS_PATHS, listStaleCheckpoints } from "./kubelet-checkpoints.ts";
import { readFiles } from "./read-host.ts";
import type { ScriptRunner } from "./script-runner.ts";
import { EXIT_ROLLED_BACK_HEALTHY, EXIT_ROLLED_BACK_UNHEALTHY, renderShellCommand } from "./scripts.ts";

async function findStaleCheckpoints(scripts: ScriptRunner, request: ApplyFilesRequest): Promise<string[]> {
  const changes = [
    ...request.removedPaths.map((path) => [path, undefined] as const),
    ...request.changedFiles.map(({ path, content }) => [path, content] as const),
  ].filter(([path]) => KUBELET_SETTINGS_PATHS.includes(path));
  if (changes.length === 0 || !request.restartTargets.includes("kubelet")) return [];
  const previousFiles = await readFiles(scripts, KUBELET_SETTINGS_PATHS);
  return listStaleCheckpoints(previousFiles, { ...previousFiles, ...Object.fromEntries(changes) });
}

export function renderApplyPlan(request: ApplyFilesRequest, staleCheckpointPaths: string[]): string {
  const { changedFiles, removedPaths, managedPaths, restartTargets, healthCheck } = request;
  const isManifest = (path: string): boolean => path.includes(`${MANIFESTS_DIR}/`);
  const arrays = {
    // A running kubelet acts on a manifest immediately, so manifests are installed last.
    INSTALL_PATHS: changedFiles.map(({ path }) => path).sort((a, b) => Number(isManifest(a)) - Number(isManifest(b))),
    REMOVE_PATHS: removedPaths,
    MANAGED_PATHS: managedPaths,
    RESTART_TARGETS: restartTargets,
    AWAITED_PODS: healthCheck?.pods ?? [],
    STALE_CHECKPOINT_PATHS: staleCheckpointPaths,
  };
  return [
    ...Object.entries(arrays).map(([name, values]) => `${name}=(${renderShellCommand(values)})`),
    `HEALTH_TIMEOUT_SECONDS=${healthCheck ? Math.max(1, Math.ceil(healthCheck.timeoutSeconds)) : 0}`,
    `SHOULD_ROLL_BACK=${toShellBoolean(healthCheck?.rollBackOnFailure)}`,
    `SHOULD_KEEP_ETCD=${toShellBoolean(healthCheck?.keepHealthyEtcd)}`,
  ].join("\n");
}

export async function applyFiles(scripts: ScriptRunner, request: ApplyFilesRequest): Promise<void> {
  const plan = renderApplyPlan(request, await findStaleCheckpoints(scripts, request));
  // Each component has its own timeout, in the change and again in the rollback.
  const { timeoutSeconds = 0, pods = [] } = request.healthCheck ?? {};
  const configurationSeconds = request.restartTargets.includes("host") ? CONFIGURATION_TIMEOUT_SECONDS : 0;
  try {
    await scripts.call("apply-files", ["apply_files", plan, ...listFileArgs(request.changedFiles)], {
      timeoutSeconds: 2 * (pods.length + 2) * timeoutSeconds + 600 + configurationSeconds,
    });
  } catch (error) {
    if (!(error instanceof ExitStatusError)) throw error;
    const isHostHealthy = error.exitStatus === EXIT_ROLLED_BACK_HEALTHY;
    const isRolledBack = isHostHealthy || error.exitStatus === EXIT_ROLLED_BACK_UNHEALTHY;
    throw isRolledBack ? new RollbackError(scripts.target, error.detail, isHostHealthy) : error;
  }
}
