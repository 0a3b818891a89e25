// Encodes etcd snapshots: a bbolt database and its SHA-256 trailer.
import { hash } from "node:crypto";

export const PAGE_BYTES = 4096;
const ENTRIES_PER_LEAF = 4;

function encodeVarint(value) {
  const bytes = [];
  for (; value >= 0x80; value >>>= 7) bytes.push((value & 0x7f) | 0x80);
  return Buffer.from([...bytes, value]);
}

const encodeField = (number, bytes) =>
  Buffer.concat([encodeVarint((number << 3) | 2), encodeVarint(bytes.length), bytes]);

/** An entry of the `key` bucket. Without `value` it is a deletion. */
function encodeRevision({ key, value }, index) {
  const revision = Buffer.alloc(value === undefined ? 18 : 17, "t").fill(0, 0, 17);
  revision.writeUInt32BE(index + 2, 4);
  revision.write("_", 8);
  const fields = [encodeField(1, Buffer.from(key))];
  if (value !== undefined)
    fields.push(encodeVarint(3 << 3), encodeVarint(index + 2), encodeField(5, Buffer.from(value)));
  return { key: revision, value: Buffer.concat(fields) };
}

/** A leaf page, or a branch page if the entries have a `pageId`. */
function encodePage(entries) {
  const header = Buffer.alloc(16 + 16 * entries.length);
  header.writeUInt16LE(entries[0]?.pageId ? 1 : 2, 8);
  header.writeUInt16LE(entries.length, 10);
  const parts = [header];
  let dataOffset = header.length;
  entries.forEach(({ key, value = "", isBucket, pageId }, index) => {
    const offset = 16 + 16 * index;
    const [keyBytes, valueBytes] = [Buffer.from(key), Buffer.from(value)];
    const location = [dataOffset - offset, keyBytes.length];
    const words = pageId ? [...location, pageId, 0] : [isBucket ? 1 : 0, ...location, valueBytes.length];
    words.forEach((word, wordIndex) => header.writeUInt32LE(word, offset + 4 * wordIndex));
    parts.push(keyBytes, valueBytes);
    dataOffset += keyBytes.length + valueBytes.length;
  });
  return Buffer.concat(parts);
}

function encodeMetaPage(transactionId, rootPageId, pageCount) {
  const page = Buffer.alloc(PAGE_BYTES);
  const words = {
    0: transactionId,
    8: 4,
    16: 0xed0cdaed,
    20: 2,
    24: PAGE_BYTES,
    32: rootPageId,
    56: pageCount,
    64: transactionId,
  };
  for (const [offset, word] of Object.entries(words)) page.writeUInt32LE(word, Number(offset));
  let checksum = 0xcbf29ce484222325n;
  for (const byte of page.subarray(16, 72)) checksum = BigInt.asUintN(64, (checksum ^ BigInt(byte)) * 0x100000001b3n);
  page.writeBigUInt64LE(checksum, 72);
  return page;
}

/** `entriesByBucket` has each bucket's `{ key, value }` entries. A bucket of one leaf is stored inline. */
export function encodeDatabase(entriesByBucket) {
  const pages = [];
  let pageCount = 2;
  const addPage = (entries) => {
    const content = encodePage(entries);
    const length = Math.ceil(content.length / PAGE_BYTES);
    content.writeUInt32LE(pageCount, 0);
    content.writeUInt32LE(length - 1, 12);
    pages.push(Buffer.concat([content], length * PAGE_BYTES));
    pageCount += length;
    return pageCount - length;
  };
  const buckets = Object.entries(entriesByBucket).map(([key, entries]) => {
    const header = Buffer.alloc(16);
    if (entries.length <= ENTRIES_PER_LEAF)
      return { key, isBucket: true, value: Buffer.concat([header, encodePage(entries)]) };
    const leaves = [];
    for (let index = 0; index < entries.length; index += ENTRIES_PER_LEAF)
      leaves.push({ key: entries[index].key, pageId: addPage(entries.slice(index, index + ENTRIES_PER_LEAF)) });
    header.writeUInt32LE(addPage(leaves));
    return { key, isBucket: true, value: header };
  });
  const emptyRootPageId = addPage([]);
  const rootPageId = addPage(buckets);
  return Buffer.concat([
    encodeMetaPage(0, emptyRootPageId, pageCount),
    encodeMetaPage(1, rootPageId, pageCount),
    ...pages,
  ]);
}

export const appendTrailer = (database) => Buffer.concat([database, hash("sha256", database, "buffer")]);

/** `revisions` are `{ key, value }` in the order of writing. */
export function encodeSnapshot({ revisions = [], peerUrls = [], clusterVersion, storageVersion }) {
  return appendTrailer(
    encodeDatabase({
      cluster: clusterVersion ? [{ key: "clusterVersion", value: clusterVersion }] : [],
      key: revisions.map(encodeRevision),
      members: peerUrls.map((url, index) => ({ key: String(index), value: JSON.stringify({ peerURLs: [url] }) })),
      meta: storageVersion ? [{ key: "storageVersion", value: storageVersion }] : [],
    }),
  );
}
