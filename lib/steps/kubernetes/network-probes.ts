// Starts the probe pods of one pod network check, gives them their targets and reads their reports.
import { randomBytes } from "node:crypto";
import {
  parseProbeReport,
  PROBE_LABEL,
  PROBE_NETWORK_POLICY,
  renderProbePod,
  TARGETS_ANNOTATION,
  type ProbeKind,
  type ProbeReport,
} from "../../addons/network-probe.ts";
import type { RouterDaemonSet } from "../../addons/overlay.ts";
import { hasStatus, type KubernetesClient } from "../../clients/kubernetes.ts";
import { RetryableError } from "../../util/retry.ts";
import type { KubernetesNode } from "./nodes.ts";
import { getPodPath, hasPodFinished, SYSTEM_PODS_PATH, type Pod } from "./pods.ts";

const NETWORK_POLICIES_PATH = "/apis/networking.k8s.io/v1/namespaces/kube-system/networkpolicies";

/** The node's kubelet rejects the probe pod, or serves no logs. */
export class UnusableNodeError extends Error {
  readonly nodeName: string;
  /** False for a node that works: one that is full of pods, or that is configured to serve no logs. */
  readonly isNodeFaulty: boolean;

  constructor(nodeName: string, reason: string, isNodeFaulty = false) {
    super(`the pod network of ${nodeName} cannot be checked: ${reason}`);
    this.nodeName = nodeName;
    this.isNodeFaulty = isNodeFaulty;
  }
}

export class NetworkProbes implements AsyncDisposable {
  readonly #client: KubernetesClient;
  readonly #lifetimeSeconds: number;
  readonly #checkId = randomBytes(6).toString("hex");
  readonly #path = `${SYSTEM_PODS_PATH}?labelSelector=${PROBE_LABEL}=${this.#checkId}`;
  #hasStarted = false;

  constructor(client: KubernetesClient, lifetimeSeconds: number) {
    this.#client = client;
    this.#lifetimeSeconds = Math.ceil(lifetimeSeconds);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (this.#hasStarted) await this.#client.delete(this.#path, { gracePeriodSeconds: 0 });
  }

  async #prepareNamespace(): Promise<void> {
    this.#hasStarted = true;
    const [policies] = await Promise.all([
      this.#client.list(NETWORK_POLICIES_PATH),
      // The pods of a killed run.
      this.#client.delete(`${SYSTEM_PODS_PATH}?labelSelector=${PROBE_LABEL}&fieldSelector=status.phase=Failed`),
    ]);
    if (policies.length > 0) await this.#client.apply(PROBE_NETWORK_POLICY);
  }

  /** Creates the pods that are missing, and returns them all by node name. Throws a `RetryableError` until all run. */
  async ensurePods(kind: ProbeKind, nodes: KubernetesNode[], daemonSet: RouterDaemonSet): Promise<Map<string, Pod>> {
    if (!this.#hasStarted) await this.#prepareNamespace();
    const listedPods = (await this.#client.list<Pod>(this.#path)).filter(
      ({ metadata, spec }) => !metadata.deletionTimestamp && !!spec.hostNetwork === (kind === "routes"),
    );
    const ensurePod = async ({ metadata: node }: KubernetesNode): Promise<[string, Pod]> => {
      const pod = listedPods.find(({ spec }) => spec.nodeName === node.name);
      const { reason = "", message = reason } = pod?.status ?? {};
      if (reason.startsWith("OutOf") || reason === "Evicted")
        throw new UnusableNodeError(node.name, message, reason === "Evicted");
      if (pod) return [node.name, pod];
      const options = { kind, node, daemonSet, checkId: this.#checkId, lifetimeSeconds: this.#lifetimeSeconds };
      return [node.name, await this.#client.send<Pod>("POST", SYSTEM_PODS_PATH, renderProbePod(options))];
    };
    // No pod may be created after the others have been deleted.
    const attempts = nodes.map(ensurePod);
    await Promise.allSettled(attempts);
    const pods = new Map(await Promise.all(attempts));
    const stoppedPod = pods.values().find(({ status }) => status.phase !== "Running");
    if (!stoppedPod) return pods;
    // A reboot or a new sandbox ends a pod for good, so the next round creates another.
    for (const pod of pods.values().filter(hasPodFinished))
      await this.#client.delete(getPodPath(pod), { gracePeriodSeconds: 0 });
    const { metadata, spec, status } = stoppedPod;
    const { waiting, terminated } = status.containerStatuses?.[0]?.state ?? {};
    const state = waiting ?? terminated;
    const cause = status.message ?? state?.message ?? state?.reason ?? status.phase;
    throw new RetryableError(
      `the pod ${metadata.name}, which checks the pod network on ${spec.nodeName}, ${hasPodFinished(stoppedPod) ? "has stopped" : "has not started"}: ${cause}. See: kubectl -n kube-system get events`,
    );
  }

  /** Sets the pod's targets, and returns its latest report. Throws a `RetryableError` until it has reported on them. */
  async readReport(pod: Pod, targets: string[]): Promise<ProbeReport> {
    const nodeName = pod.spec.nodeName!;
    const targetList = targets.join(" ");
    let line: string;
    try {
      if (pod.metadata.annotations?.[TARGETS_ANNOTATION] !== targetList)
        await this.#client.merge(getPodPath(pod), { metadata: { annotations: { [TARGETS_ANNOTATION]: targetList } } });
      line = await this.#client.requestText({ path: `${getPodPath(pod)}/log?tailLines=1` });
    } catch (error) {
      if (hasStatus(error, 405)) throw new UnusableNodeError(nodeName, error.message);
      // The pod has been evicted, or a new kubelet has no serving certificate yet.
      if (!hasStatus(error, 400, 401, 404, 500, 502, 503, 504)) throw error;
      throw new RetryableError(`the log of the pod network check on ${nodeName} cannot be read: ${error.message}`);
    }
    const report = parseProbeReport(line);
    if (report && targets.every((target) => target in report.results)) return report;
    throw new RetryableError(`the pod network check on ${nodeName} has not reported. Its last log line: ${line}`);
  }
}
