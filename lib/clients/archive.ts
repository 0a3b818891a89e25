// Reads a backup archive as a stream: a tar file with manifest.json, keys.json and snapshot.db, encrypted with age.
import { once } from "node:events";
import { createReadStream } from "node:fs";
import { mkdtemp, open, rm, type FileHandle } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { text as readText } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { ReadableStream } from "node:stream/web";
import { parseAgeIdentities, parseRestoreSource, type S3Access } from "../config/backup.ts";
import type { ArchiveRequest, InspectedArchive } from "../policy/archive.ts";
import { getErrorMessage, UserError } from "../util/errors.ts";
import { AGE_SIGNATURE, summarizeSnapshotFile } from "./etcd-snapshot.ts";
import { chooseLatestArchive, listArchives, openObject } from "./s3.ts";

/** An identity opens every archive that is encrypted to it, and a file key only one. */
export type ArchiveKey = { identity: string } | { fileKey: string };

type ArchiveContents = Pick<InspectedArchive, "texts" | "fileKey" | "createdAt">;

const HEADER_END = /\n--- \S+\n/;
const MAX_HEADER_BYTES = 1024 * 1024;
const MAX_TEXT_BYTES = 16 * 1024 * 1024;

async function openLocation(location: string, s3: S3Access | undefined): Promise<Readable> {
  const source = parseRestoreSource(location);
  if (source.kind === "s3") return openObject(s3!, source.bucket, source.key);
  const file = createReadStream(location);
  await once(file, "open").catch((error: unknown) => {
    throw new UserError(`Cannot read the archive ${location}: ${getErrorMessage(error)}`);
  });
  return file;
}

/** Returns the first bytes, which include the age header unless the file is damaged. */
async function readHead(chunks: AsyncIterator<Buffer>): Promise<Buffer> {
  let head = Buffer.alloc(0);
  while (head.length < MAX_HEADER_BYTES && !HEADER_END.test(head.toString("latin1"))) {
    const { done, value } = await chunks.next();
    if (done) break;
    head = Buffer.concat([head, value]);
  }
  return head;
}

async function decryptStream(
  input: Readable,
  key: ArchiveKey,
  location: string,
): Promise<{ fileKey: string; plaintext: AsyncIterable<Uint8Array> }> {
  const { Decrypter } = await import("age-encryption");
  const chunks = input[Symbol.asyncIterator]() as AsyncIterableIterator<Buffer>;
  const head = await readHead(chunks);
  if (!head.toString("latin1").startsWith(AGE_SIGNATURE))
    throw new UserError(`${location} is not an age file. A plain snapshot is restored without an identity.`);
  const decrypter = new Decrypter();
  let hasNoMatch = false;
  try {
    if ("identity" in key) for (const identity of parseAgeIdentities(key.identity)) decrypter.addIdentity(identity);
  } catch {
    // The library's message quotes the key.
    throw new UserError("The age identity has an invalid checksum. Copy it again from the file that age-keygen wrote.");
  }
  // Identities are tried in order, so this one is reached only if no other matches.
  decrypter.addIdentity({
    unwrapFileKey: () => ("fileKey" in key ? Buffer.from(key.fileKey, "base64") : ((hasNoMatch = true), null)),
  });
  const fileKey = await decrypter.decryptHeader(head).catch((error: unknown) => {
    if (!hasNoMatch) throw error;
    throw new UserError(
      `${location} is not encrypted to this identity. Use the identity of one of the backup.recipients that the cluster had.`,
    );
  });
  async function* readAll(): AsyncGenerator<Buffer> {
    yield head;
    yield* chunks;
  }
  const plaintext = await decrypter.decrypt(ReadableStream.from(readAll()) as globalThis.ReadableStream<Uint8Array>);
  return { fileKey: Buffer.from(fileKey).toString("base64"), plaintext };
}

/**
 * Passes the snapshot to `consumeSnapshot`, whose errors propagate unchanged. It resolves only after the last byte of the
 * archive has been authenticated.
 */
export async function readArchive(
  { location, s3, key }: { location: string; s3?: S3Access; key: ArchiveKey },
  consumeSnapshot: (snapshot: AsyncIterable<Buffer>) => Promise<void>,
): Promise<ArchiveContents> {
  const { default: tar } = await import("tar-stream");
  const input = await openLocation(location, s3);
  const texts = new Map<string, string>();
  let createdAt: string | undefined;
  let consumerError: unknown;
  let readError: unknown;
  try {
    const { fileKey, plaintext } = await decryptStream(input, key, location);
    const entries = tar.extract();
    const piping = pipeline(Readable.from(plaintext, { objectMode: false }), entries).catch((error: unknown) => {
      readError ??= error;
    });
    for await (const entry of entries) {
      const { name, size = 0, mtime } = entry.header;
      async function* readEntry(): AsyncGenerator<Buffer> {
        try {
          yield* entry as AsyncIterable<Buffer>;
        } catch (error) {
          throw (readError ??= error);
        }
      }
      if (name === "snapshot.db") {
        createdAt = mtime!.toISOString().replace(/\.\d+/, "");
        await consumeSnapshot(readEntry()).catch((error: unknown) => {
          if (!readError) consumerError = error;
          throw error;
        });
      } else if (size <= MAX_TEXT_BYTES) texts.set(name, await readText(readEntry()));
      else entry.resume();
    }
    await piping;
    if (readError) throw readError;
    const [manifest, keys] = [texts.get("manifest.json"), texts.get("keys.json")];
    if (manifest === undefined || keys === undefined || createdAt === undefined)
      throw new UserError(`${location} is not a backup archive: it lacks manifest.json, keys.json or snapshot.db.`);
    return { texts: { manifest, keys }, fileKey, createdAt };
  } catch (error) {
    if (error instanceof UserError || error === consumerError) throw error;
    if (input.errored && input.errored.name !== "AbortError")
      throw new UserError(`Cannot read the archive ${location}: ${input.errored.message}`);
    throw new UserError(
      `${location} is truncated or has been altered (${getErrorMessage(readError ?? error)}). Copy it again, or use another archive.`,
    );
  } finally {
    input.destroy();
  }
}

async function resolveLocation({ from, s3, clusterId }: ArchiveRequest): Promise<string> {
  const source = parseRestoreSource(from);
  if (source.kind !== "s3" || !/(^|\/)latest$/.test(source.key)) return from;
  return chooseLatestArchive(
    await listArchives(s3!, source.bucket, source.key.replace(/latest$/, "")),
    from,
    clusterId,
  );
}

/** The file has no name, so that a killed run leaves no plaintext behind. */
async function openTemporaryFile(): Promise<FileHandle> {
  const directory = await mkdtemp(join(tmpdir(), "pulumi-kubeadm-"));
  try {
    return await open(join(directory, "snapshot.db"), "wx+", 0o600);
  } finally {
    await rm(directory, { recursive: true, force: true });
  }
}

/** Reads the whole archive and opens its database, which needs temporary space of the snapshot's size. */
export async function inspectArchive(request: ArchiveRequest): Promise<InspectedArchive> {
  const location = await resolveLocation(request);
  try {
    await using file = await openTemporaryFile();
    const contents = await readArchive({ location, s3: request.s3, key: request }, async (snapshot) => {
      for await (const chunk of snapshot) await file.appendFile(chunk);
    });
    return { ...contents, location, summary: await summarizeSnapshotFile(file, location) };
  } catch (error) {
    if (!(error instanceof Error && "syscall" in error)) throw error;
    throw new UserError(
      `Cannot unpack ${location} in ${tmpdir()}: ${error.message}. Free space there, or set TMPDIR to another directory.`,
    );
  }
}
