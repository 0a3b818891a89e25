import assert from "node:assert/strict";
import { hash } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { after, test } from "node:test";
import { gunzipSync } from "node:zlib";
import { generateX25519Identity } from "age-encryption";
import { run as verifyBackup } from "../../../lib/cli/backup-verify.ts";
import { decryptSample } from "../../../lib/cli/decrypt-samples.ts";
import { inspectArchive } from "../../../lib/clients/archive.ts";
import { readSnapshotSummary } from "../../../lib/clients/etcd-snapshot.ts";
import { encodeArchiveMetadata } from "../../../lib/state/archive.ts";
import { streamSnapshot } from "../../../lib/steps/reconcile/restore-source.ts";
import { UserError } from "../../../lib/util/errors.ts";
import { loadFormat1State } from "../render/format-1-state.js";
import { encodeSnapshot } from "../../simulation-support/snapshot-file.js";
import { CREATED_AT, encodeArchive, IDENTITY } from "./archive-file.js";

const directory = mkdtempSync(join(tmpdir(), "archive-"));
after(() => rmSync(directory, { recursive: true }));

// It spans three of age's chunks.
const SNAPSHOT = encodeSnapshot({ revisions: [{ key: "/large", value: "x".repeat(150_000) }] });
const FILES = { "manifest.json": "manifest", "keys.json": "keys", "snapshot.db": SNAPSHOT };
const ARCHIVE = await encodeArchive(FILES);

function saveFile(bytes, name = "backup.tar.age") {
  writeFileSync(join(directory, name), bytes);
  return join(directory, name);
}

const inspectBytes = (bytes, identity = IDENTITY) => inspectArchive({ from: saveFile(bytes), identity });
const assertUserError = (promise, pattern) =>
  assert.rejects(promise, (error) => (assert.match(error.message, pattern), error instanceof UserError));

test("an archive opens with an identity file as people save it, and a step needs only its file key", async () => {
  const identity = `\uFEFF# created: today\r\n${await generateX25519Identity()}\r\n\r\n ${IDENTITY} \r\n`;
  const { location, texts, createdAt, fileKey, summary } = await inspectBytes(ARCHIVE, identity);
  assert.deepEqual([texts, createdAt], [{ manifest: "manifest", keys: "keys" }, CREATED_AT]);
  assert.equal(summary.sha256, hash("sha256", SNAPSHOT));
  const step = { runOptions: { restore: { from: location }, restoreAccess: { fileKey } } };
  let received;
  await streamSnapshot(step, {}, async (snapshot) => (received = await buffer(snapshot)));
  assert.ok(received.equals(SNAPSHOT));
  const hostError = new Error("the disk is full");
  await assert.rejects(
    streamSnapshot(step, {}, () => Promise.reject(hostError)),
    (error) => error === hostError,
  );
});

test("a wrong identity is named as the cause, and is not quoted", async () => {
  await assertUserError(inspectBytes(ARCHIVE, await generateX25519Identity()), /is not encrypted to this identity/);
  const mistyped = IDENTITY.slice(0, -1) + (IDENTITY.endsWith("Q") ? "P" : "Q");
  await assertUserError(inspectBytes(ARCHIVE, mistyped), /^The age identity has an invalid checksum\. [\w -]+\.$/);
});

test("an archive that is truncated, altered or extended anywhere is rejected", async () => {
  const headerBytes = ARCHIVE.indexOf("\n", ARCHIVE.indexOf("\n--- ") + 1) + 1;
  const chunkEnd = headerBytes + 16 + 65536 + 16;
  for (const offset of [headerBytes - 5, headerBytes + 3, 1000, chunkEnd, chunkEnd + 99, ARCHIVE.length - 1]) {
    await assertUserError(inspectBytes(ARCHIVE.subarray(0, offset)), /is truncated or has been altered/);
    await assertUserError(inspectBytes(ARCHIVE.with(offset, ARCHIVE[offset] ^ 1)), /is truncated or has been altered/);
  }
  await assertUserError(inspectBytes(Buffer.concat([ARCHIVE, Buffer.from("x")])), /is truncated or has been altered/);
});

test("other files get an error that says what they are", async () => {
  await assertUserError(inspectBytes(SNAPSHOT), /is not an age file/);
  await assertUserError(inspectBytes(Buffer.alloc(0)), /is not an age file/);
  await assertUserError(inspectBytes(await encodeArchive({ "snapshot.db": SNAPSHOT })), /is not a backup archive/);
  await assertUserError(inspectBytes(await encodeArchive({ ...FILES, "snapshot.db": "text" })), /not a usable etcd/);
  await assertUserError(inspectArchive({ from: join(directory, "missing"), identity: IDENTITY }), /ENOENT/);
  await assertUserError(inspectArchive({ from: directory, identity: IDENTITY }), /Cannot read the archive .*EISDIR/);
  await assertUserError(readSnapshotSummary(saveFile(ARCHIVE)), /Set restore.identity/);
});

test("backup verify fails if no key of the archive decrypts a Secret", async () => {
  const manifest = {
    clusterId: "c",
    clusterName: "k",
    kind: "Cluster",
    kubernetesVersion: "1.34.3",
    etcdVersion: "3.6.5",
  };
  const texts = encodeArchiveMetadata({ manifest: { ...manifest, fixedSettings: {}, userGroups: {} }, keyring: [] });
  const snapshot = encodeSnapshot({
    revisions: [{ key: "/registry/secrets/a/b", value: "k8s:enc:aescbc:v1:key:data" }],
  });
  const archive = await encodeArchive({
    "manifest.json": texts.manifest,
    "keys.json": texts.keys,
    "snapshot.db": snapshot,
  });
  await assertUserError(
    verifyBackup({ archive: saveFile(archive), identity: saveFile(IDENTITY, "identity.txt") }),
    /it lacks ca\n[^]*none of its keys decrypts \/registry\/secrets\/a\/b/,
  );
});

test("a real API server's Secret is decrypted, and is not after one bit has changed", async () => {
  const snapshot = gunzipSync(readFileSync(join(import.meta.dirname, "../../fixtures/snapshots/format-1.db.gz")));
  const [sample] = (await readSnapshotSummary(saveFile(snapshot))).encryptedSamples;
  const { keyring } = loadFormat1State().cluster;
  assert.match(sample.prefix, /secretbox/);
  assert.equal(decryptSample(sample, keyring), "decrypted");
  assert.equal(
    decryptSample({ ...sample, value: Buffer.from(sample.value.with(-1, sample.value.at(-1) ^ 1)) }, keyring),
    "failed",
  );
});

test("latest is the newest archive of one cluster, on any page of the listing", async (t) => {
  const pages = [
    ["p/20270101T000000Z-a.tar.age", "p/20270102T000000Z-b.tar.age"],
    ["p/20270103T000000Z-a.tar.age", "p/notes.txt"],
  ];
  const server = createServer(({ url }, response) => {
    const { pathname, searchParams } = new URL(url, "http://store");
    if (pathname.endsWith(".tar.age")) return response.end(ARCHIVE);
    if (!pathname.startsWith("/bucket")) return response.writeHead(403).end("<Error><Code>AccessDenied</Code></Error>");
    const isFirstPage = !searchParams.has("continuation-token");
    const keys = pages[isFirstPage ? 0 : 1].filter((key) => key.startsWith(searchParams.get("prefix")));
    const token = isFirstPage ? "<NextContinuationToken>2</NextContinuationToken>" : "";
    response.end(
      `<ListBucketResult>${token}${keys.map((key) => `<Contents><Key>${key}</Key></Contents>`).join("")}</ListBucketResult>`,
    );
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close());
  const s3 = { endpoint: `http://127.0.0.1:${server.address().port}`, accessKeyId: "id", secretAccessKey: "secret" };
  const inspectLatest = (prefix, clusterId) =>
    inspectArchive({ from: `s3://${prefix}/latest`, identity: IDENTITY, s3, clusterId });
  assert.equal((await inspectLatest("bucket/p", "a")).location, "s3://bucket/p/20270103T000000Z-a.tar.age");
  await assertUserError(inspectLatest("bucket/p"), /archives of 2 clusters[^]*0103T000000Z-a[^]*0102T000000Z-b/);
  await assertUserError(inspectLatest("bucket/q"), /there is no archive under this prefix/);
  await assertUserError(inspectLatest("other/p"), /Cannot read s3:\/\/other\/p\/ from http.*AccessDenied/);
});
