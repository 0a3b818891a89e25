import type { Role } from "../node.ts";
import { isAddress } from "../../util/network.ts";
import type { ControlPlaneSettings, HostSettings, NodeSettings, WorkerSettings } from "../types/index.ts";
import { sshSchema } from "./access.ts";
import {
  booleanSchema,
  arraySchema,
  recordSchema,
  createObjectSchema,
  stringSchema,
  type OptionalSchemas,
  type Schema,
} from "./build.ts";
import { createExtraArgsSchema } from "./components.ts";
import { filesSchema } from "./files.ts";
import { hostConfigurationSchemas } from "./host-configuration.ts";
import { kubeletSchema, taintSchema } from "./kubelet.ts";
import { rolloutSchemas } from "./rollout.ts";
import {
  addressSchema,
  anyStringSchema,
  requireDnsName,
  labelValueSchema,
  singleLineSchema,
  portSchema,
  requireQualifiedName,
  socketSchema,
  versionSchema,
} from "./scalars.ts";

const requiredSchemas = {
  address: stringSchema(
    (value) =>
      !isAddress(value) && "must be the IP address that other nodes reach it on. A name to dial goes in `ssh.host`.",
  ),
};

const identitySchemas = { name: stringSchema(requireDnsName), instanceId: anyStringSchema };

const hostTemplateSchemas = {
  ...hostConfigurationSchemas,
  ssh: sshSchema,
  criSocket: socketSchema,
  files: filesSchema,
  paused: booleanSchema,
  maintenance: rolloutSchemas.maintenance,
};

/** The settings that a pool takes too. */
export const nodeTemplateSchemas = {
  ...hostTemplateSchemas,
  labels: recordSchema(labelValueSchema, requireQualifiedName),
  taints: arraySchema(taintSchema),
  kubeletExtraArgs: createExtraArgsSchema({ "hostname-override": "Use the node's `name`" }),
  kubelet: kubeletSchema,
  kubernetesVersion: versionSchema,
  drained: booleanSchema,
};

const hostSchemas: OptionalSchemas<HostSettings> = { ...identitySchemas, ...hostTemplateSchemas };

const nodeSchemas: OptionalSchemas<NodeSettings> = {
  ...identitySchemas,
  ...nodeTemplateSchemas,
  secondaryAddress: addressSchema,
};

export const NODE_SCHEMAS = {
  "control-plane": createObjectSchema<ControlPlaneSettings>(requiredSchemas, {
    ...nodeSchemas,
    advertiseAddress: addressSchema,
    bindPort: portSchema,
  }),
  worker: createObjectSchema<WorkerSettings>(requiredSchemas, { ...nodeSchemas, pool: singleLineSchema }),
  etcd: createObjectSchema<HostSettings>(requiredSchemas, hostSchemas),
} satisfies Record<Role, Schema<HostSettings>>;
