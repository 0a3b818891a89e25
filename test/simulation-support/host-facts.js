// What the library reads from a simulated machine.
import { DEFAULT_HOST_PROPERTIES } from "../../lib/config/node.ts";
import {
  ENCRYPTION_CONFIG,
  getKubeconfigPath,
  KUBELET_CONFIG,
  KUBELET_FLAGS,
  RETIRED_ENCRYPTION_KEYS,
  STATE_DIR,
} from "../../lib/config/paths.ts";
import { parseOsFacts } from "../../lib/host/os-facts.ts";
import { findRunningMember, getEtcdVersion, hasQuorumAt, isMemberConnected } from "./etcd-cluster.js";
import { getKubeletVersion, isComponentHealthy } from "./kubelet.js";
import { getHostname, getMachineId, listFingerprints } from "./machine.js";
import { memoize } from "./values.js";

export const DATABASE_SIZE_BYTES = 2 * 1024 ** 3;

const isAlwaysRead = memoize(
  (path) =>
    [ENCRYPTION_CONFIG, RETIRED_ENCRYPTION_KEYS, KUBELET_CONFIG, KUBELET_FLAGS].includes(path) ||
    /^\/etc\/kubernetes\/(manifests\/|pki\/.*\.(crt|pub)$)/.test(path),
);

const parseEmbeddedCertificate = memoize((kubeconfig) =>
  Buffer.from(/client-certificate-data: (\S+)/.exec(kubeconfig)?.[1] ?? "", "base64").toString(),
);

export const readFiles = ({ files }, paths) =>
  Object.fromEntries(paths.filter((path) => files[path]).map((path) => [path, files[path].content]));

/** The components that have a health check. */
export const listCheckedComponents = ({ files }) => files[`${STATE_DIR}/health`]?.content.match(/^\S+/gm) ?? [];

export function readHostState(world, machine, { fingerprintPaths = [], contentPaths = [] } = {}) {
  const { files, marks, recordedFingerprints } = machine;
  const paths = Object.keys(files);
  const kubeconfigCerts = paths
    .filter((path) => path.endsWith(".conf"))
    .map((path) => [path, parseEmbeddedCertificate(files[path].content)]);
  return {
    clusterId: marks.clusterId,
    nodeName: marks.nodeName,
    address: marks.address,
    hostname: getHostname(machine),
    machineId: getMachineId(machine),
    claims: marks.claims.map(({ id, machine: machineId }) => ({ id, machine: machineId })),
    isDirty: !!marks.isDirty,
    isResetIncomplete: false,
    areScriptsCurrent: !!marks.areScriptsCurrent,
    initialCluster: marks.initialCluster,
    isInitialized: !!marks.isInitialized,
    restoreId: marks.restoreId,
    stagedRestoreId: machine.stagedRestore?.restoreId,
    isRestorePending: !!machine.beforeRestore,
    completedRestoreIds: [...marks.completedRestoreIds],
    isSuperseded: !!marks.isSuperseded,
    completedMaintenanceIds: [...marks.completedMaintenanceIds],
    pendingRebootMaintenanceId: marks.pendingRebootMaintenanceId,
    recordedFingerprints: new Map(Object.entries(recordedFingerprints)),
    fingerprints: new Map(listFingerprints(machine, [...Object.keys(recordedFingerprints), ...fingerprintPaths])),
    unhealthyComponents: listCheckedComponents(machine).filter((name) => !isComponentHealthy(world, machine, name)),
    kubeletClientCert: machine.kubeletCert,
    kubeletVersion: getKubeletVersion(files),
    hasBootstrapKubeconfig: !!machine.bootstrapKubeconfig,
    hasEtcdData: !!machine.etcdData,
    files: readFiles(machine, [...paths.filter(isAlwaysRead), ...contentPaths]),
    kubeconfigCerts: Object.fromEntries(kubeconfigCerts.filter(([, cert]) => cert)),
  };
}

function readEtcdFacts(world, machine) {
  const running = findRunningMember(world, machine);
  if (!running || running.member.isLearner) return undefined;
  const describeMember = (member) => ({
    name: member.name,
    address: member.address,
    isLearner: member.isLearner,
    isHealthy: isMemberConnected(world, machine, member) && hasQuorumAt(world, world.machines[member.address]),
  });
  return {
    members: running.cluster.members.map(describeMember),
    version: getEtcdVersion(machine.processes.etcd),
    databaseSizeBytes: DATABASE_SIZE_BYTES,
    hasNoSpaceAlarm: !!running.cluster.hasNoSpaceAlarm,
  };
}

/** Apart from its state, every machine passes the preflight checks. */
export const readHostFacts = (world, machine) => ({
  ...readHostState(world, machine),
  hostProperties: { ...DEFAULT_HOST_PROPERTIES, isRuntimeManaged: true },
  clockSkewSeconds: 0,
  architecture: "x86_64",
  cpuCount: 4,
  memoryMiB: 4096,
  freeDiskMiB: 9000,
  missingTools: [],
  swapExcessMiB: 0,
  addresses: [machine.address],
  listeningPorts: [22],
  cgroups: { isV1: false, hasMemoryController: true },
  nameServers: ["192.0.2.1"],
  os: parseOsFacts({ osRelease: "ID=debian" }),
  hasKubeletKubeconfig: !!machine.files[getKubeconfigPath("kubelet")],
  kubeletDefaults: "",
  systemdEnvironment: {},
  runtime: { isRunning: !!machine.isRuntimeRunning },
  etcd: readEtcdFacts(world, machine),
});
