// Tries an archive's keys on its Secrets. Unlike a preview, it also loads a cipher that node:crypto lacks.
import { secretbox } from "@noble/ciphers/salsa.js";
import { canDecryptSample, listEncryptionKeys, listNamedKeys, type EncryptedSample } from "../policy/restore.ts";
import type { KeyVersion } from "../state/stored-cluster.ts";

const SECRETBOX_NONCE_BYTES = 24;

function canOpenSecretbox(secret: string, data: Buffer): boolean {
  try {
    const nonce = data.subarray(0, SECRETBOX_NONCE_BYTES);
    secretbox(Buffer.from(secret, "base64"), nonce).open(data.subarray(SECRETBOX_NONCE_BYTES));
    return true;
  } catch {
    // The tag or a length is wrong for this key.
    return false;
  }
}

/** `kms`: the keyring names the sample's KMS plugin, which alone has the key. */
export function decryptSample(sample: EncryptedSample, keyring: KeyVersion[]): "decrypted" | "kms" | "failed" {
  const results = listNamedKeys(listEncryptionKeys(keyring), sample).map((key) =>
    key.type === "secretbox"
      ? canOpenSecretbox(key.secret!, sample.value.subarray(Buffer.byteLength(key.prefix)))
      : canDecryptSample(key, sample),
  );
  return results.includes(true) ? "decrypted" : results.includes(undefined) ? "kms" : "failed";
}
