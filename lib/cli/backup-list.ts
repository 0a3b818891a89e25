// Lists the backups in the bucket and on the hosts.
import { listArchives } from "../clients/s3.ts";
import { formatS3Url, normalizeS3Prefix, parseRestoreSource, type S3Access } from "../config/backup.ts";
import { connectHost } from "../host/connect.ts";
import type { ReconcileStep } from "../state/steps.ts";
import type { StoredCluster } from "../state/stored-cluster.ts";
import { formatBytes } from "../util/bytes.ts";
import { getErrorMessage, UserError } from "../util/errors.ts";
import { findStoreAccess, type StoreOptions } from "./backup-store.ts";
import { loadStoredClusters } from "./stack-state.ts";
import { formatTable } from "./table.ts";

/** The field names are public: `backup list --json` prints them. */
interface BackupEntry {
  createdAt: string;
  clusterId: string;
  sizeBytes: number;
  /** An `s3://` URL, or a node's name, a colon and a path. */
  location: string;
}

async function listBucketEntries(
  url: string,
  getAccess: (bucket: string) => Promise<S3Access>,
): Promise<BackupEntry[]> {
  const source = parseRestoreSource(url);
  if (source.kind !== "s3") throw new UserError("--from must be a URL such as s3://bucket/prefix.");
  return listArchives(await getAccess(source.bucket), source.bucket, normalizeS3Prefix(source.key));
}

async function listHostEntries({ spec, secrets }: ReconcileStep): Promise<BackupEntry[]> {
  using host = await connectHost({ name: spec.name, ssh: secrets.ssh });
  const { files } = await host.readBackupStatus(spec.backupDirectory!);
  return files.map(({ path, sizeBytes, createdAtMs }) => ({
    createdAt: new Date(createdAtMs).toISOString().replace(".000", ""),
    clusterId: spec.clusterId,
    sizeBytes,
    location: `${spec.name}:${path}`,
  }));
}

function startClusterListings({ backupStep, nodes }: StoredCluster): Promise<BackupEntry[]>[] {
  const s3 = backupStep?.secrets.s3;
  const members = [...nodes.values()].flatMap(({ reconcileStep: step }) => (step?.spec.etcdDataDirectory ? step : []));
  return [...(s3 ? [listBucketEntries(formatS3Url(s3), async () => s3)] : []), ...members.map(listHostEntries)];
}

/** In a disaster some hosts are gone, so the locations that answer are listed, and the exit status is 2. */
async function listStackEntries(stack: string | undefined): Promise<BackupEntry[]> {
  const results = await Promise.allSettled(loadStoredClusters(stack).flatMap(startClusterListings));
  return results.flatMap((result) => {
    if (result.status === "fulfilled") return result.value;
    console.error(`warning: ${getErrorMessage(result.reason)}`);
    process.exitCode = 2;
    return [];
  });
}

export async function run(options: StoreOptions & { from?: string; json?: boolean }): Promise<string> {
  const { from, stack, json, endpoint, region, ca } = options;
  if (from === undefined && (endpoint ?? region ?? ca) !== undefined)
    throw new UserError("--endpoint, --region and --ca require --from.");
  const entries = await (from === undefined
    ? listStackEntries(stack)
    : listBucketEntries(from, async (bucket) => (await findStoreAccess(options, from, bucket)).s3));
  entries.sort((a, b) => a.createdAt.localeCompare(b.createdAt) || a.location.localeCompare(b.location));
  if (json) return `${JSON.stringify(entries, null, 2)}\n`;
  if (entries.length === 0) return "No backups.\n";
  const rows = entries.map(({ createdAt, sizeBytes, location }) => [createdAt, formatBytes(sizeBytes), location]);
  return `${formatTable([["TIME", "SIZE", "LOCATION"], ...rows]).join("\n")}\n`;
}
