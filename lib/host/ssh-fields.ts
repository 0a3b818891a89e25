// The length-prefixed strings of RFC 4251, of which SSH keys and certificates consist.

export const encodeFields = (...fields: (Buffer | string)[]): Buffer =>
  Buffer.concat(
    fields.flatMap((field) => {
      const length = Buffer.alloc(4);
      length.writeUInt32BE(Buffer.byteLength(field));
      return [length, Buffer.from(field)];
    }),
  );

/** Returns the first `count` fields of `bytes`, or fewer if it ends before them. */
export function decodeFields(bytes: Buffer, count: number): Buffer[] {
  if (count === 0 || bytes.length < 4) return [];
  const end = 4 + bytes.readUInt32BE();
  return [bytes.subarray(4, end), ...decodeFields(bytes.subarray(end), count - 1)];
}
