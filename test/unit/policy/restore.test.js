import assert from "node:assert/strict";
import { createCipheriv } from "node:crypto";
import { test } from "node:test";
import { generateCa } from "../../../lib/pki/certificates.ts";
import { createEncryptionKey } from "../../../lib/pki/cluster-keys.ts";
import { validateSnapshot } from "../../../lib/policy/restore.ts";

const ownCa = await generateCa("kubernetes", "ECDSA-P256", 3600);
const otherCa = await generateCa("kubernetes", "ECDSA-P256", 3600);
const [ownSecret, otherSecret] = [Buffer.alloc(32, 1), Buffer.alloc(32, 2)];
const SECRET_KEY = "/registry/secrets/default/example";

const createProvider = (type, name) => ({ [type]: { keys: [{ name, secret: ownSecret.toString("base64") }] } });
const PROVIDERS = [
  createProvider("secretbox", "key-0123abcd"),
  ...["aescbc", "aesgcm", "secretbox"].map((type) => createProvider(type, "key1")),
  { kms: { apiVersion: "v2", name: "vault" } },
  { identity: {} },
];
const createKeyring = (caVersion = "0") => [
  { name: "ca", version: caVersion, key: ownCa },
  { name: "encryption", version: "0", key: createEncryptionKey(PROVIDERS) },
];

function createSample(type, name, secret = ownSecret) {
  const prefix = `k8s:enc:${type}:${type === "kms" ? "v2" : "v1"}:${name}:`;
  const isGcm = type === "aesgcm";
  const nonce = Buffer.alloc(isGcm ? 12 : 16, 7);
  const cipher = createCipheriv(isGcm ? "aes-256-gcm" : "aes-256-cbc", secret, nonce);
  if (isGcm) cipher.setAAD(Buffer.from(SECRET_KEY));
  const parts = [nonce, cipher.update("k8s\0secret"), cipher.final(), ...(isGcm ? [cipher.getAuthTag()] : [])];
  return { prefix, key: SECRET_KEY, value: Buffer.concat([Buffer.from(prefix), ...parts]) };
}

function listMessages(summary, target) {
  return validateSnapshot(
    { hasValidTrailer: true, peerAddresses: ["192.0.2.11"], caCertificates: [], encryptedSamples: [], ...summary },
    {
      clusterId: "own",
      keyring: createKeyring(),
      etcdVersion: "3.6.5-0",
      knownEtcdAddresses: [],
      isDedicatedEtcd: false,
      ...target,
    },
  ).map(({ message }) => message);
}

function assertMessages(messages, ...patterns) {
  assert.equal(messages.length, patterns.length, messages.join("\n"));
  patterns.forEach((pattern, index) => assert.match(messages[index], pattern));
}

const UNPROVEN = /no cluster ID, CA or encryption key of this cluster.*restore\.force/;
const MISSING_KEY = /which this stack does not have/;

test("another cluster's snapshot is refused", () => {
  const summary = {
    clusterId: "other",
    caCertificates: [otherCa.cert],
    encryptedSamples: [createSample("secretbox", "key-ffffffff")],
  };
  assertMessages(
    listMessages(summary, { knownEtcdAddresses: ["192.0.2.11"] }),
    /of cluster other, expected own/,
    MISSING_KEY,
  );
});

test("the cluster ID, a CA or a generated key name each prove identity", () => {
  assertMessages(listMessages({ clusterId: "own" }));
  assertMessages(listMessages({ caCertificates: [otherCa.cert, ownCa.cert] }));
  assertMessages(listMessages({ encryptedSamples: [createSample("secretbox", "key-0123abcd")] }));
  assertMessages(listMessages({ caCertificates: [otherCa.cert] }), UNPROVEN);
});

test("an AES key with a common name counts only if it decrypts the sample", () => {
  for (const type of ["aescbc", "aesgcm"]) {
    assertMessages(listMessages({ encryptedSamples: [createSample(type, "key1")] }));
    assertMessages(
      listMessages({ encryptedSamples: [createSample(type, "key1", otherSecret)] }),
      UNPROVEN,
      MISSING_KEY,
    );
  }
});

test("a key that cannot be verified counts as present, and does not prove identity", () => {
  for (const sample of [createSample("secretbox", "key1"), createSample("kms", "vault")])
    assertMessages(listMessages({ encryptedSamples: [sample] }), UNPROVEN);
});

test("member addresses prove identity only where a snapshot can have no better evidence", () => {
  const overlapping = { knownEtcdAddresses: ["192.0.2.11"] };
  const rotated = { keyring: createKeyring("1") };
  const encrypted = { encryptedSamples: [createSample("secretbox", "key1")] };
  assertMessages(listMessages({}, { ...overlapping, ...rotated }));
  assertMessages(listMessages({}, overlapping), UNPROVEN);
  assertMessages(listMessages({}, rotated), UNPROVEN);
  assertMessages(listMessages(encrypted, { ...overlapping, ...rotated }), UNPROVEN);
  const dedicated = { isDedicatedEtcd: true, keyring: [] };
  assertMessages(listMessages(encrypted, { ...overlapping, ...dedicated }));
  assertMessages(listMessages({}, dedicated), UNPROVEN);
  assertMessages(listMessages({ clusterId: "other" }, { ...overlapping, ...dedicated }), /of cluster other/);
});

test("force skips only the identity check", () => {
  assertMessages(listMessages({ clusterId: "other" }, { force: true }));
  const summary = {
    hasValidTrailer: false,
    storageVersion: "3.7.0",
    encryptedSamples: [createSample("aescbc", "key2")],
  };
  assertMessages(listMessages(summary, { force: true }), /no SHA-256 trailer/, /storage version 3\.7\.0/, MISSING_KEY);
});

test("etcd must not be of an older minor than the snapshot's data", () => {
  assertMessages(listMessages({ clusterId: "own", clusterVersion: "3.5.0" }));
  assertMessages(listMessages({ clusterId: "own", storageVersion: "3.6.0" }));
  for (const field of ["storageVersion", "clusterVersion"])
    assertMessages(
      listMessages({ clusterId: "own", [field]: "3.6.0" }, { etcdVersion: "3.5.26-0" }),
      /etcd 3\.5\.26-0 cannot read/,
    );
});
