// Waits until the control planes work, and then applies the objects that the library keeps in the cluster.
import { describeMember, describeProbes, EtcdApiClient, NO_SPACE_MESSAGE, type EtcdMember } from "../clients/etcd.ts";
import { getObjectPath, KubernetesClient } from "../clients/kubernetes.ts";
import type { KubernetesObject } from "../config/types/index.ts";
import { HostError } from "../host/errors.ts";
import type { HostClient } from "../host/host-client.ts";
import { listEncryptedResources, renderCaBundle } from "../pki/cluster-keys.ts";
import type { ClusterStep } from "../state/steps.ts";
import { RetryableError, retryUntilTimeout } from "../util/retry.ts";
import { parseYaml } from "../util/yaml.ts";
import { issueClientCredentials } from "./access.ts";
import { confirmRestore, type ControlPlaneHost } from "./confirm-restore.ts";
import { defragmentMembers } from "./defragment.ts";
import type { StepDependencies } from "./dependencies.ts";
import { applyNodeMetadata, deleteNodeNames } from "./kubernetes/nodes.ts";
import { applyObjects, publishCaBundle } from "./kubernetes/objects.ts";
import { deleteStaleLeaderLeases, deleteStaleNodes } from "./kubernetes/restored-objects.ts";
import { rewriteResources } from "./kubernetes/rewrite.ts";
import { waitForRollouts } from "./kubernetes/rollouts.ts";

/** Snapshots carry this key, which tells which cluster they belong to. */
const CLUSTER_ID_KEY = "/pulumi-kubeadm/cluster-id";
/** Each API server keeps its address here, and writes it again every 10 s. They are the `kubernetes` Service's endpoints. */
const API_SERVER_LEASES_DIRECTORY = "/registry/masterleases";

interface Clients {
  /** Absent in an etcd-only cluster. */
  kubernetes?: KubernetesClient;
  /** Absent if etcd is external. */
  etcd?: EtcdApiClient;
}

type Logger = StepDependencies["logProgress"];

async function connectToControlPlanes(
  { spec, runOptions, secrets }: ClusterStep,
  dependencies: StepDependencies,
  connections: DisposableStack,
): Promise<ControlPlaneHost[]> {
  const targets = secrets.controlPlaneTargets.filter(({ name }) => !runOptions.absentNodeNames?.includes(name));
  if (targets.length === 0)
    throw new Error("No control plane is reachable. Bring one back, or replace the hosts and set restore");
  const attempts = targets.map(async (target) => {
    const node = spec.controlPlaneNodes.find(({ name }) => name === target.name)!;
    const host = connections.use(await dependencies.connectHost(target, node.criSocket));
    return { node, host, hostState: await host.readState() };
  });
  // A connection that opens after another has failed must be closed too.
  await Promise.allSettled(attempts);
  return Promise.all(attempts);
}

/** Uses the servers' own addresses, as a member of system:masters: neither the endpoint nor RBAC may exist yet. */
async function createClients(host: HostClient, { spec, secrets }: ClusterStep): Promise<Clients> {
  const { ca, etcdCa } = secrets.acceptedKeys;
  const nodes = spec.controlPlaneNodes;
  const clients: Clients = {};
  if (ca) {
    const httpsClient = host.createHttpsClient(await issueClientCredentials(ca, "kubernetes"));
    clients.kubernetes = new KubernetesClient(
      httpsClient,
      nodes.map(({ endpoint }) => endpoint),
    );
  }
  if (nodes[0]!.etcdDataDirectory) {
    const httpsClient = host.createHttpsClient(await issueClientCredentials(etcdCa!, "etcd"));
    clients.etcd = new EtcdApiClient(
      httpsClient,
      nodes.map(({ address }) => address),
    );
  }
  return clients;
}

/** Waits until etcd accepts writes and an API server is ready. */
async function waitForServers(
  { kubernetes, etcd }: Clients,
  { spec, runOptions }: ClusterStep,
  signal: AbortSignal,
  logProgress: Logger,
): Promise<void> {
  // etcd and three components start one after another, and each has its own timeout.
  const timeoutSeconds = 4 * spec.timeoutSeconds;
  if (etcd) {
    await retryUntilTimeout(timeoutSeconds, async () => {
      signal.throwIfAborted();
      const quorum = await etcd.findQuorum();
      if (quorum.kind === "no-quorum")
        throw new RetryableError(`etcd has no quorum (${describeProbes(quorum.probes)})`);
    });
    await defragmentMembers(etcd, runOptions.fragmentedAddresses ?? [], spec.timeoutSeconds, logProgress);
    // Otherwise pods are sent to the snapshot's API servers for up to 25 s.
    if (runOptions.isRestoring && kubernetes) await etcd.deleteDirectory(API_SERVER_LEASES_DIRECTORY);
    // A snapshot that was taken during an alarm contains the alarm. An API server must write to become ready.
    if (runOptions.shouldClearNoSpaceAlarm || runOptions.isRestoring) await etcd.disarmNoSpaceAlarms();
    if (await etcd.hasNoSpaceAlarm()) throw new Error(NO_SPACE_MESSAGE);
  }
  if (kubernetes)
    await retryUntilTimeout(timeoutSeconds, async () => {
      signal.throwIfAborted();
      if (!(await kubernetes.findReadyServer())) throw new RetryableError("no API server is ready");
    });
}

/** Runs `task` during `hostWaits`. The first failure aborts the task, and is thrown once the task has ended. */
async function runDuringHostWaits(
  hostWaits: Promise<void>[],
  task: (signal: AbortSignal) => Promise<void>,
): Promise<void> {
  const controller = new AbortController();
  const taskResult = task(controller.signal);
  try {
    await Promise.all([...hostWaits, taskResult]);
  } finally {
    controller.abort();
    await Promise.allSettled([taskResult]);
  }
}

async function writeClusterState(
  { kubernetes, etcd }: Clients,
  { spec, runOptions, files, secrets }: ClusterStep,
  controlPlanes: ControlPlaneHost[],
  logProgress: Logger,
): Promise<void> {
  await etcd?.putValue(CLUSTER_ID_KEY, spec.clusterId);
  if (!kubernetes) return;
  if (runOptions.isRestoring) await publishCaBundle(kubernetes, renderCaBundle(secrets.acceptedKeys.ca));
  logProgress("applying RBAC, ConfigMaps and add-ons");
  await Promise.all(
    controlPlanes.map(async ({ node, host }) =>
      applyNodeMetadata(kubernetes, {
        ...node,
        hasCloudProvider: spec.hasCloudProvider,
        capacity: await host.readCapacity(),
      }),
    ),
  );
  await applyObjects(
    kubernetes,
    files.map(({ content }) => parseYaml<KubernetesObject>(content)!),
  );
  await Promise.all(
    (runOptions.obsoleteObjects ?? []).map(async (object) => {
      if (object.kind === "Node") await deleteNodeNames(kubernetes, object.metadata!.name!);
      await kubernetes.delete(getObjectPath(object));
    }),
  );
}

async function cleanUpRestoredData(
  { kubernetes: client }: Clients,
  { spec, runOptions: { restoreCleanup } }: ClusterStep,
  host: HostClient,
  logProgress: Logger,
): Promise<void> {
  if (!client || !restoreCleanup) return;
  const controlPlaneAddresses = spec.controlPlaneNodes.map(({ address }) => address);
  const probeClient = host.createHttpsClient({});
  await deleteStaleLeaderLeases(client, restoreCleanup.requestedAtSeconds);
  await deleteStaleNodes(restoreCleanup.staleNodes, { client, probeClient, controlPlaneAddresses, logProgress });
}

/** Removes members that were added, never started, and are not declared. */
async function removeUnstartedMembers(etcd: EtcdApiClient, { spec }: ClusterStep, logProgress: Logger): Promise<void> {
  const listUnstartedMembers = async (): Promise<EtcdMember[]> =>
    (await etcd.listMembers()).filter(
      ({ name, address }) => !name && !spec.controlPlaneNodes.some((node) => node.address === address),
    );
  if ((await listUnstartedMembers()).length === 0) return;
  await using _lock = await etcd.acquireMembershipLock();
  // A join that held the lock may have started its member in the meantime.
  for (const member of await listUnstartedMembers()) {
    if (await etcd.isRunning(member.address)) continue;
    logProgress(`removing ${describeMember(member)}, which never started`);
    await etcd.removeMember(member);
  }
}

export async function configureCluster(step: ClusterStep, dependencies: StepDependencies): Promise<void> {
  const { spec, runOptions, secrets } = step;
  const { logProgress } = dependencies;
  using connections = new DisposableStack();
  const controlPlanes = await connectToControlPlanes(step, dependencies, connections);
  const hosts = controlPlanes.map(({ host }) => host);
  const clients = await createClients(hosts[0]!, step);
  const { kubernetes, etcd } = clients;
  logProgress(`waiting for ${kubernetes ? "the control plane" : "etcd"}`);

  if (runOptions.isRestoring) {
    const waitForControlPlane = (): Promise<void> =>
      runDuringHostWaits(
        hosts.map((host) => host.waitForComponents(spec.timeoutSeconds)),
        (signal) => waitForServers(clients, step, signal, logProgress),
      );
    await confirmRestore(step, controlPlanes, waitForControlPlane, dependencies);
    await Promise.all(hosts.map((host) => host.markInitialized()));
    await Promise.all([
      cleanUpRestoredData(clients, step, hosts[0]!, logProgress),
      writeClusterState(clients, step, controlPlanes, logProgress),
    ]);
  } else {
    const pending = controlPlanes.find(({ hostState }) => hostState.isRestorePending);
    if (pending)
      throw new HostError(
        pending.host,
        "a restore is pending, and this run neither completes it nor rolls it back. Run pulumi up without --target",
      );
    if (spec.restoreIds.length > 0) await Promise.all(hosts.map((host) => host.completeRestores(spec.restoreIds)));
    const hostWaits = hosts.map((host) =>
      host.waitForComponents(spec.timeoutSeconds).then(() => host.markInitialized()),
    );
    await runDuringHostWaits(hostWaits, async (signal) => {
      await waitForServers(clients, step, signal, logProgress);
      await writeClusterState(clients, step, controlPlanes, logProgress);
    });
  }

  if (etcd) await removeUnstartedMembers(etcd, step, logProgress);
  if (!kubernetes) return;
  await waitForRollouts(kubernetes, runOptions.awaitedWorkloads ?? [], logProgress, spec.timeoutSeconds);
  if (!runOptions.shouldRewriteSecrets) return;
  logProgress("rewriting Secrets under the new key");
  await rewriteResources(kubernetes, listEncryptedResources(secrets.acceptedKeys.encryption!));
}
