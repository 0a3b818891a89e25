// The fields of v1beta4. Only their types are validated here. lib/config validates the resulting cluster settings.
import {
  fieldsSchema,
  booleanSchema,
  integerSchema,
  arraySchema,
  recordSchema,
  enumSchema,
  createOptionsSchema,
  addRules,
  createObjectSchema,
  stringSchema,
} from "../config/schemas/build.ts";
import type { OptionalSchemas, Schema } from "../config/schemas/build.ts";
import { listSchemaIssues } from "../config/schemas/issues.ts";
import { kubeProxySchema } from "../config/schemas/kube-proxy.ts";
import { kubeletSchema, taintSchema } from "../config/schemas/kubelet.ts";
import { tokenSchema } from "../config/schemas/operations.ts";
import * as scalars from "../config/schemas/scalars.ts";
import { formatSuggestion } from "../util/suggest.ts";
import type { Arg, Fields } from "../config/types/index.ts";
import { removeUnsetFields } from "./unset-fields.ts";
import type { KubeadmDocuments } from "./documents.ts";
import { FIELD_CHANGES } from "./field-conversions.ts";
import { JOIN, KINDS, type Kind } from "./kinds.ts";

/** An object whose fields are all optional. */
interface Section {
  [field: string]: Schema<unknown> | Section;
}

const isSchema = (node: Schema<unknown> | Section): node is Schema<unknown> => "_zod" in node;
const mapFieldsToSchema = (names: string, schema: Schema<unknown>): Section =>
  Object.fromEntries(names.split(" ").map((name) => [name, schema]));

const stringListSchema = arraySchema(scalars.anyStringSchema);
const certificateNamesSchema = arraySchema(scalars.certificateNameSchema);
const extraArgsSchema = arraySchema(
  createObjectSchema<Arg>({ name: stringSchema(scalars.requireNonEmpty), value: scalars.anyStringSchema }, {}),
);
const extraEnvsSchema = arraySchema(
  createObjectSchema<{ name: string; value?: string; valueFrom?: Fields }>(
    { name: scalars.singleLineSchema },
    { value: scalars.anyStringSchema, valueFrom: fieldsSchema },
  ),
);
const extraVolumesSchema = arraySchema(
  createObjectSchema<{ name: string; hostPath: string; mountPath: string; readOnly?: boolean; pathType?: string }>(
    { name: scalars.singleLineSchema, hostPath: scalars.singleLineSchema, mountPath: scalars.singleLineSchema },
    { readOnly: booleanSchema, pathType: scalars.singleLineSchema },
  ),
);
const componentSection = { extraArgs: extraArgsSchema, extraEnvs: extraEnvsSchema, extraVolumes: extraVolumesSchema };
const imageSection = { imageRepository: scalars.imageNameSchema, imageTag: scalars.imageTagSchema };
const imagePullSection = {
  imagePullPolicy: enumSchema("Always", "IfNotPresent", "Never"),
  imagePullSerial: booleanSchema,
};
const patchesSection = { directory: scalars.singleLineSchema };
const apiEndpointSection = { advertiseAddress: scalars.addressSchema, bindPort: integerSchema(0, 65535) };
const timeoutsSection = mapFieldsToSchema(
  "controlPlaneComponentHealthCheck discovery etcdAPICall kubeletHealthCheck kubernetesAPICall tlsBootstrap upgradeManifests",
  scalars.durationSchema,
);
const runSection = { dryRun: booleanSchema, skipPhases: stringListSchema };
const nodeRegistrationSection = {
  ...imagePullSection,
  name: stringSchema(scalars.requireDnsName),
  criSocket: scalars.socketSchema,
  taints: arraySchema(taintSchema),
  kubeletExtraArgs: extraArgsSchema,
  ignorePreflightErrors: stringListSchema,
};
const upgradeSection = {
  ...runSection,
  ...imagePullSection,
  ...mapFieldsToSchema("certificateRenewal etcdUpgrade", booleanSchema),
  ignorePreflightErrors: stringListSchema,
};
const upgradeTargetSection = {
  kubernetesVersion: scalars.singleLineSchema,
  ...mapFieldsToSchema("allowExperimentalUpgrades allowRCUpgrades printConfig", booleanSchema),
};

const DOCUMENTS: Record<Kind, Schema<unknown> | Section> = {
  InitConfiguration: {
    ...runSection,
    bootstrapTokens: arraySchema(tokenSchema),
    certificateKey: scalars.singleLineSchema,
    localAPIEndpoint: apiEndpointSection,
    nodeRegistration: nodeRegistrationSection,
    patches: patchesSection,
    timeouts: timeoutsSection,
  },
  ClusterConfiguration: {
    kubernetesVersion: addRules(
      scalars.singleLineSchema,
      (version) =>
        !/^((ci|release)\/)?(v?\d+\.\d+\.\d+\S*|(stable|latest)(-[\d.]+)?)$/.test(version) &&
        'must be a full version such as "v1.34.3".',
    ),
    clusterName: scalars.singleLineSchema,
    controlPlaneEndpoint: scalars.endpointSchema,
    certificatesDir: scalars.absolutePathSchema,
    imageRepository: scalars.imageNameSchema,
    encryptionAlgorithm: enumSchema("RSA-2048", "RSA-3072", "RSA-4096", "ECDSA-P256", "ECDSA-P384"),
    ...mapFieldsToSchema("certificateValidityPeriod caCertificateValidityPeriod", scalars.durationSchema),
    featureGates: recordSchema(booleanSchema),
    networking: {
      podSubnet: scalars.subnetListSchema,
      serviceSubnet: scalars.subnetListSchema,
      dnsDomain: stringSchema(scalars.requireDnsName),
    },
    apiServer: { ...componentSection, certSANs: certificateNamesSchema },
    controllerManager: componentSection,
    scheduler: componentSection,
    etcd: {
      local: {
        ...imageSection,
        extraArgs: extraArgsSchema,
        extraEnvs: extraEnvsSchema,
        dataDir: scalars.absolutePathSchema,
        serverCertSANs: certificateNamesSchema,
        peerCertSANs: certificateNamesSchema,
      },
      external: {
        ...mapFieldsToSchema("endpoints httpEndpoints", arraySchema(scalars.httpUrlSchema)),
        ...mapFieldsToSchema("caFile certFile keyFile", scalars.absolutePathSchema),
      },
    },
    dns: { ...imageSection, disabled: booleanSchema },
    proxy: { disabled: booleanSchema },
  },
  JoinConfiguration: {
    ...runSection,
    caCertPath: scalars.absolutePathSchema,
    controlPlane: { localAPIEndpoint: apiEndpointSection, certificateKey: scalars.singleLineSchema },
    discovery: {
      bootstrapToken: {
        token: scalars.singleLineSchema,
        apiServerEndpoint: scalars.endpointSchema,
        caCertHashes: stringListSchema,
        unsafeSkipCAVerification: booleanSchema,
      },
      file: { kubeConfigPath: scalars.singleLineSchema },
      tlsBootstrapToken: scalars.singleLineSchema,
    },
    nodeRegistration: nodeRegistrationSection,
    patches: patchesSection,
    timeouts: timeoutsSection,
  },
  ResetConfiguration: {
    ...runSection,
    ...mapFieldsToSchema("cleanupTmpDir force", booleanSchema),
    ...mapFieldsToSchema("ignorePreflightErrors unmountFlags", stringListSchema),
    certificatesDir: scalars.absolutePathSchema,
    criSocket: scalars.socketSchema,
    timeouts: timeoutsSection,
  },
  UpgradeConfiguration: {
    apply: { ...upgradeSection, ...upgradeTargetSection, forceUpgrade: booleanSchema, patches: patchesSection },
    diff: { kubernetesVersion: scalars.singleLineSchema, contextLines: integerSchema(0) },
    node: { ...upgradeSection, patches: patchesSection },
    plan: {
      ...upgradeTargetSection,
      dryRun: booleanSchema,
      etcdUpgrade: booleanSchema,
      ignorePreflightErrors: stringListSchema,
    },
    timeouts: timeoutsSection,
  },
  KubeletConfiguration: kubeletSchema,
  KubeProxyConfiguration: kubeProxySchema,
};

/** The paths of all fields with this name. */
const findFieldPaths = (name: string, section: Section, prefix = ""): string[] =>
  Object.entries(section).flatMap(([key, node]) => [
    ...(key === name ? [prefix + key] : []),
    ...(isSchema(node) ? [] : findFieldPaths(name, node, `${prefix}${key}.`)),
  ]);

function describeUnknownField(kind: Kind, key: string, known: string[]): string {
  const allPaths = findFieldPaths(key, DOCUMENTS).filter((path) => !/^(Reset|Upgrade)/.test(path));
  const sameKindPaths = allPaths.filter((path) => path.startsWith(kind));
  const suggestedPaths = sameKindPaths.length > 0 ? sameKindPaths : allPaths;
  if (suggestedPaths.length > 0) return `is at the wrong path. Move it to ${suggestedPaths.join(" or ")}.`;
  const removedFields = FIELD_CHANGES.filter((change) => change.kind === kind).map(({ field }) => field);
  const hints = [known, removedFields].map((names) => formatSuggestion(key, names));
  return `is not a field. ${hints.find((hint) => hint.endsWith("?")) ?? hints[0]}`;
}

function createSectionSchema(kind: Kind, node: Schema<unknown> | Section): Schema<unknown> {
  if (isSchema(node)) return node;
  const optionals = Object.fromEntries(
    Object.entries(node).map(([key, child]) => [key, createSectionSchema(kind, child)]),
  );
  return createOptionsSchema<Fields>(optionals as OptionalSchemas<Fields>, (key, known) =>
    describeUnknownField(kind, key, known),
  );
}

export function validateFields(documents: KubeadmDocuments): void {
  for (const kind of KINDS.filter((name) => documents.getField(name) !== undefined)) {
    for (const { path, message } of listSchemaIssues(
      createSectionSchema(kind, DOCUMENTS[kind]),
      removeUnsetFields(documents.getField(kind)),
    ))
      documents.addError([kind, ...path], message);
  }
  if (documents.getField("ClusterConfiguration.etcd.local") && documents.getField("ClusterConfiguration.etcd.external"))
    documents.addError("ClusterConfiguration.etcd", "has both `local` and `external`. Set only one.");
  if (documents.getField(JOIN) && !documents.getField(`${JOIN}.discovery`))
    documents.addError(`${JOIN}.discovery`, "is required. Give its `bootstrapToken` or its `file`.");
}
