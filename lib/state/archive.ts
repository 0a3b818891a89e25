// The files manifest.json and keys.json of a backup archive. docs/backup.md documents the format, and every format stays readable.
import * as z from "zod/mini";
import { UserError } from "../util/errors.ts";
import type { KeyVersion } from "./stash.ts";

const ARCHIVE_FORMAT = 1;

export interface ArchiveManifest {
  clusterId: string;
  clusterName: string;
  kind: "Cluster" | "EtcdCluster";
  kubernetesVersion: string;
  etcdVersion: string;
  /** The settings that cannot change in a running cluster, by path. */
  fixedSettings: Record<string, string>;
  /** By user name: the group that the user's role is bound to. It is empty for a user who is bound by name. */
  userGroups: Record<string, string>;
}

export interface ArchiveMetadata {
  manifest: ArchiveManifest;
  keyring: KeyVersion[];
}

/** The contents of manifest.json and keys.json. */
export interface ArchiveTexts {
  manifest: string;
  keys: string;
}

const manifestSchema = z.object({
  clusterId: z.string().check(z.regex(/^[\w-]+$/)),
  clusterName: z.string(),
  kind: z.enum(["Cluster", "EtcdCluster"]),
  kubernetesVersion: z.string(),
  etcdVersion: z.string(),
  fixedSettings: z.record(z.string(), z.string()),
  userGroups: z.record(z.string(), z.string()),
});

const keysSchema = z.array(
  z.object({
    name: z.enum(["ca", "etcdCa", "frontProxyCa", "serviceAccount", "encryption"]),
    version: z.string().check(z.regex(/^\w+$/)),
    cert: z.string(),
    key: z.string(),
  }),
);

const formatJson = (value: unknown): string => `${JSON.stringify(value, null, 2)}\n`;

export function encodeArchiveMetadata({ manifest, keyring }: ArchiveMetadata): ArchiveTexts {
  const keys = keyring
    .map(({ name, version, key }) => ({ name, version, cert: key.cert, key: key.key }))
    .sort((a, b) => (`${a.name} ${a.version}` < `${b.name} ${b.version}` ? -1 : 1));
  return { manifest: formatJson({ format: ARCHIVE_FORMAT, ...manifest }), keys: formatJson(keys) };
}

/** A syntax error quotes the text, which may be secret, so it is dropped. The schema then rejects the result. */
function tryParseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export function decodeArchiveMetadata(texts: ArchiveTexts, location: string): ArchiveMetadata {
  const decodeFile = <T>(schema: z.ZodMiniType<T>, name: keyof ArchiveTexts): T => {
    const result = z.safeParse(schema, tryParseJson(texts[name]));
    if (result.success) return result.data;
    const paths = result.error.issues.map(({ path }) => path.join(".") || "(root)");
    throw new UserError(`${location}: its ${name}.json is not valid at ${paths.join(", ")}. Use another archive.`);
  };
  const { format } = decodeFile(z.object({ format: z.number() }), "manifest");
  if (format !== ARCHIVE_FORMAT)
    throw new UserError(`${location} has the archive format ${format}, which needs a newer pulumi-kubeadm.`);
  return {
    manifest: decodeFile(manifestSchema, "manifest"),
    keyring: decodeFile(keysSchema, "keys").map(({ name, version, ...key }) => ({ name, version, key })),
  };
}
