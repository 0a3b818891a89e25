import assert from "node:assert/strict";
import { test } from "node:test";
import { evaluateBackups } from "../../../lib/cli/evaluate-backups.ts";
import { evaluateCluster } from "../../../lib/cli/evaluate-cluster.ts";
import { observeCluster } from "../../../lib/cli/observe-cluster.ts";
import { formatClusterStatus } from "../../../lib/cli/status.ts";
import { HostError } from "../../../lib/host/errors.ts";
import { generateCa, generatePrivateKey, getExpiry, issueCertificate } from "../../../lib/pki/certificates.ts";
import { renderKeyFiles } from "../../../lib/pki/cluster-keys.ts";
import { parseKubeconfigCredentials } from "../../../lib/pki/kubeconfig.ts";
import { issueCertificateFiles } from "../../../lib/pki/leaf-certificates.ts";
import { loadFormat1State } from "../render/format-1-state.js";

const DAY_SECONDS = 86_400;
const ALGORITHM = "ECDSA-P256";
const SNAPSHOT_TIME = "2027-01-01T00:00:00Z";
const BACKUPS = { files: [{ createdAtMs: Date.parse(SNAPSHOT_TIME) }], tasks: {} };
const API_SERVER_MANIFEST = "/etc/kubernetes/manifests/kube-apiserver.yaml";
const { cluster: STORED_CLUSTER } = loadFormat1State();
const [CA] = STORED_CLUSTER.nodes.get("cp1").reconcileStep.secrets.acceptedKeys.ca;
const FOREIGN_CA = await generateCa("kubernetes", ALGORITHM, DAY_SECONDS);

const createKubernetesNode = (name, address, readyStatus = "True") => ({
  metadata: { name },
  spec: {},
  status: {
    addresses: [{ type: "InternalIP", address }],
    conditions: [{ type: "Ready", status: readyStatus }],
    nodeInfo: { kubeletVersion: "v1.33.4" },
  },
});

/** The facts of a host on which the node's stored step has succeeded. */
async function createHealthyFacts(nodeName) {
  const { spec, files, secrets } = STORED_CLUSTER.nodes.get(nodeName).reconcileStep;
  const policy = { ...spec.certificatePolicy, algorithm: ALGORITHM, lifetimeSeconds: 30 * DAY_SECONDS };
  const hostFiles = [
    ...files,
    ...renderKeyFiles(secrets.acceptedKeys, spec.role),
    ...(await issueCertificateFiles(spec.certificateSpecs, secrets.acceptedKeys, policy)),
  ];
  const kubeletIdentity = { commonName: `system:node:${nodeName}`, usages: ["client"] };
  const members = [{ name: nodeName, address: spec.address, isLearner: false, isHealthy: true }];
  return {
    clusterId: spec.clusterId,
    isInitialized: true,
    areScriptsCurrent: true,
    completedRestoreIds: [],
    recordedFingerprints: new Map(),
    fingerprints: new Map(),
    unhealthyComponents: [],
    kubeletClientCert: issueCertificate(kubeletIdentity, await generatePrivateKey(ALGORITHM), CA, DAY_SECONDS),
    kubeletVersion: spec.kubeletVersion,
    hasEtcdData: !!spec.etcdDataDirectory,
    files: Object.fromEntries(hostFiles.map(({ path, content }) => [path, content])),
    kubeconfigCerts: Object.fromEntries(
      hostFiles
        .filter(({ path, isSecret }) => isSecret && path.endsWith(".conf"))
        .map(({ path, content }) => [path, parseKubeconfigCredentials(content).cert]),
    ),
    etcd: spec.etcdDataDirectory && { members, version: "3.5.26", databaseSizeBytes: 4096, hasNoSpaceAlarm: false },
  };
}

const HEALTHY_OBSERVATION = {
  hosts: new Map([
    ["cp1", { value: { facts: await createHealthyFacts("cp1"), backups: { value: BACKUPS } } }],
    ["w1", { value: { facts: await createHealthyFacts("w1") } }],
  ]),
  api: {
    value: {
      nodes: [createKubernetesNode("cp1", "10.77.0.11"), createKubernetesNode("w1", "10.77.0.21")],
      addons: [
        { name: "coredns", workload: { spec: { replicas: 2 }, status: { availableReplicas: 2 } } },
        { name: "kube-proxy", workload: { spec: {}, status: { desiredNumberScheduled: 2, numberAvailable: 2 } } },
        { name: "api-balancer", workload: { spec: {}, status: { desiredNumberScheduled: 0 } } },
      ],
    },
  },
};

/** Evaluates a copy of the healthy cluster after `mutate` has changed it. */
function evaluateAfter(mutate, nowMs = Date.now()) {
  const [cluster, observation] = structuredClone([STORED_CLUSTER, HEALTHY_OBSERVATION]);
  const [cp1, w1] = [...observation.hosts.values()].map(({ value }) => value.facts);
  const backupTasks = observation.hosts.get("cp1").value.backups.value.tasks;
  mutate({ cluster, observation, cp1, w1, backupTasks, api: observation.api.value });
  return evaluateCluster(cluster, observation, nowMs);
}

const listStates = ({ nodes }) => nodes.map(({ state }) => state);

function pauseNode(cluster, nodeName) {
  cluster.nodes.get(nodeName).removeStep = { spec: { isPaused: true } };
}

test("a healthy cluster needs no attention, and its JSON has the public field names", () => {
  const status = evaluateAfter(() => {});
  const { authorities, ...json } = JSON.parse(JSON.stringify(status));
  const { files, kubeconfigCerts } = HEALTHY_OBSERVATION.hosts.get("cp1").value.facts;
  const { certificateSpecs } = STORED_CLUSTER.nodes.get("cp1").reconcileStep.spec;
  const expiryTimes = certificateSpecs.map(({ path }) => getExpiry(kubeconfigCerts[path] ?? files[path]));
  const certificatesExpire = new Date(Math.min(...expiryTimes)).toISOString();
  const common = { state: "Ready", version: "1.33.4" };
  assert.deepEqual(json, {
    name: "k",
    nodes: [
      {
        name: "cp1",
        role: "control-plane",
        address: "10.77.0.11",
        ...common,
        etcd: "healthy 3.5.26",
        certificatesExpire,
      },
      { name: "w1", role: "worker", address: "10.77.0.21", ...common },
    ],
    database: { sizeBytes: 4096, inUseBytes: 4096, quotaBytes: 2 ** 31, alarms: [] },
    lastBackup: SNAPSHOT_TIME,
    attention: [],
  });
  assert.deepEqual(Object.keys(authorities), ["ca", "etcdCa", "frontProxyCa"]);
  assert.match(
    formatClusterStatus(status),
    /^w1 +worker +10.77.0.21 +Ready +1.33.4 +- +-$[^]*Nothing needs attention/m,
  );
});

test("unlisted Nodes are shown, and need attention if they are not Ready", () => {
  const status = evaluateAfter(({ api }) =>
    api.nodes.push(
      createKubernetesNode("auto-1", "10.77.0.31"),
      createKubernetesNode("auto-2", "10.77.0.32", "Unknown"),
    ),
  );
  assert.deepEqual(listStates(status), ["Ready", "Ready", "Ready", "NotReady"]);
  assert.deepEqual(status.attention, ["auto-2: it is NotReady, and the stack does not list it"]);
  assert.match(
    formatClusterStatus(status),
    /^auto-2 +worker \(unlisted\) +10.77.0.32 +NotReady +1.33.4 [^]*Needs attention:/m,
  );
});

test("a paused node is shown as Paused, and needs attention only if its Node does", () => {
  const evaluatePaused = (readyStatus) =>
    evaluateAfter(({ cluster, observation, api }) => {
      pauseNode(cluster, "w1");
      observation.hosts.delete("w1");
      api.nodes[1] = createKubernetesNode("w1", "10.77.0.21", readyStatus);
    });
  assert.deepEqual(evaluatePaused("True").attention, []);
  assert.deepEqual(evaluatePaused("Unknown").attention, ["w1: it is NotReady"]);
  assert.deepEqual(listStates(evaluatePaused("Unknown")), ["Ready", "Paused"]);
});

test("an API that could not be read needs attention, and is not reported as NotReady Nodes", () => {
  const status = evaluateAfter(({ observation }) => (observation.api = { error: "no API server is ready" }));
  assert.deepEqual(listStates(status), ["Unknown", "Unknown"]);
  assert.deepEqual(status.attention, ["the Kubernetes API could not be read: no API server is ready"]);
});

test("an unreachable control plane leaves the API and etcd unknown", () => {
  const status = evaluateAfter(({ observation }) => {
    observation.hosts.set("cp1", { error: "cp1 (10.77.0.11): SSH does not answer" });
    observation.api = undefined;
  });
  assert.deepEqual([listStates(status), status.nodes[0].etcd], [["Unreachable", "Unknown"], "unknown"]);
  assert.deepEqual(status.attention, [
    "cp1 (10.77.0.11): SSH does not answer",
    "the Kubernetes API could not be read: no control plane host can be used",
    "etcd could not be read: no member answers",
  ]);
});

const FINDINGS = {
  "a missing Node": [({ api }) => api.nodes.pop(), /^w1: the cluster has no Node/],
  "a cordoned Node": [({ api }) => (api.nodes[1].spec.unschedulable = true), /^w1: it is Cordoned$/],
  "an etcd that does not answer": [({ cp1 }) => delete cp1.etcd, /^etcd could not be read/],
  "an unhealthy etcd member": [({ cp1 }) => (cp1.etcd.members[0].isHealthy = false), /^cp1: etcd: unhealthy$/],
  "an unlisted etcd member": [({ cp1 }) => cp1.etcd.members.push({ address: "10.77.0.19" }), /member at 10.77.0.19/],
  "a NOSPACE alarm": [({ cp1 }) => (cp1.etcd.hasNoSpaceAlarm = true), /NOSPACE/],
  "a CORRUPT alarm": [({ cp1 }) => (cp1.etcd.otherAlarms = ["CORRUPT"]), /^etcd has a CORRUPT alarm/],
  "a nearly full database": [({ cp1 }) => (cp1.etcd.databaseSizeBytes = 1.75 * 2 ** 30), /1.8 GiB.*quota is 2 GiB$/],
  "a late backup": [
    ({ backupTasks }) => (backupTasks.backup = { dueAtMs: 0 }),
    /^cp1: the backup that was due at 1970/,
  ],
  "a late upload": [({ backupTasks }) => (backupTasks.upload = { dueAtMs: 0 }), /^the upload that was due at 1970/],
  "a failed upload": [
    ({ backupTasks }) => (backupTasks.upload = { dueAtMs: 0, failure: { failedAtMs: 1000, message: "403" } }),
    /^cp1: the last upload failed at 1970-01-01T00:00:01Z: 403$/,
  ],
  "a pending restore": [({ cp1 }) => (cp1.isRestorePending = true), /^cp1: a restore did not finish$/],
  "an incomplete reset": [({ w1 }) => (w1.isResetIncomplete = true), /^w1: a reset of the host did not finish$/],
  "a wiped host": [({ w1 }) => delete w1.clusterId, /^w1: the host has been wiped$/],
  "another cluster's host": [({ w1 }) => (w1.clusterId = "other"), /^w1: the host belongs to another cluster, other$/],
  "an interrupted step": [({ w1 }) => (w1.isDirty = true), /^w1: an earlier step did not finish$/],
  "a modified file": [({ w1 }) => w1.recordedFingerprints.set("/etc/a", "1"), /^w1: \/etc\/a was changed/],
  "outdated host scripts": [
    ({ w1 }) => (w1.areScriptsCurrent = false),
    /^w1: its host scripts are from another release/,
  ],
  "a kubelet version that differs from state": [
    ({ w1 }) => (w1.kubeletVersion = "1.34.3"),
    /^w1: kubelet is 1.34.3 on the host, and 1.33.4 in state$/,
  ],
  "an API server version that differs from state": [
    ({ cp1 }) => (cp1.files[API_SERVER_MANIFEST] = cp1.files[API_SERVER_MANIFEST].replace(":v1.33.4", ":v1.34.3")),
    /^cp1: kube-apiserver is 1.34.3 on the host, and 1.33.4 in state$/,
  ],
  "a CA that state lacks": [
    ({ cp1 }) => (cp1.files["/etc/kubernetes/pki/ca.crt"] = FOREIGN_CA.cert),
    /^cp1: it holds keys that the stack's state does not have/,
  ],
  "a corrupted certificate": [
    ({ cp1 }) => (cp1.files["/etc/kubernetes/pki/apiserver.crt"] = "corrupted"),
    /^cp1: .*apiserver.crt is missing or holds no certificate$/,
  ],
  "an unreadable backup directory": [
    ({ observation }) => (observation.hosts.get("cp1").value.backups = { error: "EIO" }),
    /^cp1: its backups could not be listed: EIO$/,
  ],
  "a half-destroyed stack": [({ cluster }) => delete cluster.clusterStep, /^the stack is incomplete/],
  "a node that has not joined": [({ cluster }) => cluster.nodes.set("w2", {}), /^w2: it has not joined yet$/],
  "a missing add-on": [({ api }) => delete api.addons[0].workload, /^the add-on coredns is missing$/],
  "an unavailable Deployment": [({ api }) => (api.addons[0].workload.status = {}), /coredns has 0 of 2 pods/],
  "an unavailable DaemonSet": [
    ({ api }) => api.addons[1].workload.status.numberAvailable--,
    /kube-proxy has 1 of 2 pods/,
  ],
};

for (const [name, [mutate, expectedPattern]] of Object.entries(FINDINGS)) {
  test(`${name} needs attention`, () => {
    const { attention } = evaluateAfter(mutate);
    assert.equal(attention.length, 1, attention.join("\n"));
    assert.match(attention[0], expectedPattern);
  });
}

test("an upload by any member supersedes another's earlier failure, and is late only after an hour", () => {
  const statuses = [
    ["cp1", { files: [], tasks: { upload: { dueAtMs: 0, failure: { failedAtMs: 1000, message: "403" } } } }],
    ["cp2", { files: [], tasks: { upload: { succeededAtMs: 2000, dueAtMs: 5000 } } }],
  ];
  const { lastUpload, findings } = evaluateBackups(statuses, 3604_000);
  assert.deepEqual([lastUpload, findings], ["1970-01-01T00:00:02Z", []]);
  assert.match(evaluateBackups(statuses, 3605_000).findings.join(), /is late/);
});

test("certificates need attention in the last third of their lifetime", () => {
  const listAttentionAfter = (dayCount) =>
    evaluateAfter(() => {}, Date.now() + dayCount * DAY_SECONDS * 1000).attention;
  assert.deepEqual([19, 21, 31].map(listAttentionAfter), [
    [],
    ["cp1: a certificate is in the last third of its lifetime"],
    ["cp1: a certificate has expired"],
  ]);
  assert.ok(listAttentionAfter(80 * 365).includes("ca is in the last third of its lifetime. Raise rotate.ca"));
});

/** A `gatherHostFacts` for the healthy hosts, whose API answers with `respond(path)`. */
function createFakeHosts(respond) {
  const connectedNames = [];
  async function gatherFacts({ target, readMore }) {
    connectedNames.push(target.name);
    const { facts } = HEALTHY_OBSERVATION.hosts.get(target.name).value;
    const host = {
      ...target,
      readFiles: async () => facts.files,
      readBackupStatus: async () => BACKUPS,
      createHttpsClient: () => ({
        send: async (_, { path }) => ({ kind: "response", status: 200, text: JSON.stringify(respond(path, target)) }),
      }),
    };
    return { facts, more: await readMore(host, facts) };
  }
  return { connectedNames, gatherFacts };
}

test("observation connects once to each host, never to a paused one, and reads the managed workloads", async () => {
  const cluster = structuredClone(STORED_CLUSTER);
  pauseNode(cluster, "w1");
  const { nodes } = HEALTHY_OBSERVATION.api.value;
  const { connectedNames, gatherFacts } = createFakeHosts((path) =>
    path.startsWith("/api/v1/nodes") ? { items: nodes } : { spec: {} },
  );
  const { hosts, api } = await observeCluster(cluster, gatherFacts);
  assert.deepEqual(connectedNames, ["cp1"]);
  assert.deepEqual(hosts.get("cp1").value.backups, { value: BACKUPS });
  assert.deepEqual(api.value.nodes, nodes);
  assert.deepEqual(api.value.addons.map(({ name }) => name).sort(), [
    "api-balancer",
    "coredns",
    "kube-proxy",
    "kube-router",
  ]);
});

test("a failure to reach the API keeps its cause, and does not make the host unreachable", async () => {
  const { gatherFacts } = createFakeHosts((_, target) => {
    throw new HostError(target, "sshd forbids forwarding", "forwarding");
  });
  const { hosts, api } = await observeCluster(STORED_CLUSTER, gatherFacts);
  assert.equal(hosts.get("cp1").error, undefined);
  assert.match(api.error, /sshd forbids forwarding/);
});
