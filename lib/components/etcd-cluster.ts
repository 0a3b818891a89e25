import * as pulumi from "@pulumi/pulumi";
import { toEtcdClusterSettings, applyDefaults } from "../config/defaults.ts";
import { formatHttpsUrl } from "../util/network.ts";
import type { EtcdClusterSettings } from "../config/types/index.ts";
import { validateEtcdCluster } from "../config/validate.ts";
import { getCaBundle } from "../plan/cluster.ts";
import { ETCD_CLIENT } from "../pki/certificate-specs.ts";
import { findStoredKubernetesVersion } from "../policy/etcd-cluster-version.ts";
import type { StoredCluster } from "../state/stored-cluster.ts";
import { PlannedComponent } from "./component.ts";
import { ClusterCoordinator } from "./cluster-coordinator.ts";
import type { Args } from "./inputs.ts";
import { declareChildren, EtcdMember } from "./nodes.ts";
import { createExpiryOutput, createPlanOutput } from "./outputs.ts";

export type EtcdClusterArgs = Args<EtcdClusterSettings>;

export interface EtcdClient {
  endpoints: pulumi.Output<string[]>;
  /** The CA certificate, in PEM. */
  ca: pulumi.Output<string>;
  /** A client certificate, in PEM. */
  cert: pulumi.Output<string>;
  /** Its key. It is secret. */
  key: pulumi.Output<string>;
}

/** An etcd on hosts of its own, for a `Cluster` or for anything else. */
export class EtcdCluster extends PlannedComponent {
  readonly members: Record<string, EtcdMember>;
  /** What a client needs, once etcd answers. It fits a cluster's `etcd.external`. */
  readonly client: EtcdClient;
  /** When the CA, the client certificate and each member's first certificate expire. */
  readonly certificateExpiry: pulumi.Output<Record<string, string>>;
  /** @internal */
  readonly coordinator: ClusterCoordinator;

  constructor(name: string, args: EtcdClusterArgs, opts?: pulumi.ComponentResourceOptions) {
    super("EtcdCluster", name, opts);
    const { members, ...sharedArgs } = args;
    const toConfig = (settings: EtcdClusterSettings, stored?: StoredCluster): ReturnType<typeof applyDefaults> =>
      applyDefaults(toEtcdClusterSettings(settings, stored && findStoredKubernetesVersion(stored)));
    this.coordinator = new ClusterCoordinator({
      resource: this,
      name,
      args,
      sharedArgs,
      validate: validateEtcdCluster,
      toConfig,
    });
    this.members = declareChildren(EtcdMember, this as EtcdCluster, name, members);

    const { graph } = this.coordinator;
    this.childrenDeclared = graph;
    this.client = {
      endpoints: createPlanOutput(graph, ({ input }) =>
        input.controlPlanes.map(({ node }) => formatHttpsUrl(node.address, 2379)),
      ),
      ca: createPlanOutput(graph, getCaBundle),
      cert: createPlanOutput(graph, ({ stash }) => stash.clientCertificates[ETCD_CLIENT.commonName]!.cert),
      key: pulumi.secret(createPlanOutput(graph, ({ stash }) => stash.clientCertificates[ETCD_CLIENT.commonName]!.key)),
    };
    this.certificateExpiry = createExpiryOutput(graph);
    this.registerOutputs();
  }
}
