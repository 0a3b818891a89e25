import type { types } from "@pulumi/command";
import * as pulumi from "@pulumi/pulumi";
import type { Role } from "../config/node.ts";
import { UserError } from "../util/errors.ts";
import type { ControlPlaneSettings, HostSettings, WorkerSettings } from "../config/types/index.ts";
import type { Cluster } from "./cluster.ts";
import { createDependentOutput, PlannedComponent } from "./component.ts";
import type { ClusterCoordinator } from "./cluster-coordinator.ts";
import type { Args } from "./inputs.ts";
import { getNodeCertificateExpiry, toCommandConnection } from "./outputs.ts";
import { declareWithoutStackTraces } from "./pulumi-internals.ts";

/** @internal How a cluster declares the nodes in its own arguments. */
export const INLINE_KEY = Symbol("key");

export interface ControlPlaneNodeArgs extends Args<ControlPlaneSettings> {
  cluster: Cluster;
}

export interface WorkerNodeArgs extends Args<WorkerSettings> {
  cluster: Cluster;
}

interface ClusterReference {
  cluster: { coordinator: ClusterCoordinator; protect?: boolean };
  [INLINE_KEY]?: string;
}

/** One host of a cluster. */
export abstract class ClusterNode extends PlannedComponent {
  /** The node's name, once it has joined. */
  readonly nodeName: pulumi.Output<string>;
  /** For your own `remote.Command`s, with the host key pinned. It is there once the node has joined. */
  readonly connection: pulumi.Output<types.input.remote.ConnectionArgs>;
  /** When the first of the host's own certificates expires. Empty for a worker, whose kubelet renews its own. */
  readonly certificatesExpire: pulumi.Output<string>;

  /** @internal */
  protected constructor(
    type: string,
    role: Role,
    name: string,
    nodeArgs: ClusterReference,
    opts: pulumi.ComponentResourceOptions = {},
  ) {
    const { cluster, [INLINE_KEY]: key, ...args } = nodeArgs;
    if (!cluster?.coordinator) throw new UserError(`${name}: cluster must be the Cluster that the node belongs to.`);
    super(type, name, { protect: cluster.protect, ...opts });
    const commands = cluster.coordinator.addNode({
      resource: this,
      name,
      key: key ?? name,
      role,
      args,
      isInline: key !== undefined,
    });
    this.childrenDeclared = commands;
    this.nodeName = createDependentOutput(commands.then(({ plan, reconcile }) => [plan.observed.node.name, reconcile]));
    this.connection = pulumi.secret(
      createDependentOutput(
        commands.then(({ plan, reconcile }) => [toCommandConnection(plan.observed.ssh), reconcile]),
      ),
    );
    this.certificatesExpire = pulumi.output(commands.then(getNodeCertificateExpiry));
    this.registerOutputs();
  }
}

/** A control plane. Declare it right after its cluster, not after an `await` or inside `apply`. */
export class ControlPlaneNode extends ClusterNode {
  constructor(name: string, args: ControlPlaneNodeArgs, opts?: pulumi.ComponentResourceOptions) {
    super("ControlPlaneNode", "control-plane", name, args, opts);
  }
}

export class WorkerNode extends ClusterNode {
  constructor(name: string, args: WorkerNodeArgs, opts?: pulumi.ComponentResourceOptions) {
    super("WorkerNode", "worker", name, args, opts);
  }
}

/** A member of an `EtcdCluster`, which declares it. */
export class EtcdMember extends ClusterNode {
  /** @internal */
  constructor(name: string, args: Args<HostSettings> & ClusterReference, opts?: pulumi.ComponentResourceOptions) {
    super("EtcdMember", "etcd", name, args, opts);
  }
}

/** @internal Declares a child for each entry of one of a cluster's maps. */
export function declareChildren<ChildArgs extends { cluster: unknown }, Child>(
  ChildClass: new (name: string, args: ChildArgs, opts: pulumi.ComponentResourceOptions) => Child,
  cluster: ChildArgs["cluster"] & pulumi.Resource,
  prefix: string,
  entries: Record<string, Omit<NoInfer<ChildArgs>, "cluster">> = {},
): Record<string, Child> {
  if (pulumi.Output.isInstance(entries) || entries instanceof Promise)
    throw new UserError(`${prefix}: nodes and tokens must be a plain object. Their fields may be Outputs.`);
  const declare = (key: string, args: object): Child =>
    new ChildClass(`${prefix}-${key}`, { ...args, cluster, [INLINE_KEY]: key } as unknown as ChildArgs, {
      parent: cluster,
    });
  return declareWithoutStackTraces(() =>
    Object.fromEntries(Object.entries(entries ?? {}).map(([key, args]) => [key, declare(key, args)])),
  );
}
