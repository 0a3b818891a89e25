// Reconcile steps of a cluster with three control planes and a worker, and the state of a host after such a step.
import { applyDefaults, getKubeletVersion } from "../../../lib/config/defaults.ts";
import { getApiEndpoint } from "../../../lib/config/endpoints.ts";
import { DEFAULT_HOST_PROPERTIES, toNodeConfig } from "../../../lib/config/node.ts";
import { listCertificateSpecs } from "../../../lib/pki/certificate-specs.ts";
import { generatePrivateKey, issueCertificate } from "../../../lib/pki/certificates.ts";
import { generateClusterKey, listRequiredKeys } from "../../../lib/pki/cluster-keys.ts";
import { parseKubeconfigCredentials } from "../../../lib/pki/kubeconfig.ts";
import { getCertificatePolicy, issueCertificateFiles } from "../../../lib/pki/leaf-certificates.ts";
import { formatMemberEntry, listDesiredFiles, setEtcdBootstrapFlags } from "../../../lib/policy/desired-files.ts";
import { computeFingerprint } from "../../../lib/policy/restarts.ts";
import { getKubeletServerUrl } from "../../../lib/render/kubelet.ts";
import { renderNodeMetadata } from "../../../lib/render/node-metadata.ts";
import { renderNodeFiles } from "../../../lib/render/node.ts";

export const CONTROL_PLANES = [1, 2, 3].map((number) =>
  toNodeConfig("control-plane", `cp${number}`, { address: `192.0.2.1${number}` }),
);
export const WORKER = toNodeConfig("worker", "w1", { address: "192.0.2.21" });
export const INITIAL_CLUSTER = CONTROL_PLANES.map(formatMemberEntry).join();

const createConfig = (settings) =>
  applyDefaults({ kubernetesVersion: "1.34.3", encryptionAlgorithm: "ECDSA-P256", ...settings });

export async function generateKeys() {
  const config = createConfig();
  const names = listRequiredKeys(config, "control-plane");
  return Object.fromEntries(
    await Promise.all(names.map(async (name) => [name, [await generateClusterKey(name, config)]])),
  );
}

export const KEYS = await generateKeys();

export const createTarget = ({ name, address }) => ({ name, ssh: { host: address } });

export function createStep({ node = CONTROL_PLANES[0], settings, runOptions, rollout, keys = KEYS } = {}) {
  const config = createConfig(settings);
  const isWorker = node.role === "worker";
  return {
    spec: {
      clusterId: "cluster-1",
      name: node.name,
      role: node.role,
      address: node.address,
      machine: node.address,
      criSocket: DEFAULT_HOST_PROPERTIES.criSocket,
      etcdDataDirectory: isWorker ? undefined : "/var/lib/etcd",
      kubeletVersion: getKubeletVersion(config, node),
      kubeletServer: getKubeletServerUrl(config, node),
      apiEndpoints: CONTROL_PLANES.map(getApiEndpoint),
      etcdAddresses: isWorker ? undefined : CONTROL_PLANES.map(({ address }) => address),
      keyVersions: {},
      certificateSpecs: listCertificateSpecs(config, node),
      certificatePolicy: getCertificatePolicy(config),
      nodeMetadata: renderNodeMetadata(config, node, DEFAULT_HOST_PROPERTIES),
      rollout: { drain: {}, ...rollout },
      backupDirectory: "/var/backups/etcd",
      timeoutSeconds: { component: 30, join: 30 },
    },
    files: renderNodeFiles(config, node, DEFAULT_HOST_PROPERTIES, { controlPlaneNodes: CONTROL_PLANES }),
    secrets: {
      ssh: { host: node.address },
      acceptedKeys: isWorker ? { ca: keys.ca } : keys,
      controlPlaneTargets: isWorker ? CONTROL_PLANES.map(createTarget) : undefined,
    },
    runOptions: { runCount: 0, ...runOptions },
  };
}

export const EMPTY_HOST_STATE = {
  hostname: "host",
  claims: [],
  isDirty: false,
  areScriptsCurrent: true,
  isInitialized: false,
  isRestorePending: false,
  isSuperseded: false,
  completedMaintenanceIds: [],
  recordedFingerprints: new Map(),
  fingerprints: new Map(),
  unhealthyComponents: [],
  hasBootstrapKubeconfig: false,
  hasEtcdData: false,
  files: {},
  kubeconfigCerts: {},
};

/** Returns `hostState` with `files` written. With `isRecorded: false`, someone other than the library wrote them. */
export function writeFiles(hostState, files, { isRecorded = true } = {}) {
  const entries = files.map((file) => [file.path, computeFingerprint(file)]);
  const kubeconfigs = files.filter(({ content }) => content.includes("client-certificate-data"));
  return {
    ...hostState,
    fingerprints: new Map([...hostState.fingerprints, ...entries]),
    recordedFingerprints: new Map([...hostState.recordedFingerprints, ...(isRecorded ? entries : [])]),
    files: { ...hostState.files, ...Object.fromEntries(files.map(({ path, content }) => [path, content])) },
    kubeconfigCerts: {
      ...hostState.kubeconfigCerts,
      ...Object.fromEntries(kubeconfigs.map(({ path, content }) => [path, parseKubeconfigCredentials(content).cert])),
    },
  };
}

export const issueFiles = ({ spec, secrets }) =>
  issueCertificateFiles(spec.certificateSpecs, secrets.acceptedKeys, spec.certificatePolicy);

/** A healthy host on which `step` has run. */
export async function createHostState(step, fields, flags = { initialCluster: INITIAL_CLUSTER, state: "new" }) {
  const { spec } = step;
  const desiredFiles = listDesiredFiles(step);
  const identity = { commonName: `system:node:${spec.name}`, usages: ["client"] };
  const hostState = {
    ...EMPTY_HOST_STATE,
    clusterId: spec.clusterId,
    nodeName: spec.name,
    isInitialized: true,
    hasEtcdData: spec.role !== "worker",
    kubeletVersion: spec.kubeletVersion,
    kubeletClientCert: issueCertificate(identity, await generatePrivateKey("ECDSA-P256"), KEYS.ca[0], 86400),
  };
  const files = spec.role === "worker" ? desiredFiles : setEtcdBootstrapFlags(desiredFiles, flags);
  return { ...writeFiles(hostState, [...files, ...(await issueFiles(step))]), ...fields };
}

/** Returns `hostState` with an expired certificate at `path`. */
export async function expireCertificate(hostState, step, path) {
  const spec = step.spec.certificateSpecs.find((candidate) => candidate.path === path);
  const key = await generatePrivateKey("ECDSA-P256");
  const content = issueCertificate(spec, key, KEYS[spec.issuer][0], 3600, Date.now() - 86400_000);
  return writeFiles(hostState, [{ path, content, mode: "600" }]);
}

export const createMember = ({ name, address }, fields) => ({
  id: address,
  name,
  address,
  peerUrl: `https://${address}:2380`,
  clientUrls: [`https://${address}:2379`],
  isStarted: true,
  isLearner: false,
  ...fields,
});
