// A plan as a graph of resources. Edges between nodes join only steps that run now and that have no delete.
import { getStashSuffix, type StashValue } from "../state/stash.ts";
import type { Step, StepAction } from "../state/steps.ts";
import type { ClusterPlan } from "./cluster.ts";
import type { PlannedStep } from "./diff-step.ts";
import type { NodePlan } from "./node.ts";
import { WorkerRollout } from "./rollout-queue.ts";

interface ResourceOptions {
  /** The node that it belongs to. Absent for a resource of the cluster. */
  node?: NodePlan;
  /** The resource's name is its owner's name, a hyphen and this suffix. */
  suffix: string;
  /** The suffix that format 1 gave it. Without this alias Pulumi would run the old resource's delete. */
  formerSuffix?: string;
  dependsOn: PlannedResource[];
  /** Whether it also depends on the resources that its owner's arguments come from, such as a cloud machine. */
  dependsOnArguments?: boolean;
  deletedWith?: PlannedResource;
  /** `protect` guards hosts and keys, and must not keep a finished step or a dropped key from being deleted. */
  isTemporary?: boolean;
}

export interface StepResource extends ResourceOptions {
  kind: "step";
  step: Step;
  willRun: boolean;
  create?: StepAction;
  delete?: StepAction;
  /** A new value replaces the resource. */
  trigger?: string;
}

export interface StashResource extends ResourceOptions {
  kind: "stash";
  value: StashValue;
}

export type PlannedResource = StepResource | StashResource;

export interface NodeResources {
  prepare: StepResource;
  /** The prepare step, for a paused node with no reconcile step. */
  reconcile: StepResource;
}

export class ResourcePlan {
  /** Each resource follows all that it depends on. */
  readonly resources: PlannedResource[] = [];
  readonly nodes = new Map<NodePlan, NodeResources>();
  /** It is deleted only with the whole cluster, after every host and before every key, and is never replaced. */
  readonly clusterIdStash: StashResource;
  readonly clusterStep: StepResource;
  readonly readyStep: StepResource;
  readonly #plan: ClusterPlan;
  readonly #stashes: StashResource[];
  readonly #workerRollout: WorkerRollout<StepResource>;

  constructor(plan: ClusterPlan) {
    this.#plan = plan;
    this.#workerRollout = new WorkerRollout(plan.input.config, plan.workers);
    this.#stashes = this.#addStashes();
    this.clusterIdStash = this.#addStash({}, { dependsOn: this.#stashes, dependsOnArguments: true });
    const prepareSteps = new Map([...plan.controlPlanes, ...plan.workers].map((node) => [node, this.#addHost(node)]));
    this.#addControlPlanes(prepareSteps);
    const controlPlaneSteps = [...this.nodes.values()].map(({ reconcile }) => reconcile);
    this.clusterStep = this.#addStep(plan.clusterStep, {
      suffix: "cluster",
      create: "establish",
      dependsOn: controlPlaneSteps,
    });
    const workerSteps = plan.workers.map((worker) => this.#addWorker(worker, prepareSteps.get(worker)!).reconcile);
    this.readyStep = this.#addStep(plan.readyStep, {
      suffix: "ready",
      create: "await-ready",
      dependsOn: [this.clusterStep, ...workerSteps.filter(({ willRun }) => willRun)],
    });
    if (plan.backupStep)
      this.#addStep(plan.backupStep, {
        suffix: "backup",
        create: "back-up",
        dependsOn: [this.readyStep],
        isTemporary: true,
      });
    if (plan.snapshotStep)
      this.#addStep(plan.snapshotStep, {
        suffix: "snapshot",
        create: "fetch-snapshot",
        dependsOn: plan.isAlarmKept ? controlPlaneSteps : [this.clusterStep],
        isTemporary: true,
      });
  }

  /** Adds a worker that was planned after the cluster. */
  addLateWorker(worker: NodePlan): NodeResources {
    return this.#addWorker(worker, this.#addHost(worker));
  }

  #addStep(planned: PlannedStep, options: Omit<StepResource, "kind" | keyof PlannedStep>): StepResource {
    const resource: StepResource = { kind: "step", ...planned, ...options };
    this.resources.push(resource);
    return resource;
  }

  #addStash(parts: Omit<StashValue, "clusterId">, options: Partial<ResourceOptions> = {}): StashResource {
    const value = { clusterId: this.#plan.input.stored.id, ...parts };
    const resource: StashResource = { kind: "stash", value, suffix: getStashSuffix(value), dependsOn: [], ...options };
    this.resources.push(resource);
    return resource;
  }

  #addStashes(): StashResource[] {
    const { input, stash } = this.#plan;
    const keyStashes = input.keyring.map((keyVersion) => {
      const { name, version } = keyVersion;
      return this.#addStash(
        { keyVersion },
        { isTemporary: name !== "encryption" && input.keyVersions[name]![0] !== version },
      );
    });
    return [...keyStashes, this.#addStash({ stash })];
  }

  /** The step that claims the host and finally resets it, and the one that first removes the node from the cluster. */
  #addHost(node: NodePlan): StepResource {
    const common = { node, trigger: node.prepareStep.step.spec.machine };
    const prepare = this.#addStep(node.prepareStep, {
      ...common,
      suffix: "host",
      create: "prepare",
      delete: "reset",
      dependsOn: [this.clusterIdStash],
      dependsOnArguments: true,
    });
    this.#addStep(node.removeStep, {
      ...common,
      suffix: "membership",
      formerSuffix: "leave",
      delete: "leave",
      dependsOn: [prepare],
      deletedWith: this.clusterIdStash,
    });
    return prepare;
  }

  /** A surviving member goes first, since its step exports the data that the others receive. */
  #addStagingSteps(prepareSteps: Map<NodePlan, StepResource>): StepResource[] {
    const addSteps = (nodes: NodePlan[], predecessors: StepResource[]): StepResource[] =>
      nodes.flatMap((node) => {
        const dependsOn = [prepareSteps.get(node)!, ...predecessors];
        const options = { node, suffix: "restore", create: "stage-restore" as const, dependsOn, isTemporary: true };
        return node.stageRestoreStep ? [this.#addStep(node.stageRestoreStep, options)] : [];
      });
    const { survivors = [], others = [] } = Object.groupBy(
      this.#plan.controlPlanes,
      ({ observed, stageRestoreStep }) =>
        stageRestoreStep?.willRun &&
        stageRestoreStep.step.runOptions.restoreAccess?.member?.target.name === observed.node.name
          ? "survivors"
          : "others",
    );
    const survivorSteps = addSteps(survivors, []);
    return [...survivorSteps, ...addSteps(others, survivorSteps)];
  }

  /** One at a time, after every host is prepared. The members of a new or restored etcd start together. */
  #addControlPlanes(prepareSteps: Map<NodePlan, StepResource>): void {
    const { controlPlanes, startsTogether } = this.#plan;
    // No member is reconciled before the snapshot has been unpacked, or a restore rolled back, on all of them.
    const stagingSteps = this.#addStagingSteps(prepareSteps);
    let predecessors = startsTogether ? [] : [...prepareSteps.values()].filter(({ willRun }) => willRun);
    const addInOrder = (node: NodePlan, suffix: "trust" | "node", planned: PlannedStep): StepResource => {
      const isInitialMember = suffix === "node" && node.reconcileStep!.step.runOptions.initialCluster !== undefined;
      const isSerial = planned.willRun && !(startsTogether && isInitialMember);
      const dependsOn = [prepareSteps.get(node)!, ...this.#stashes, ...stagingSteps, ...(isSerial ? predecessors : [])];
      const resource = this.#addStep(planned, {
        node,
        suffix,
        create: "converge",
        dependsOn,
        isTemporary: suffix === "trust",
      });
      if (planned.willRun) predecessors = isSerial ? [resource] : [...predecessors, resource];
      return resource;
    };
    for (const node of controlPlanes) if (node.trustStep) addInOrder(node, "trust", node.trustStep);
    for (const node of controlPlanes) {
      const prepare = prepareSteps.get(node)!;
      this.nodes.set(node, {
        prepare,
        reconcile: node.reconcileStep ? addInOrder(node, "node", node.reconcileStep) : prepare,
      });
    }
  }

  #addWorker(node: NodePlan, prepare: StepResource): NodeResources {
    const addReconcileStep = (predecessors: StepResource[]): StepResource => {
      const dependsOn = [prepare, this.clusterStep, ...predecessors];
      return node.reconcileStep
        ? this.#addStep(node.reconcileStep, { node, suffix: "node", create: "converge", dependsOn })
        : prepare;
    };
    const reconcile = this.#workerRollout.add(node, addReconcileStep);
    return this.nodes.getOrInsert(node, { prepare, reconcile });
  }
}
