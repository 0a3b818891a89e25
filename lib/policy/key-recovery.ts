// Completes a keyring that has lost versions, from the stored steps and from the hosts.
import type { ClusterConfig } from "../config/defaults.ts";
import { RETIRED_ENCRYPTION_KEYS } from "../config/paths.ts";
import type { HostState } from "../host/host-state.ts";
import { getPublicKey, getPublicKeyHash } from "../pki/certificates.ts";
import { createEncryptionKey, type ClusterKey, type ClusterKeyName } from "../pki/cluster-keys.ts";
import { listProviderIds } from "../pki/encryption-providers.ts";
import { decodeRetiredKeys } from "../state/stash.ts";
import type { KeyVersion, StoredCluster } from "../state/stored-cluster.ts";
import { computeDigest } from "../util/hash.ts";
import { tryParseYaml } from "../util/yaml.ts";
import {
  getKeyListPath,
  listKeyIds,
  listKeyringIds,
  listUnknownKeyIds,
  parseEncryptionEntries,
  splitPemBlocks,
} from "./host-keys.ts";
import { getDesiredKeyVersion, listKeyNames } from "./rotation.ts";

const hasVersion = (keyring: KeyVersion[], name: ClusterKeyName, version: string): boolean =>
  keyring.some((entry) => entry.name === name && entry.version === version);

/** The stored keyring, with any version whose Stash is lost and that a stored step still holds. */
export function recoverStoredKeyring({ keyring, nodes, clusterStep }: StoredCluster): KeyVersion[] {
  const recovered = [...keyring];
  const nodeSteps = [...nodes.values()].flatMap(({ reconcileStep, trustStep }) => [reconcileStep, trustStep]);
  // A worker's step has no private key.
  for (const step of [clusterStep, ...nodeSteps.filter((nodeStep) => nodeStep?.spec.role !== "worker")]) {
    if (!step) continue;
    for (const name of listKeyNames(step.spec.keyVersions))
      for (const [index, version] of step.spec.keyVersions[name]!.entries())
        if (!hasVersion(recovered, name, version))
          recovered.push({ name, version, key: step.secrets.acceptedKeys[name]![index]! });
  }
  return recovered;
}

export const getPrivateKeyPath = (name: ClusterKeyName): string => getKeyListPath(name).replace(/\.(crt|pub)$/, ".key");

/** A version that is accepted or kept for old snapshots, and never signs. */
const createOldVersion = (name: ClusterKeyName, key: ClusterKey): KeyVersion => ({
  name,
  version: `recovered${computeDigest(listKeyIds(name, key))}`,
  key,
});

/** Adds the encryption keys among `candidates` that `keyring` lacks, as versions that only decrypt. */
export function addOldEncryptionKeys(keyring: KeyVersion[], candidates: KeyVersion[]): KeyVersion[] {
  const knownIds = listKeyringIds(keyring, "encryption");
  const unknown = candidates.filter(
    ({ name, key }) => name === "encryption" && listKeyIds("encryption", key).some((id) => !knownIds.includes(id)),
  );
  return [...keyring, ...unknown.map(({ key }) => createOldVersion("encryption", key))];
}

/** Adds the retired encryption keys that a host keeps for old snapshots. */
export const recoverRetiredKeys = (keyring: KeyVersion[], { files }: Pick<HostState, "files">): KeyVersion[] =>
  addOldEncryptionKeys(keyring, decodeRetiredKeys(tryParseYaml(files[RETIRED_ENCRYPTION_KEYS])) ?? []);

/** The version under which a host's signer stays the signer, so that recovering it starts no rotation. */
function chooseSignerVersion(
  config: ClusterConfig,
  keyring: KeyVersion[],
  name: ClusterKeyName,
  key: ClusterKey,
): string {
  const desired = getDesiredKeyVersion(name, config, keyring);
  const isUsersOwn =
    name === "ca"
      ? config.ca && getPublicKeyHash(config.ca.cert) === getPublicKeyHash(key.cert)
      : name === "encryption" && config.kms && listKeyIds(name, key)[0] === listProviderIds([{ kms: config.kms }])[0];
  if (isUsersOwn) return desired;
  let version = Number(desired) || 0;
  while (hasVersion(keyring, name, String(version))) version++;
  return String(version);
}

/**
 * Adds the key that the host has and `keyring` lacks. `files` includes the private key's file. Returns undefined if that
 * file is missing or does not match.
 */
export function recoverHostKey(
  config: ClusterConfig,
  keyring: KeyVersion[],
  name: ClusterKeyName,
  files: Record<string, string>,
): KeyVersion[] | undefined {
  const keyList = files[getKeyListPath(name)];
  const createSigner = (key: ClusterKey): KeyVersion => ({
    name,
    version: chooseSignerVersion(config, keyring, name, key),
    key,
  });
  if (name === "encryption") {
    const unknownIds = listUnknownKeyIds({ files }, name, listKeyringIds(keyring, name));
    const entries = parseEncryptionEntries(keyList);
    const providers = entries.flatMap((entry) => entry.providers);
    const unknown = providers.filter((provider) => listProviderIds([provider]).some((id) => unknownIds.includes(id)));
    const key = createEncryptionKey(unknown, [...new Set(entries.flatMap((entry) => entry.resources))]);
    return [...keyring, unknown[0] === providers[0] ? createSigner(key) : createOldVersion(name, key)];
  }
  const [cert, ...olderCerts] = splitPemBlocks(keyList);
  const [key] = splitPemBlocks(files[getPrivateKeyPath(name)]).filter((block) => block.includes("PRIVATE KEY"));
  if (!cert || !key || getPublicKey(key) !== getPublicKey(cert)) return undefined;
  // Tokens that an older service-account key signed stay valid. An older CA is of no use without its private key.
  const olderVersions = (name === "serviceAccount" ? olderCerts : [])
    .map((olderCert) => createOldVersion(name, { cert: olderCert, key: "" }))
    .filter((older) => !listKeyringIds(keyring, name).includes(listKeyIds(name, older.key)[0]!));
  return [...keyring, createSigner({ cert, key }), ...olderVersions];
}
