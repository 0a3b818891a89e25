import { parseAgeIdentities, parseRestoreSource } from "../backup.ts";
import type { BackupSettings, RestoreSettings, S3Settings } from "../types/backup.ts";
import {
  addRules,
  arraySchema,
  booleanSchema,
  createObjectSchema,
  createOptionsSchema,
  integerSchema,
  predicateSchema,
  requirePattern,
  stringSchema,
  unionSchema,
  type Rule,
} from "./build.ts";
import {
  directorySchema,
  httpUrlSchema,
  pemSchema,
  requestIdSchema,
  requireNonEmpty,
  singleLineSchema,
} from "./scalars.ts";

const BUCKET_NAME = /^[A-Za-z0-9][\w.-]{1,254}$/;

const credentialSchema = stringSchema(requirePattern(/^\S+$/, "one word, with no space or line break around it"));

const s3Schema = createObjectSchema<S3Settings>(
  {
    bucket: stringSchema(requirePattern(BUCKET_NAME, 'a bucket\'s name alone, with no "s3://" and no path')),
    accessKeyId: credentialSchema,
    secretAccessKey: credentialSchema,
  },
  {
    endpoint: addRules(
      httpUrlSchema,
      requirePattern(/^https?:\/\/[^/@?#]+\/?$/, "the store's URL alone, with no credentials, bucket or path"),
    ),
    region: stringSchema(requirePattern(/^[\w-]+$/, 'a region such as "eu-west-1"')),
    prefix: stringSchema(
      requirePattern(
        /^\/?([\w=+@-][\w.=+@-]*(\/|$))*$/,
        'a path of letters, digits and "._=+@-", such as "clusters/prod"',
      ),
    ),
    ca: pemSchema,
    keep: integerSchema(1),
  },
);

const recipientSchema = stringSchema(
  (value) =>
    /AGE-SECRET-KEY-/i.test(value) &&
    "is a secret key, which no host may hold. Use its public key, which age-keygen -y prints.",
  (value) =>
    !/^age1[02-9ac-hj-np-z]{58}$/.test(value.trim()) &&
    'must be a public key from age-keygen: "age1" and 58 more characters.',
);

const calendarSchema = stringSchema(
  (value) =>
    /^[\d*/,-]+( [\w*/,-]+){4}$|^@[a-z]/.test(value) &&
    'is in cron\'s format. Write a systemd calendar such as "hourly" or "*-*-* 03:00:00".',
  requirePattern(/^[\w*@][\w*:,./~+ -]*$/, 'a systemd calendar on one line, such as "hourly" or "*-*-* 03:00:00"'),
);

export const backupSchema = createOptionsSchema<BackupSettings>({
  schedule: unionSchema<string | false>("a systemd calendar, or false", {
    string: calendarSchema,
    boolean: predicateSchema((value) => value === false, "a systemd calendar, or false. Backups are on by default"),
  }),
  keep: integerSchema(1),
  dir: directorySchema,
  recipients: addRules(
    arraySchema(recipientSchema),
    (recipients) => recipients.length === 0 && "is empty. Add a public key, or leave the setting out.",
  ),
  s3: s3Schema,
  afterSnapshot: stringSchema(requireNonEmpty),
  fetch: createObjectSchema<NonNullable<BackupSettings["fetch"]>>({ id: requestIdSchema, to: singleLineSchema }, {}),
});

const requireRestoreSource: Rule = (value) => {
  const source = parseRestoreSource(value);
  if (source.kind === "member") return source.name === "" && 'must name a control plane, as in "member://cp1".';
  if (source.kind === "file")
    return /^\w{2,}:\/\//.test(value) && 'must be a path, or start with "s3://" or "member://".';
  return (
    !(BUCKET_NAME.test(source.bucket) && /[^/]$/.test(source.key)) &&
    'must name an archive, or end with "/latest", as in "s3://bucket/prefix/latest".'
  );
};

export const restoreSchema = createObjectSchema<RestoreSettings>(
  { id: requestIdSchema, from: addRules(singleLineSchema, requireRestoreSource) },
  {
    identity: stringSchema(
      (value) =>
        parseAgeIdentities(value).length === 0 &&
        'must contain a key that starts with "AGE-SECRET-KEY-1": the content of the file from age-keygen, not its path.',
    ),
    force: booleanSchema,
  },
);
