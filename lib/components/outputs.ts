// Outputs that a Cluster and an EtcdCluster share.
import * as pulumi from "@pulumi/pulumi";
import type { SshConfig } from "../host/ssh-config.ts";
import { getEarliestExpiry } from "../pki/certificates.ts";
import { CERTIFICATE_AUTHORITIES } from "../pki/cluster-keys.ts";
import type { ClusterPlan } from "../plan/cluster.ts";
import { createDependentOutput } from "./component.ts";
import type { NodeCommands, ResourceGraph } from "./resource-graph.ts";

/** An Output that comes from the plan, and that resolves once the API or etcd answers. */
export const createPlanOutput = <T>(
  graph: Promise<ResourceGraph>,
  select: (plan: ClusterPlan) => T,
): pulumi.Output<T> => createDependentOutput(graph.then(({ plan, clusterCommand }) => [select(plan), clusterCommand]));

/** Omits the settings that `remote.Command` does not have. */
export function toCommandConnection(ssh: SshConfig): Omit<SshConfig, "transport" | "configFile"> {
  const { transport, configFile, ...connection } = ssh;
  return connection;
}

/** From the host's facts, unless the step runs and reports a newer value. */
export function getNodeCertificateExpiry({ plan, reconcile }: NodeCommands): pulumi.Input<string> {
  const { observed, reconcileStep } = plan;
  const { facts } = observed;
  if (!reconcileStep) return "";
  if (reconcileStep.willRun || !facts) return reconcile.stdout.apply((expiry: string | undefined) => expiry ?? "");
  return getEarliestExpiry(
    reconcileStep.step.spec.certificateSpecs.map(({ path }) => facts.kubeconfigCerts[path] ?? facts.files[path]!),
  );
}

function listExpiries(graph: ResourceGraph): (readonly [string, pulumi.Input<string>])[] {
  const { input, stash, controlPlanes } = graph.plan;
  return [
    ...input.keyring
      .filter(({ name, version }) => name in CERTIFICATE_AUTHORITIES && input.keyVersions[name]![0] === version)
      .map(({ name, key }) => [name, getEarliestExpiry([key.cert])] as const),
    ...Object.entries(stash.clientCertificates).map(
      ([name, { cert }]) => [`user/${name}`, getEarliestExpiry([cert])] as const,
    ),
    ...controlPlanes.map(
      (node) => [`node/${node.observed.node.name}`, getNodeCertificateExpiry(graph.getNodeCommands(node))] as const,
    ),
  ];
}

export const createExpiryOutput = (graph: Promise<ResourceGraph>): pulumi.Output<Record<string, string>> =>
  pulumi.output(graph.then((resolved) => Object.fromEntries(listExpiries(resolved))));
