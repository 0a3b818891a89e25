// Brings a private key into a form that both SSH clients read.
import { createPrivateKey, type KeyObject } from "node:crypto";
import { getErrorMessage } from "../util/errors.ts";
import { HostError } from "./errors.ts";
import type { SshTarget } from "./ssh-config.ts";
import { encodeFields } from "./ssh-fields.ts";

/** Removes the whitespace around the lines of a key that was pasted or indented. */
const normalizeLines = (key: string): string => `${key.trim().replace(/[ \t]*(\r\n?|\n)[ \t]*/g, "\n")}\n`;

/** Writes the unencrypted format of OpenSSH's PROTOCOL.key, the only one in which both clients read an Ed25519 key. */
function encodeEd25519Key(key: KeyObject): string {
  const { d, x } = key.export({ format: "jwk" });
  const publicBytes = Buffer.from(x!, "base64url");
  const publicKey = encodeFields("ssh-ed25519", publicBytes);
  const checkIntegers = Buffer.alloc(8);
  const secretAndComment = encodeFields(Buffer.concat([Buffer.from(d!, "base64url"), publicBytes]), "");
  const unpadded = Buffer.concat([checkIntegers, publicKey, secretAndComment]);
  const padding = Buffer.from([1, 2, 3, 4, 5, 6, 7]).subarray(0, -unpadded.length & 7);
  const keyCount = Buffer.from([0, 0, 0, 1]);
  const body = Buffer.concat([
    Buffer.from("openssh-key-v1\0"),
    encodeFields("none", "none", ""),
    keyCount,
    encodeFields(publicKey, Buffer.concat([unpadded, padding])),
  ]);
  const lines = body.toString("base64").match(/.{1,70}/g)!;
  return ["-----BEGIN OPENSSH PRIVATE KEY-----", ...lines, "-----END OPENSSH PRIVATE KEY-----", ""].join("\n");
}

function convertPkcs8Key(pem: string, passphrase = ""): string {
  const key = createPrivateKey({ key: pem, passphrase });
  switch (key.asymmetricKeyType) {
    case "rsa":
      return key.export({ type: "pkcs1", format: "pem" }).toString();
    case "ec":
      return key.export({ type: "sec1", format: "pem" }).toString();
    case "ed25519":
      return encodeEd25519Key(key);
    default:
      throw new Error(`SSH needs an RSA, ECDSA or Ed25519 key, and this one is ${key.asymmetricKeyType}`);
  }
}

export const createPrivateKeyError = (target: SshTarget, reason: string): HostError =>
  new HostError(target, `ssh.privateKey or its password is not usable: ${reason}`, "client");

/** Returns `ssh.privateKey`, if it is set. A PKCS#8 key is decrypted and converted. */
export function readPrivateKey(target: SshTarget): string | undefined {
  const { privateKey, privateKeyPassword } = target.ssh;
  if (!privateKey) return undefined;
  const key = normalizeLines(privateKey);
  try {
    return /-----BEGIN (ENCRYPTED )?PRIVATE KEY-----/.test(key) ? convertPkcs8Key(key, privateKeyPassword) : key;
  } catch (error) {
    throw createPrivateKeyError(target, getErrorMessage(error));
  }
}
