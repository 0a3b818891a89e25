// Checks pod traffic and cluster DNS on the nodes that have not passed with the current overlay mode, and selects the
// mode of a new cluster. The steps of several workers may do this at once, so each round starts from the live objects.
import { formatDnsTarget, type ProbeReport } from "../../addons/network-probe.ts";
import {
  CHECK_ANNOTATION,
  findRouterContainer,
  getOverlay,
  ROUTER_NAME,
  setOverlay,
  type Overlay,
  type OverlayMode,
  type RouterDaemonSet,
} from "../../addons/overlay.ts";
import { hasStatus, ignoreStatuses, type KubernetesClient } from "../../clients/kubernetes.ts";
import {
  describeLostTraffic,
  describeMissingRoutes,
  describeUnsupportedMode,
  findNextMode,
  formatList,
  isTunnelMode,
  listOverlayAlternatives,
  listUnsupportedNodes,
  PathHistory,
  selectNodePairs,
  type MissingModules,
  type NetworkNode,
  type NetworkPath,
  type NodePair,
  type PathObservation,
} from "../../policy/pod-network.ts";
import { CONTROL_PLANE_ROLE } from "../../render/node-metadata.ts";
import { RetryableError, retryUntilTimeout } from "../../util/retry.ts";
import { NetworkProbes, UnusableNodeError } from "./network-probes.ts";
import { getNodePath, isNodeReady, NODES_PATH, type KubernetesNode } from "./nodes.ts";
import { SYSTEM_PODS_PATH, type Pod } from "./pods.ts";
import { createCrashLoopCheck } from "./rollouts.ts";

export interface PodNetworkRequest {
  /** The nodes to check. They must be Ready. */
  nodeNames: string[];
  /** The nodes that they may be tested against. Defaults to all. */
  peerNames?: string[];
  shouldCheckDns: boolean;
  /** For each overlay mode. */
  timeoutSeconds: number;
}

const DAEMON_SET_PATH = `/apis/apps/v1/namespaces/kube-system/daemonsets/${ROUTER_NAME}`;
const DNS_SERVICE_PATH = "/api/v1/namespaces/kube-system/services/kube-dns";
/** On a Node: the overlay mode with which it has passed. */
const PASSED_ANNOTATION = "pulumi-kubeadm/pod-network";
/** kube-router opens its first BGP connection 5 to 9 s after it starts. Routes are read only if traffic takes longer. */
const ROUTE_PROBE_DELAY_MS = 12_000;
const SELECTION_LIFETIME_MS = 3000;
/** How many probe rounds of 2 s must fail with all routes in place, before another mode is tried or the check fails. */
const FAILED_ROUND_COUNTS = { beforeNextMode: 4, beforeError: 12 };

interface Selection {
  daemonSet: RouterDaemonSet;
  subjectNames: string[];
  pairs: NodePair[];
  /** The subjects and their peers. */
  nodes: KubernetesNode[];
  selectedAtMs: number;
}

/** What has been observed with the current mode. */
interface Progress {
  mode: OverlayMode;
  firstReportAtMs?: number;
  pathHistory: PathHistory;
  /** The nodes on which cluster DNS has answered. */
  resolvingNames: Set<string>;
}

const toNetworkNode = ({ metadata }: KubernetesNode): NetworkNode => ({
  name: metadata.name,
  isControlPlane: metadata.labels?.[CONTROL_PLANE_ROLE] !== undefined,
});

/** Both directions of each pair, for each address family. `pods` are by node name. */
const listPaths = (pairs: NodePair[], pods: Map<string, Pod>): NetworkPath[] =>
  [...pairs, ...pairs.map(([first, second]): NodePair => [second, first])].flatMap(([source, destination]) => {
    const { podIPs } = pods.get(destination)!.status;
    if (!podIPs?.length)
      throw new RetryableError(`the pod that checks the pod network on ${destination} has no address`);
    return podIPs.map(({ ip: address }) => ({ source, destination, address }));
  });

const listTargetAddresses = (paths: NetworkPath[], nodeName: string): string[] =>
  paths.filter(({ source }) => source === nodeName).map(({ address }) => address);

class PodNetworkCheck {
  readonly #client: KubernetesClient;
  readonly #request: PodNetworkRequest;
  readonly #probes: NetworkProbes;
  readonly #logProgress: (line: string) => void;
  readonly #unusableNames = new Set<string>();
  /** By mode: why it failed. */
  readonly #failures = new Map<OverlayMode, string>();
  #selection?: Selection;
  #progress?: Progress;

  constructor(
    client: KubernetesClient,
    request: PodNetworkRequest,
    probes: NetworkProbes,
    logProgress: (line: string) => void,
  ) {
    this.#client = client;
    this.#request = request;
    this.#probes = probes;
    this.#logProgress = logProgress;
  }

  /** Throws a `RetryableError` while the result is open. "restart" means that the mode or the nodes have changed. */
  async runRound(): Promise<"passed" | "restart"> {
    if (!this.#selection || Date.now() > this.#selection.selectedAtMs + SELECTION_LIFETIME_MS)
      this.#selection = await this.#selectNodes();
    const selection = this.#selection;
    if (!selection) return "passed";
    const { mode } = getOverlay(selection.daemonSet);
    if (this.#progress?.mode !== mode) {
      const isFirstRound = !this.#progress;
      this.#progress = { mode, pathHistory: new PathHistory(mode), resolvingNames: new Set() };
      if (!isFirstRound) return "restart";
      this.#logProgress("checking pod traffic and cluster DNS");
    }
    try {
      return await this.#probeNodes(selection, this.#progress);
    } catch (error) {
      if (!(error instanceof UnusableNodeError)) throw error;
      if (error.isNodeFaulty && selection.subjectNames.includes(error.nodeName)) throw error;
      this.#logProgress(error.message);
      this.#unusableNames.add(error.nodeName);
      this.#selection = undefined;
      return "restart";
    }
  }

  /** Returns undefined if there is nothing to check. */
  async #selectNodes(): Promise<Selection | undefined> {
    const { nodeNames, peerNames } = this.#request;
    const [daemonSet, allNodes, routerPods] = await Promise.all([
      this.#client.get<RouterDaemonSet>(DAEMON_SET_PATH),
      this.#client.list<KubernetesNode>(NODES_PATH),
      this.#client.list<Pod>(`${SYSTEM_PODS_PATH}?labelSelector=k8s-app=${ROUTER_NAME}`),
    ]);
    if (!daemonSet?.metadata.annotations?.[CHECK_ANNOTATION] || !findRouterContainer(daemonSet)) return undefined;
    const { mode } = getOverlay(daemonSet);
    // A Ready node with no kube-router pod has another network plugin. A rollout briefly removes a selected node's pod.
    const routedNames = new Set([
      ...routerPods.map(({ spec }) => spec.nodeName),
      ...(this.#selection?.nodes.map(({ metadata }) => metadata.name) ?? []),
    ]);
    const nodes = allNodes.filter(({ metadata: { name } }) => routedNames.has(name) && !this.#unusableNames.has(name));
    const subjects = nodes.filter(
      ({ metadata }) => nodeNames.includes(metadata.name) && metadata.annotations?.[PASSED_ANNOTATION] !== mode,
    );
    if (subjects.length === 0) return undefined;
    const peers = nodes.filter(
      (node) => isNodeReady(node) && !node.spec.unschedulable && (peerNames?.includes(node.metadata.name) ?? true),
    );
    const subjectNames = subjects.map(({ metadata }) => metadata.name);
    const pairs = selectNodePairs(subjects.map(toNetworkNode), peers.map(toNetworkNode));
    const usedNames = new Set([...subjectNames, ...pairs.flat()]);
    const usedNodes = nodes.filter(({ metadata }) => usedNames.has(metadata.name));
    return { daemonSet, subjectNames, pairs, nodes: usedNodes, selectedAtMs: Date.now() };
  }

  /** Returns undefined if the cluster has no DNS pod that could answer. */
  async #findDnsTarget({ daemonSet }: Selection): Promise<string | undefined> {
    if (!this.#request.shouldCheckDns) return undefined;
    const [service, pods] = await Promise.all([
      this.#client.get<{ spec: { clusterIP: string } }>(DNS_SERVICE_PATH),
      this.#client.list<Pod>(`${SYSTEM_PODS_PATH}?labelSelector=k8s-app=kube-dns`),
    ]);
    if (!service || !pods.some(({ spec }) => spec.nodeName)) return undefined;
    return formatDnsTarget(daemonSet.metadata.annotations![CHECK_ANNOTATION]!, service.spec.clusterIP);
  }

  async #readReports(
    pods: Map<string, Pod>,
    listTargets: (name: string) => string[],
  ): Promise<Map<string, ProbeReport>> {
    const entries = [...pods].flatMap(([name, pod]) => {
      const targets = listTargets(name);
      return targets.length > 0
        ? [this.#probes.readReport(pod, targets).then((report) => [name, report] as const)]
        : [];
    });
    await Promise.allSettled(entries);
    return new Map(await Promise.all(entries));
  }

  /** Adds the routes to `paths`, and returns the modules that the nodes lack. */
  async #readRoutes({ daemonSet, nodes }: Selection, paths: PathObservation[]): Promise<MissingModules> {
    const pods = await this.#probes.ensurePods("routes", nodes, daemonSet);
    const reports = await this.#readReports(pods, (name) => [...listTargetAddresses(paths, name), "ipip", "fou"]);
    for (const path of paths) path.route = reports.get(path.source)!.results[path.address];
    const listNodesWithout = (module: string): string[] =>
      [...reports].flatMap(([name, { results }]) => (results[module] === "ok" ? [] : [name]));
    return { ipip: listNodesWithout("ipip"), fou: listNodesWithout("fou") };
  }

  async #probeNodes(selection: Selection, progress: Progress): Promise<"passed" | "restart"> {
    const { daemonSet, nodes, pairs, subjectNames } = selection;
    const { mode, pathHistory, resolvingNames } = progress;
    const pods = await this.#probes.ensurePods("traffic", nodes, daemonSet);
    const dnsTarget = await this.#findDnsTarget(selection);
    const paths = listPaths(pairs, pods);
    const reports = await this.#readReports(pods, (name) => [
      ...listTargetAddresses(paths, name),
      ...(dnsTarget && subjectNames.includes(name) ? [dnsTarget] : []),
    ]);
    progress.firstReportAtMs ??= Date.now();
    for (const [name, { results }] of reports) if (dnsTarget && results[dnsTarget] === "ok") resolvingNames.add(name);
    const observations: PathObservation[] = paths.map((path) => {
      const { round, results } = reports.get(path.source)!;
      return { ...path, round, traffic: results[path.address] };
    });
    const shouldReadRoutes = isTunnelMode(mode) || Date.now() > progress.firstReportAtMs + ROUTE_PROBE_DELAY_MS;
    const missingModules =
      shouldReadRoutes && paths.length > 0 ? await this.#readRoutes(selection, observations) : undefined;
    const { unroutedPaths, openPaths, failedRoundCount } = pathHistory.update(observations);

    if (missingModules && unroutedPaths.length > 0 && listUnsupportedNodes(mode, missingModules).length > 0)
      return this.#rejectMode(selection, describeUnsupportedMode(mode, missingModules), missingModules);
    if (unroutedPaths.length > 0) throw new RetryableError(describeMissingRoutes(mode, unroutedPaths));
    if (missingModules && openPaths.length > 0) {
      const message = describeLostTraffic(mode, openPaths);
      const canSwitch =
        !getOverlay(daemonSet).isFinal && findNextMode([...this.#failures.keys(), mode], missingModules);
      if (failedRoundCount < FAILED_ROUND_COUNTS[canSwitch ? "beforeNextMode" : "beforeError"])
        throw new RetryableError(message);
      return this.#rejectMode(selection, message, missingModules);
    }
    const namesWithoutDns = subjectNames.filter((name) => dnsTarget && !resolvingNames.has(name));
    if (namesWithoutDns.length > 0)
      throw new RetryableError(
        `pods on ${formatList(namesWithoutDns)} get no answer from cluster DNS (${dnsTarget}). Allow UDP and TCP port 53 to the CoreDNS pods, and check that they and kube-proxy run: kubectl -n kube-system get pods -o wide`,
      );
    if (pairs.length > 0 && !getOverlay(daemonSet).isFinal) await this.#updateOverlay(mode, { mode, isFinal: true });
    const patch = { metadata: { annotations: { [PASSED_ANNOTATION]: mode } } };
    await Promise.all(
      subjectNames.map((name) => this.#client.merge(getNodePath(name), patch).catch(ignoreStatuses(404))),
    );
    return "passed";
  }

  /** Selects the next mode if the cluster may still change it, and otherwise throws. */
  async #rejectMode({ daemonSet }: Selection, message: string, missingModules: MissingModules): Promise<"restart"> {
    const { mode, isFinal } = getOverlay(daemonSet);
    this.#failures.set(mode, message);
    const failedModes = [...this.#failures.keys()];
    const nextMode = isFinal ? undefined : findNextMode(failedModes, missingModules);
    if (!nextMode)
      throw new Error(
        [
          "the pod network does not work.",
          ...this.#failures.values(),
          ...listOverlayAlternatives(failedModes, missingModules),
          "Then run pulumi up again.",
        ].join("\n"),
      );
    await this.#updateOverlay(mode, { mode: nextMode, isFinal: false });
    this.#logProgress(`pod traffic is lost with the overlay mode "${mode}"; trying "${nextMode}"`);
    return "restart";
  }

  /** Throws a `RetryableError` if another step has changed the mode, or made it final while `overlay` is not. */
  async #updateOverlay(expectedMode: OverlayMode, overlay: Overlay): Promise<void> {
    const live = await this.#client.get<RouterDaemonSet>(DAEMON_SET_PATH);
    if (this.#selection) this.#selection.selectedAtMs = -Infinity;
    const conflict = new RetryableError("another step has changed kube-router's DaemonSet");
    if (!live || getOverlay(live).mode !== expectedMode || (getOverlay(live).isFinal && !overlay.isFinal))
      throw conflict;
    const { metadata, spec } = setOverlay(live, overlay);
    try {
      await this.#client.merge(DAEMON_SET_PATH, {
        metadata: { annotations: metadata.annotations, resourceVersion: metadata.resourceVersion },
        spec: { template: { spec: { containers: spec.template.spec.containers } } },
      });
    } catch (error) {
      throw hasStatus(error, 409) ? conflict : error;
    }
  }
}

export async function verifyPodNetwork(
  client: KubernetesClient,
  request: PodNetworkRequest,
  logProgress: (line: string) => void,
): Promise<void> {
  // The pods serve for up to three modes.
  await using probes = new NetworkProbes(client, 3 * request.timeoutSeconds + 60);
  const check = new PodNetworkCheck(client, request, probes, logProgress);
  const checkCrashLoops = createCrashLoopCheck(client);
  const runRound = async (): Promise<"passed" | "restart"> => {
    await checkCrashLoops();
    return check.runRound();
  };
  while ((await retryUntilTimeout(request.timeoutSeconds, runRound)) === "restart");
}
