// Opens the connections that a delete needs: to the node's own host, and to the cluster that remains.
import { describeProbes, EtcdApiClient } from "../../clients/etcd.ts";
import type { KubernetesClient } from "../../clients/kubernetes.ts";
import type { Endpoint } from "../../config/endpoints.ts";
import { getPkiPath } from "../../config/paths.ts";
import { HostError } from "../../host/errors.ts";
import type { HostClient } from "../../host/host-client.ts";
import type { HostState } from "../../host/host-state.ts";
import type { SshTarget } from "../../host/ssh-config.ts";
import type { RemovalContext } from "../../state/removal-context.ts";
import type { NodeIdentity } from "../../state/steps.ts";
import { normalizeHost } from "../../util/network.ts";
import { createAdminClient } from "../access.ts";
import type { StepDependencies } from "../dependencies.ts";

export type HostConnection = Disposable &
  ({ kind: "connected"; host: HostClient; hostState: HostState } | { kind: "failed"; error: HostError });

/** Returns a `HostError` instead of throwing it, since the caller decides what it means. */
export async function tryConnectHost(
  dependencies: StepDependencies,
  target: SshTarget,
  criSocket?: string,
): Promise<HostConnection> {
  let host: HostClient | undefined;
  const closeHost = (): void => host?.[Symbol.dispose]();
  try {
    host = await dependencies.connectHost(target, criSocket);
    return {
      kind: "connected",
      host,
      hostState: await host.readState({ shouldWaitForReset: true }),
      [Symbol.dispose]: closeHost,
    };
  } catch (error) {
    if (error instanceof HostError) return { kind: "failed", error, [Symbol.dispose]: closeHost };
    closeHost();
    throw error;
  }
}

export interface ClusterClients {
  /** Absent for a member of an etcd-only cluster. */
  kubernetes?: KubernetesClient;
  /** Present if the node runs an etcd member. */
  etcd?: EtcdApiClient;
  /** Every API endpoint that is known, including outdated ones. */
  endpoints: Endpoint[];
}

async function listLiveEndpoints(client: KubernetesClient): Promise<Endpoint[]> {
  const slice = await client.get<{ endpoints: { addresses: string[] }[] | null; ports: { port: number }[] }>(
    "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes",
  );
  return (slice?.endpoints ?? []).map(({ addresses }) => ({
    host: normalizeHost(addresses[0]!),
    port: slice!.ports[0]!.port,
  }));
}

async function createEtcdClient(host: HostClient, addresses: string[]): Promise<EtcdApiClient> {
  const paths = ["ca.crt", "healthcheck-client.crt", "healthcheck-client.key"].map((file) =>
    getPkiPath(`etcd/${file}`),
  );
  const files = await host.readFiles(paths);
  const missingPath = paths.find((path) => !files[path]);
  if (missingPath) throw new HostError(host, `${missingPath} is missing`);
  const [ca, cert, key] = paths.map((path) => files[path]);
  const client = new EtcdApiClient(host.createHttpsClient({ ca, cert, key }), addresses);
  const quorum = await client.findQuorum();
  if (quorum.kind === "no-quorum") throw new HostError(host, `etcd has no quorum (${describeProbes(quorum.probes)})`);
  return client;
}

export const removeDuplicateEndpoints = (endpoints: Endpoint[]): Endpoint[] => [
  ...new Map(endpoints.map(({ host, port }) => [`${host} ${port}`, { host, port }])).values(),
];

/** The stored control planes may all be removed in this run, so the successors that `host` has recorded count as well. */
export async function createClusterClients(
  host: HostClient,
  node: NodeIdentity & { apiEndpoints?: Endpoint[] },
  context: RemovalContext | undefined,
): Promise<ClusterClients> {
  const [hostState, successors] = await Promise.all([host.readState(), host.readSuccessors()]);
  if (hostState.clusterId !== node.clusterId) throw new HostError(host, "it is no longer part of this cluster");
  const controlPlanes = context?.controlPlanes ?? [];
  const endpoints = removeDuplicateEndpoints([
    ...controlPlanes.map(({ endpoint }) => endpoint),
    ...(node.apiEndpoints ?? []),
    ...successors,
  ]);
  const etcdAddresses = [
    ...controlPlanes.map(({ address }) => address),
    ...endpoints.map((endpoint) => endpoint.host),
    ...(hostState.address ? [hostState.address] : []),
  ];
  const etcd = node.etcdDataDirectory ? await createEtcdClient(host, etcdAddresses) : undefined;
  if (node.role === "etcd") return { etcd, endpoints };
  const kubernetes = await createAdminClient(host, endpoints);
  if (!(await kubernetes.findReadyServer())) throw new HostError(host, "no API server is ready");
  const liveEndpoints = await listLiveEndpoints(kubernetes);
  kubernetes.addEndpoints(liveEndpoints);
  return { kubernetes, etcd, endpoints: [...endpoints, ...liveEndpoints] };
}
