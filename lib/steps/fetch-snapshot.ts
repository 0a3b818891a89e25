import { createHash } from "node:crypto";
import { createReadStream, createWriteStream, existsSync } from "node:fs";
import { link, mkdir, rm } from "node:fs/promises";
import { dirname } from "node:path";
import { finished, pipeline } from "node:stream/promises";
import { HostError } from "../host/errors.ts";
import type { HostClient } from "../host/host-client.ts";
import type { SnapshotStep } from "../state/steps.ts";
import { connectToAnyControlPlane } from "./access.ts";
import type { StepDependencies } from "./dependencies.ts";

const KEPT_SNAPSHOT_COUNT = 3;

async function downloadVerifiedFile(host: HostClient, remotePath: string, localPath: string): Promise<void> {
  const output = createWriteStream(localPath, { mode: 0o600, flush: true });
  const written = finished(output);
  const downloaded = host.downloadFile(remotePath, output).finally(() => output.end());
  // The caller deletes the file after a failure, so the stream must have closed it by then.
  const [expectedSha256] = await Promise.all([downloaded, written]).finally(() => written);
  const hash = createHash("sha256");
  await pipeline(createReadStream(localPath), hash);
  const actualSha256 = hash.digest("hex");
  if (actualSha256 !== expectedSha256)
    throw new HostError(
      host,
      `the snapshot was corrupted in transfer: its SHA-256 is ${actualSha256}, expected ${expectedSha256}`,
    );
}

/** Takes a snapshot on a healthy member and saves it on this machine. An existing file is never overwritten. */
export async function fetchSnapshot(
  { spec, runOptions, secrets }: SnapshotStep,
  dependencies: StepDependencies,
): Promise<void> {
  if (existsSync(spec.to))
    throw new Error(`${spec.to} already exists. Move it, or set backup.fetch.to to another path`);
  using controlPlane = await connectToAnyControlPlane(dependencies, secrets.controlPlaneTargets, (host) =>
    host.waitForPod("etcd", undefined, 2),
  );
  const { host } = controlPlane;
  dependencies.logProgress(`taking a snapshot on ${host.name}`);
  const remotePath = await host.takeSnapshot("on-demand", runOptions.backupDirectory, KEPT_SNAPSHOT_COUNT);
  const partialPath = `${spec.to}.part`;
  await mkdir(dirname(spec.to), { recursive: true });
  await rm(partialPath, { force: true });
  try {
    await downloadVerifiedFile(host, remotePath, partialPath);
    await link(partialPath, spec.to);
  } finally {
    await rm(partialPath, { force: true });
  }
  dependencies.logProgress(`saved ${spec.to}`);
}
