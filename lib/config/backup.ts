// The meaning of the backup and restore settings.
import type { Role } from "./node.ts";
import type { BackupSettings, S3Settings } from "./types/backup.ts";
import type { ClusterSettings } from "./types/index.ts";

export const DEFAULT_BACKUP_SCHEDULE = "00/6:00";
export const DEFAULT_S3_REGION = "us-east-1";
export const DEFAULT_S3_KEEP_COUNT = 120;

/** What a client of the store needs. */
export type S3Access = Pick<S3Settings, "endpoint" | "region" | "accessKeyId" | "secretAccessKey" | "ca">;

export type RestoreSource =
  { kind: "file"; path: string } | { kind: "s3"; bucket: string; key: string } | { kind: "member"; name: string };

export function parseRestoreSource(from: string): RestoreSource {
  const [, bucket, key = ""] = /^s3:\/\/([^/]*)(?:\/(.*))?$/.exec(from) ?? [];
  if (bucket !== undefined) return { kind: "s3", bucket, key };
  const name = /^member:\/\/(.*)$/.exec(from)?.[1];
  return name === undefined ? { kind: "file", path: from } : { kind: "member", name: name.toLowerCase() };
}

/** Returns `prefix` as the start of an object key: empty, or with one slash, at its end. */
export const normalizeS3Prefix = (prefix = ""): string => prefix.replace(/^\/+|\/+$/g, "").replace(/(?<=.)$/, "/");

/** The URL of the directory that holds the archives. It ends with a slash. */
export const formatS3Url = ({ bucket, prefix }: S3Settings): string => `s3://${bucket}/${normalizeS3Prefix(prefix)}`;

/** The secret keys in a file from `age-keygen`, whatever its comments and line endings. */
export const parseAgeIdentities = (text: string): string[] => text.match(/AGE-SECRET-KEY-1[0-9A-Z]{58}\b/g) ?? [];

/** Returns undefined if no backups are scheduled. */
export const getBackupSchedule = ({ schedule = DEFAULT_BACKUP_SCHEDULE }: BackupSettings): string | undefined =>
  schedule || undefined;

/** The commands that a host needs for its backups. Each is in the distribution's package of the same name. */
export function listBackupTools({ backup, etcd }: ClusterSettings, role: Role): ("age" | "rclone")[] {
  if (role === "worker" || etcd?.external) return [];
  return [...(backup?.recipients ? ["age" as const] : []), ...(backup?.s3 ? ["rclone" as const] : [])];
}

const ARCHIVE_NAME = /^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)Z-([\w-]+)\.tar\.age$/;

/** Parses the name that upload.sh gives an archive in the bucket. Returns undefined for any other name. */
export function parseArchiveName(name: string): { clusterId: string; createdAt: string } | undefined {
  const [, year, month, day, hour, minute, second, clusterId] = ARCHIVE_NAME.exec(name) ?? [];
  return clusterId ? { clusterId, createdAt: `${year}-${month}-${day}T${hour}:${minute}:${second}Z` } : undefined;
}

export const getS3Access = ({ endpoint, region, accessKeyId, secretAccessKey, ca }: S3Access): S3Access => ({
  endpoint,
  region,
  accessKeyId,
  secretAccessKey,
  ca,
});
