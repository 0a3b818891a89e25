// Reads the last segment of etcd's write-ahead log, and marks all its entries as committed.
//
// etcd syncs an entry before it counts toward a quorum, and records only later that it was committed. The end of a
// survivor's log can therefore hold acknowledged writes, which --force-new-cluster would discard. Committing the rest too
// is safe: no client was told that those writes failed.
import { decodeMessage, encodeField } from "../util/protobuf.ts";

const RECORD_TYPES = { entry: 2, state: 3, crc: 4 };
const RECORD_FIELDS = { type: 1, crc: 2, data: 3 };
const ENTRY_FIELDS = { term: 2, index: 3 };
const STATE_FIELDS = { term: 1, commit: 3 };
/** A frame starts with the record's length in 7 bytes, and a byte with the number of padding bytes. */
const FRAME_HEADER_BYTES = 8;
const SECTOR_BYTES = 512;

const CRC32C_TABLE = Uint32Array.from({ length: 256 }, (_, crc) => {
  for (let bit = 0; bit < 8; bit++) crc = crc & 1 ? (crc >>> 1) ^ 0x82f63b78 : crc >>> 1;
  return crc;
});

/** Each record has the CRC-32C of all data up to and including its own. */
function updateCrc(previousCrc: number, data: Buffer): number {
  let crc = ~previousCrc;
  for (let index = 0; index < data.length; index++) crc = CRC32C_TABLE[(crc ^ data[index]!) & 0xff]! ^ (crc >>> 8);
  return ~crc >>> 0;
}

/** A segment is preallocated with zeros, so an interrupted write leaves them in some sector. etcd has the same rule. */
function isTornWrite(segment: Buffer, start: number, end: number): boolean {
  if (end > segment.length) return true;
  for (let offset = start, next; offset < end; offset = next) {
    next = Math.min(end, offset - (offset % SECTOR_BYTES) + SECTOR_BYTES);
    if (segment.subarray(offset, next).every((byte) => byte === 0)) return true;
  }
  return false;
}

function encodeFrame(type: number, previousCrc: number, data: Buffer): Buffer {
  const record = Buffer.concat([
    encodeField(RECORD_FIELDS.type, type),
    encodeField(RECORD_FIELDS.crc, updateCrc(previousCrc, data)),
    encodeField(RECORD_FIELDS.data, data),
  ]);
  const paddingBytes = -record.length & 7;
  const header = Buffer.alloc(FRAME_HEADER_BYTES);
  header.writeUInt32LE(record.length);
  header[7] = paddingBytes && 0x80 | paddingBytes;
  return Buffer.concat([header, record, Buffer.alloc(paddingBytes)]);
}

const readNumber = (message: Buffer, field: number): number => Number(decodeMessage(message)?.get(field) ?? 0);

/** The segment is to be cut at `offset`, and `bytes` appended. */
export interface SegmentPatch {
  offset: number;
  bytes: Buffer;
}

/** Returns undefined if every entry is marked as committed. `path` ends with the index of the segment's first entry. */
export function commitAllEntries(path: string, segment: Buffer): SegmentPatch | undefined {
  let offset = 0;
  let crc = 0;
  let state: Buffer = Buffer.alloc(0);
  let lastEntry: Buffer | undefined;
  while (offset + FRAME_HEADER_BYTES <= segment.length && segment.readBigUInt64LE(offset) !== 0n) {
    const start = offset + FRAME_HEADER_BYTES;
    const end = start + segment.readUIntLE(offset, 6);
    const paddedEnd = end + (segment[start - 1]! & 7);
    const record = paddedEnd <= segment.length ? decodeMessage(segment.subarray(start, end)) : undefined;
    const [type, recordedCrc = 0, field] = Object.values(RECORD_FIELDS).map((number) => record?.get(number));
    const data = Buffer.isBuffer(field) ? field : Buffer.alloc(0);
    // The first record continues the checksum of the previous segment.
    if (!type || (type !== RECORD_TYPES.crc && recordedCrc !== updateCrc(crc, data))) {
      if (isTornWrite(segment, start, paddedEnd)) break;
      throw new Error(`etcd's log ${path} is corrupt at byte ${offset}. Use another member, or a backup`);
    }
    crc = Number(recordedCrc);
    if (type === RECORD_TYPES.entry) lastEntry = data;
    if (type === RECORD_TYPES.state) state = data;
    offset = paddedEnd;
  }
  const firstIndex = parseInt(/([0-9a-f]+)\.wal$/.exec(path)![1]!, 16);
  const lastIndex = lastEntry ? readNumber(lastEntry, ENTRY_FIELDS.index) : firstIndex - 1;
  if (lastIndex <= readNumber(state, STATE_FIELDS.commit)) return undefined;
  const term = Math.max(readNumber(state, STATE_FIELDS.term), lastEntry ? readNumber(lastEntry, ENTRY_FIELDS.term) : 0);
  // The last value of a repeated field counts, so the 64-bit vote needs no decoding.
  const data = Buffer.concat([
    state,
    encodeField(STATE_FIELDS.term, term),
    encodeField(STATE_FIELDS.commit, lastIndex),
  ]);
  return { offset, bytes: encodeFrame(RECORD_TYPES.state, crc, data) };
}
