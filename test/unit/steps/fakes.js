// A small cluster behind StepDependencies: hosts that record their calls, an object store as the API, and etcd.
import { KubernetesClient } from "../../../lib/clients/kubernetes.ts";
import { createEtcd, createHostError, createHttpsClient } from "../clients/fakes.js";

export const ADDRESSES = { cp1: "192.0.2.1", cp2: "192.0.2.2", cp3: "192.0.2.3", w1: "192.0.2.21" };
export const CONTROL_PLANE_NAMES = ["cp1", "cp2", "cp3"];

export const getEndpoint = (name) => ({ host: ADDRESSES[name], port: 6443 });
export const getTarget = (name) => ({
  name,
  ssh: { host: ADDRESSES[name], hostKey: `ssh-ed25519 ${name}`, password: "password" },
});
export const getIdentity = (name) => ({
  clusterId: "id",
  name,
  address: ADDRESSES[name],
  machine: ADDRESSES[name],
  ...(name.startsWith("cp") ? { role: "control-plane", etcdDataDirectory: "/var/lib/etcd" } : { role: "worker" }),
});

export const createNode = (name, { isReady = true, ...spec } = {}) => ({
  metadata: { name, annotations: { "pulumi-kubeadm/machine": ADDRESSES[name] } },
  spec,
  status: { conditions: [{ type: "Ready", status: isReady ? "True" : "False", message: "no network" }], nodeInfo: {} },
});

export const createPod = (name, nodeName, controllerKind = "ReplicaSet") => ({
  metadata: {
    name,
    namespace: "kube-system",
    uid: name,
    ownerReferences: controllerKind ? [{ kind: controllerKind, controller: true }] : [],
  },
  spec: { nodeName },
  status: { phase: "Running", containerStatuses: [{ ready: true, restartCount: 0 }] },
});

export const createClient = (handleRequest) =>
  new KubernetesClient(createHttpsClient(handleRequest), [getEndpoint("cp1")]);

function applyMergePatch(target, patch) {
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete target[key];
    else if (value?.constructor === Object) applyMergePatch((target[key] ??= {}), value);
    else target[key] = value;
  }
  return target;
}

/** Lists ignore selectors. `interceptRequest` may answer a request first. */
export function createApi(nodes = [], pods = []) {
  const objects = new Map([
    ...nodes.map((node) => [`/api/v1/nodes/${node.metadata.name}`, node]),
    ...pods.map((pod) => [`/api/v1/namespaces/kube-system/pods/${pod.metadata.name}`, pod]),
  ]);
  const api = { objects, writes: [], stoppedKubelets: new Set(), interceptRequest: () => undefined };
  api.getNode = (name) => objects.get(`/api/v1/nodes/${name}`);
  api.list = (plural) => [...objects].filter(([path]) => path.split("/").at(-2) === plural).map(([, object]) => object);
  api.handleRequest = (request) => {
    const { method, body } = request;
    const path = request.path.split("?")[0];
    const name = path.split("/").at(-1);
    const intercepted = api.interceptRequest(request);
    if (intercepted) return intercepted;
    if (method === "GET") {
      if (["readyz", "healthz"].includes(name)) return {};
      if (path.includes("kube-node-lease"))
        return { spec: { renewTime: api.stoppedKubelets.has(name) ? 0 : Math.floor(Date.now() / 10_000) } };
      return ["nodes", "pods", "configmaps"].includes(name) ? { items: api.list(name) } : objects.get(path);
    }
    api.writes.push(`${method} ${request.path}`);
    if (method === "DELETE" || name === "eviction")
      return objects.delete(path.replace(/\/eviction$/, "")) ? {} : undefined;
    const objectPath = method === "POST" ? `${path}/${body.metadata.name}` : path;
    objects.set(objectPath, applyMergePatch(objects.get(objectPath) ?? {}, body));
    return {};
  };
  api.client = createClient(api.handleRequest);
  return api;
}

const RECORDED_METHODS = [
  ...["addClaim", "installFiles", "downloadBinaries", "ensureRuntimeStarted", "pullImages", "installCniPlugins"],
  ...[
    "recordSuccessors",
    "redirectLoadBalancer",
    "stopNode",
    "setSuperseded",
    "releaseClaim",
    "takeSnapshot",
    "waitForPod",
  ],
  ...["waitForComponents", "markInitialized", "completeRestores", "rollBackRestore", "hasCniPlugins", "downloadFile"],
];

/** In `hosts[name]`, tests set `failureKind`, `hostKey`, fields of `state`, and method implementations in `methods`. */
export function createCluster() {
  const names = Object.keys(ADDRESSES);
  const api = createApi(names.map((name) => createNode(name)));
  const etcd = createEtcd(CONTROL_PLANE_NAMES.map((name) => ADDRESSES[name]));
  const createHost = (name) => ({
    hostKey: `ssh-ed25519 ${name}`,
    state: {
      clusterId: "id",
      address: ADDRESSES[name],
      claims: [{ id: "claim", machine: ADDRESSES[name] }],
      isResetIncomplete: false,
    },
    methods: { releaseClaim: () => ({ kind: "reset" }) },
  });
  const cluster = {
    api,
    etcd,
    hosts: Object.fromEntries(names.map((name) => [name, createHost(name)])),
    calls: [],
    log: [],
    connectionCount: 0,
  };
  cluster.listCalls = (method) =>
    cluster.calls.filter((call) => call.method === method).map(({ name, args }) => [name, ...args]);

  async function connectHost(target) {
    const name = names.find((candidate) => ADDRESSES[candidate] === target.ssh.host);
    const host = cluster.hosts[name];
    if (host.failureKind) throw createHostError(host.failureKind, name);
    if (host.hostKey !== target.ssh.hostKey) throw createHostError("host-key", name);
    cluster.connectionCount++;
    const createRecorder =
      (method) =>
      async (...args) => (cluster.calls.push({ name, method, args }), host.methods[method]?.(...args));
    return {
      ...target,
      ...Object.fromEntries(RECORDED_METHODS.map((method) => [method, createRecorder(method)])),
      readState: async () => host.state,
      readSuccessors: async () => [],
      readCapacity: async () => ({ pods: "110" }),
      readFiles: async (paths) => Object.fromEntries(paths.map((path) => [path, "{}"])),
      acquireLock: async () => ({ [Symbol.asyncDispose]: async () => {} }),
      createHttpsClient: () =>
        createHttpsClient((request) => (request.port === 2379 ? etcd : api).handleRequest(request)),
      [Symbol.dispose]: () => cluster.connectionCount--,
    };
  }
  cluster.dependencies = {
    connectHost,
    logProgress: (line) => cluster.log.push(line),
    previousOutput: "claim",
    readRemovalContext: () => cluster.context,
    forgottenAddresses: [],
  };
  /** Sets the removal context of an `up` that declares these nodes. */
  cluster.declareNodes = (declaredNames, drainByNodeName = {}) => {
    const controlPlanes = declaredNames
      .filter((name) => CONTROL_PLANE_NAMES.includes(name))
      .map((name) => ({
        name,
        address: ADDRESSES[name],
        endpoint: getEndpoint(name),
        ssh: { host: ADDRESSES[name], hostKey: cluster.hosts[name].hostKey },
      }));
    cluster.context = {
      controlPlanes,
      declaredAddresses: declaredNames.map((name) => ADDRESSES[name]),
      drainByNodeName,
    };
  };
  cluster.powerOff = (name) => {
    cluster.hosts[name].failureKind = "no-answer";
    api.stoppedKubelets.add(name);
    etcd.runningAddresses.delete(ADDRESSES[name]);
  };
  return cluster;
}
