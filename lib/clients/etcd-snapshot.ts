// Reads an etcd snapshot file: a bbolt database, followed by the SHA-256 of that database.
import { createHash } from "node:crypto";
import { open, type FileHandle } from "node:fs/promises";
import type { EncryptedSample, SnapshotSummary } from "../policy/restore.ts";
import { getErrorMessage, UserError } from "../util/errors.ts";
import { decodeMessage } from "../util/protobuf.ts";
import { BboltFormatError, BboltReader, type BboltEntry } from "./etcd-snapshot-bbolt.ts";

export const AGE_SIGNATURE = "age-encryption.org/v1\n";
const TRAILER_BYTES = 32;
/** A database is a whole number of sectors, which is how etcd itself detects the trailer. */
const SECTOR_BYTES = 512;
const READ_CHUNK_BYTES = 1024 * 1024;
/** An entry of the `key` bucket is named by its revision. A deletion has one more byte. */
const REVISION_BYTES = 17;
const CLUSTER_ID_KEY = "/pulumi-kubeadm/cluster-id";
/** It follows the API server's `--etcd-prefix`. */
const ROOT_CA_KEY_SUFFIX = "/configmaps/kube-system/kube-root-ca.crt";
const DEFAULT_KEY_PREFIX = "/registry";
const NODE_KEY = /^(.*)\/minions\/([^/]+)$/;
const ENCRYPTION_PREFIX = /^k8s:enc:[^:]+:[^:]+:[^:]*:/;
const MAX_PREFIX_BYTES = 512;
const PEM_CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----\n?/g;

async function computeChecksums(
  file: FileHandle,
  sizeBytes: number,
): Promise<Pick<SnapshotSummary, "sha256" | "hasValidTrailer">> {
  const databaseBytes = sizeBytes - (sizeBytes % SECTOR_BYTES === TRAILER_BYTES ? TRAILER_BYTES : 0);
  const hash = createHash("sha256");
  const chunk = Buffer.allocUnsafe(READ_CHUNK_BYTES);
  for (let offset = 0; offset < databaseBytes; offset += chunk.length) {
    const { bytesRead } = await file.read(chunk, 0, Math.min(chunk.length, databaseBytes - offset), offset);
    hash.update(chunk.subarray(0, bytesRead));
  }
  const { bytesRead } = await file.read(chunk, 0, TRAILER_BYTES, databaseBytes);
  const trailer = chunk.subarray(0, bytesRead);
  if (trailer.length > 0 && !hash.copy().digest().equals(trailer))
    throw new BboltFormatError("its contents do not match its SHA-256 trailer, so it has been altered or corrupted");
  return { sha256: hash.update(trailer).digest("hex"), hasValidTrailer: trailer.length > 0 };
}

/** Decodes the fields `key` (1) and `value` (5) of an `mvccpb.KeyValue` message. */
function decodeKeyValue(message: Buffer): { key: string; value: Buffer } {
  const fields = decodeMessage(message);
  if (!fields) throw new BboltFormatError("a revision in its key bucket is incomplete");
  const value = fields.get(5);
  return { key: fields.get(1)?.toString() ?? "", value: Buffer.isBuffer(value) ? value : Buffer.alloc(0) };
}

/** Replays `revisions` in order. It keeps the names of the encrypted keys, and one value for each prefix. */
function summarizeRevisions(
  revisions: Iterable<BboltEntry>,
): Pick<SnapshotSummary, "clusterId" | "caCertificates" | "encryptedSamples" | "nodeNames"> {
  let clusterId: string | undefined;
  let caCertificates: string[] = [];
  let keyPrefix = DEFAULT_KEY_PREFIX;
  const nodeKeys = new Set<string>();
  const prefixByKey = new Map<string, string>();
  const sampleByPrefix = new Map<string, EncryptedSample>();
  for (const revision of revisions) {
    const { key, value } = decodeKeyValue(revision.value);
    const isDeleted = revision.key.length > REVISION_BYTES;
    if (key === CLUSTER_ID_KEY) clusterId = isDeleted ? undefined : value.toString();
    // Protobuf stores the PEM text verbatim, and JSON escapes its line breaks.
    if (key.endsWith(ROOT_CA_KEY_SUFFIX)) {
      caCertificates = value.toString("latin1").replaceAll("\\n", "\n").match(PEM_CERTIFICATE) ?? [];
      keyPrefix = key.slice(0, -ROOT_CA_KEY_SUFFIX.length);
    }
    if (isDeleted) nodeKeys.delete(key);
    else if (NODE_KEY.test(key)) nodeKeys.add(key);
    const prefix = ENCRYPTION_PREFIX.exec(value.toString("utf8", 0, MAX_PREFIX_BYTES))?.[0];
    if (isDeleted || prefix === undefined) {
      prefixByKey.delete(key);
      continue;
    }
    const sample = sampleByPrefix.getOrInsert(prefix, { prefix, key, value });
    Object.assign(sample, { key, value: Buffer.from(value) });
    prefixByKey.set(key, sample.prefix);
  }
  const livePrefixes = [...new Set(prefixByKey.values())].sort();
  const encryptedSamples = livePrefixes.map((prefix) => sampleByPrefix.get(prefix)!);
  const nodeNames = [...nodeKeys].sort().flatMap((key) => {
    const [, prefix, name] = NODE_KEY.exec(key)!;
    return prefix === keyPrefix ? [name!] : [];
  });
  return { clusterId, caCertificates, encryptedSamples, nodeNames };
}

function parsePeerAddresses({ value }: BboltEntry): string[] {
  try {
    const { peerURLs } = JSON.parse(value.toString()) as { peerURLs: string[] };
    return peerURLs.map((url) => new URL(url).hostname.replace(/^\[(.*)\]$/, "$1"));
  } catch (error) {
    throw new BboltFormatError(`an entry of its members bucket is invalid (${getErrorMessage(error)})`);
  }
}

async function summarizeFile(file: FileHandle): Promise<SnapshotSummary> {
  const { size: sizeBytes } = await file.stat();
  const database = new BboltReader(file.fd);
  if (sizeBytes < database.sizeBytes)
    throw new BboltFormatError(`it is truncated to ${sizeBytes} bytes, and its database has ${database.sizeBytes}`);
  const checksums = await computeChecksums(file, sizeBytes);
  const revisions = database.findBucket("key");
  if (!revisions) throw new BboltFormatError("it is a bbolt database without etcd's key bucket");
  const findValue = (bucket: string, name: string): string | undefined =>
    database
      .findBucket(bucket)
      ?.find(({ key }) => key.toString() === name)
      ?.value.toString();
  return {
    ...checksums,
    storageVersion: findValue("meta", "storageVersion"),
    clusterVersion: findValue("cluster", "clusterVersion"),
    peerAddresses: database.findBucket("members")?.flatMap(parsePeerAddresses).toArray() ?? [],
    ...summarizeRevisions(revisions),
  };
}

/** Rejects with a `UserError` that names `location` if the file is truncated, altered or not an etcd database. */
export async function summarizeSnapshotFile(file: FileHandle, location: string): Promise<SnapshotSummary> {
  try {
    return await summarizeFile(file);
  } catch (error) {
    if (!(error instanceof BboltFormatError)) throw error;
    throw new UserError(
      `${location} is not a usable etcd snapshot: ${error.message}. Copy it again, or use another snapshot.`,
    );
  }
}

/** Like `summarizeSnapshotFile`, and also rejects with a `UserError` if the file at `path` is unreadable or encrypted. */
export async function readSnapshotSummary(path: string): Promise<SnapshotSummary> {
  try {
    await using file = await open(path);
    const { buffer } = await file.read(Buffer.alloc(AGE_SIGNATURE.length), { position: 0 });
    if (buffer.toString() === AGE_SIGNATURE)
      throw new UserError(`${path} is an encrypted archive. Set restore.identity to the key from age-keygen.`);
    return await summarizeSnapshotFile(file, path);
  } catch (error) {
    if (error instanceof Error && "syscall" in error)
      throw new UserError(`Cannot read the snapshot ${path}: ${error.message}`);
    throw error;
  }
}
