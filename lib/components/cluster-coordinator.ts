// One run of one cluster: collects its nodes, plans, and declares the resources.
import * as pulumi from "@pulumi/pulumi";
import { randomUUID } from "node:crypto";
import { setImmediate as waitForNextTurn } from "node:timers/promises";
import type { ClusterConfig } from "../config/defaults.ts";
import { toNodeConfig, type NodeConfig, type Role } from "../config/node.ts";
import { validateNode, validateNodes } from "../config/validate.ts";
import { validateLateWorkerPool } from "../config/validators/pools.ts";
import { readPatches } from "../kubeadm-config/patch-directory.ts";
import { planWorker, type ClusterPlan } from "../plan/cluster.ts";
import { planDeployment, validateReachability } from "../plan/deployment.ts";
import { applyNodeTemplate } from "../plan/node-template.ts";
import { getRemovalContext } from "../plan/removal-context.ts";
import { findCluster, validateRename, type DeclaredResource } from "../policy/renames.ts";
import { writeRemovalContext } from "../state/removal-context.ts";
import { createEmptyCluster, type StoredCluster } from "../state/stored-cluster.ts";
import { throwIfErrors, UserError, type Diagnostic } from "../util/errors.ts";
import { guardCompletion, throwUnlessSucceeded } from "./guard.ts";
import { isPlainValue, resolveArgs } from "./inputs.ts";
import { getOutputValue, hasAliases, isMocked } from "./pulumi-internals.ts";
import { readStoredClusters } from "./read-state.ts";
import { createReaders, validateSnapshotTarget } from "./readers.ts";
import { NodeReporter, reportCluster } from "./report.ts";
import { ResourceGraph, type NodeCommands, type ResourceOwner } from "./resource-graph.ts";
import { validateUpgrade } from "./validate-upgrade.ts";

export interface NodeDeclaration {
  resource: pulumi.Resource;
  name: string;
  /** Its Kubernetes name, unless its arguments give one. */
  key: string;
  role: Role;
  args: object;
  /** Whether it is part of its cluster's own arguments. */
  isInline: boolean;
}

export interface ClusterDeclaration {
  resource: pulumi.Resource;
  name: string;
  args: object;
  /** The arguments without the nodes and tokens. */
  sharedArgs: object;
  validate: (args: unknown) => Diagnostic[];
  toConfig: (sharedArgs: never, stored?: StoredCluster) => ClusterConfig;
}

type ResolvedNode = ResourceOwner & DeclaredResource & { node: NodeConfig; secretValues: string[] };

const describeResource = async (resource: pulumi.Resource): Promise<DeclaredResource> => ({
  urn: await getOutputValue(resource.urn),
  hasAliases: hasAliases(resource),
});

async function resolveNode(config: ClusterConfig, declaration: NodeDeclaration): Promise<ResolvedNode> {
  const { resource, name, key, role, args, isInline } = declaration;
  const { value, secretValues, dependencies } = await resolveArgs<NodeConfig>(args, name);
  if (!isInline) throwIfErrors(`The node ${name} has problems`, validateNode(role, value, ""));
  const node = applyNodeTemplate(config, toNodeConfig(role, key, value));
  return {
    resource,
    name,
    node,
    secretValues,
    argumentDependencies: dependencies,
    ...(await describeResource(resource)),
  };
}

export class ClusterCoordinator {
  readonly graph: Promise<ResourceGraph>;
  /** Every node's commands, as soon as they are declared. */
  readonly nodeCommands: Promise<NodeCommands>[] = [];
  readonly #declaredNodes: NodeDeclaration[] = [];
  readonly #lateWorkerNames: string[] = [];
  readonly #commandsByResource = new Map<pulumi.Resource, NodeCommands>();
  readonly #nodes: NodeConfig[] = [];
  readonly #nodeReporter: NodeReporter;
  #hasStartedPlanning = false;

  constructor(declaration: ClusterDeclaration) {
    const { name } = declaration;
    this.#nodeReporter = new NodeReporter(declaration.resource);
    this.graph = this.#planAndDeclare(declaration);
    void guardCompletion(
      name,
      this.graph.then(({ readyCommand }) => throwUnlessSucceeded(name, readyCommand)),
    );
  }

  /**
   * The plan waits for the control planes, and for the workers whose arguments cannot depend on the cluster. Any other
   * worker is planned by itself, when its arguments are known.
   */
  addNode(declaration: NodeDeclaration): Promise<NodeCommands> {
    const { role, isInline, args, name, key, resource } = declaration;
    const isEarly = !this.#hasStartedPlanning && (role !== "worker" || isInline || isPlainValue(args));
    if (isEarly) this.#declaredNodes.push(declaration);
    else this.#lateWorkerNames.push(String(Reflect.get(args, "name") ?? key).toLowerCase());
    const commands = isEarly
      ? this.graph.then(() => this.#commandsByResource.get(resource)!)
      : this.#planLateWorker(declaration);
    this.nodeCommands.push(commands);
    this.#nodeReporter.add(commands, resource);
    void guardCompletion(
      name,
      commands.then(({ reconcile }) => throwUnlessSucceeded(name, reconcile)),
    );
    return commands;
  }

  #publishRemovalContext(plan: ClusterPlan): void {
    if (pulumi.runtime.isDryRun() || isMocked() || plan.input.stored.nodes.size === 0) return;
    writeRemovalContext(plan.input.stored.id, getRemovalContext(plan, this.#nodes));
  }

  async #planAndDeclare(declaration: ClusterDeclaration): Promise<ResourceGraph> {
    const { resource, name, args, sharedArgs, validate, toConfig } = declaration;
    const errorTitle = `The cluster ${name} cannot be deployed`;
    const [clusters, all, shared] = await Promise.all([
      readStoredClusters(),
      resolveArgs(args, name),
      resolveArgs<never>(sharedArgs, name),
      waitForNextTurn(),
    ]);
    this.#hasStartedPlanning = true;
    throwIfErrors(errorTitle, validate(all.value));
    const declaredConfig = toConfig(shared.value);
    const patches = readPatches(declaredConfig.patches, (message) => void pulumi.log.warn(message, resource));
    const resolvedNodes = await Promise.all(this.#declaredNodes.map((node) => resolveNode(declaredConfig, node)));
    const byNode = new Map(resolvedNodes.map((resolved) => [resolved.node, resolved]));
    const nodes = [...byNode.keys()].sort((a, b) => (a.name < b.name ? -1 : 1));
    this.#nodes.push(...nodes);
    const { cluster, errors } = findCluster(clusters, await describeResource(resource), nodes);
    const config = { ...toConfig(shared.value, cluster), patches };
    throwIfErrors(errorTitle, validateNodes(config, nodes));

    const stored = cluster ?? createEmptyCluster(randomUUID());
    throwIfErrors(errorTitle, errors);
    throwIfErrors(
      errorTitle,
      resolvedNodes.flatMap((resolved) => validateRename(stored, resolved, resolved.node)),
    );
    const secretValues = [shared, ...resolvedNodes].flatMap((resolved) => resolved.secretValues);
    const plan = await planDeployment(
      { config, nodes, stored, secretValues, isPreview: pulumi.runtime.isDryRun() },
      createReaders(config, stored, (node) => byNode.get(node)!.resource),
    );
    throwIfErrors(errorTitle, [...plan.errors, ...validateSnapshotTarget(plan)]);
    throwIfErrors(errorTitle, await validateUpgrade(plan.input, [...plan.controlPlanes, ...plan.workers], resource));
    this.#publishRemovalContext(plan);

    reportCluster(plan, [...this.#lateWorkerNames, ...nodes.map((node) => node.name)], resource);
    const owners = new Map(
      [...plan.controlPlanes, ...plan.workers].map((node) => [node, byNode.get(node.observed.node)!]),
    );
    const graph = new ResourceGraph(plan, { resource, name, argumentDependencies: shared.dependencies }, owners);
    for (const [node, owner] of owners) this.#commandsByResource.set(owner.resource, graph.getNodeCommands(node));
    return graph;
  }

  async #planLateWorker(declaration: NodeDeclaration): Promise<NodeCommands> {
    if (declaration.role !== "worker")
      throw new UserError(
        `${declaration.name} is declared too late: a cluster must know all its control planes. Declare it right after the cluster, not after an await or inside apply.`,
      );
    const errorTitle = `The node ${declaration.name} cannot be deployed`;
    const graph = await this.graph;
    const { input, isRestoring } = graph.plan;
    const { config, stored, controlPlanes } = input;
    const resolved = await resolveNode(config, declaration);
    this.#nodes.push(resolved.node);
    throwIfErrors(errorTitle, [
      ...validateNodes(config, this.#nodes),
      ...validateLateWorkerPool(config.pools, resolved.node),
      ...validateRename(stored, resolved, resolved.node),
    ]);
    const observed = await createReaders(config, stored, () => resolved.resource).observeNode(resolved.node);
    const secretValues = [...input.secretValues, ...resolved.secretValues];
    const plan = planWorker({ input: { ...input, secretValues }, isRestoring }, observed, true);
    throwIfErrors(errorTitle, [
      ...plan.errors,
      ...validateReachability([plan], controlPlanes, pulumi.runtime.isDryRun()),
    ]);
    throwIfErrors(errorTitle, await validateUpgrade({ ...input, secretValues }, [plan], resolved.resource));
    this.#publishRemovalContext(graph.plan);
    return graph.declareLateWorker(plan, resolved);
  }
}
