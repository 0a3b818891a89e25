// The invariants that must hold after every change that the library makes.
import { isNodeDrained } from "../../lib/steps/kubernetes/nodes.ts";
import { canDecryptStore, findServedStore, listObjects } from "./api-store.js";
import { listQuorumMembers, listVoters } from "./etcd-cluster.js";
import { getLiveCluster, settleWorld } from "./world.js";

function listDrainedWorkers(store, workerNames) {
  // A `drained` node is out of service at the user's request, and does not count toward `maxUnavailable`.
  const nodes = listObjects(store, "/api/v1/nodes").flatMap(([, node]) => (isNodeDrained(node) ? [] : node));
  return nodes.flatMap(({ metadata: { name }, spec }) =>
    spec.unschedulable && workerNames.includes(name) ? name : [],
  );
}

/** Watches one run. Faults are injected between runs, so the library causes every change that it sees. */
export class SafetyMonitor {
  /** Each starts with the name of its invariant. */
  violations = [];
  #world;
  #options;
  #previous;

  /**
   * `mayStopEtcd` is for a restore or a destroy. `workerNames` are the declared workers.
   * `isRestartPredicted(machine, component)` is what the preview showed.
   */
  constructor(world, options) {
    this.#world = world;
    this.#options = options;
    settleWorld(world);
    this.#previous = this.#observe();
  }

  report(invariant, message) {
    this.violations.push(`${invariant}: ${message}`);
  }

  #observe() {
    const world = this.#world;
    const cluster = getLiveCluster(world);
    const machines = Object.values(world.machines);
    return {
      cluster,
      clusterCount: Object.keys(world.etcdClusters).length,
      voterCount: cluster ? listVoters(cluster).length : 0,
      hasQuorum: !!cluster && listQuorumMembers(world, cluster).length > 0,
      drainedWorkers: cluster ? listDrainedWorkers(cluster.store, this.#options.workerNames) : [],
      addressesWithoutKey: machines.flatMap((machine) => {
        const store = findServedStore(world, machine);
        return store && !canDecryptStore(store, machine.processes["kube-apiserver"]) ? machine.address : [];
      }),
    };
  }

  /** Settles the world after the change that `cause` describes, and checks the result. */
  checkChange(cause) {
    settleWorld(this.#world);
    const [before, after] = [this.#previous, this.#observe()];
    this.#previous = after;
    const { mayStopEtcd, maxUnavailable } = this.#options;
    const isAvoidable = before.voterCount >= 3 || before.voterCount !== after.voterCount;
    if (before.hasQuorum && !after.hasQuorum && isAvoidable && !mayStopEtcd)
      this.report("quorum", `${cause} left ${after.voterCount} voters without a quorum`);
    const newClusters = Object.values(this.#world.etcdClusters).slice(before.clusterCount);
    if (before.cluster && !before.cluster.isDestroyed && newClusters.some(({ isRestored }) => !isRestored))
      this.report("single cluster", `${cause} started a second etcd cluster`);
    if (after.addressesWithoutKey.some((address) => !before.addressesWithoutKey.includes(address)))
      this.report(
        "keys",
        `after ${cause} the API server on ${after.addressesWithoutKey.join(", ")} cannot decrypt the Secrets`,
      );
    if (
      after.drainedWorkers.length > Math.max(maxUnavailable, before.drainedWorkers.length) &&
      after.cluster === before.cluster
    )
      this.report(
        "maxUnavailable",
        `after ${cause} ${after.drainedWorkers.join(", ")} are drained, and the limit is ${maxUnavailable}`,
      );
  }

  checkRestart(machine, component) {
    if (!this.#options.isRestartPredicted(machine, component))
      this.report("preview", `${component} restarted on ${machine.address}, and the preview did not show that`);
  }
}
