// Plans with fake readers. State passes through the real codec, and host facts are derived from the stored steps.
import { applyDefaults } from "../../../lib/config/defaults.ts";
import { DEFAULT_HOST_PROPERTIES, toNodeConfig } from "../../../lib/config/node.ts";
import { generatePrivateKey, issueCertificate } from "../../../lib/pki/certificates.ts";
import { parseOsFacts } from "../../../lib/host/os-facts.ts";
import { planDeployment } from "../../../lib/plan/deployment.ts";
import { applyNodeTemplate } from "../../../lib/plan/node-template.ts";
import { createObservedNode } from "../../../lib/plan/observed-node.ts";
import { ResourcePlan } from "../../../lib/plan/resources.ts";
import { listDesiredFiles, setEtcdBootstrapFlags } from "../../../lib/policy/desired-files.ts";
import { getCommandInputs, RUNNER_INTERPRETER } from "../../../lib/state/command-inputs.ts";
import { encodeStash } from "../../../lib/state/stash.ts";
import { createEmptyCluster, decodeStoredClusters } from "../../../lib/state/stored-cluster.ts";
import { EMPTY_HOST_STATE, issueFiles, writeFiles } from "../policy/reconcile-fixtures.js";

export const CLUSTER_ID = "cluster-1";
export const CLUSTER_URN = "urn:pulumi:stack::project::kubeadm:index:Cluster::k";
export const getNodeUrn = (name) => `urn:pulumi:stack::project::kubeadm:index:Node::${name}`;

export const declareNodes = (prefix, addressOffset, count) =>
  Object.fromEntries(
    Array.from({ length: count }, (_, index) => [
      `${prefix}${index + 1}`,
      { address: `192.0.2.${addressOffset + index + 1}` },
    ]),
  );

export const ARGS = {
  kubernetesVersion: "1.33.4",
  encryptionAlgorithm: "ECDSA-P256",
  controlPlanes: declareNodes("cp", 10, 3),
  workers: declareNodes("w", 20, 2),
};

export const SINGLE_NODE = { controlPlanes: declareNodes("cp", 10, 1), workers: {} };

/** A host that passes preflight and has never been in a cluster. */
export const createHostFacts = (address, fields) => ({
  ...EMPTY_HOST_STATE,
  completedRestoreIds: [],
  hostProperties: DEFAULT_HOST_PROPERTIES,
  clockSkewSeconds: 0,
  architecture: "x86_64",
  cpuCount: 4,
  memoryMiB: 4096,
  freeDiskMiB: 9000,
  missingTools: [],
  os: parseOsFacts({ osRelease: "ID=debian" }),
  swapExcessMiB: 0,
  addresses: [address],
  listeningPorts: [22],
  cgroups: { isV1: false, hasMemoryController: true },
  nameServers: ["192.0.2.1"],
  kubeletDefaults: "",
  systemdEnvironment: {},
  runtime: { isRunning: true },
  ...fields,
});

/** `observations` has, by node name, the fields of `ObservedNode` that reading the host gives. Other hosts are not read. */
export function planRun(settings = {}, stored = createEmptyCluster(CLUSTER_ID), options = {}) {
  const { observations = {}, secretValues = [], isPreview = true, snapshotSummary } = options;
  const config = applyDefaults({ ...ARGS, ...settings });
  const listNodes = (role, entries) =>
    Object.entries(entries).map(([name, args]) => applyNodeTemplate(config, toNodeConfig(role, name, args)));
  const nodes = [...listNodes("control-plane", config.controlPlanes), ...listNodes("worker", config.workers)];
  nodes.sort((a, b) => (a.name < b.name ? -1 : 1));
  return planDeployment(
    { config, nodes, stored, secretValues, isPreview },
    {
      async observeNode(node) {
        const observation = observations[node.name];
        if (observation instanceof Error) throw observation;
        const observed = createObservedNode(config, stored, node);
        return { ...observed, ssh: { ...observed.ssh, hostKey: `key of ${observed.machine}` }, ...observation };
      },
      readHostFiles: async ({ facts }, paths) =>
        Object.fromEntries(Object.entries(facts.files).filter(([path]) => paths.includes(path))),
      readSnapshotSummary: async () => snapshotSummary,
      inspectArchive: options.inspectArchive,
    },
  );
}

function toStoredResource(resource) {
  const { node, suffix, kind, create, step } = resource;
  const ownerUrn = node ? getNodeUrn(node.observed.node.name) : CLUSTER_URN;
  const urn = `${ownerUrn.replace(/::(?=[^:]+$)/, () => "$test:index:Resource::")}-${suffix}`;
  if (kind === "stash") return { urn, outputs: { input: JSON.parse(JSON.stringify(encodeStash(resource.value))) } };
  const inputs = getCommandInputs(create ?? resource.delete, step);
  const stdout = create === "prepare" ? `claim-${step.spec.name}` : "";
  return { urn, outputs: { ...inputs, interpreter: RUNNER_INTERPRETER, create, delete: resource.delete, stdout } };
}

/** The state after `plan` has succeeded. Resources whose name matches `omittedNames` are left out. */
export function applyPlan(plan, omittedNames) {
  const resources = new ResourcePlan(plan).resources.map(toStoredResource);
  return decodeStoredClusters(resources.filter(({ urn }) => !omittedNames?.test(urn.split("::").at(-1))))[0];
}

export const createAppliedState = async (settings) => applyPlan(await planRun(settings));

const KUBELET_KEY = await generatePrivateKey("ECDSA-P256");

/** The facts of a healthy host on which the stored steps of the node `name` have run. */
async function createAppliedFacts(stored, name) {
  const { reconcileStep: step, claimId } = stored.nodes.get(name);
  const { spec } = step;
  const ca = stored.clusterStep.secrets.acceptedKeys.ca[0];
  const members = stored.clusterStep.spec.controlPlaneNodes.map(({ name, address }) => ({
    name,
    address,
    isLearner: false,
    isHealthy: true,
  }));
  const facts = createHostFacts(spec.address, {
    clusterId: stored.id,
    nodeName: name,
    address: spec.address,
    claims: [{ id: claimId, machine: spec.machine }],
    isInitialized: true,
    hasKubeletKubeconfig: true,
    kubeletVersion: spec.kubeletVersion,
    kubeletClientCert: issueCertificate(
      { commonName: `system:node:${name}`, usages: ["client"] },
      KUBELET_KEY,
      ca,
      9e6,
    ),
    ...(spec.etcdDataDirectory && { hasEtcdData: true, etcd: { members, databaseSizeBytes: 1e6 } }),
  });
  const flags = { initialCluster: `${name}=https://${spec.address}:2380`, state: "existing" };
  const files = spec.etcdDataDirectory ? setEtcdBootstrapFlags(listDesiredFiles(step), flags) : listDesiredFiles(step);
  return writeFiles(facts, [...files, ...(await issueFiles(step))]);
}

/** The `observations` of a healthy cluster that is as `stored` records it. */
export async function observeCluster(stored) {
  const names = [...stored.nodes.keys()];
  const registeredNodes = names.map((name) => ({ name, createdAtMs: 0 }));
  const observeNode = async (name) => {
    const facts = await createAppliedFacts(stored, name);
    return [name, stored.nodes.get(name).reconcileStep.spec.role === "worker" ? { facts } : { facts, registeredNodes }];
  };
  return Object.fromEntries(await Promise.all(names.map(observeNode)));
}

/** Returns `observations` with `fields` in the facts of the nodes in `names`. */
export const overrideFacts = (observations, fields, names = Object.keys(observations)) => ({
  ...observations,
  ...Object.fromEntries(
    names.map((name) => [name, { ...observations[name], facts: { ...observations[name].facts, ...fields } }]),
  ),
});

export const findNodePlan = ({ controlPlanes, workers }, name) =>
  [...controlPlanes, ...workers].find(({ observed }) => observed.node.name === name);

export const listReconciledNodes = ({ controlPlanes, workers }) =>
  [...controlPlanes, ...workers]
    .filter(({ reconcileStep }) => reconcileStep?.willRun)
    .map(({ observed }) => observed.node.name);

export const formatErrors = ({ errors }) => errors.map(({ path, message }) => `${path}: ${message}`).join("\n");
