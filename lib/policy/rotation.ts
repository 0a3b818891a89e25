// Which versions of each cluster key the hosts accept. A rotation accepts both versions, switches the signer, and drops
// the old version in a later run.
import type { ClusterConfig } from "../config/defaults.ts";
import type { Role } from "../config/node.ts";
import { getExpiry, getPublicKeyHash, isDueForRenewal } from "../pki/certificates.ts";
import {
  CERTIFICATE_AUTHORITIES,
  generateClusterKey,
  listRequiredKeys,
  type AcceptedKeys,
  type ClusterKey,
  type ClusterKeyName,
} from "../pki/cluster-keys.ts";
import type { KeyVersions } from "../state/steps.ts";
import type { KeyVersion } from "../state/stored-cluster.ts";
import { parseDurationSeconds } from "../util/duration.ts";
import { UNKNOWN } from "../util/errors.ts";
import { computeDigest } from "../util/hash.ts";
import { findHostKeyVersions, getKeyListPath, listKeyIds } from "./host-keys.ts";
import { findOwnFacts, findRegisteredNodes, isAbsent, listOwnFacts, type PlanInput } from "./plan-input.ts";
import { listDriftedPaths } from "./restarts.ts";
import { hasUnrecordedRestore } from "./restore-state.ts";

/** The encryption version of a cluster that stored its Secrets unencrypted when it was adopted. */
export const UNENCRYPTED_VERSION = "plain";

export const listKeyNames = (keyVersions: KeyVersions): ClusterKeyName[] =>
  Object.keys(keyVersions) as ClusterKeyName[];

/** The version that should sign. The version of the user's own CA or KMS is derived from it. */
export function getDesiredKeyVersion(name: ClusterKeyName, config: ClusterConfig, keyring: KeyVersion[]): string {
  if (name === "ca" && config.ca) return `own${computeDigest(getPublicKeyHash(config.ca.cert))}`;
  if (name === "encryption" && config.kms) return `kms${computeDigest(config.kms.name)}`;
  const reached = keyring.filter((entry) => entry.name === name).map(({ version }) => Number(version) || 0);
  return String(Math.max((config.rotate.all ?? 0) + (config.rotate[name] ?? 0), ...reached));
}

/** A preview generates a CA in place of a user's CA that is not known yet. */
export const omitUnknownCa = (config: ClusterConfig): ClusterConfig =>
  Object.values(config.ca ?? {}).includes(UNKNOWN) ? { ...config, ca: undefined } : config;

/** Generates the desired versions that are missing. The signers come first in the result. */
export async function completeKeyring(config: ClusterConfig, role: Role, keyring: KeyVersion[]): Promise<KeyVersion[]> {
  const signers = await Promise.all(
    listRequiredKeys(config, role).map(async (name): Promise<KeyVersion> => {
      const version = getDesiredKeyVersion(name, config, keyring);
      const existing = keyring.find((entry) => entry.name === name && entry.version === version);
      const isUsersOwn = Number.isNaN(Number(version));
      const key = existing && !isUsersOwn ? existing.key : await generateClusterKey(name, config);
      return { ...existing, name, version, key };
    }),
  );
  const isSigner = (entry: KeyVersion): boolean =>
    signers.some(({ name, version }) => name === entry.name && version === entry.version);
  return [...signers, ...keyring.filter((entry) => !isSigner(entry))];
}

type RotationInput = Omit<PlanInput, "keyVersions">;

export const computeEncryptionKeyDigest = (key: ClusterKey): string => computeDigest(listKeyIds("encryption", key));

/** Whether the cluster step has rewritten every Secret under `signer` since any of `oldVersions` could have been in use. */
export function areSecretsRewritten(input: RotationInput, signer: ClusterKey, oldVersions: string[]): boolean {
  const spec = input.stored.clusterStep?.spec;
  return (
    spec?.rewrittenKeyDigest === computeEncryptionKeyDigest(signer) &&
    oldVersions.every((version) => spec.keyVersions.encryption?.includes(version)) &&
    !hasUnrecordedRestore(input)
  );
}

type DropDecision = { kind: "drop" } | { kind: "keep"; until: string };

/** The Nodes that joined by token before the rotation. They trust only the old CA, and the library cannot change them. */
function decideCaDrop({ controlPlanes, stored }: RotationInput, switchedAtMs: number): DropDecision {
  const registeredNodes = findRegisteredNodes(controlPlanes);
  if (!registeredNodes) return { kind: "keep", until: "a pulumi up can list the cluster's Nodes" };
  const dependents = registeredNodes.filter(
    ({ name, createdAtMs }) => !stored.nodes.has(name) && createdAtMs < switchedAtMs,
  );
  if (dependents.length === 0) return { kind: "drop" };
  const names = dependents.map(({ name }) => name).join(", ");
  return {
    kind: "keep",
    until: `these Nodes, which joined by token and depend on it, are replaced or listed in workers: ${names}`,
  };
}

function decideDrop(input: RotationInput, signer: KeyVersion, oldVersions: string[], nowMs: number): DropDecision {
  const { config, stored, controlPlanes, keyring } = input;
  const { name, version } = signer;
  const { clusterStep, readyStep } = stored;
  const reachedVersions = [
    ...[...stored.nodes.values()].flatMap(({ reconcileStep }) => reconcileStep?.spec.keyVersions ?? []),
    ...listOwnFacts(input).map((facts) => findHostKeyVersions(facts, keyring)),
    clusterStep?.spec.keyVersions,
    readyStep?.spec.keyVersions,
  ];
  const hasSwitched = reachedVersions.every((reached) => reached && (reached[name]?.[0] ?? version) === version);
  if (!hasSwitched || controlPlanes.some(isAbsent)) return { kind: "keep", until: "a later pulumi up" };
  if (name === "encryption" && !areSecretsRewritten(input, signer.key, oldVersions))
    return { kind: "keep", until: "a later pulumi up" };
  // Pods hold the CA and tokens of the service-account key, and a dedicated etcd's clients hold its CA.
  if (name !== "ca" && name !== "serviceAccount" && clusterStep!.spec.keyVersions.ca) return { kind: "drop" };
  const switchedAtMs = readyStep!.runOptions.signerChangedAtMs[name]!;
  const dropAtMs = switchedAtMs + parseDurationSeconds(config.rotate.overlap) * 1000;
  if (nowMs < dropAtMs) return { kind: "keep", until: `the first pulumi up after ${new Date(dropAtMs).toISOString()}` };
  return name === "ca" ? decideCaDrop(input, switchedAtMs) : { kind: "drop" };
}

/** An older checkpoint still lists a version that the hosts have dropped, perhaps after a leak. It must stay dropped. */
function isDroppedOnHosts(input: RotationInput, signer: KeyVersion, { name, version }: KeyVersion): boolean {
  const path = getKeyListPath(name);
  return input.controlPlanes.every((observed) => {
    const facts = findOwnFacts(observed, input.stored);
    if (!facts?.isInitialized || facts.isRestorePending || listDriftedPaths(facts).includes(path)) return false;
    const accepted = findHostKeyVersions(facts, input.keyring)[name];
    return accepted?.[0] === signer.version && !accepted.includes(version);
  });
}

export interface Rotation {
  keyVersions: KeyVersions;
  /** The keyring without the dropped versions. Old encryption keys stay in it, for old snapshots. */
  keyring: KeyVersion[];
  warnings: string[];
}

/** In `input.keyring` the signers come first. */
export function planRotation(input: RotationInput, isRestoring: boolean, nowMs = Date.now()): Rotation {
  const { stored, keyring } = input;
  const nodeSteps = [...stored.nodes.values()].flatMap(({ reconcileStep, trustStep }) => [reconcileStep, trustStep]);
  const acceptedVersions = [
    ...[...nodeSteps, stored.clusterStep].flatMap((step) => step?.spec.keyVersions ?? []),
    ...listOwnFacts(input).map((facts) => findHostKeyVersions(facts, keyring)),
  ];
  const isInUse = ({ name, version, isAdopted }: KeyVersion): boolean =>
    (isAdopted && !stored.clusterStep) || acceptedVersions.some((accepted) => accepted[name]?.includes(version));
  const keyVersions: KeyVersions = {};
  const warnings: string[] = [];
  for (const [name, entries] of Map.groupBy(keyring, (entry) => entry.name)) {
    const signer = entries[0]!;
    const oldVersions = entries
      .slice(1)
      .filter((entry) => isRestoring || name !== "encryption" || isInUse(entry))
      .filter((entry) => isRestoring || !isDroppedOnHosts(input, signer, entry))
      .map(({ version }) => version)
      .sort();
    keyVersions[name] = [signer.version];
    if (oldVersions.length > 0) {
      const decision: DropDecision = isRestoring
        ? { kind: "keep", until: "a later pulumi up" }
        : decideDrop(input, signer, oldVersions, nowMs);
      if (decision.kind === "keep") keyVersions[name].push(...oldVersions);
      const outcome = decision.kind === "drop" ? "is dropped" : `is still accepted, until ${decision.until}`;
      warnings.push(`${name}: the old version ${outcome}`);
    }
    if (name in CERTIFICATE_AUTHORITIES && isDueForRenewal(signer.key.cert, nowMs))
      warnings.push(
        `${name}: it expires on ${getExpiry(signer.key.cert).toISOString()}. Raise rotate.${name} before then`,
      );
  }
  return {
    keyVersions,
    warnings,
    keyring: keyring.filter(({ name, version }) => name === "encryption" || keyVersions[name]!.includes(version)),
  };
}

export function getAcceptedKeys(keyring: KeyVersion[], keyVersions: KeyVersions): AcceptedKeys {
  const listKeys = (name: ClusterKeyName): ClusterKey[] =>
    keyVersions[name]!.map((version) => keyring.find((entry) => entry.name === name && entry.version === version)!.key);
  return Object.fromEntries(listKeyNames(keyVersions).map((name) => [name, listKeys(name)]));
}

/** The encryption keys that only old snapshots need. */
export const listRetiredKeys = (keyring: KeyVersion[], keyVersions: KeyVersions): KeyVersion[] =>
  keyring
    .filter(({ name, version }) => name === "encryption" && !keyVersions.encryption!.includes(version))
    .filter(({ version }) => version !== UNENCRYPTED_VERSION)
    .sort((a, b) => (a.version < b.version ? -1 : 1));

/**
 * The versions that a control plane must accept before any other one switches to a new signer. Returns undefined if it
 * accepts every desired signer already.
 */
export function planTrustPass(current: KeyVersions, desired: KeyVersions): KeyVersions | undefined {
  const names = listKeyNames(desired);
  if (names.every((name) => current[name]?.includes(desired[name]![0]!) ?? true)) return undefined;
  const keepSigner = (name: ClusterKeyName): string[] => [
    ...new Set([...(current[name]?.slice(0, 1) ?? []), ...desired[name]!]),
  ];
  return Object.fromEntries(names.map((name) => [name, keepSigner(name)]));
}

export const getAdoptedKeyVersions = (keyring: KeyVersion[]): KeyVersions =>
  Object.fromEntries(keyring.filter(({ isAdopted }) => isAdopted).map(({ name, version }) => [name, [version]]));
