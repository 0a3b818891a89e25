// The etcd and API clients of a control plane or etcd host. They use the host's current connection.
import { EtcdApiClient } from "../../clients/etcd.ts";
import { KubernetesClient } from "../../clients/kubernetes.ts";
import { HostError } from "../../host/errors.ts";
import { formatHostPort, parseEndpoint } from "../../util/network.ts";
import { sleep } from "../../util/clock.ts";
import { issueClientCredentials } from "../access.ts";
import type { NodeReconcileContext } from "./context.ts";

const READY_SERVER_TIMEOUT_MS = 20_000;

export async function createEtcdClient({ host, step }: NodeReconcileContext): Promise<EtcdApiClient> {
  const credentials = await issueClientCredentials(step.secrets.acceptedKeys.etcdCa!, "etcd");
  const addresses = [...step.spec.etcdAddresses!, ...(step.runOptions.departingAddresses ?? [])];
  return new EtcdApiClient(host.client.createHttpsClient(credentials), addresses);
}

/**
 * Returns a client if any API server is ready, those of departing control planes included. If none is, and the host's
 * own health check says that its server is (`isOwnServerHealthy`), the path to the servers is broken, and this throws.
 */
export async function findKubernetesClient(
  { host, step: { spec, runOptions, secrets } }: NodeReconcileContext,
  isOwnServerHealthy: boolean,
): Promise<KubernetesClient | undefined> {
  const { port } = parseEndpoint(spec.kubeletServer!);
  const departingEndpoints = (runOptions.departingAddresses ?? []).map((address) => ({ host: address, port }));
  const endpoints = [...spec.apiEndpoints, ...departingEndpoints];
  const credentials = await issueClientCredentials(secrets.acceptedKeys.ca!, "kubernetes");
  const client = new KubernetesClient(host.client.createHttpsClient(credentials), endpoints);
  const deadlineMs = Date.now() + READY_SERVER_TIMEOUT_MS;
  while (!(await client.findReadyServer())) {
    if (!isOwnServerHealthy) return undefined;
    if (Date.now() >= deadlineMs) {
      const addresses = endpoints.map((endpoint) => formatHostPort(endpoint.host, endpoint.port)).join(", ");
      throw new HostError(
        host.client,
        `no API server answers this step as ready, yet no health check on the host shows that its own is down. Check that the host can reach ${addresses}.`,
      );
    }
    await sleep(500);
  }
  return client;
}
