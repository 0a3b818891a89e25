// The methods of `HostClient`, as its interface documents them. Each takes the connection's context first.
import { COMPONENTS, STATIC_PODS } from "../../lib/config/node.ts";
import { getKubeconfigPath, getManifestPath, LOAD_BALANCER_CONFIG } from "../../lib/config/paths.ts";
import { RollbackError } from "../../lib/host/errors.ts";
import { sleep } from "../../lib/util/clock.ts";
import { listCheckedComponents, readFiles, readHostFacts, readHostState } from "./host-facts.js";
import { findKubeletApiServer, isComponentHealthy } from "./kubelet.js";
import { createMarks, getBootId, listFingerprints, writeFiles } from "./machine.js";
import { splitPem } from "./tls.js";

/** Long enough for the calls of concurrent steps to see the component stopped. */
const RESTART_DURATION_MS = 2000;
const REBOOT_DURATION_MS = 5000;

/** Returns whether `isDone` became true within the timeout. */
async function pollUntil(isDone, timeoutSeconds) {
  const deadlineMs = Date.now() + timeoutSeconds * 1000;
  for (let intervalMs = 250; !isDone(); intervalMs *= 2) {
    if (Date.now() >= deadlineMs) return false;
    await sleep(Math.min(intervalMs, deadlineMs - Date.now()));
  }
  return true;
}

async function waitUntil({ createError }, description, isDone, timeoutSeconds) {
  if (!(await pollUntil(isDone, timeoutSeconds))) throw createError(`${description} after ${timeoutSeconds} s`);
}

async function findUnhealthyComponent({ world, machine }, names, timeoutSeconds) {
  const findUnhealthy = () => ["kubelet", ...names].find((name) => !isComponentHealthy(world, machine, name));
  await pollUntil(() => !findUnhealthy(), timeoutSeconds);
  return findUnhealthy();
}

export function stopProcesses(machine, names) {
  if (names.includes("kubelet")) machine.isKubeletEnabled = false;
  for (const name of names) delete machine.processes[name];
}

async function restartWithFiles({ machine, monitor, target }, restartTargets, files, removedPaths) {
  const names = restartTargets.includes("containerd") ? [...restartTargets, "kubelet"] : restartTargets;
  stopProcesses(machine, names);
  machine.stoppedPods = names;
  monitor.checkChange(`stopping ${names.join(", ")} on ${target.name}`);
  await sleep(RESTART_DURATION_MS);
  writeFiles(machine, files, removedPaths);
  if (names.includes("balancer") && machine.processes.haproxy) machine.processes.haproxy = machine.files;
  Object.assign(machine, { stoppedPods: undefined, isKubeletEnabled: true });
  monitor.checkChange(`starting ${names.join(", ")} on ${target.name}`);
}

async function applyFiles(context, { changedFiles, removedPaths, managedPaths, restartTargets, healthCheck }) {
  const { world, machine, monitor, target, createError } = context;
  const previousFiles = machine.files;
  // The kubelet restarts a pod whose manifest changes, even if the request does not name it.
  const changedPods = STATIC_PODS.filter((pod) =>
    changedFiles.some(({ path, content }) => path === getManifestPath(pod) && content !== previousFiles[path]?.content),
  );
  for (const name of new Set([...restartTargets, ...changedPods]))
    if (machine.processes[name]) monitor.checkRestart(machine, name);
  await restartWithFiles(context, restartTargets, changedFiles, removedPaths);
  const findUnhealthy = () => findUnhealthyComponent(context, healthCheck.pods, healthCheck.timeoutSeconds);
  const unhealthy = healthCheck && (await findUnhealthy());
  if (!unhealthy) {
    machine.recordedFingerprints = Object.freeze(Object.fromEntries(listFingerprints(machine, managedPaths)));
    return;
  }
  if (!healthCheck.rollBackOnFailure) throw createError(`${unhealthy} is not healthy`);
  const keptPath = healthCheck.keepHealthyEtcd && isComponentHealthy(world, machine, "etcd") && getManifestPath("etcd");
  const paths = [...changedFiles.map(({ path }) => path), ...removedPaths].filter((path) => path !== keptPath);
  const restoredFiles = paths.filter((path) => previousFiles[path]).map((path) => ({ path, ...previousFiles[path] }));
  await restartWithFiles(context, restartTargets, restoredFiles, paths);
  throw new RollbackError(
    target,
    `${unhealthy} is not healthy, and the change was rolled back`,
    !(await findUnhealthy()),
  );
}

function verifyClusterId({ machine: { marks }, createError }, clusterId, isAdopting) {
  if ((marks.clusterId ?? clusterId) !== clusterId && !isAdopting)
    throw createError(`it belongs to another cluster (${marks.clusterId})`);
}

function confirmClaims({ claims }) {
  for (const claim of claims) claim.isPending = false;
}

function releaseClaim({ machine }, { clusterId, claimId, shouldIgnoreOtherClaims }) {
  const { marks } = machine;
  const ownClaim = marks.claims.find(({ id }) => id === claimId);
  const isLastClaim = marks.claims.length === 1 && ownClaim?.isPending === false;
  if (marks.clusterId !== clusterId || !(isLastClaim || shouldIgnoreOtherClaims)) {
    if (ownClaim?.isPending === false) confirmClaims(marks);
    marks.claims = marks.claims.filter((claim) => claim !== ownClaim);
    return { kind: "not-reset" };
  }
  const savedDataDirectory = machine.etcdData && "/var/lib/etcd-removed";
  for (const field of [
    "etcdData",
    "bootstrapFlags",
    "kubeletCert",
    "bootstrapKubeconfig",
    "stagedRestore",
    "beforeRestore",
  ])
    delete machine[field];
  const empty = Object.freeze({});
  Object.assign(machine, {
    files: empty,
    recordedFingerprints: empty,
    marks: createMarks(),
    processes: {},
    isKubeletEnabled: false,
  });
  return { kind: "reset", savedDataDirectory };
}

function scheduleReboot({ machine, monitor, target }) {
  void (async () => {
    await sleep(1000);
    Object.assign(machine, { isPoweredOn: false, processes: {}, bootCount: machine.bootCount + 1 });
    monitor.checkChange(`rebooting ${target.name}`);
    await sleep(REBOOT_DURATION_MS);
    machine.isPoweredOn = true;
    monitor.checkChange(`booting ${target.name}`);
  })();
}

function replaceKubeletCredentials({ machine, monitor }, credentials) {
  if (machine.processes.kubelet) monitor.checkRestart(machine, "kubelet");
  stopProcesses(machine, ["kubelet"]);
  Object.assign(machine, credentials);
}

function stopNode({ machine }, pods) {
  stopProcesses(machine, ["kubelet", ...pods]);
  machine.marks.isDirty = true;
}

const doNothing = () => undefined;

/** The operations that change nothing that the simulator models. */
export const HOST_READS = {
  gatherFacts: ({ world, machine }) => readHostFacts(world, machine),
  readState: ({ world, machine }, request) => readHostState(world, machine, request),
  readFiles: ({ machine }, paths) => readFiles(machine, paths),
  readCapacity: () => ({ cpu: "4", memory: "4Gi", pods: "110" }),
  readBootId: ({ machine }) => getBootId(machine),
  canConnect: () => true,
  readSuccessors: ({ machine }) => machine.marks.successors,
  downloadBinaries: doNothing,
  pullImages: doNothing,
  hasCniPlugins: () => true,
  installCniPlugins: doNothing,
  findPodPid: ({ machine }, pod) => machine.processes[pod] && 100,
  waitForProcessExit: () => sleep(RESTART_DURATION_MS),
  findLastSnapshotTime: doNothing,
  waitForPod(context, pod, url, timeoutSeconds) {
    const { world, machine } = context;
    const isAnswering = () =>
      url?.includes("/livez") || url === "" ? !!machine.processes[pod] : isComponentHealthy(world, machine, pod);
    return waitUntil(context, `${pod} is not healthy`, isAnswering, timeoutSeconds);
  },
  async waitForComponents(context, timeoutSeconds) {
    const listPods = () =>
      listCheckedComponents(context.machine).filter((name) => ["etcd", ...COMPONENTS].includes(name));
    const unhealthy = await findUnhealthyComponent(context, listPods(), timeoutSeconds);
    if (unhealthy) throw context.createError(`${unhealthy} is not healthy after ${timeoutSeconds} s`);
  },
  waitForLoadBalancer: (context, _url, timeoutSeconds) =>
    waitUntil(
      context,
      "its load balancer reaches no API server",
      () => findKubeletApiServer(context.world, context.machine),
      timeoutSeconds,
    ),
};

export const HOST_CHANGES = {
  applyFiles,
  releaseClaim,
  scheduleReboot,
  stopNode,
  releasePodAddresses: ({ machine }) => stopProcesses(machine, ["kubelet"]),
  addClaim(context, { clusterId, claimId, machine, isAdopting, staleClaimIds }) {
    verifyClusterId(context, clusterId, isAdopting);
    const { marks } = context.machine;
    marks.claims = marks.claims.filter(({ id }) => !staleClaimIds.includes(id));
    if (marks.claims.some(({ id, isPending }) => id === claimId && !isPending)) return;
    marks.claims = [...marks.claims.filter(({ isPending }) => !isPending), { id: claimId, machine, isPending: true }];
  },
  beginReconcile(context, { clusterId, name, address }, isAdopting) {
    verifyClusterId(context, clusterId, isAdopting);
    const { marks } = context.machine;
    if (marks.clusterId !== clusterId) marks.claims = marks.claims.filter(({ isPending }) => isPending);
    confirmClaims(marks);
    Object.assign(marks, { clusterId, nodeName: name, address, isDirty: true, areScriptsCurrent: true });
  },
  finishReconcile: ({ machine }) => void (machine.marks.isDirty = false),
  recordInitialCluster: ({ machine }, initialCluster) => void (machine.marks.initialCluster = initialCluster),
  markInitialized: ({ machine }) => void (machine.marks.isInitialized = true),
  recordSuccessors: ({ machine }, endpoints) => void (machine.marks.successors = endpoints),
  recordMaintenance({ machine: { marks } }, id, stage) {
    marks.pendingRebootMaintenanceId = stage === "completed" ? undefined : id;
    if (stage === "completed") marks.completedMaintenanceIds.push(id);
  },
  installFiles: ({ machine }, files) => writeFiles(machine, files),
  // The operating system is not modelled.
  setUpHost() {},
  ensureRuntimeStarted({ machine }, files) {
    if (!machine.isRuntimeRunning) writeFiles(machine, files);
    machine.isRuntimeRunning = true;
  },
  runUserCommand({ createError }, command) {
    if (command === "false") throw createError("exit status 1");
  },
  installKubeletCredentials: (context, pem) => replaceKubeletCredentials(context, { kubeletCert: splitPem(pem)[0] }),
  beginKubeletBootstrap: (context, kubeconfig) =>
    replaceKubeletCredentials(context, { kubeletCert: undefined, bootstrapKubeconfig: kubeconfig }),
  async finishKubeletBootstrap(context, timeoutSeconds) {
    const { machine, monitor, target } = context;
    const hasCertificate = () => (
      monitor.checkChange(`the kubelet of ${target.name} requested a certificate`),
      machine.kubeletCert
    );
    await waitUntil(context, "the kubelet has no certificate", hasCertificate, timeoutSeconds);
    // The kubelet writes a kubeconfig of its own, for the server that it bootstrapped with.
    writeFiles(machine, [{ path: getKubeconfigPath("kubelet"), content: machine.bootstrapKubeconfig }]);
    delete machine.bootstrapKubeconfig;
  },
  redirectLoadBalancer({ machine }, content) {
    machine.marks.isDirty = true;
    if (!machine.processes.haproxy) return;
    writeFiles(machine, [{ path: LOAD_BALANCER_CONFIG, content, mode: "644" }]);
    machine.processes.haproxy = machine.files;
  },
  setSuperseded(context, isSuperseded) {
    const { machine } = context;
    if (isSuperseded) stopNode(context, STATIC_PODS);
    else if (machine.marks.isSuperseded) machine.isKubeletEnabled = true;
    machine.marks.isSuperseded = isSuperseded;
  },
};
