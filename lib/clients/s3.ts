// Lists and downloads archives. The SDK is slow to load, so only a run that reads the store loads it.
import { Agent as HttpAgent } from "node:http";
import { Agent as HttpsAgent } from "node:https";
import type { Readable } from "node:stream";
import type { S3Client } from "@aws-sdk/client-s3";
import { DEFAULT_S3_REGION, parseArchiveName, type S3Access } from "../config/backup.ts";
import { getErrorMessage, UserError } from "../util/errors.ts";

export interface UploadedArchive {
  location: string;
  clusterId: string;
  createdAt: string;
  sizeBytes: number;
}

const CONNECT_TIMEOUT_MS = 15_000;
const IDLE_TIMEOUT_MS = 120_000;

type Sdk = typeof import("@aws-sdk/client-s3");

/** Every option that the SDK would otherwise take from the environment, ~/.aws or instance metadata is explicit. */
async function callStore<T>(
  { endpoint, region = DEFAULT_S3_REGION, accessKeyId, secretAccessKey, ca }: S3Access,
  url: string,
  call: (client: S3Client, sdk: Sdk) => Promise<T>,
): Promise<T> {
  const sdk = await import("@aws-sdk/client-s3");
  const agentOptions = { proxyEnv: process.env };
  const client = new sdk.S3Client({
    endpoint,
    region,
    credentials: { accessKeyId, secretAccessKey },
    forcePathStyle: endpoint !== undefined,
    ignoreConfiguredEndpointUrls: true,
    defaultsMode: "standard",
    maxAttempts: 4,
    // age authenticates every byte, and not every store has these checksums.
    responseChecksumValidation: "WHEN_REQUIRED",
    requestHandler: {
      connectionTimeout: CONNECT_TIMEOUT_MS,
      socketTimeout: IDLE_TIMEOUT_MS,
      httpAgent: new HttpAgent(agentOptions),
      httpsAgent: new HttpsAgent({ ...agentOptions, ca: ca?.replace(/^\uFEFF/, "") }),
    },
  });
  try {
    return await call(client, sdk);
  } catch (error) {
    const cause = `${error instanceof sdk.S3ServiceException ? `${error.name}: ` : ""}${getErrorMessage(error)}`;
    throw new UserError(
      `Cannot read ${url} from ${endpoint ?? `AWS ${region}`}: ${cause}\nCheck the URL, and the store's endpoint, credentials and CA.`,
    );
  }
}

/** The archives directly under `prefix`, oldest first. */
export function listArchives(access: S3Access, bucket: string, prefix: string): Promise<UploadedArchive[]> {
  return callStore(access, `s3://${bucket}/${prefix}`, async (client, { paginateListObjectsV2 }) => {
    const pages = paginateListObjectsV2({ client }, { Bucket: bucket, Prefix: prefix, Delimiter: "/" });
    return (await Array.fromAsync(pages))
      .flatMap(({ Contents: objects = [] }) => objects)
      .flatMap(({ Key: key = "", Size: sizeBytes = 0 }) => {
        const parts = parseArchiveName(key.slice(prefix.length));
        return parts ? [{ ...parts, sizeBytes, location: `s3://${bucket}/${key}` }] : [];
      })
      .sort((a, b) => a.createdAt.localeCompare(b.createdAt));
  });
}

/** Without `clusterId`, or if that cluster has no archive there, all archives must be of one cluster. */
export function chooseLatestArchive(archives: UploadedArchive[], url: string, clusterId?: string): string {
  const latestByCluster = new Map(archives.map((archive) => [archive.clusterId, archive.location]));
  const ownLocation = clusterId === undefined ? undefined : latestByCluster.get(clusterId);
  const locations = ownLocation ? [ownLocation] : [...latestByCluster.values()];
  if (locations.length === 1) return locations[0]!;
  if (locations.length === 0) throw new UserError(`${url}: there is no archive under this prefix. Check the prefix.`);
  throw new UserError(
    `${url}: this prefix has archives of ${locations.length} clusters. Name one of their latest instead:\n${locations.join("\n")}`,
  );
}

export function openObject(access: S3Access, bucket: string, key: string): Promise<Readable> {
  return callStore(access, `s3://${bucket}/${key}`, async (client, { GetObjectCommand }) => {
    const { Body: body } = await client.send(new GetObjectCommand({ Bucket: bucket, Key: key }));
    return body as Readable;
  });
}
