import { backupSchema, restoreSchema } from "./backup.ts";
import { validateKmsEndpoint } from "../kms.ts";
import { isPreflightName, PREFLIGHT_CHECKS } from "../preflight-names.ts";
import { formatSuggestion } from "../../util/suggest.ts";
import type {
  ClusterSettings,
  CommonSettings,
  EtcdClusterSettings,
  ImageOverrides,
  NetworkingSettings,
} from "../types/index.ts";
import { downloadsSchema, httpProxySchema, registriesSchema, runtimeSchema, sshSchema } from "./access.ts";
import { addonsSchema } from "./addons.ts";
import {
  unionSchema,
  booleanSchema,
  arraySchema,
  recordSchema,
  requirePattern,
  enumSchema,
  createOptionsSchema,
  addRules,
  predicateSchema,
  createObjectSchema,
  stringSchema,
  type OptionalSchemas,
} from "./build.ts";
import {
  apiServerSchema,
  controllerManagerSchema,
  dnsSchema,
  etcdSchema,
  localEtcdSchemas,
  patchesSchema,
  schedulerSchema,
} from "./components.ts";
import { filesSchema } from "./files.ts";
import { hostConfigurationSchemas } from "./host-configuration.ts";
import { kubeProxySchema } from "./kube-proxy.ts";
import { kubeletSchema } from "./kubelet.ts";
import { NODE_SCHEMAS } from "./node.ts";
import { rotateSchema, timeoutsSchema, tokenSchema } from "./operations.ts";
import { poolSchema } from "./pool.ts";
import { maxUnavailableSchema, rolloutSchemas } from "./rollout.ts";
import {
  addressSchema,
  anyStringSchema,
  requireDnsName,
  endpointSchema,
  imageNameSchema,
  singleLineSchema,
  pemSchema,
  positiveDurationSchema,
  subnetListSchema,
  versionSchema,
} from "./scalars.ts";
import { usersSchema } from "./users.ts";

type Setting<K extends keyof ClusterSettings> = NonNullable<ClusterSettings[K]>;

const commonSchemas: OptionalSchemas<CommonSettings> = {
  ...hostConfigurationSchemas,
  allowUntestedVersion: booleanSchema,
  ssh: sshSchema,
  downloads: downloadsSchema,
  registries: registriesSchema,
  httpProxy: httpProxySchema,
  runtime: runtimeSchema,
  imageRepository: imageNameSchema,
  images: createOptionsSchema<ImageOverrides>({
    apiServer: imageNameSchema,
    controllerManager: imageNameSchema,
    scheduler: imageNameSchema,
    proxy: imageNameSchema,
    pause: imageNameSchema,
    haproxy: imageNameSchema,
    kubeRouter: imageNameSchema,
    kubeVip: imageNameSchema,
    metricsServer: imageNameSchema,
  }),
  imagePullPolicy: enumSchema("Always", "IfNotPresent", "Never"),
  imagePullSerial: booleanSchema,
  encryptionAlgorithm: enumSchema("RSA-2048", "RSA-3072", "RSA-4096", "ECDSA-P256", "ECDSA-P384"),
  certificateValidityPeriod: positiveDurationSchema,
  caCertificateValidityPeriod: positiveDurationSchema,
  rotate: rotateSchema,
  backup: backupSchema,
  restore: restoreSchema,
  files: filesSchema,
  patches: patchesSchema,
  transform: predicateSchema((value) => typeof value === "function", "a function"),
  ignorePreflightErrors: arraySchema(
    stringSchema(
      (name) => !isPreflightName(name) && `is not the name of a check. ${formatSuggestion(name, PREFLIGHT_CHECKS)}`,
    ),
  ),
  survey: enumSchema("auto", "required", "off"),
  timeouts: timeoutsSchema,
};

const virtualIpSchema = createObjectSchema<Exclude<Setting<"virtualIp">, string>>(
  { address: addressSchema },
  { interface: stringSchema(requirePattern(/^[\w.:@-]{1,15}$/, 'the name of a network interface, such as "eth0"')) },
);

const kmsEndpointSchema = stringSchema(
  requirePattern(/^unix:\/\/\/\S+$/, 'a socket URL such as "unix:///run/kms/kms.sock" or "unix:///@kms"'),
  validateKmsEndpoint,
);

export const clusterSchema = createObjectSchema<ClusterSettings>(
  { kubernetesVersion: versionSchema },
  {
    ...commonSchemas,
    ...rolloutSchemas,
    controlPlanes: recordSchema(NODE_SCHEMAS["control-plane"]),
    workers: recordSchema(NODE_SCHEMAS.worker),
    pools: recordSchema(poolSchema),
    maxUnavailable: maxUnavailableSchema,
    clusterName: singleLineSchema,
    controlPlaneEndpoint: endpointSchema,
    externalEndpoint: endpointSchema,
    virtualIp: unionSchema<Setting<"virtualIp">>("an IP address, or { address, interface }", {
      string: addressSchema,
      map: virtualIpSchema,
    }),
    networking: createOptionsSchema<NetworkingSettings>({
      podSubnet: subnetListSchema,
      serviceSubnet: subnetListSchema,
      overlay: enumSchema("auto", "none", "ipip", "fou"),
      dnsDomain: stringSchema(requireDnsName, (name) => name !== name.toLowerCase() && "must be in lower case."),
    }),
    apiServer: apiServerSchema,
    controllerManager: controllerManagerSchema,
    scheduler: schedulerSchema,
    etcd: etcdSchema,
    dns: dnsSchema,
    addons: addonsSchema,
    proxy: createOptionsSchema<Setting<"proxy">>({ disabled: booleanSchema, config: kubeProxySchema }),
    kubelet: kubeletSchema,
    cni: enumSchema("kube-router", "none"),
    cloudProvider: enumSchema("external"),
    ca: createObjectSchema<Setting<"ca">>({ cert: pemSchema, key: pemSchema }, {}),
    kms: createObjectSchema<Setting<"kms">>(
      { name: stringSchema(requirePattern(/^[^:\s]+$/, 'a name with no ":" or spaces')), endpoint: kmsEndpointSchema },
      { timeout: positiveDurationSchema },
    ),
    users: usersSchema,
    bootstrapTokens: recordSchema(tokenSchema),
    legacyMasterRole: booleanSchema,
    force: booleanSchema,
    adopt: booleanSchema,
    selfHosting: unionSchema<Setting<"selfHosting">>("true, false, or { certificatesInSecrets }", {
      boolean: booleanSchema,
      map: createOptionsSchema<Exclude<Setting<"selfHosting">, boolean>>({ certificatesInSecrets: booleanSchema }),
    }),
  },
);

export const etcdClusterSchema = createObjectSchema<EtcdClusterSettings>(
  {
    members: addRules(
      recordSchema(NODE_SCHEMAS.etcd),
      (members) => Object.keys(members).length === 0 && "is empty. Give one, three or five members.",
    ),
  },
  {
    ...commonSchemas,
    ...localEtcdSchemas,
    kubernetesVersion: versionSchema,
    maintenance: rolloutSchemas.maintenance,
    healthGate: anyStringSchema,
    adopt: booleanSchema,
  },
);
