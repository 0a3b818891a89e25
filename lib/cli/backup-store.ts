// The S3 store that a backup command reads: the stack's, or one from options when the stack is lost.
import { getS3Access, type S3Access } from "../config/backup.ts";
import type { StoredCluster } from "../state/stored-cluster.ts";
import { UserError } from "../util/errors.ts";
import { readInput } from "./io.ts";
import { exportStoredClusters } from "./stack-state.ts";

export interface StoreOptions {
  stack?: string;
  endpoint?: string;
  region?: string;
  ca?: string;
}

/** `cluster` is present if the access is from the stack's state. */
export async function findStoreAccess(
  { stack, endpoint, region, ca }: StoreOptions,
  url: string,
  bucket: string,
): Promise<{ s3: S3Access; cluster?: StoredCluster }> {
  if (endpoint === undefined && region === undefined) {
    const clusters = exportStoredClusters(stack).filter(({ backupStep }) => backupStep?.secrets.s3?.bucket === bucket);
    if (!clusters[0])
      throw new UserError(`no cluster of this stack has uploaded to the bucket of ${url}. Set --endpoint or --region.`);
    return { s3: getS3Access(clusters[0].backupStep!.secrets.s3!), cluster: clusters[1] ? undefined : clusters[0] };
  }
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = process.env;
  if (!accessKeyId || !secretAccessKey)
    throw new UserError("with --endpoint or --region, set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.");
  if (endpoint !== undefined && !(/^https?:\/\//.test(endpoint) && URL.canParse(endpoint)))
    throw new UserError("--endpoint must be a URL that starts with https:// or http://.");
  return { s3: { endpoint, region, accessKeyId, secretAccessKey, ca: ca && (await readInput(ca)) } };
}
