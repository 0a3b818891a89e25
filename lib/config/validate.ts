// Each validator returns all of its diagnostics at once, skips values that are unknown in preview, and quotes no secret.
import { validateBackup } from "./validators/backup.ts";
import {
  validateCa,
  validateExternalEtcd,
  validateSshTransport,
  validateTokenFields,
  validateTokens,
} from "./validators/credentials.ts";
import { validateAddons } from "./validators/addons.ts";
import { validateApiServerAccess } from "./validators/api-server.ts";
import { validateEtcdFlags } from "./validators/etcd-flags.ts";
import { validateRemovedFlags } from "./validators/flags.ts";
import { validateNetworks } from "./validators/networks.ts";
import {
  validateNodeAddress,
  validateSubnetCapacity,
  validateUniqueNodes,
  validateNodeSettings,
} from "./validators/nodes.ts";
import { validatePools } from "./validators/pools.ts";
import { Validator } from "./validators/validator.ts";
import { validateVersions, validateKubernetesVersion } from "./validators/versions.ts";
import type { ClusterConfig } from "./defaults.ts";
import type { NodeConfig, Role } from "./node.ts";
import type { Diagnostic } from "../util/errors.ts";
import { clusterSchema, etcdClusterSchema } from "./schemas/cluster.ts";
import { NODE_SCHEMAS } from "./schemas/node.ts";
import { tokenSchema } from "./schemas/operations.ts";
import type { ClusterSettings, HostSettings } from "./types/index.ts";

function validateComponentFlags(validator: Validator<ClusterSettings>): void {
  if (!validator.isValidAndKnown("kubernetesVersion")) return;
  for (const component of ["apiServer", "controllerManager", "scheduler"] as const) {
    const diagnostics = validateRemovedFlags(
      component,
      validator.value.kubernetesVersion,
      validator.value[component]?.extraArgs,
    );
    for (const { path, message } of diagnostics) validator.report([component, "extraArgs", ...path], message);
  }
}

/** A `Cluster`'s arguments. Its nodes may be declared elsewhere, so rules about them are in `validateNodes`. */
export function validateCluster(args: unknown): Diagnostic[] {
  const validator = new Validator(clusterSchema, args);
  for (const validate of [
    validateVersions,
    validateComponentFlags,
    validateNetworks,
    validateAddons,
    validateApiServerAccess,
    validateCa,
    validateSshTransport,
    validateExternalEtcd,
    validateBackup,
    validateTokens,
    validatePools,
  ])
    validate(validator);
  return validator.diagnostics;
}

export function validateEtcdCluster(args: unknown): Diagnostic[] {
  const validator = new Validator(etcdClusterSchema, args);
  const { kubernetesVersion: version, allowUntestedVersion } = validator.value;
  // An EtcdCluster has no `force`, and its kubelets talk to no API server.
  const message =
    version &&
    validator.isValidAndKnown("kubernetesVersion") &&
    validateKubernetesVersion(version, { allowUntestedVersion, force: true });
  if (message) validator.report("kubernetesVersion", message);
  validateBackup(validator);
  return validator.diagnostics;
}

/** A token declared on its own, without its `cluster`. */
export function validateToken(args: unknown, path: string): Diagnostic[] {
  const validator = new Validator(tokenSchema, args, path);
  validateTokenFields(validator, [], validator.value);
  return validator.diagnostics;
}

/** The shape of a node declared on its own, without its `cluster`. */
export const validateNode = (role: Role, args: unknown, path: string): Diagnostic[] =>
  new Validator<HostSettings>(NODE_SCHEMAS[role], args, path).diagnostics;

/** All nodes of one cluster, once each has a valid shape. */
export function validateNodes(config: ClusterConfig, nodes: NodeConfig[]): Diagnostic[] {
  const hasControlPlaneOrEtcd = nodes.some(({ role }) => role !== "worker");
  const virtualIpError = validateNodeAddress(config.vip?.address, config.networking);
  return [
    ...(hasControlPlaneOrEtcd
      ? []
      : [{ path: "controlPlanes", message: "there is none. Add one here, or declare a ControlPlaneNode." }]),
    ...(virtualIpError ? [{ path: "virtualIp", message: virtualIpError }] : []),
    ...validateEtcdFlags(config, nodes.some(({ role }) => role === "etcd") ? "extraArgs" : "etcd.local.extraArgs"),
    ...validateUniqueNodes(config, nodes),
    ...nodes.flatMap((node) => validateNodeSettings(config, node)),
    ...validateSubnetCapacity(config, nodes),
  ];
}
