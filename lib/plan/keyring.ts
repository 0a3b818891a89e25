// Assembles a run's keyring from state and from the hosts. It never generates a key in place of one that a host has.
import type { ClusterConfig } from "../config/defaults.ts";
import { listRequiredKeys, type ClusterKeyName } from "../pki/cluster-keys.ts";
import { hasClusterCa, listKeyPaths, parseAdoptedKeyring } from "../policy/adoption.ts";
import { describeUnknownKeys, getKeyListPath, listKeyringIds, listUnknownKeyIds } from "../policy/host-keys.ts";
import { getPrivateKeyPath, recoverHostKey, recoverRetiredKeys } from "../policy/key-recovery.ts";
import { findOwnFacts, isAbsent, type ObservedNode } from "../policy/plan-input.ts";
import type { KeyVersion, StoredCluster } from "../state/stored-cluster.ts";
import type { Diagnostic } from "../util/errors.ts";

export type ReadHostFiles = (host: ObservedNode, paths: string[]) => Promise<Record<string, string>>;

interface KeyringRequest {
  config: ClusterConfig;
  stored: StoredCluster;
  /** The versions that state holds. */
  keyring: KeyVersion[];
  controlPlanes: ObservedNode[];
  readHostFiles: ReadHostFiles;
}

export interface KeyringResult {
  keyring: KeyVersion[];
  errors: Diagnostic[];
  warnings: string[];
}

async function adoptKeyring(request: KeyringRequest): Promise<KeyVersion[]> {
  const { config, controlPlanes, readHostFiles } = request;
  const source = controlPlanes.find(hasClusterCa);
  if (!source) return [];
  const keyring = parseAdoptedKeyring(config, source, await readHostFiles(source, listKeyPaths(config, source)));
  return recoverRetiredKeys(keyring, source.facts!);
}

/** A host that cannot be read may hold a key of which state has no version, so none may be generated. */
function validateMissingKeys({ controlPlanes }: KeyringRequest, names: ClusterKeyName[]): Diagnostic[] {
  const unread = controlPlanes.filter((observed) => isAbsent(observed) && observed.stored.prepareStep);
  const message = `the stack's state lacks ${names.join(", ")}, which this host may hold. Make the host reachable and unpause it, or remove it.`;
  return names.length > 0 ? unread.map(({ node }) => ({ path: node.name, message })) : [];
}

/**
 * A key of which state has no version at all is copied from the cluster's own hosts. A key that conflicts with a stored
 * one is copied only with `adopt`, since the host may be the side that is out of date.
 */
export async function recoverKeyring(request: KeyringRequest): Promise<KeyringResult> {
  const { config, stored, controlPlanes, readHostFiles } = request;
  const ownHosts = controlPlanes.filter((observed) => findOwnFacts(observed, stored));
  let keyring = config.adopt && request.keyring.length === 0 ? await adoptKeyring(request) : request.keyring;
  const requiredNames = listRequiredKeys(config, controlPlanes[0]!.node.role);
  const isMissing = (name: ClusterKeyName): boolean => !keyring.some((entry) => entry.name === name);
  const lostNames = requiredNames.filter(isMissing);
  const errors: Diagnostic[] = [];
  const warnings: string[] = [];
  for (const host of ownHosts) {
    const { node, facts } = host;
    const conflictingNames: ClusterKeyName[] = [];
    for (const name of requiredNames) {
      if (listUnknownKeyIds(facts!, name, listKeyringIds(keyring, name)).length === 0) continue;
      // A host that was removed with its keys, and is added again after a rotation, has no step in state.
      const canRecover = lostNames.includes(name) || (config.adopt && (host.stored.prepareStep || !stored.clusterStep));
      const paths = [getKeyListPath(name), getPrivateKeyPath(name)];
      const recovered = canRecover && recoverHostKey(config, keyring, name, await readHostFiles(host, paths));
      if (!recovered) conflictingNames.push(name);
      else warnings.push(`${name}: a version that the stack's state lacks is copied from ${node.name}`);
      keyring = recovered || keyring;
    }
    if (conflictingNames.length > 0)
      errors.push({ path: `${node.name} (${node.address})`, message: describeUnknownKeys(conflictingNames) });
  }
  for (const { facts } of ownHosts) keyring = recoverRetiredKeys(keyring, facts!);
  return { keyring, warnings, errors: [...errors, ...validateMissingKeys(request, requiredNames.filter(isMissing))] };
}
