// A KMS v2 plugin for tests: gRPC on the abstract socket @kms, with an AES key that exists only in this process.
// It prints the name of each method that is called.
import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";
import { createServer } from "node:http2";
import { buffer } from "node:stream/consumers";

const KEY = randomBytes(32);
const KEY_ID = "test-key";
const GRPC_HEADER_BYTES = 5;

/** Encodes `values` as the protobuf fields 1, 2 and so on. Each is shorter than 128 bytes, so its length is one byte. */
const encodeMessage = (...values) =>
  Buffer.concat(
    values.flatMap((value, index) => [Buffer.of(((index + 1) << 3) | 2, value.length), Buffer.from(value)]),
  );

/** Each method takes the request's first field. */
const METHODS = {
  Status: () => encodeMessage("v2", "ok", KEY_ID),
  Encrypt(plaintext) {
    const iv = randomBytes(16);
    return encodeMessage(Buffer.concat([iv, createCipheriv("aes-256-ctr", KEY, iv).update(plaintext)]), KEY_ID);
  },
  Decrypt: (ciphertext) =>
    encodeMessage(createDecipheriv("aes-256-ctr", KEY, ciphertext.subarray(0, 16)).update(ciphertext.subarray(16))),
};

createServer(async (request, response) => {
  const method = request.url.split("/").at(-1);
  const message = (await buffer(request)).subarray(GRPC_HEADER_BYTES);
  const reply = METHODS[method](message.subarray(2, 2 + message[1]));
  console.log(method);
  response.writeHead(200, { "content-type": "application/grpc" }).addTrailers({ "grpc-status": "0" });
  response.end(Buffer.concat([Buffer.of(0, 0, 0, 0, reply.length), reply]));
}).listen("\0kms");
