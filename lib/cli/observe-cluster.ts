// Reads the live state of a cluster that a stack holds. It changes nothing, and evaluates nothing.
import { getObjectPath } from "../clients/kubernetes.ts";
import type { Endpoint } from "../config/endpoints.ts";
import type { KubernetesObject } from "../config/types/index.ts";
import type { BackupStatus } from "../host/backups.ts";
import { gatherHostFacts } from "../host/gather-facts.ts";
import type { HostClient } from "../host/host-client.ts";
import type { HostFacts } from "../host/host-state.ts";
import type { ReconcileStep } from "../state/steps.ts";
import type { StoredCluster, StoredNode } from "../state/stored-cluster.ts";
import { createAdminClient } from "../steps/access.ts";
import type { KubernetesNode } from "../steps/kubernetes/nodes.ts";
import { getErrorMessage } from "../util/errors.ts";
import { parseYaml } from "../util/yaml.ts";

export type ReadResult<T> = { value: T; error?: undefined } | { value?: undefined; error: string };

/** The fields of a Deployment or DaemonSet that give its availability. */
export interface Workload {
  spec: { replicas?: number };
  status?: { availableReplicas?: number; desiredNumberScheduled?: number; numberAvailable?: number };
}

export interface ApiObservation {
  nodes: KubernetesNode[];
  /** The workloads that the library manages. `workload` is absent if the API does not have it. */
  addons: { name: string; workload?: Workload }[];
}

export interface HostObservation {
  facts: HostFacts;
  /** Present if the host takes etcd snapshots. */
  backups?: ReadResult<BackupStatus>;
}

export interface ClusterObservation {
  /** By node name. A node that is paused or has not joined is absent. */
  hosts: Map<string, ReadResult<HostObservation>>;
  /** Absent if no control plane host could be used. */
  api?: ReadResult<ApiObservation>;
}

export const isNodePaused = ({ removeStep, prepareStep }: StoredNode): boolean =>
  !!(removeStep ?? prepareStep)?.spec.isPaused;

const captureError = <T>(promise: Promise<T>): Promise<ReadResult<T>> =>
  promise.then(
    (value) => ({ value }),
    (error: unknown) => ({ error: getErrorMessage(error) }),
  );

const listManagedWorkloads = ({ clusterStep }: StoredCluster): KubernetesObject[] =>
  (clusterStep?.files ?? [])
    .map(({ content }) => parseYaml<KubernetesObject>(content)!)
    .filter(({ kind }) => kind === "Deployment" || kind === "DaemonSet");

async function readApi(
  host: HostClient,
  endpoints: Endpoint[],
  workloads: KubernetesObject[],
): Promise<ApiObservation> {
  const client = await createAdminClient(host, endpoints);
  if (!(await client.findReadyServer())) throw new Error("no API server is ready");
  const [nodes, addons] = await Promise.all([
    client.list<KubernetesNode>("/api/v1/nodes"),
    Promise.all(
      workloads.map(async (object) => ({
        name: object.metadata!.name!,
        workload: await client.get<Workload>(getObjectPath(object)),
      })),
    ),
  ]);
  return { nodes, addons };
}

/** Connects once to each host that has joined and is not paused. */
export async function observeCluster(
  cluster: StoredCluster,
  gatherFacts: typeof gatherHostFacts = gatherHostFacts,
): Promise<ClusterObservation> {
  const workloads = listManagedWorkloads(cluster);
  // The control planes try the API one after the other, until one of them has read it.
  let apiResult = Promise.resolve<ClusterObservation["api"]>(undefined);

  async function observeHost({ spec, secrets }: ReconcileStep): Promise<HostObservation> {
    const { facts, more } = await gatherFacts({
      target: { name: spec.name, ssh: secrets.ssh },
      address: spec.address,
      criSocket: spec.criSocket,
      etcdDataDirectory: spec.etcdDataDirectory ?? "",
      readMore: async (host) => {
        if (spec.role === "control-plane") {
          apiResult = apiResult.then((result) =>
            result?.value ? result : captureError(readApi(host, spec.apiEndpoints, workloads)),
          );
          await apiResult;
        }
        return spec.etcdDataDirectory && spec.backupDirectory
          ? captureError(host.readBackupStatus(spec.backupDirectory))
          : undefined;
      },
    });
    return { facts, backups: more };
  }

  const steps = [...cluster.nodes.values()].flatMap((node) => (isNodePaused(node) ? [] : (node.reconcileStep ?? [])));
  const hosts = await Promise.all(
    steps.map(async (step) => [step.spec.name, await captureError(observeHost(step))] as const),
  );
  return { hosts: new Map(hosts), api: await apiResult };
}
