// The parts of steps and Stashes that backups and restores add, and their stored keys.
import type { S3Access } from "../config/backup.ts";
import type { S3Settings } from "../config/types/backup.ts";
import type { SshTarget } from "../host/ssh-config.ts";
import {
  booleanCodec,
  createArrayCodec,
  createObjectCodec,
  createOpaqueCodec,
  createOptionalCodec,
  numberCodec,
  stringCodec,
} from "./codec.ts";
import type { Step } from "./steps.ts";

/** How a step reads a source other than a plain snapshot file. It is stored with the step's secrets. */
export interface RestoreAccess {
  /** The age file key, in base64. Unlike the identity, it decrypts only this archive. */
  fileKey?: string;
  s3?: S3Access;
  /** The surviving member. It exports its data once for each `exportId`. */
  member?: { target: SshTarget; exportId: string };
}

/** What a restore was started with, so that every member of an interrupted one gets the same data. */
export interface PinnedSource {
  /** `restore.from`. */
  from: string;
  /** The same, with `latest` resolved. */
  location: string;
  /** The snapshot's SHA-256, or a member's `exportId`. */
  snapshotId: string;
}

/** What the cluster step removes from restored data. */
export interface RestoreCleanup {
  /** A leader lease that was last renewed before this time is from the snapshot. */
  requestedAtSeconds: number;
  /** The snapshot's Nodes whose hosts neither state nor the plan knows. `isReplaced`: a new host takes the name. */
  staleNodes: { name: string; isReplaced: boolean }[];
}

/** Takes a backup and sends it to its destinations, which proves the settings and covers new keys at once. */
export type BackupStep = Step<
  { clusterId: string; settingsDigest: string },
  { controlPlaneTargets: SshTarget[]; s3?: S3Settings },
  { absentNodeNames?: string[] }
>;

const targetCodec = createObjectCodec<SshTarget>({ name: ["name", stringCodec], ssh: ["login", createOpaqueCodec()] });

export const restoreAccessCodec = createOptionalCodec(
  createObjectCodec<RestoreAccess>({
    fileKey: ["fileKey", createOptionalCodec(stringCodec)],
    s3: ["s3", createOptionalCodec(createOpaqueCodec())],
    member: [
      "member",
      createOptionalCodec(createObjectCodec({ target: ["target", targetCodec], exportId: ["exportId", stringCodec] })),
    ],
  }),
);

export const pinnedSourceCodec = createOptionalCodec(
  createObjectCodec<PinnedSource>({
    from: ["from", stringCodec],
    location: ["location", stringCodec],
    snapshotId: ["snapshotId", stringCodec],
  }),
);

export const restoreCleanupCodec = createOptionalCodec(
  createObjectCodec<RestoreCleanup>({
    requestedAtSeconds: ["requestedAt", numberCodec],
    staleNodes: [
      "staleNodes",
      createArrayCodec(createObjectCodec({ name: ["name", stringCodec], isReplaced: ["replaced", booleanCodec] })),
    ],
  }),
);
