// Decides whether an archive fits a stack, and which of its keys the stack takes.
import type { S3Access } from "../config/backup.ts";
import type { ClusterConfig } from "../config/defaults.ts";
import type { Role } from "../config/node.ts";
import { getMinorVersion } from "../config/versions.ts";
import type { ClusterKeyName } from "../pki/cluster-keys.ts";
import type { ArchiveManifest, ArchiveMetadata, ArchiveTexts } from "../state/archive.ts";
import type { KeyVersion, StoredCluster } from "../state/stored-cluster.ts";
import { UNKNOWN, type Diagnostic } from "../util/errors.ts";
import { addOldEncryptionKeys } from "./key-recovery.ts";
import type { SnapshotSummary } from "./restore.ts";
import { getImmutableSettings } from "./version-skew.ts";

export interface ArchiveRequest {
  /** A path or an `s3://` URL, which may end with `/latest`. */
  from: string;
  identity: string;
  s3?: S3Access;
  /** The cluster whose archive `latest` prefers. */
  clusterId?: string;
}

export interface InspectedArchive {
  /** `from`, with `latest` resolved. */
  location: string;
  createdAt: string;
  texts: ArchiveTexts;
  /** In base64. */
  fileKey: string;
  summary: SnapshotSummary;
}

export const listRequiredKeyNames = ({ kind }: ArchiveManifest): ClusterKeyName[] =>
  kind === "EtcdCluster" ? ["etcdCa"] : ["ca", "etcdCa", "frontProxyCa", "serviceAccount", "encryption"];

/** Whether state holds nothing of the cluster, so that it can take an archive's ID. */
export const isNewCluster = ({ urn, keyring, nodes, clusterStep }: StoredCluster): boolean =>
  urn === undefined && keyring.length === 0 && nodes.size === 0 && !clusterStep;

/**
 * A stack that is being created from the archive takes all its keys. Any other takes only the encryption keys that it
 * lacks: a CA that it has dropped, perhaps after a leak, must stay dropped.
 */
export function addArchivedKeys(keyring: KeyVersion[], stored: StoredCluster, archive: ArchiveMetadata): KeyVersion[] {
  const isCreating = !stored.clusterStep && stored.id === archive.manifest.clusterId;
  const isMissing = ({ name, version }: KeyVersion): boolean =>
    !keyring.some((entry) => entry.name === name && entry.version === version);
  return addOldEncryptionKeys([...keyring, ...(isCreating ? archive.keyring.filter(isMissing) : [])], archive.keyring);
}

function findVersionError({ kubernetesVersion, restore }: ClusterConfig, manifest: ArchiveManifest): string | false {
  const distance = getMinorVersion(kubernetesVersion) - getMinorVersion(manifest.kubernetesVersion);
  const finding = `the archive is from Kubernetes ${manifest.kubernetesVersion}`;
  if (distance < 0)
    return `${finding}, which is newer than ${kubernetesVersion}. Set kubernetesVersion to that version.`;
  return (
    distance > 1 &&
    !restore?.force &&
    `${finding}, and ${kubernetesVersion} may not read its objects. Restore with that version and then upgrade, or set restore.force to true.`
  );
}

/** `role` is that of the hosts that run etcd. */
export function validateArchive(
  { manifest }: ArchiveMetadata,
  { config, stored, role }: { config: ClusterConfig; stored: StoredCluster; role: Role },
): Diagnostic[] {
  const toDiagnostics = (path: string, message: string | false): Diagnostic[] => (message ? [{ path, message }] : []);
  const kind = role === "etcd" ? "EtcdCluster" : "Cluster";
  if (manifest.kind !== kind)
    return toDiagnostics(
      "restore.from",
      `the archive's kind is ${manifest.kind}, expected ${kind}. Use another archive.`,
    );
  const identityErrors = toDiagnostics(
    "restore.from",
    manifest.clusterId !== stored.id &&
      !config.restore?.force &&
      `the archive is of cluster ${manifest.clusterId}, expected ${stored.id}. Restore it in a new stack, which takes that cluster's identity, or set restore.force to true to copy only its data.`,
  );
  if (kind === "EtcdCluster") return identityErrors;
  // The objects hold addresses and names from these settings. New hosts may keep their data in another directory.
  const settingErrors = Object.entries(getImmutableSettings(config)).flatMap(([path, value]) =>
    toDiagnostics(
      path,
      path.startsWith("networking.") &&
        value !== UNKNOWN &&
        value !== manifest.fixedSettings[path] &&
        `it is ${manifest.fixedSettings[path]} in the archive, and cannot become ${value}. Set it to the archive's value.`,
    ),
  );
  return [...identityErrors, ...toDiagnostics("restore.from", findVersionError(config, manifest)), ...settingErrors];
}
