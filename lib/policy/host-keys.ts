// Compares the cluster keys on a host with those in state, which may be older than the host or partly deleted.
import { createPublicKey } from "node:crypto";
import { ENCRYPTION_CONFIG, getPkiPath } from "../config/paths.ts";
import type { Fields } from "../config/types/index.ts";
import type { HostState } from "../host/host-state.ts";
import { CERTIFICATE_AUTHORITIES, type ClusterKey, type ClusterKeyName } from "../pki/cluster-keys.ts";
import { listProviderIds } from "../pki/encryption-providers.ts";
import type { KeyVersions, ReconcileStep } from "../state/steps.ts";
import type { KeyVersion } from "../state/stored-cluster.ts";
import { computeDigest } from "../util/hash.ts";
import { tryParseYaml } from "../util/yaml.ts";

type HostFiles = Pick<HostState, "files">;

/** Stands first among the encryption IDs of a host or key that writes Secrets unencrypted. */
const IDENTITY_PROVIDER = "identity";

/** The file that lists the accepted versions of a key. The first one in it signs or encrypts. */
export function getKeyListPath(name: ClusterKeyName): string {
  if (name === "encryption") return ENCRYPTION_CONFIG;
  return getPkiPath(name === "serviceAccount" ? "sa.pub" : `${CERTIFICATE_AUTHORITIES[name].file}.crt`);
}

export const splitPemBlocks = (text = ""): string[] =>
  text.match(/-----BEGIN [A-Z ]+-----[^-]+-----END [A-Z ]+-----\n?/g) ?? [];

const publicKeyIds = new Map<string, string[]>();

/** A block that does not parse holds no key, so a damaged file is repaired like any other drift. */
function parsePublicKeyId(block: string): string[] {
  try {
    return [computeDigest(createPublicKey(block).export({ format: "jwk" }))];
  } catch {
    return [];
  }
}

const listPublicKeyIds = (text?: string): string[] =>
  splitPemBlocks(text).flatMap((block) => publicKeyIds.getOrInsertComputed(block, parsePublicKeyId));

const listEncryptionIds = (providers: Fields[]): string[] => [
  ...(providers[0]?.identity ? [IDENTITY_PROVIDER] : []),
  ...listProviderIds(providers),
];

export interface EncryptionEntry {
  resources: string[];
  providers: Fields[];
}

export function parseEncryptionEntries(text: string | undefined): EncryptionEntry[] {
  const entries = tryParseYaml<{ resources?: unknown }>(text)?.resources;
  return Array.isArray(entries)
    ? (entries as EncryptionEntry[]).filter((entry) => Array.isArray(entry?.providers))
    : [];
}

/** An adopted encryption key may hold several providers, and so has several IDs. */
export const listKeyIds = (name: ClusterKeyName, { cert, key }: ClusterKey): string[] =>
  name === "encryption" ? listEncryptionIds(JSON.parse(key) as Fields[]) : listPublicKeyIds(cert).slice(0, 1);

function listHostKeyIds(host: HostFiles, name: ClusterKeyName): string[] {
  const text = host.files[getKeyListPath(name)];
  if (name !== "encryption") return listPublicKeyIds(text);
  return listEncryptionIds(parseEncryptionEntries(text).flatMap(({ providers }) => providers));
}

/** The keys that overwriting the host's files would destroy. Of a CA or service-account key, a host holds only the signer's. */
export function listUnknownKeyIds(host: HostFiles, name: ClusterKeyName, knownIds: string[]): string[] {
  const hostIds = listHostKeyIds(host, name);
  return hostIds
    .slice(0, name === "encryption" ? undefined : 1)
    .filter((id) => id !== IDENTITY_PROVIDER && !knownIds.includes(id));
}

export const listKeyringIds = (keyring: KeyVersion[], name: ClusterKeyName): string[] =>
  keyring.flatMap((entry) => (entry.name === name ? listKeyIds(name, entry.key) : []));

/** The versions in `keyring` that the host accepts, in the host's order. A key that the host lacks has no entry. */
export function findHostKeyVersions(host: HostFiles, keyring: KeyVersion[]): KeyVersions {
  const keyVersions: KeyVersions = {};
  for (const [name, entries] of Map.groupBy(keyring, (entry) => entry.name)) {
    const versions = listHostKeyIds(host, name).flatMap(
      (id) => entries.find(({ key }) => listKeyIds(name, key).includes(id))?.version ?? [],
    );
    if (versions.length > 0) keyVersions[name] = [...new Set(versions)];
  }
  return keyVersions;
}

export const describeUnknownKeys = (names: ClusterKeyName[]): string =>
  `it holds keys that the stack's state does not have (${names.map(getKeyListPath).join(", ")}), so it was not changed. ` +
  "If the state is older than the cluster, import a newer checkpoint, or set `adopt: true` to copy the keys into state. " +
  "If the host was removed before a rotation, wipe it.";

/** Returns an error message if the step would overwrite a key that state does not have. */
export function validateHostKeys(
  host: HostFiles,
  { spec, secrets, runOptions }: Pick<ReconcileStep, "spec" | "secrets" | "runOptions">,
): string | undefined {
  if (spec.role === "worker") return undefined;
  const names = (Object.keys(secrets.acceptedKeys) as ClusterKeyName[]).filter((name) => {
    const acceptedIds = secrets.acceptedKeys[name]!.flatMap((key) => listKeyIds(name, key));
    return listUnknownKeyIds(host, name, [...acceptedIds, ...(runOptions.retiredProviderIds ?? [])]).length > 0;
  });
  return names.length > 0 ? describeUnknownKeys(names) : undefined;
}
