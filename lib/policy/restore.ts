// Decides whether a snapshot may replace a cluster's data.
import { createDecipheriv } from "node:crypto";
import type { Fields } from "../config/types/index.ts";
import { getMinorVersion } from "../config/versions.ts";
import { splitCertificates } from "../pki/certificates.ts";
import type { KeyVersion } from "../state/stored-cluster.ts";
import type { Diagnostic } from "../util/errors.ts";
import { isMap } from "../util/values.ts";
import { findOwnFacts, listOwnFacts, type PlanInput } from "./plan-input.ts";

/** The most recently written value that has an encryption prefix. */
export interface EncryptedSample {
  /** `k8s:enc:<type>:<version>:<name>:` */
  prefix: string;
  /** The etcd key, which AES-GCM authenticates. */
  key: string;
  /** The stored bytes, including the prefix. */
  value: Buffer;
}

export interface SnapshotSummary {
  /** Of the whole file. */
  sha256: string;
  /** False if the file has no SHA-256 trailer, as with a copy of a member's `db` file. */
  hasValidTrailer: boolean;
  /** etcd records it from 3.6. */
  storageVersion?: string;
  clusterVersion?: string;
  peerAddresses: string[];
  /** The library's cluster ID. Snapshots from its earlier releases have none. */
  clusterId?: string;
  /** The certificates in the ConfigMap `kube-system/kube-root-ca.crt`. */
  caCertificates: string[];
  /** One for each prefix that the latest revision of some key has. */
  encryptedSamples: EncryptedSample[];
  /** The names of its Node objects. */
  nodeNames?: string[];
}

export interface RestoreTarget {
  clusterId: string;
  keyring: KeyVersion[];
  /** The version or image tag of the etcd that will open the snapshot. */
  etcdVersion: string;
  /** The addresses of current and former members. */
  knownEtcdAddresses: string[];
  isDedicatedEtcd: boolean;
  /** `restore.force`, which skips only the identity check. */
  force?: boolean;
}

interface EncryptionKey {
  type: string;
  name: string;
  prefix: string;
  /** In base64. A KMS plugin has none. */
  secret?: string;
}

const SETTING_PATH = "restore.from";
/** The random names that `generateClusterKey` gives. */
const GENERATED_KEY_NAME = /^key-[0-9a-f]{8}$/;
/** How a stored object starts, in hexadecimal: as protobuf, JSON or CBOR. */
const OBJECT_SIGNATURE = /^(6b387300|7b22|d9d9f7)/;

export function listEncryptionKeys(keyring: KeyVersion[]): EncryptionKey[] {
  const providers = keyring.flatMap(({ name, key }) =>
    name === "encryption" ? (JSON.parse(key.key) as Fields[]) : [],
  );
  return providers.flatMap(Object.entries).flatMap(([type, settings]) => {
    if (type === "identity" || !isMap(settings)) return [];
    const keys = (settings.keys ?? [settings]) as { name: string; secret?: string }[];
    const version = (settings.apiVersion as string | undefined) ?? "v1";
    return keys.map(({ name, secret }) => ({ type, name, secret, prefix: `k8s:enc:${type}:${version}:${name}:` }));
  });
}

/** Returns undefined for secretbox and KMS, which `node:crypto` cannot decrypt. */
export function canDecryptSample(
  { type, prefix, secret = "" }: EncryptionKey,
  sample: EncryptedSample,
): boolean | undefined {
  if (type !== "aescbc" && type !== "aesgcm") return undefined;
  const key = Buffer.from(secret, "base64");
  const data = sample.value.subarray(Buffer.byteLength(prefix));
  try {
    if (type === "aescbc") {
      const decipher = createDecipheriv(`aes-${key.length * 8}-cbc`, key, data.subarray(0, 16));
      // CBC is not authenticated, and a wrong key can give valid padding.
      return OBJECT_SIGNATURE.test(
        Buffer.concat([decipher.update(data.subarray(16)), decipher.final()]).toString("hex", 0, 4),
      );
    }
    const decipher = createDecipheriv(`aes-${key.length * 8}-gcm` as "aes-256-gcm", key, data.subarray(0, 12));
    decipher.setAAD(Buffer.from(sample.key)).setAuthTag(data.subarray(-16)).update(data.subarray(12, -16));
    decipher.final();
    return true;
  } catch {
    // Nothing here does I/O: an exception means that the padding, the tag or a length is wrong for this key.
    return false;
  }
}

/** `same-name` is a key that has the sample's name and cannot be verified, such as another cluster's `key1` might. */
type SampleMatch = "verified" | "same-name" | "missing";

export const listNamedKeys = (keys: EncryptionKey[], { value }: EncryptedSample): EncryptionKey[] =>
  keys.filter(({ prefix }) => value.toString("utf8", 0, Buffer.byteLength(prefix)) === prefix);

function matchSample(keys: EncryptionKey[], sample: EncryptedSample): SampleMatch {
  const results = listNamedKeys(keys, sample).map(
    (key) => canDecryptSample(key, sample) ?? (GENERATED_KEY_NAME.test(key.name) || undefined),
  );
  if (results.includes(true)) return "verified";
  return results.includes(undefined) ? "same-name" : "missing";
}

function isOwnSnapshot(summary: SnapshotSummary, target: RestoreTarget, keys: EncryptionKey[]): boolean {
  if (summary.clusterId === target.clusterId) return true;
  const caVersions = target.keyring.filter(({ name }) => name === "ca");
  const removeWhitespace = (pem: string): string => pem.replace(/\s/g, "");
  // The rest of a chain is above the cluster's CA, and other clusters may share it.
  const ownCertificates = caVersions
    .flatMap(({ key }) => splitCertificates(key.cert).slice(0, 1))
    .map(removeWhitespace);
  if (summary.caCertificates.some((pem) => ownCertificates.includes(removeWhitespace(pem)))) return true;
  if (summary.encryptedSamples.some((sample) => matchSample(keys, sample) === "verified")) return true;

  // Addresses are weak evidence, so they count only where the snapshot can have no better.
  if (summary.clusterId !== undefined) return false;
  if (!summary.peerAddresses.some((address) => target.knownEtcdAddresses.includes(address))) return false;
  // A dedicated etcd's data is encrypted by its clients, whose keys are not in this keyring.
  if (target.isDedicatedEtcd) return true;
  return summary.encryptedSamples.length === 0 && caVersions.some(({ version }) => Number(version) > 0);
}

export function validateSnapshot(summary: SnapshotSummary, target: RestoreTarget): Diagnostic[] {
  const messages: string[] = [];
  const keys = listEncryptionKeys(target.keyring);
  if (!summary.hasValidTrailer)
    messages.push(
      "the snapshot has no SHA-256 trailer, which etcd requires for a restore. It is truncated, or is a copy of a member's db file. Use a file from backup.fetch, backup.schedule or etcdctl snapshot save.",
    );
  if (!target.force && !isOwnSnapshot(summary, target, keys)) {
    const members = summary.peerAddresses.join(", ") || "none";
    const finding =
      summary.clusterId === undefined
        ? "the snapshot has no cluster ID, CA or encryption key of this cluster"
        : `the snapshot is of cluster ${summary.clusterId}, expected ${target.clusterId}`;
    messages.push(
      `${finding} (its etcd members: ${members}). Use a snapshot of this cluster, or set restore.force to true.`,
    );
  }
  const dataVersion = summary.storageVersion ?? summary.clusterVersion;
  if (dataVersion !== undefined && getMinorVersion(target.etcdVersion) < getMinorVersion(dataVersion))
    messages.push(
      `the snapshot has storage version ${dataVersion}, which etcd ${target.etcdVersion} cannot read. Use an older snapshot, or a version with etcd 3.${getMinorVersion(dataVersion)} or later.`,
    );
  if (dataVersion !== undefined && getMinorVersion(target.etcdVersion) > getMinorVersion(dataVersion) + 1)
    messages.push(
      `the snapshot has storage version ${dataVersion}, and etcd ${target.etcdVersion} reads only that of the previous minor. Restore with etcd 3.${getMinorVersion(dataVersion) + 1}, and then upgrade.`,
    );
  for (const sample of target.isDedicatedEtcd ? [] : summary.encryptedSamples)
    if (matchSample(keys, sample) === "missing")
      messages.push(
        `the snapshot's ${sample.key} is encrypted with the key "${sample.prefix}", which this stack does not have, so the API server could not read it. Restore in the stack that took the snapshot, or import a checkpoint that has the key.`,
      );
  return messages.map((message) => ({ path: SETTING_PATH, message }));
}

/** Upstream's images of etcd 3.6.0 to 3.6.4 lack etcdutl, and the etcdctl of 3.6 cannot restore. */
export function validateRestoreImage(image: string): Diagnostic[] {
  const tag = /^registry\.k8s\.io\/etcd:(3\.6\.[0-4]-0)(@|$)/.exec(image)?.[1];
  const message = `the image of etcd ${tag} has no etcdutl, which a restore requires. Use 3.6.5-0 or later.`;
  return tag ? [{ path: "etcd.local.imageTag", message }] : [];
}

function findSurvivorError(input: PlanInput, name: string): string | undefined {
  const { controlPlanes, stored } = input;
  const survivor = controlPlanes.find(({ node }) => node.name === name);
  if (!survivor) return `${name} is not one of ${controlPlanes.map(({ node }) => node.name).join(", ")}.`;
  // The step checks a host that was not read.
  if (!survivor.facts) return undefined;
  const facts = findOwnFacts(survivor, stored);
  if (!facts?.hasEtcdData) return `${name} has no etcd data of this cluster. Name a member that has, or use a backup.`;
  if (facts.isSuperseded)
    return `${name} was left out of an earlier restore, so its data is outdated. Name another member.`;
  const hasQuorum = listOwnFacts(input).some(({ etcd }) => etcd?.members.some(({ isHealthy }) => isHealthy));
  return hasQuorum
    ? "etcd has a quorum and accepts writes, which this restore would lose. Remove `restore`: pulumi up replaces lost members."
    : undefined;
}

/** Whether the member `name` can be the source of a restore. */
export function validateSurvivor(input: PlanInput, name: string): Diagnostic[] {
  const message = findSurvivorError(input, name);
  return message ? [{ path: SETTING_PATH, message }] : [];
}
