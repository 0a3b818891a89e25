import { PATCH_TARGETS, PATCH_TYPES } from "../patch-names.ts";
import type {
  ApiServerSettings,
  Arg,
  AuditSettings,
  ComponentSettings,
  DnsSettings,
  EtcdSettings,
  ExternalEtcdSettings,
  ExtraArgs,
  ExtraEnv,
  ExtraVolume,
  Fields,
  ImageSettings,
  LocalEtcdSettings,
  Patch,
  SchedulerSettings,
} from "../types/index.ts";
import { nameServersSchema, stubZonesSchema } from "./addons.ts";
import {
  unionSchema,
  fieldsSchema,
  booleanSchema,
  integerSchema,
  arraySchema,
  recordSchema,
  requirePattern,
  enumSchema,
  createOptionsSchema,
  addRules,
  createObjectSchema,
  stringSchema,
  rejectUnknownKey,
  type OptionalSchemas,
  type Rule,
  type Schema,
} from "./build.ts";
import {
  absolutePathSchema,
  anyStringSchema,
  certificateNameSchema,
  requireDnsLabel,
  directorySchema,
  httpUrlSchema,
  imageNameSchema,
  imageTagSchema,
  singleLineSchema,
  pemSchema,
} from "./scalars.ts";

/** The flags that the library must set itself, each with what to do instead. */
export const OWNED_FLAGS: Record<"apiServer" | "etcd", Record<string, string>> = {
  apiServer: {
    "encryption-provider-config": "Secrets are always encrypted. Use `kms` or `rotate.encryption`",
    "etcd-servers": "Use `etcd.external.endpoints`",
    "secure-port": "Use the control plane's `bindPort`",
    "advertise-address": "Use the control plane's `advertiseAddress`",
  },
  etcd: {
    name: "Members take their node's name, so remove it",
    "data-dir": "Use `dataDir`",
    ...Object.fromEntries(
      [
        "initial-cluster",
        "initial-cluster-state",
        "initial-cluster-token",
        "initial-advertise-peer-urls",
        "listen-peer-urls",
        "advertise-client-urls",
      ].map((flag) => [flag, "It follows from the members and their addresses, so remove it"]),
    ),
  },
};

export function createExtraArgsSchema(ownedFlags: Record<string, string> = {}): Schema<ExtraArgs> {
  const validateFlagName: Rule = (flagName) => {
    if (Object.hasOwn(ownedFlags, flagName)) return `is a flag that the library sets. ${ownedFlags[flagName]}.`;
    return requirePattern(/^[A-Za-z0-9][\w.-]*$/, 'a flag\'s name alone, with no leading dashes and no "="')(flagName);
  };
  return unionSchema<ExtraArgs>("an object of flags, or a list of { name, value }", {
    map: recordSchema(anyStringSchema, validateFlagName),
    list: arraySchema(createObjectSchema<Arg>({ name: stringSchema(validateFlagName), value: anyStringSchema }, {})),
  });
}

const volumeSchema = createObjectSchema<ExtraVolume>(
  { name: stringSchema(requireDnsLabel), hostPath: absolutePathSchema, mountPath: absolutePathSchema },
  {
    readOnly: booleanSchema,
    pathType: enumSchema(
      "DirectoryOrCreate",
      "Directory",
      "FileOrCreate",
      "File",
      "Socket",
      "CharDevice",
      "BlockDevice",
    ),
  },
);

const valueFromSchema = createOptionsSchema<{ fieldRef?: Fields; resourceFieldRef?: Fields }>(
  { fieldRef: fieldsSchema, resourceFieldRef: fieldsSchema },
  () => "is not available to a static pod, which has only fieldRef and resourceFieldRef. Give a `value`.",
);

const envSchema = addRules(
  createObjectSchema<ExtraEnv>(
    { name: stringSchema(requirePattern(/^[-._a-zA-Z][-.\w]*$/, "the name of a variable")) },
    { value: anyStringSchema, valueFrom: valueFromSchema },
  ),
  ({ value, valueFrom }) => Boolean(value && valueFrom) && "has both `value` and `valueFrom`. Set only one.",
);

const createComponentSchemas = (ownedFlags?: Record<string, string>): OptionalSchemas<ComponentSettings> => ({
  extraArgs: createExtraArgsSchema(ownedFlags),
  extraVolumes: arraySchema(volumeSchema),
  extraEnvs: arraySchema(envSchema),
});

const auditSchema = createOptionsSchema<AuditSettings>({
  policy: fieldsSchema,
  logDir: directorySchema,
  maxAge: integerSchema(0),
  maxBackups: integerSchema(0),
  maxSize: integerSchema(0),
});

export const apiServerSchema = createOptionsSchema<ApiServerSettings>({
  ...createComponentSchemas(OWNED_FLAGS.apiServer),
  certSANs: arraySchema(certificateNameSchema),
  audit: unionSchema<boolean | AuditSettings>("true, false or an object", { boolean: booleanSchema, map: auditSchema }),
  authentication: fieldsSchema,
  authorization: fieldsSchema,
  admission: fieldsSchema,
});

export const controllerManagerSchema = createOptionsSchema<ComponentSettings>(createComponentSchemas());
export const schedulerSchema = createOptionsSchema<SchedulerSettings>({
  ...createComponentSchemas(),
  config: fieldsSchema,
});

const imageSchemas: OptionalSchemas<ImageSettings> = { imageRepository: imageNameSchema, imageTag: imageTagSchema };
export const dnsSchema = createOptionsSchema<DnsSettings>({
  ...imageSchemas,
  disabled: booleanSchema,
  replicas: integerSchema(0),
  forwarders: nameServersSchema,
  stubZones: stubZonesSchema,
});

export const localEtcdSchemas: OptionalSchemas<LocalEtcdSettings> = {
  ...createComponentSchemas(OWNED_FLAGS.etcd),
  ...imageSchemas,
  imageTag: addRules(
    imageTagSchema,
    requirePattern(
      /^v?3\.\d+\.\d+/,
      'a tag that starts with etcd\'s version, such as "3.6.5-0", because flags differ by version',
    ),
  ),
  dataDir: directorySchema,
  serverCertSANs: arraySchema(certificateNameSchema),
  peerCertSANs: arraySchema(certificateNameSchema),
};

const externalEtcdSchema = createObjectSchema<ExternalEtcdSettings>(
  {
    endpoints: addRules(
      arraySchema(httpUrlSchema),
      (urls) => urls.length === 0 && "is empty. Give at least one client URL.",
    ),
  },
  {
    ca: pemSchema,
    cert: pemSchema,
    key: pemSchema,
    caFile: absolutePathSchema,
    certFile: absolutePathSchema,
    keyFile: absolutePathSchema,
  },
);

export const etcdSchema = createOptionsSchema<EtcdSettings>(
  { local: createOptionsSchema<LocalEtcdSettings>(localEtcdSchemas), external: externalEtcdSchema },
  (key, known) => {
    const section = Object.hasOwn(localEtcdSchemas, key) ? "local" : key === "endpoints" && "external";
    return section ? `is not a setting. Did you mean "etcd.${section}.${key}"?` : rejectUnknownKey(key, known);
  },
);

const patchSchema = createObjectSchema<Patch>(
  {
    target: enumSchema(...PATCH_TARGETS),
    patch: unionSchema<Patch["patch"]>("an object, a list of objects, or a YAML or JSON string", {
      map: fieldsSchema,
      list: arraySchema(fieldsSchema),
      string: anyStringSchema,
    }),
  },
  { type: enumSchema(...PATCH_TYPES) },
);

export const patchesSchema = unionSchema<Patch[] | { directory: string }>("a list of patches, or { directory }", {
  list: arraySchema(patchSchema),
  map: createObjectSchema<{ directory: string }>({ directory: singleLineSchema }, {}),
});
