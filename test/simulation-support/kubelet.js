// A machine's kubelet: it runs the static pods, obtains its certificate and reports its Node.
import { STATIC_PODS } from "../../lib/config/node.ts";
import {
  getKubeconfigPath,
  getManifestPath,
  getPkiPath,
  KUBELET_BINARY,
  KUBELET_CONFIG,
  KUBELET_FLAGS,
  LOAD_BALANCER_CONFIG,
} from "../../lib/config/paths.ts";
import { getKubeletIdentity } from "../../lib/pki/certificate-specs.ts";
import { generatePrivateKey, issueCertificate } from "../../lib/pki/certificates.ts";
import { findServedStore, getNodePath, isApiServerReady, listObjects, patchObject, putObject } from "./api-store.js";
import { findRunningMember, hasQuorumAt, tryStartMember } from "./etcd-cluster.js";
import { BAD_FLAG, canReach, getBootId, getMachineId, getTlsIdentity, writeFiles } from "./machine.js";
import { isTrusted } from "./tls.js";
import { memoize } from "./values.js";

const HEARTBEAT_INTERVAL_MS = 10_000;
const NODE_GRACE_PERIOD_MS = 50_000;
const CA_PATH = getPkiPath("ca.crt");
const MANIFEST_PATHS = STATIC_PODS.map((pod) => [pod, getManifestPath(pod)]);
const KUBELET_KEY = await generatePrivateKey("ECDSA-P256");

const getLeasePath = (name) => `/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/${name}`;
const hasBadFlag = memoize((content = "") => content.includes(BAD_FLAG));
const parseBackends = memoize((config = "") =>
  [...config.matchAll(/server api\d+ ([\d.]+)/g)].map(([, address]) => address),
);

export const getKubeletVersion = (files) => /\d+\.\d+\.\d+/.exec(files[KUBELET_BINARY]?.content)?.[0];

/** Does what `etcd-guard.sh` does before the kubelet starts. */
function runEtcdGuard(machine) {
  const path = getManifestPath("etcd");
  const manifest = machine.files[path];
  if (!manifest || machine.etcdData || !machine.marks.isInitialized) return;
  const content = manifest.content.replace("--initial-cluster-state=new", "--initial-cluster-state=existing");
  writeFiles(machine, [{ ...manifest, path, content }]);
}

/** Starts and stops the machine's processes to match its files. Returns whether one started. */
export function syncProcesses(world, machine) {
  if (!machine.processes.kubelet && machine.isPoweredOn && machine.isKubeletEnabled) runEtcdGuard(machine);
  const { files, processes } = machine;
  if (processes.etcd && !findRunningMember(world, machine)) delete processes.etcd;
  if (!machine.isPoweredOn || !machine.isKubeletEnabled) return false;
  if (!processes.kubelet) {
    if (!files[KUBELET_CONFIG] || hasBadFlag(files[KUBELET_FLAGS]?.content)) return false;
    processes.kubelet = files;
    machine.lastHeartbeatMs = undefined;
  }
  let hasStartedPod = false;
  for (const [pod, path] of MANIFEST_PATHS) {
    const manifest = files[path]?.content;
    if (processes[pod] && processes[pod][path].content !== manifest) delete processes[pod];
    if (processes[pod] || !manifest || hasBadFlag(manifest) || machine.stoppedPods?.includes(pod)) continue;
    if (pod === "etcd" && !tryStartMember(world, machine)) continue;
    processes[pod] = files;
    hasStartedPod = true;
  }
  return hasStartedPod;
}

export function isComponentHealthy(world, machine, name) {
  if (name === "etcd") return hasQuorumAt(world, machine);
  return name === "kube-apiserver" ? isApiServerReady(world, machine) : !!machine.processes[name];
}

/** A ready API server that `kubeconfig` leads to, directly or through the machine's load balancer. */
function findApiServer(world, machine, kubeconfig, clientCert) {
  const [, host] = /server: https:\/\/([^:\s]+)/.exec(kubeconfig) ?? [];
  const addresses =
    host === "127.0.0.1" ? parseBackends(machine.processes.haproxy?.[LOAD_BALANCER_CONFIG]?.content) : [host];
  return addresses
    .map((address) => world.machines[address])
    .find((server) => {
      if (!canReach(machine, server) || !isApiServerReady(world, server)) return false;
      const { ca, cert } = getTlsIdentity(server.processes["kube-apiserver"], "ca.crt", "apiserver.crt");
      return isTrusted(cert, machine.processes.kubelet[CA_PATH]?.content) && (!clientCert || isTrusted(clientCert, ca));
    });
}

export function findKubeletApiServer(world, machine) {
  const kubeconfig = machine.processes.kubelet?.[getKubeconfigPath("kubelet")]?.content;
  return kubeconfig && machine.kubeletCert ? findApiServer(world, machine, kubeconfig, machine.kubeletCert) : undefined;
}

/** Exchanges the bootstrap token for a client certificate, if an API server knows the token. */
export function requestKubeletCertificate(world, machine) {
  const kubeconfig = machine.bootstrapKubeconfig;
  if (machine.kubeletCert || !kubeconfig || !machine.processes.kubelet) return;
  const server = findApiServer(world, machine, kubeconfig);
  const secretPath = `/api/v1/namespaces/kube-system/secrets/bootstrap-token-${/token: ["']?(\w+)/.exec(kubeconfig)[1]}`;
  const files = server?.processes["kube-controller-manager"];
  if (!files || !findServedStore(world, server).objects[secretPath]) return;
  const issuer = { cert: files[CA_PATH].content, key: files[getPkiPath("ca.key")].content };
  machine.kubeletCert = issueCertificate(getKubeletIdentity(machine.marks.nodeName), KUBELET_KEY, issuer, 365 * 86400);
}

export function reportNode(world, machine) {
  const server = findKubeletApiServer(world, machine);
  if (!server) return;
  const store = findServedStore(world, server);
  const name = machine.marks.nodeName;
  const hasStarted = machine.lastHeartbeatMs === undefined;
  // A kubelet registers its Node only as it starts.
  if (!store.objects[getNodePath(name)] && !hasStarted) return;
  if (!hasStarted && Date.now() < machine.lastHeartbeatMs + HEARTBEAT_INTERVAL_MS) return;
  machine.lastHeartbeatMs = Date.now();
  const time = new Date(Date.now()).toISOString();
  putObject(store, getLeasePath(name), { spec: { holderIdentity: name, renewTime: time } });
  if (!hasStarted && isNodeReady(store.objects[getNodePath(name)])) return;
  patchObject(store, getNodePath(name), {
    spec: {},
    status: {
      addresses: [{ type: "InternalIP", address: machine.address }],
      conditions: [{ type: "Ready", status: "True", lastHeartbeatTime: time }],
      nodeInfo: {
        kubeletVersion: `v${getKubeletVersion(machine.processes.kubelet)}`,
        machineID: getMachineId(machine),
        bootID: getBootId(machine),
      },
    },
  });
}

export const isNodeReady = (node) => node?.status.conditions?.[0]?.status === "True";

/** Does the node lifecycle controller's job. */
export function expireNodes(store) {
  for (const [path, node] of listObjects(store, "/api/v1/nodes")) {
    const renewTime = store.objects[getLeasePath(node.metadata.name)]?.spec.renewTime;
    if (isNodeReady(node) && Date.now() > Date.parse(renewTime) + NODE_GRACE_PERIOD_MS)
      patchObject(store, path, {
        status: {
          conditions: [
            { ...node.status.conditions[0], status: "Unknown", message: "Kubelet stopped posting node status." },
          ],
        },
      });
  }
}
