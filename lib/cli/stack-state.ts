// The clusters in a stack's state, read with the Pulumi CLI.
import { spawnSync } from "node:child_process";
import { decodeStoredClusters, type StoredCluster, type StoredResource } from "../state/stored-cluster.ts";
import { UserError } from "../util/errors.ts";

const SECRET_SIGNATURE_KEY = "4dabf18193072939515e22adb298388d";

/** Returns the standard output of a Pulumi command for `stack`, or for the selected stack. */
export function runPulumi(args: string[], stack: string | undefined): string {
  const allArgs = [...args, "--non-interactive", ...(stack ? ["--stack", stack] : [])];
  const { status, stdout, stderr, error } = spawnSync("pulumi", allArgs, { encoding: "utf8", maxBuffer: Infinity });
  if (status === 0) return stdout;
  const command = args.filter((arg) => !arg.startsWith("-")).join(" ");
  throw new UserError(`pulumi ${command} failed: ${error?.message ?? stderr.trim()}`);
}

/** The result is empty for a stack with no cluster. */
export function exportStoredClusters(stack: string | undefined): StoredCluster[] {
  const revealSecret = (_: string, value: { plaintext?: string } | null): unknown =>
    value?.plaintext !== undefined && SECRET_SIGNATURE_KEY in value ? JSON.parse(value.plaintext, revealSecret) : value;
  const { deployment } = JSON.parse(runPulumi(["stack", "export", "--show-secrets"], stack), revealSecret) as {
    deployment: { resources?: (StoredResource & { delete?: boolean })[] };
  };
  return decodeStoredClusters((deployment.resources ?? []).filter((resource) => !resource.delete));
}

/** Like `exportStoredClusters`, but throws for a stack with no cluster. */
export function loadStoredClusters(stack: string | undefined): StoredCluster[] {
  const clusters = exportStoredClusters(stack);
  if (clusters.length === 0)
    throw new UserError("this stack has no cluster. Choose another with --stack, or run pulumi up.");
  return clusters;
}

/** The name of the cluster's Pulumi resource. */
export const getResourceName = ({ urn, id }: StoredCluster): string => urn?.split("::").at(-1) ?? id;

/** Returns the `Cluster` whose resource name is `name`, or without `name` the only one. An `EtcdCluster` is skipped. */
export function selectKubernetesCluster(clusters: StoredCluster[], name: string | undefined): StoredCluster {
  const candidates = clusters.filter(({ urn }) => !urn?.includes("kubeadm:index:EtcdCluster::"));
  const matches = candidates.filter((cluster) => name === undefined || getResourceName(cluster) === name);
  if (matches.length === 1) return matches[0]!;
  if (candidates.length === 0)
    throw new UserError("this stack has no Kubernetes cluster. Choose another with --stack.");
  const cause = name === undefined ? "several clusters" : `${matches.length} clusters named ${name}`;
  throw new UserError(`this stack has ${cause}. Choose with --cluster: ${candidates.map(getResourceName).join(", ")}.`);
}
