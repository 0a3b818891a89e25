// The files with which etcd members write and send archives, and the step that proves them.
import { getEtcdImageTag } from "../config/artifacts.ts";
import { DEFAULT_S3_KEEP_COUNT, DEFAULT_S3_REGION, normalizeS3Prefix } from "../config/backup.ts";
import { createHostFile, createSecretFile, type HostFile } from "../config/node.ts";
import { STATE_DIR } from "../config/paths.ts";
import type { S3Settings } from "../config/types/index.ts";
import { findBindingGroup } from "../pki/user-groups.ts";
import { getSshTarget, isAbsent, type PlanInput } from "../policy/plan-input.ts";
import { getImmutableSettings } from "../policy/version-skew.ts";
import { renderEnvironmentFile } from "../render/systemd.ts";
import { encodeArchiveMetadata } from "../state/archive.ts";
import type { BackupStep } from "../state/backup.ts";
import type { ClusterStash } from "../state/stored-cluster.ts";
import { computeDigest } from "../util/hash.ts";
import { diffStep, markSecretFiles, type PlannedStep } from "./diff-step.ts";

/** snapshot.sh reads the same directory. */
const getConfigPath = (name: string): string => `${STATE_DIR}/backup/${name}`;

function renderArchiveFiles(input: PlanInput, recipients: string[], { clientCertificates }: ClusterStash): HostFile[] {
  const { config, stored, keyring, keyVersions } = input;
  const userNames = Object.keys(config.users ?? {}).sort();
  const texts = encodeArchiveMetadata({
    keyring,
    manifest: {
      clusterId: stored.id,
      clusterName: config.clusterName,
      kind: keyVersions.ca ? "Cluster" : "EtcdCluster",
      kubernetesVersion: config.kubernetesVersion,
      etcdVersion: getEtcdImageTag(config),
      fixedSettings: getImmutableSettings(config),
      userGroups: Object.fromEntries(
        userNames.map((name) => [name, findBindingGroup(clientCertificates[name]!.cert) ?? ""]),
      ),
    },
  });
  return [
    createHostFile(getConfigPath("recipients"), recipients.map((recipient) => `${recipient.trim()}\n`).join("")),
    createHostFile(getConfigPath("manifest.json"), texts.manifest),
    createSecretFile(getConfigPath("keys.json"), texts.keys),
  ];
}

function renderUploadFiles(s3: S3Settings): HostFile[] {
  const caPath = getConfigPath("s3-ca.crt");
  const variables = {
    S3_DIRECTORY: `${s3.bucket}/${normalizeS3Prefix(s3.prefix)}`,
    S3_KEEP: String(s3.keep ?? DEFAULT_S3_KEEP_COUNT),
    RCLONE_S3_PROVIDER: s3.endpoint ? "Other" : "AWS",
    ...(s3.endpoint && { RCLONE_S3_ENDPOINT: s3.endpoint }),
    RCLONE_S3_REGION: s3.region ?? DEFAULT_S3_REGION,
    RCLONE_S3_ENV_AUTH: "false",
    RCLONE_S3_ACCESS_KEY_ID: s3.accessKeyId,
    RCLONE_S3_SECRET_ACCESS_KEY: s3.secretAccessKey,
    // Otherwise rclone tries to create the bucket.
    RCLONE_S3_NO_CHECK_BUCKET: "true",
    ...(s3.ca && { RCLONE_CA_CERT: caPath }),
  };
  const environment = renderEnvironmentFile(Object.entries(variables).map(([name, value]) => ({ name, value })));
  return [
    createSecretFile(getConfigPath("s3.env"), environment),
    ...(s3.ca ? [createHostFile(caPath, s3.ca.replace(/^\uFEFF/, ""))] : []),
  ];
}

/** Every member has the same files. No running component reads them, so a change restarts nothing. */
export function renderBackupFiles(input: PlanInput, stash: ClusterStash): HostFile[] {
  const { recipients, s3, afterSnapshot } = input.config.backup;
  const files = [
    ...(recipients ? renderArchiveFiles(input, recipients, stash) : []),
    ...(s3 ? renderUploadFiles(s3) : []),
    ...(afterSnapshot ? [createHostFile(getConfigPath("after-snapshot"), afterSnapshot)] : []),
  ];
  return markSecretFiles(files, input.secretValues);
}

/** It runs whenever those files change, and so also with new keys or a new version. */
export function planBackupStep(input: PlanInput): PlannedStep<BackupStep> | undefined {
  const { config, stored, controlPlanes, backupFiles = [], secretValues } = input;
  if (backupFiles.length === 0) return undefined;
  const desired = {
    spec: { clusterId: stored.id, settingsDigest: computeDigest(backupFiles.map(({ content }) => content)) },
    files: [],
    secrets: { controlPlaneTargets: controlPlanes.map(getSshTarget), s3: config.backup.s3 },
    runOptions: { absentNodeNames: controlPlanes.filter(isAbsent).map(({ node }) => node.name) },
  };
  return diffStep("back-up", desired, { stored: stored.backupStep, secretValues });
}
