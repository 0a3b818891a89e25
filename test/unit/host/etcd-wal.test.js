import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { commitAllEntries } from "../../../lib/host/etcd-wal.ts";

// From a member of etcd 3.5 that was killed just after it had acknowledged entry 13. The recorded commit index is 12.
const NAME = "0000000000000000-0000000000000000.wal";
const SEGMENT = readFileSync(join(import.meta.dirname, "../../fixtures/wal", NAME));
const preallocate = (bytes) => Buffer.concat([bytes], 8192);

test("the last acknowledged entry is committed, with the record that etcd accepted for this log", () => {
  const { offset, bytes } = commitAllEntries(NAME, preallocate(SEGMENT));
  assert.equal(offset, SEGMENT.length);
  assert.equal(
    bytes.toString("hex"),
    "1d00000000000083080310c88cff8f071a13080210fbfa8ba392e69eebdd01180c0802180d000000",
  );
  assert.equal(commitAllEntries(NAME, Buffer.concat([SEGMENT, bytes])), undefined);
});

test("an interrupted write at the end is replaced, and other damage is an error", () => {
  const partialFrame = Buffer.from("00040000000000000802100112", "hex");
  const tornSegment = Buffer.concat([SEGMENT, partialFrame]);
  for (const segment of [tornSegment, preallocate(tornSegment)])
    assert.deepEqual(commitAllEntries(NAME, segment), commitAllEntries(NAME, SEGMENT));
  const offset = SEGMENT.indexOf("/k3");
  assert.throws(() => commitAllEntries(NAME, preallocate(SEGMENT.with(offset, 1))), /is corrupt at byte/);
});
