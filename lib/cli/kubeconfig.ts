// Issues a short-lived client certificate with the CA in the stack's state. It contacts no host.
import type { KubernetesObject } from "../config/types/index.ts";
import { ADMIN } from "../pki/certificate-specs.ts";
import { generatePrivateKey, issueCertificate, listOrganizations } from "../pki/certificates.ts";
import { renderCaBundle } from "../pki/cluster-keys.ts";
import { renderClientKubeconfig } from "../pki/kubeconfig.ts";
import type { StoredCluster } from "../state/stored-cluster.ts";
import { isDuration, parseDurationSeconds } from "../util/duration.ts";
import { UserError } from "../util/errors.ts";
import { parseYaml } from "../util/yaml.ts";
import { printWarnings } from "./io.ts";
import { getResourceName, loadStoredClusters, selectKubernetesCluster } from "./stack-state.ts";

interface Options {
  stack?: string;
  cluster?: string;
  user?: string;
  group?: string[];
  ttl: string;
}

/** The URL that `cluster-info` publishes, which is also that of `cluster.kubeconfig`. */
function findServerUrl({ clusterStep }: StoredCluster): string | undefined {
  const file = clusterStep?.files.find(({ path }) => /ConfigMap.*\/cluster-info$/.test(path));
  const discovery =
    file && parseYaml<KubernetesObject & { data: { kubeconfig: string } }>(file.content)!.data.kubeconfig;
  return (
    discovery && parseYaml<{ clusters: { cluster: { server: string } }[] }>(discovery)!.clusters[0]!.cluster.server
  );
}

/** The administrator and the stack's `users` get the groups of their own certificates, unless `group` replaces them. */
function selectGroups({ stash }: StoredCluster, user: string, group: string[] | undefined): string[] {
  if (group?.includes("system:masters"))
    printWarnings([
      { path: "--group", message: "system:masters bypasses authorization until the certificate expires." },
    ]);
  if (group) return group;
  if (user === ADMIN.commonName) return [ADMIN.organization!];
  if (Object.hasOwn(stash.clientCertificates, user)) return listOrganizations(stash.clientCertificates[user]!.cert);
  const message = `${user} is not one of the stack's users, so only role bindings to that name apply. Add --group for more.`;
  printWarnings([{ path: "--user", message }]);
  return [];
}

export async function issueKubeconfig(cluster: StoredCluster, { user, group, ttl }: Options): Promise<string> {
  const lifetimeSeconds = isDuration(ttl) ? parseDurationSeconds(ttl) : 0;
  if (lifetimeSeconds < 1)
    throw new UserError(`--ttl ${ttl} must be a duration such as "30m" or "8h". Hours are the largest unit.`);
  if (group && user === undefined)
    throw new UserError("--group requires --user, which names the holder in audit logs.");
  if ([user, ...(group ?? [])].some((name) => name !== undefined && !/^\P{Cc}+$/u.test(name)))
    throw new UserError("--user and --group must be non-empty, with no control characters.");
  const caKeys = cluster.clusterStep?.secrets.acceptedKeys.ca;
  const server = findServerUrl(cluster);
  const policy = cluster.nodes.values().find(({ reconcileStep }) => reconcileStep)?.reconcileStep!.spec
    .certificatePolicy;
  if (!caKeys || !server || !policy)
    throw new UserError(`the cluster ${getResourceName(cluster)} has not been created completely. Run pulumi up.`);
  if (lifetimeSeconds > policy.lifetimeSeconds)
    throw new UserError(
      `--ttl ${ttl} exceeds the cluster's certificateValidityPeriod of ${policy.lifetimeSeconds / 3600}h. Choose a shorter one.`,
    );
  const commonName = user ?? ADMIN.commonName;
  const key = await generatePrivateKey(policy.algorithm);
  const groups = selectGroups(cluster, commonName, group);
  const cert = issueCertificate({ commonName, groups, usages: ["client"] }, key, caKeys[0]!, lifetimeSeconds);
  const stackName = /^urn:pulumi:(.*?)::/.exec(cluster.urn!)![1]!;
  return renderClientKubeconfig(
    {
      clusterName: policy.clusterName,
      server,
      ca: renderCaBundle(caKeys),
      user: commonName,
      credentials: { cert, key },
    },
    { stackName, resourceName: getResourceName(cluster), clusterId: cluster.id },
  );
}

export const run = (options: Options): Promise<string> =>
  issueKubeconfig(selectKubernetesCluster(loadStoredClusters(options.stack), options.cluster), options);
