// Taking over a running cluster's keys and hosts.
import type { ClusterConfig } from "../config/defaults.ts";
import type { Role } from "../config/node.ts";
import type { HostFacts } from "../host/host-state.ts";
import { getPublicKeyHash, parseCertificate, splitCertificates } from "../pki/certificates.ts";
import {
  CERTIFICATE_AUTHORITIES,
  createEncryptionKey,
  listRequiredKeys,
  type ClusterKey,
  type ClusterKeyName,
} from "../pki/cluster-keys.ts";
import type { KeyVersion } from "../state/stored-cluster.ts";
import { throwIfErrors, type Diagnostic } from "../util/errors.ts";
import { getKeyListPath, parseEncryptionEntries } from "./host-keys.ts";
import { getPrivateKeyPath } from "./key-recovery.ts";
import { findPodFlag } from "./manifests.ts";
import { findAppliedStep, type ObservedNode, type PlanInput } from "./plan-input.ts";
import { getDesiredKeyVersion, UNENCRYPTED_VERSION } from "./rotation.ts";

const ERROR_TITLE = "The cluster cannot be adopted";

const getCaPath = (role: Role): string => getKeyListPath(role === "etcd" ? "etcdCa" : "ca");

export const hasClusterCa = ({ node, facts }: ObservedNode): boolean => !!facts?.files[getCaPath(node.role)];

/** The files with a key's public and private parts. */
function listKeyFiles(name: ClusterKeyName, facts: HostFacts): string[] {
  if (name !== "encryption") return [getKeyListPath(name), getPrivateKeyPath(name)];
  const path = findPodFlag(facts, "kube-apiserver", "encryption-provider-config");
  return path ? [path] : [];
}

export const listKeyPaths = (config: ClusterConfig, { node, facts }: ObservedNode): string[] =>
  listRequiredKeys(config, node.role).flatMap((name) => listKeyFiles(name, facts!));

function parseEncryptionKey(text: string | undefined, nodeName: string): ClusterKey {
  if (text === undefined) return createEncryptionKey([{ identity: {} }]);
  const entries = parseEncryptionEntries(text);
  const providerLists = new Set(entries.map(({ providers }) => JSON.stringify(providers)));
  const message = "its encryption configuration must give all resources the same providers. Merge its entries first.";
  throwIfErrors(ERROR_TITLE, providerLists.size === 1 ? [] : [{ path: nodeName, message }]);
  return createEncryptionKey(
    entries[0]!.providers,
    entries.flatMap(({ resources }) => resources),
  );
}

/** The keys in a control plane's files. Each takes the desired version, so that adoption rotates none of them. */
export function parseAdoptedKeyring(
  config: ClusterConfig,
  source: ObservedNode,
  files: Record<string, string>,
): KeyVersion[] {
  const { node, facts } = source;
  const missingPaths = listKeyPaths(config, source).filter((path) => !files[path]);
  throwIfErrors(
    ERROR_TITLE,
    missingPaths.map((path) => ({ path: node.name, message: `${path} is missing. Copy it to this host first.` })),
  );
  return listRequiredKeys(config, node.role).map((name) => {
    const [cert, privateKey] = listKeyFiles(name, facts!).map((path) => files[path]);
    const key = name === "encryption" ? parseEncryptionKey(cert, node.name) : { cert: cert!, key: privateKey! };
    const willBeReplaced =
      name === "ca"
        ? config.ca && getPublicKeyHash(config.ca.cert) !== getPublicKeyHash(key.cert)
        : name === "encryption" && config.kms;
    const version =
      cert === undefined ? UNENCRYPTED_VERSION : willBeReplaced ? "adopted" : getDesiredKeyVersion(name, config, []);
    return { name, version, key, isAdopted: true };
  });
}

/**
 * Whether this run takes the host over. The host must trust a CA of this cluster: one that was adopted, or any for a
 * worker that joined by token, which needs no `adopt`.
 */
export function willAdopt({ config, keyring }: PlanInput, observed: ObservedNode): boolean {
  const { node, facts } = observed;
  if (findAppliedStep(observed) || !hasClusterCa(observed)) return false;
  const isTokenJoined = node.role === "worker" && !facts!.clusterId && facts!.hasKubeletKubeconfig;
  if (!config.adopt && !isTokenJoined) return false;
  const trustedCerts = splitCertificates(facts!.files[getCaPath(node.role)]!);
  return keyring.some(
    ({ name, isAdopted, key }) =>
      (isAdopted || isTokenJoined) &&
      name in CERTIFICATE_AUTHORITIES &&
      trustedCerts.includes(splitCertificates(key.cert)[0]!),
  );
}

/** An adopted node keeps its name and its member's address, and the stack must list every member. */
export function validateAdoption(input: PlanInput, observed: ObservedNode): Diagnostic[] {
  if (!willAdopt(input, observed)) return [];
  const { node, facts } = observed;
  const { kubeletClientCert, etcd } = facts!;
  const registeredName =
    kubeletClientCert && /CN=system:node:(.*)/.exec(parseCertificate(kubeletClientCert).subject)?.[1];
  const unlistedMembers = (etcd?.members ?? []).filter(
    ({ address }) => !input.controlPlanes.some((controlPlane) => controlPlane.node.address === address),
  );
  return [
    ...(registeredName && registeredName !== node.name
      ? [`the cluster knows this host as ${registeredName}. Give the node that name.`]
      : []),
    ...unlistedMembers.map(
      ({ name, address }) =>
        `etcd has a member ${name} at ${address}, which the stack does not list. Add it with that address.`,
    ),
  ].map((message) => ({ path: node.name, message }));
}
