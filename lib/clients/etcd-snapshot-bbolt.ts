// Reads the bbolt file format, in which etcd stores its data, one page at a time. Integers are little-endian.
import { readSync } from "node:fs";

const MAGIC = 0xed0cdaed;
const FORMAT_VERSION = 2;
const PAGE_HEADER_BYTES = 16;
const ELEMENT_BYTES = 16;
/** A meta page: the page header, 56 bytes of fields, and their FNV-1a checksum. */
const META_CHECKSUM_OFFSET = PAGE_HEADER_BYTES + 56;
const META_BYTES = META_CHECKSUM_OFFSET + 8;
/** A bucket's value starts with its root page ID and its sequence number. */
const BUCKET_HEADER_BYTES = 16;
const BRANCH_PAGE_FLAG = 0x01;
const LEAF_PAGE_FLAG = 0x02;
const BUCKET_ENTRY_FLAG = 0x01;
/** Far deeper than the B+tree of any real database. */
const MAX_TREE_DEPTH = 64;

/** The file does not have the structure of a bbolt database. */
export class BboltFormatError extends Error {}

/** Its buffers are overwritten when the iteration continues, so that a scan needs memory only for the largest page. */
export interface BboltEntry {
  key: Buffer;
  value: Buffer;
  isBucket: boolean;
}

interface Meta {
  pageSizeBytes: number;
  rootPageId: number;
  pageCount: number;
  transactionId: bigint;
}

/** Reads into the memory of `previous` if that is large enough. */
function readBytes(fileDescriptor: number, offset: number, length: number, previous?: Buffer): Buffer {
  const buffer = Buffer.from(
    previous && previous.buffer.byteLength >= length ? previous.buffer : new ArrayBuffer(length),
  );
  return buffer.subarray(0, readSync(fileDescriptor, buffer, 0, length, offset));
}

function sliceBytes(page: Buffer, offset: number, length: number): Buffer {
  if (offset + length > page.length) throw new BboltFormatError("an entry extends past the end of its page");
  return page.subarray(offset, offset + length);
}

const computeFnv1a = (bytes: Buffer): bigint =>
  bytes.reduce((hash, byte) => BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n), 0xcbf29ce484222325n);

function readMeta(fileDescriptor: number, offset: number): Meta | undefined {
  const page = readBytes(fileDescriptor, offset, META_BYTES);
  if (page.length < META_BYTES) return undefined;
  const fields = page.subarray(PAGE_HEADER_BYTES, META_CHECKSUM_OFFSET);
  if (fields.readUInt32LE(0) !== MAGIC || fields.readUInt32LE(4) !== FORMAT_VERSION) return undefined;
  if (computeFnv1a(fields) !== page.readBigUInt64LE(META_CHECKSUM_OFFSET)) return undefined;
  return {
    pageSizeBytes: fields.readUInt32LE(8),
    rootPageId: Number(fields.readBigUInt64LE(16)),
    pageCount: Number(fields.readBigUInt64LE(40)),
    transactionId: fields.readBigUInt64LE(48),
  };
}

export class BboltReader {
  readonly #fileDescriptor: number;
  readonly #meta: Meta;

  /** Throws a `BboltFormatError` unless the file starts with a valid meta page. */
  constructor(fileDescriptor: number) {
    const first = readMeta(fileDescriptor, 0);
    if (!first) throw new BboltFormatError("it does not start with a bbolt database header");
    // Transactions alternate between two meta pages.
    const second = readMeta(fileDescriptor, first.pageSizeBytes);
    this.#fileDescriptor = fileDescriptor;
    this.#meta = second && second.transactionId > first.transactionId ? second : first;
  }

  /** The size of the pages in use. A complete file is at least this large. */
  get sizeBytes(): number {
    return this.#meta.pageCount * this.#meta.pageSizeBytes;
  }

  /** Returns the entries of a top-level bucket in key order, or undefined if there is no such bucket. */
  findBucket(name: string): IteratorObject<BboltEntry> | undefined {
    const entries = this.#iterateTree(this.#readPage(this.#meta.rootPageId));
    const bucket = entries.find(({ key, isBucket }) => isBucket && key.toString() === name);
    if (!bucket) return undefined;
    const rootPageId = Number(sliceBytes(bucket.value, 0, BUCKET_HEADER_BYTES).readBigUInt64LE(0));
    // A small bucket has no page of its own: its leaf page follows its header.
    return this.#iterateTree(
      rootPageId === 0 ? bucket.value.subarray(BUCKET_HEADER_BYTES) : this.#readPage(rootPageId),
    );
  }

  #readPage(pageId: number, previous?: Buffer): Buffer {
    const { pageCount, pageSizeBytes } = this.#meta;
    if (pageId >= pageCount) throw new BboltFormatError(`it refers to page ${pageId}, and has ${pageCount} pages`);
    const page = readBytes(this.#fileDescriptor, pageId * pageSizeBytes, pageSizeBytes, previous);
    const header = sliceBytes(page, 0, PAGE_HEADER_BYTES);
    const overflowCount = header.readUInt32LE(12);
    if (Number(header.readBigUInt64LE(0)) !== pageId || pageId + overflowCount >= pageCount)
      throw new BboltFormatError(`page ${pageId} has an invalid header`);
    if (overflowCount === 0) return page;
    return readBytes(this.#fileDescriptor, pageId * pageSizeBytes, (overflowCount + 1) * pageSizeBytes, page);
  }

  /** `childPages` has the page that was last read at each depth. */
  *#iterateTree(page: Buffer, depth = 0, childPages: Buffer[] = []): Generator<BboltEntry> {
    const header = sliceBytes(page, 0, PAGE_HEADER_BYTES);
    const flags = header.readUInt16LE(8);
    if (flags !== BRANCH_PAGE_FLAG && flags !== LEAF_PAGE_FLAG)
      throw new BboltFormatError(`a page of its tree has the flags ${flags}, expected a branch or a leaf`);
    if (depth > MAX_TREE_DEPTH) throw new BboltFormatError("its tree of pages has a cycle");
    for (let index = 0; index < header.readUInt16LE(10); index++) {
      const elementOffset = PAGE_HEADER_BYTES + index * ELEMENT_BYTES;
      const element = sliceBytes(page, elementOffset, ELEMENT_BYTES);
      if (flags === BRANCH_PAGE_FLAG) {
        childPages[depth] = this.#readPage(Number(element.readBigUInt64LE(8)), childPages[depth]);
        yield* this.#iterateTree(childPages[depth], depth + 1, childPages);
        continue;
      }
      const keyOffset = elementOffset + element.readUInt32LE(4);
      const key = sliceBytes(page, keyOffset, element.readUInt32LE(8));
      const value = sliceBytes(page, keyOffset + key.length, element.readUInt32LE(12));
      yield { key, value, isBucket: (element.readUInt32LE(0) & BUCKET_ENTRY_FLAG) !== 0 };
    }
  }
}
