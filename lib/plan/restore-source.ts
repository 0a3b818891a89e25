// Reads and validates what a run restores: a plain snapshot, an archive, or a surviving member's data.
import { randomBytes } from "node:crypto";
import { getEtcdImageTag } from "../config/artifacts.ts";
import { getS3Access, parseRestoreSource } from "../config/backup.ts";
import { isNewCluster, validateArchive, type ArchiveRequest, type InspectedArchive } from "../policy/archive.ts";
import { findOwnFacts, getSshTarget, type PlanInput } from "../policy/plan-input.ts";
import { decideRestore, hasCommittedMember, type RestoreInput } from "../policy/restore-state.ts";
import { validateSnapshot, validateSurvivor, type SnapshotSummary } from "../policy/restore.ts";
import { decodeArchiveMetadata, type ArchiveMetadata } from "../state/archive.ts";
import type { PinnedSource, RestoreAccess, RestoreCleanup } from "../state/backup.ts";
import { UNKNOWN, UserError, type Diagnostic } from "../util/errors.ts";

/** Each resolves to undefined if the run reads no files, as under Pulumi's mocks. */
export interface BackupReaders {
  readSnapshotSummary(path: string): Promise<SnapshotSummary | undefined>;
  inspectArchive(request: ArchiveRequest): Promise<InspectedArchive | undefined>;
}

export interface PlannedSource {
  pinned: PinnedSource;
  access?: RestoreAccess;
  /** Absent for a member's data, which a step exports. */
  summary?: SnapshotSummary;
  archive?: ArchiveMetadata & { createdAt: string };
}

/** What an earlier run of this `restore.id` started with, if some member already has that data. */
function findCommittedSource(input: RestoreInput): PinnedSource | undefined {
  const { restore } = input.stored.stash;
  return restore?.id === input.config.restore!.id && hasCommittedMember(input) ? restore.source : undefined;
}

/** Returns undefined if the run restores nothing, or if the source is not known yet. */
export async function readRestoreSource(
  input: RestoreInput,
  readers: BackupReaders,
): Promise<PlannedSource | undefined> {
  const { config, stored, controlPlanes } = input;
  if (decideRestore(input).kind !== "restore") return undefined;
  const { from, identity } = config.restore!;
  const source = parseRestoreSource(from);
  const s3 = source.kind === "s3" ? getS3Access(config.backup.s3!) : undefined;
  if (JSON.stringify([from, identity, s3]).includes(UNKNOWN)) return undefined;
  const committed = findCommittedSource(input);
  const resumed = committed?.from === from ? committed : undefined;
  if (source.kind === "member") {
    const survivor = controlPlanes.find(({ node }) => node.name === source.name);
    // The member may have taken writes since an earlier export, so only a restore that must be completed reuses one.
    const exportId = resumed?.snapshotId ?? randomBytes(8).toString("hex");
    return {
      pinned: { from, location: from, snapshotId: exportId },
      access: survivor && { member: { target: getSshTarget(survivor), exportId } },
    };
  }
  if (identity === undefined) {
    // Only a run that restores needs it, so a completed restore can stay in the program without it.
    if (s3) throw new UserError(`${from} is an encrypted archive. Set restore.identity to the key from age-keygen.`);
    const summary = await readers.readSnapshotSummary(from);
    return summary && { pinned: { from, location: from, snapshotId: summary.sha256 }, summary };
  }
  const clusterId = isNewCluster(stored) ? undefined : stored.id;
  const inspected = await readers.inspectArchive({ from: resumed?.location ?? from, identity, s3, clusterId });
  if (!inspected) return undefined;
  const { location, summary, fileKey, texts, createdAt } = inspected;
  return {
    pinned: { from, location, snapshotId: summary.sha256 },
    access: { fileKey, s3 },
    summary,
    archive: { ...decodeArchiveMetadata(texts, location), createdAt },
  };
}

/** `input` has the archive's keys by now. */
export function validateRestoreSource(input: PlanInput, { pinned, summary, archive }: PlannedSource): Diagnostic[] {
  const { config, stored, keyring, controlPlanes } = input;
  const committed = findCommittedSource(input);
  if (committed && committed.snapshotId !== pinned.snapshotId) {
    const message = `some members already have other data for this restore, from ${committed.location}. Set restore.from back to ${committed.from}, or choose a new restore.id.`;
    return [{ path: "restore.from", message }];
  }
  const source = parseRestoreSource(pinned.from);
  if (source.kind === "member") return committed ? [] : validateSurvivor(input, source.name);
  const { role } = controlPlanes[0]!.node;
  const archiveErrors = archive ? validateArchive(archive, { config, stored, role }) : [];
  if (archiveErrors.length > 0) return archiveErrors;
  return validateSnapshot(summary!, {
    clusterId: stored.id,
    keyring,
    etcdVersion: getEtcdImageTag(config),
    knownEtcdAddresses: [...stored.nodes.values()].flatMap(({ prepareStep: step }) =>
      step?.spec.etcdDataDirectory ? [step.spec.address] : [],
    ),
    isDedicatedEtcd: role === "etcd",
    force: !!config.restore!.force || !!archive,
  });
}

/** A node in state leaves through its own resource, and a control plane's kubelet updates its Node. */
export function listStaleNodes(input: PlanInput, source: PlannedSource | undefined): RestoreCleanup["staleNodes"] {
  const { stored, controlPlanes, workers, keyVersions } = input;
  if (!keyVersions.ca) return [];
  return (source?.summary?.nodeNames ?? []).flatMap((name) => {
    const worker = workers.find(({ node }) => node.name === name);
    const isKnown = stored.nodes.has(name) || controlPlanes.some(({ node }) => node.name === name);
    return isKnown || (worker && findOwnFacts(worker, stored)) ? [] : [{ name, isReplaced: !!worker }];
  });
}

export function describeRestoreSource({ config }: PlanInput, source: PlannedSource | undefined): string {
  if (source?.access?.member) return `the data of the member ${source.access.member.target.name}`;
  if (!source?.archive) return config.restore!.from;
  const { manifest, createdAt } = source.archive;
  const version =
    manifest.kind === "Cluster" ? `Kubernetes ${manifest.kubernetesVersion}` : `etcd ${manifest.etcdVersion}`;
  return `${source.pinned.location}: cluster ${manifest.clusterName} (${manifest.clusterId}) as of ${createdAt}, ${version}`;
}
