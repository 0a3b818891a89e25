// Proves that an archive can be restored: decrypts it, opens its database, and decrypts a Secret under each key in use.
import { inspectArchive } from "../clients/archive.ts";
import { parseAgeIdentities, parseRestoreSource } from "../config/backup.ts";
import { listRequiredKeyNames } from "../policy/archive.ts";
import { decodeArchiveMetadata } from "../state/archive.ts";
import { throwIfErrors, UserError } from "../util/errors.ts";
import { findStoreAccess, type StoreOptions } from "./backup-store.ts";
import { decryptSample } from "./decrypt-samples.ts";
import { readInput } from "./io.ts";

export async function run(options: StoreOptions & { archive: string; identity: string }): Promise<string> {
  const identity = await readInput(options.identity);
  if (parseAgeIdentities(identity).length === 0)
    throw new UserError(
      `${options.identity} has no key that starts with AGE-SECRET-KEY-1. Use the file from age-keygen.`,
    );
  const source = parseRestoreSource(options.archive);
  const { s3, cluster } = source.kind === "s3" ? await findStoreAccess(options, options.archive, source.bucket) : {};
  const archive = await inspectArchive({ from: options.archive, identity, s3, clusterId: cluster?.id });
  const { location, createdAt, summary } = archive;
  const { manifest, keyring } = decodeArchiveMetadata(archive.texts, location);
  // A dedicated etcd's data is encrypted by its clients, whose keys are in their own stacks.
  const samples = manifest.kind === "Cluster" ? summary.encryptedSamples : [];
  const results = samples.map((sample) => ({ sample, result: decryptSample(sample, keyring) }));
  const messages = [
    !summary.hasValidTrailer && "its snapshot has no SHA-256 trailer",
    ...listRequiredKeyNames(manifest).map((name) => !keyring.some((key) => key.name === name) && `it lacks ${name}`),
    ...results.map(({ sample, result }) => result === "failed" && `none of its keys decrypts ${sample.key}`),
  ];
  throwIfErrors(
    "The archive cannot be restored",
    messages.flatMap((message) => (message ? [{ path: location, message }] : [])),
  );
  const descriptions = results.map(({ sample, result }) =>
    result === "kms" ? `not decrypted, since only the KMS has the key ${sample.prefix}` : `decrypted ${sample.key}`,
  );
  return [
    `Archive: ${location}`,
    `Cluster: ${manifest.clusterName} (${manifest.clusterId})`,
    `Taken: ${createdAt}`,
    `Versions: Kubernetes ${manifest.kubernetesVersion}, etcd ${manifest.etcdVersion}`,
    ...Object.entries(manifest.fixedSettings).map(([path, value]) => `${path}: ${value}`),
    `Keys: ${keyring.map(({ name, version }) => `${name} ${version}`).join(", ")}`,
    `Nodes: ${summary.nodeNames?.join(", ") || "none"}`,
    `Secrets: ${descriptions.join("; ") || "the snapshot has none under these keys"}`,
    "The archive is valid.",
    "",
  ].join("\n");
}
