import type { BackupStep } from "../state/backup.ts";
import { connectToAnyControlPlane } from "./access.ts";
import type { StepDependencies } from "./dependencies.ts";

/** Takes a backup on a running member, and sends it to every destination. */
export async function runBackup({ runOptions, secrets }: BackupStep, dependencies: StepDependencies): Promise<void> {
  const targets = secrets.controlPlaneTargets.filter(({ name }) => !runOptions.absentNodeNames?.includes(name));
  using controlPlane = await connectToAnyControlPlane(dependencies, targets, (host) =>
    host.waitForPod("etcd", undefined, 2),
  );
  dependencies.logProgress(`taking a backup on ${controlPlane.host.name}`);
  dependencies.logProgress(`saved ${await controlPlane.host.runBackup()}`);
}
