// The part of the protobuf wire format that etcd's files use: varints and length-delimited fields.

/** Returns the fields by number, or undefined if `message` is incomplete. A varint above 2^53 loses precision. */
export function decodeMessage(message: Buffer): Map<number, number | Buffer> | undefined {
  let offset = 0;
  const readVarint = (): number => {
    for (let value = 0, scale = 1; offset < message.length; scale *= 0x80) {
      const byte = message[offset++]!;
      value += (byte & 0x7f) * scale;
      if (byte < 0x80) return value;
    }
    offset = Infinity;
    return 0;
  };
  const fields = new Map<number, number | Buffer>();
  while (offset < message.length) {
    const tag = readVarint();
    const lengthOrValue = readVarint();
    const isLengthDelimited = (tag & 7) === 2;
    fields.set(tag >> 3, isLengthDelimited ? message.subarray(offset, (offset += lengthOrValue)) : lengthOrValue);
  }
  return offset === message.length ? fields : undefined;
}

function encodeVarint(value: number): Buffer {
  const bytes: number[] = [];
  for (; value >= 0x80; value = Math.floor(value / 0x80)) bytes.push((value % 0x80) | 0x80);
  return Buffer.from([...bytes, value]);
}

export const encodeField = (number: number, value: number | Buffer): Buffer =>
  Buffer.concat(
    typeof value === "number"
      ? [encodeVarint(number << 3), encodeVarint(value)]
      : [encodeVarint((number << 3) | 2), encodeVarint(value.length), value],
  );
