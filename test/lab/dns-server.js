// `node dns-server.js ADDRESS PORT ANSWER`: answers every A query with the IPv4 address ANSWER, and others with no record.
import { createSocket } from "node:dgram";

const [address, port, answer] = process.argv.slice(2);
const HEADER_BYTES = 12;
/** A pointer to the question's name, type A, class IN, a TTL of 5 s, and the address. */
const RECORD = Buffer.of(0xc0, HEADER_BYTES, 0, 1, 0, 1, 0, 0, 0, 5, 0, 4, ...answer.split(".").map(Number));

const socket = createSocket("udp4", (query, client) => {
  const typeOffset = query.indexOf(0, HEADER_BYTES) + 1;
  const records = query.readUInt16BE(typeOffset) === 1 ? [RECORD] : [];
  const header = Buffer.of(query[0], query[1], 0x81, 0x80, 0, 1, 0, records.length, 0, 0, 0, 0);
  socket.send([header, query.subarray(HEADER_BYTES, typeOffset + 4), ...records], client.port, client.address);
});
socket.bind(Number(port), address);
