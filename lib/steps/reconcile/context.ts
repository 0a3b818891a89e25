// What all parts of a reconcile step share.
import type { HostFile } from "../../config/node.ts";
import { HostError } from "../../host/errors.ts";
import type { HostClient } from "../../host/host-client.ts";
import type { HostState } from "../../host/host-state.ts";
import { issueCertificateFiles } from "../../pki/leaf-certificates.ts";
import { listCertificatePaths, listDesiredFiles } from "../../policy/desired-files.ts";
import { validateNoDowngrade } from "../../policy/downgrade.ts";
import { validateHostKeys } from "../../policy/host-keys.ts";
import type { ReconcileStep } from "../../state/steps.ts";
import type { StepDependencies } from "../dependencies.ts";
import { LockedHost } from "./locked-host.ts";

export interface NodeReconcileContext {
  readonly step: ReconcileStep;
  readonly dependencies: StepDependencies;
  readonly host: LockedHost;
  /** The host before the step changed any file. It is never updated. */
  readonly hostState: HostState;
  /** The leaf certificates: the host's own where they are valid, and otherwise new ones. */
  readonly certificateFiles: HostFile[];
}

export const lockHost = ({ spec, secrets }: ReconcileStep, dependencies: StepDependencies): Promise<LockedHost> =>
  LockedHost.acquire(() => dependencies.connectHost({ name: spec.name, ssh: secrets.ssh }, spec.criSocket));

export function readHostState(client: HostClient, step: ReconcileStep): Promise<HostState> {
  const certificatePaths = listCertificatePaths(step);
  return client.readState({
    etcdDataDirectory: step.spec.etcdDataDirectory,
    fingerprintPaths: [...listDesiredFiles(step).map(({ path }) => path), ...certificatePaths],
    contentPaths: certificatePaths,
  });
}

/** Throws if the step would overwrite newer keys or versions. Otherwise marks the host as being changed. */
export async function beginReconcile(
  base: Omit<NodeReconcileContext, "certificateFiles">,
): Promise<NodeReconcileContext> {
  const { step, host, hostState } = base;
  const { spec, secrets, runOptions } = step;
  const message = validateHostKeys(hostState, step) ?? validateNoDowngrade(hostState, step);
  if (message) throw new HostError(host.client, message);
  const [certificateFiles] = await Promise.all([
    issueCertificateFiles(spec.certificateSpecs, secrets.acceptedKeys, spec.certificatePolicy, hostState.files),
    host.client.beginReconcile(spec, runOptions.isAdopting === true),
  ]);
  return { ...base, certificateFiles };
}

/** All files of the host, with etcd's manifest as it was rendered. */
export const listAllFiles = ({ step, certificateFiles }: NodeReconcileContext): HostFile[] => [
  ...listDesiredFiles(step),
  ...certificateFiles,
];
