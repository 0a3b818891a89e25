// Streams the snapshot of a restore from its source, with no temporary file.
import { once } from "node:events";
import { createReadStream } from "node:fs";
import { PassThrough, Readable } from "node:stream";
import type { RestoreAccess } from "../../state/backup.ts";
import type { ReconcileStep, Restore } from "../../state/steps.ts";
import type { StepDependencies } from "../dependencies.ts";
import { getExportDirectory, renderExportPod } from "./restore-pods.ts";

type SnapshotConsumer = (snapshot: Readable, sha256: string | undefined) => Promise<void>;

async function streamFile({ from, sha256 }: Restore, consume: SnapshotConsumer): Promise<void> {
  const snapshot = createReadStream(from);
  try {
    await once(snapshot, "open");
    await consume(snapshot, sha256);
  } finally {
    snapshot.destroy();
  }
}

async function streamArchive(restore: Restore, access: RestoreAccess, consume: SnapshotConsumer): Promise<void> {
  const { readArchive } = await import("../../clients/archive.ts");
  await readArchive({ location: restore.from, s3: access.s3, key: { fileKey: access.fileKey! } }, (snapshot) =>
    consume(Readable.from(snapshot, { objectMode: false }), restore.sha256),
  );
}

async function streamMemberData(
  step: ReconcileStep,
  { target, exportId }: NonNullable<RestoreAccess["member"]>,
  dependencies: StepDependencies,
  consume: SnapshotConsumer,
): Promise<void> {
  const etcdDataDirectory = step.spec.etcdDataDirectory!;
  using survivor = await dependencies.connectHost(target);
  const { path, sha256 } = await survivor.exportMember({
    exportId,
    etcdDataDirectory,
    workDirectory: getExportDirectory(etcdDataDirectory),
    podManifest: renderExportPod(step, target.name),
  });
  const snapshot = new PassThrough();
  await Promise.all([survivor.downloadFile(path, snapshot).then(() => snapshot.end()), consume(snapshot, sha256)]);
}

export function streamSnapshot(
  step: ReconcileStep,
  dependencies: StepDependencies,
  consume: SnapshotConsumer,
): Promise<void> {
  const { restore, restoreAccess } = step.runOptions;
  if (restoreAccess?.member) return streamMemberData(step, restoreAccess.member, dependencies, consume);
  return restoreAccess ? streamArchive(restore!, restoreAccess, consume) : streamFile(restore!, consume);
}
