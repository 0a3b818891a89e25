import { createRequire } from "node:module";
import type * as k8s from "@pulumi/kubernetes/provider.js";
import * as pulumi from "@pulumi/pulumi";
import { applyDefaults } from "../config/defaults.ts";
import { getApiEndpoint, getInternalEndpoint, formatEndpointUrl } from "../config/endpoints.ts";
import type { ClusterSettings } from "../config/types/index.ts";
import { validateCluster } from "../config/validate.ts";
import { publishApiRoute } from "../host/api-route.ts";
import { renderClientKubeconfig } from "../pki/kubeconfig.ts";
import { ADMIN } from "../pki/certificate-specs.ts";
import { getCaBundle, type ClusterPlan } from "../plan/cluster.ts";
import { BootstrapToken } from "./bootstrap-token.ts";
import { createDependentOutput, PlannedComponent } from "./component.ts";
import { ClusterCoordinator } from "./cluster-coordinator.ts";
import type { Args } from "./inputs.ts";
import { ControlPlaneNode, declareChildren, WorkerNode } from "./nodes.ts";
import { createExpiryOutput, createPlanOutput } from "./outputs.ts";
import { guardCompletion } from "./guard.ts";
import type { ResourceGraph } from "./resource-graph.ts";

export type ClusterArgs = Args<ClusterSettings>;

function renderUserKubeconfig(plan: ClusterPlan, resourceName: string, user: string): string {
  const { config, stored } = plan.input;
  const fields = {
    clusterName: config.clusterName,
    server: formatEndpointUrl(plan.endpoint),
    ca: getCaBundle(plan),
    user,
    credentials: plan.stash.clientCertificates[user]!,
  };
  return renderClientKubeconfig(fields, { stackName: pulumi.getStack(), resourceName, clusterId: stored.id });
}

/** Resolves once a `proxy` command that runs this program can reach the cluster's API. */
async function publishRoute(graph: ResourceGraph): Promise<ResourceGraph> {
  const { endpoint, input } = graph.plan;
  const controlPlanes = input.controlPlanes
    .filter(({ ssh }) => ssh.hostKey)
    .map(({ node, ssh }) => ({ name: node.name, ssh, endpoint: getApiEndpoint(node) }));
  await publishApiRoute({ endpoint, controlPlanes });
  return graph;
}

/** A Kubernetes cluster on hosts that you reach over SSH. */
export class Cluster extends PlannedComponent {
  readonly controlPlanes: Record<string, ControlPlaneNode>;
  readonly workers: Record<string, WorkerNode>;
  readonly bootstrapTokens: Record<string, BootstrapToken>;
  /** An administrator's kubeconfig, once the API answers. It is secret. */
  readonly kubeconfig: pulumi.Output<string>;
  /** A kubeconfig for each of `users`. They are secret. */
  readonly userKubeconfigs: pulumi.Output<Record<string, string>>;
  /** The certificates of the cluster's CA, in PEM. There are two during a rotation. */
  readonly caCertificate: pulumi.Output<string>;
  /** The API's URL as it is valid on every node. */
  readonly internalEndpoint: pulumi.Output<string>;
  /** The API's URL in kubeconfigs and join commands. */
  readonly externalEndpoint: pulumi.Output<string>;
  /** True once the nodes are Ready and the add-ons have rolled out. */
  readonly ready: pulumi.Output<boolean>;
  /** When each CA, each kubeconfig and each control plane's first certificate expires. */
  readonly certificateExpiry: pulumi.Output<Record<string, string>>;
  /** @internal */
  readonly coordinator: ClusterCoordinator;
  /** @internal */
  readonly protect?: boolean;
  private readonly declareProvider: () => k8s.Provider;
  private declaredProvider?: k8s.Provider;

  constructor(name: string, args: ClusterArgs, opts: pulumi.ComponentResourceOptions = {}) {
    super("Cluster", name, opts);
    const { controlPlanes, workers, bootstrapTokens, ...sharedArgs } = args;
    this.protect = opts.protect;
    this.coordinator = new ClusterCoordinator({
      resource: this,
      name,
      args,
      sharedArgs,
      validate: validateCluster,
      toConfig: applyDefaults,
    });
    this.controlPlanes = declareChildren(ControlPlaneNode, this as Cluster, name, controlPlanes);
    this.workers = declareChildren(WorkerNode, this as Cluster, name, workers);
    this.bootstrapTokens = declareChildren(BootstrapToken, this as Cluster, name, bootstrapTokens);

    const graph = guardCompletion(name, this.coordinator.graph.then(publishRoute));
    this.childrenDeclared = graph;
    this.kubeconfig = pulumi.secret(
      createPlanOutput(graph, (plan) => renderUserKubeconfig(plan, name, ADMIN.commonName)),
    );
    this.userKubeconfigs = pulumi.secret(
      createPlanOutput(graph, (plan) =>
        Object.fromEntries(
          Object.keys(plan.input.config.users ?? {}).map((user) => [user, renderUserKubeconfig(plan, name, user)]),
        ),
      ),
    );
    this.caCertificate = createPlanOutput(graph, getCaBundle);
    this.internalEndpoint = createPlanOutput(graph, ({ input }) =>
      formatEndpointUrl(getInternalEndpoint(input.config)),
    );
    this.externalEndpoint = createPlanOutput(graph, ({ endpoint }) => formatEndpointUrl(endpoint));
    this.ready = createDependentOutput(graph.then(({ readyCommand }) => [true, readyCommand]));
    this.certificateExpiry = createExpiryOutput(graph);
    this.declareProvider = () => this.createProvider(name, opts);
    this.registerOutputs();
  }

  /** A provider for your own objects. It waits for the API and not for Ready nodes, so it can install a pod network. */
  get provider(): k8s.Provider {
    return (this.declaredProvider ??= this.declareProvider());
  }

  /**
   * The stable identifier keeps a new endpoint or CA from replacing every object. The provider depends on the hosts,
   * so that objects are deleted while kubelets still run. It is a sibling of the cluster, not its child, so that a machine
   * may depend on the cluster.
   */
  private createProvider(name: string, { parent, aliases }: pulumi.ComponentResourceOptions): k8s.Provider {
    // The package is slow to load, so only the stacks that use it load it.
    const { Provider } = createRequire(import.meta.filename)("@pulumi/kubernetes/provider") as typeof k8s;
    const { graph, nodeCommands } = this.coordinator;
    const dependsOn = graph.then(async ({ clusterCommand }) => [
      clusterCommand,
      ...(await Promise.all(nodeCommands)).map(({ prepare }) => prepare),
    ]);
    const clusterIdentifier = graph.then(({ plan }) => plan.input.stored.id);
    const providerAliases = aliases?.map((alias) =>
      pulumi
        .output(alias)
        .apply((value) =>
          typeof value === "string" ? value.replace("kubeadm:index:Cluster::", "pulumi:providers:kubernetes::") : value,
        ),
    );
    return new Provider(
      name,
      { kubeconfig: this.kubeconfig, clusterIdentifier },
      { parent, dependsOn, aliases: providerAliases as pulumi.ResourceOptions["aliases"] },
    );
  }
}
