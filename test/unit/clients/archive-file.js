// Builds backup archives with the same libraries that read them. The lab covers those that age and tar write.
import { buffer } from "node:stream/consumers";
import { Encrypter, generateX25519Identity, identityToRecipient } from "age-encryption";
import tar from "tar-stream";

export const IDENTITY = await generateX25519Identity();
export const RECIPIENT = await identityToRecipient(IDENTITY);
export const CREATED_AT = "2027-01-02T03:04:05Z";

/** `files` maps each member's name to its content. */
export async function encodeArchive(files) {
  const pack = tar.pack();
  for (const [name, content] of Object.entries(files)) pack.entry({ name, mtime: new Date(CREATED_AT) }, content);
  pack.finalize();
  const encrypter = new Encrypter();
  encrypter.addRecipient(RECIPIENT);
  return Buffer.from(await encrypter.encrypt(await buffer(pack)));
}
