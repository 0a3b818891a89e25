// Registers a plan's resources with Pulumi.
import type * as pulumi from "@pulumi/pulumi";
import type { ClusterPlan } from "../plan/cluster.ts";
import type { NodePlan } from "../plan/node.ts";
import { ResourcePlan, type PlannedResource } from "../plan/resources.ts";
import { declareStash, declareStep, type Command } from "./declare-resource.ts";

/** The component that resources are declared under. */
export interface ResourceOwner {
  resource: pulumi.Resource;
  name: string;
  /** Depends on all that the component's arguments come from. Hosts are reset before those resources are deleted. */
  argumentDependencies: pulumi.Output<pulumi.Resource>;
}

export interface NodeCommands {
  plan: NodePlan;
  prepare: Command;
  reconcile: Command;
}

export class ResourceGraph {
  readonly plan: ClusterPlan;
  readonly clusterIdStash: pulumi.Resource;
  readonly clusterCommand: Command;
  readonly readyCommand: Command;
  readonly #resourcePlan: ResourcePlan;
  readonly #clusterOwner: ResourceOwner;
  readonly #nodeOwners: Map<NodePlan, ResourceOwner>;
  readonly #declared = new Map<PlannedResource, pulumi.Resource>();

  constructor(plan: ClusterPlan, clusterOwner: ResourceOwner, nodeOwners: Map<NodePlan, ResourceOwner>) {
    this.plan = plan;
    this.#clusterOwner = clusterOwner;
    this.#nodeOwners = new Map(nodeOwners);
    this.#resourcePlan = new ResourcePlan(plan);
    this.#declareNewResources();
    this.clusterIdStash = this.#getResource(this.#resourcePlan.clusterIdStash);
    this.clusterCommand = this.#getResource(this.#resourcePlan.clusterStep);
    this.readyCommand = this.#getResource(this.#resourcePlan.readyStep);
  }

  getNodeCommands(plan: NodePlan): NodeCommands {
    const { prepare, reconcile } = this.#resourcePlan.nodes.get(plan)!;
    return { plan, prepare: this.#getResource(prepare), reconcile: this.#getResource(reconcile) };
  }

  declareLateWorker(plan: NodePlan, owner: ResourceOwner): NodeCommands {
    this.#nodeOwners.set(plan, owner);
    this.#resourcePlan.addLateWorker(plan);
    this.#declareNewResources();
    return this.getNodeCommands(plan);
  }

  #getResource<T extends pulumi.Resource>(planned: PlannedResource): T {
    return this.#declared.get(planned) as T;
  }

  #declareNewResources(): void {
    for (const planned of this.#resourcePlan.resources.slice(this.#declared.size))
      this.#declared.set(planned, this.#declareResource(planned));
  }

  #declareResource(planned: PlannedResource): pulumi.Resource {
    const { node, suffix, dependsOnArguments, deletedWith, isTemporary, formerSuffix } = planned;
    const owner = node ? this.#nodeOwners.get(node)! : this.#clusterOwner;
    const dependencies = planned.dependsOn.map((dependency) => this.#getResource(dependency));
    const opts = {
      parent: owner.resource,
      // No resource may become an Output's value, as with `mergeOptions`: Pulumi would search it, and so every node.
      dependsOn: dependsOnArguments ? [...dependencies, owner.argumentDependencies] : dependencies,
      deletedWith: deletedWith && this.#getResource(deletedWith),
      protect: isTemporary ? false : undefined,
      aliases: formerSuffix ? [{ name: `${owner.name}-${formerSuffix}` }] : undefined,
    };
    const name = `${owner.name}-${suffix}`;
    return planned.kind === "stash"
      ? declareStash(name, planned.value, opts)
      : declareStep(name, planned, (node ?? this.plan.input).secretValues, opts);
  }
}
