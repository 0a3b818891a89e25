// Assertions about a running cluster, and the workloads that they use.
import assert from "node:assert/strict";
import { runOnConsole, runOnHost, waitUntil } from "./lab.js";

const isReady = (item) => !!item.status.conditions?.some(({ type, status }) => type === "Ready" && status === "True");

/** Asserts that exactly the nodes in `names` exist, and that they are Ready and not cordoned. */
async function assertNodes(stack, names, version) {
  const { items } = await stack.get("nodes");
  const getNodeState = (node) => [
    node.metadata.name,
    isReady(node),
    !!node.spec.unschedulable,
    version && node.status.nodeInfo.kubeletVersion.slice(1, version.length + 1),
  ];
  assert.deepEqual(
    items.map(getNodeState),
    [...names].sort().map((name) => [name, true, false, version]),
  );
}

async function callEtcd(host, path, body = {}) {
  const tlsOptions = "--cacert ca.crt --cert healthcheck-client.crt --key healthcheck-client.key";
  return JSON.parse(
    await runOnHost(
      host,
      `cd /etc/kubernetes/pki/etcd && curl -sSf ${tlsOptions} -d @- https://localhost:2379/v3/${path}`,
      JSON.stringify(body),
    ),
  );
}

/** Asserts that etcd's members are exactly the voters in `names`. Returns the cluster ID and the member IDs. */
async function assertMembers(names, host = names[0]) {
  const { header, members } = await callEtcd(host, "cluster/member/list", { linearizable: true });
  assert.deepEqual(
    members.map(({ name, isLearner }) => (isLearner ? `${name} (learner)` : name)).sort(),
    [...names].sort(),
  );
  return { cluster: header.cluster_id, members: members.map(({ ID }) => ID).sort() };
}

/** Returns the process ID of each running component on `host`, by component name. */
async function getProcessIds(host) {
  const lines = await runOnConsole(
    host,
    `for name in etcd kube-apiserver kube-controller kube-scheduler kubelet containerd; do
    echo $name $(grep -lx $name /proc/[0-9]*/comm 2>/dev/null | cut -d/ -f3); done`,
  );
  return Object.fromEntries(
    lines
      .split("\n")
      .map((line) => line.split(" "))
      .filter(([, pid]) => pid),
  );
}

/** Returns the process ID of each component, and that of its parent, which for a container is its sandbox's shim. */
async function getProcesses(host) {
  const processIds = await getProcessIds(host);
  const paths = Object.values(processIds).map((pid) => `/proc/${pid}/status`);
  const lines = await runOnConsole(host, `grep -Hs ^PPid: /dev/null ${paths.join(" ")} || true`);
  const getParentId = (pid) => new RegExp(`/${pid}/status:PPid:\\s*(\\d+)`).exec(lines)?.[1];
  return new Map(Object.entries(processIds).map(([name, pid]) => [name, { pid, parentId: getParentId(pid) }]));
}

/**
 * Runs `work`, and returns `HOST COMPONENT` for each component that it restarted. The library replaces the sandbox, so a
 * leader that exits by itself, because its API server is down for longer than its lease, can be told apart and is not listed.
 */
async function listRestartsDuring(hosts, work) {
  const findLostLeases = `find /var/log/pods -name '*.log' -newermt ${new Date().toISOString()} \\
    -exec grep -il 'leaderelection lost' {} + || true`;
  const before = await Promise.all(hosts.map(getProcesses));
  await work();
  const listRestarts = async (host, index) => {
    const lostLeaseLogs = await runOnConsole(host, findLostLeases);
    return [...(await getProcesses(host))].flatMap(([name, { pid, parentId }]) => {
      const previous = before[index].get(name);
      const hasLostLease = parentId === previous?.parentId && lostLeaseLogs.includes(`kube-system_${name}-`);
      return pid === previous?.pid || hasLostLease ? [] : `${host} ${name}`;
    });
  };
  return (await Promise.all(hosts.map(listRestarts))).flat();
}

/** A pod that serves its own name on port 80, and drains its connections when it is told to stop. */
const renderWebPod = (app, spec = {}) => ({
  metadata: { labels: { app } },
  spec: {
    terminationGracePeriodSeconds: 5,
    containers: [
      {
        name: "web",
        image: "docker.io/library/busybox:latest",
        imagePullPolicy: "IfNotPresent",
        command: [
          "sh",
          "-c",
          "echo started; mkdir -p /www; hostname >/www/index.html; httpd -h /www; trap 'sleep 2; exit' TERM; sleep 1d & wait",
        ],
        readinessProbe: { httpGet: { port: 80 }, periodSeconds: 1 },
      },
    ],
    ...spec,
  },
});

const renderWorkload = (kind, app, spec, podSpec) => ({
  apiVersion: "apps/v1",
  kind,
  metadata: { name: app },
  spec: { selector: { matchLabels: { app } }, template: renderWebPod(app, podSpec), ...spec },
});

const renderService = (app) => ({
  apiVersion: "v1",
  kind: "Service",
  metadata: { name: app },
  spec: { selector: { app }, ports: [{ port: 80 }] },
});

const renderDisruptionBudget = (app, minAvailable) => ({
  apiVersion: "policy/v1",
  kind: "PodDisruptionBudget",
  metadata: { name: app },
  spec: { minAvailable, selector: { matchLabels: { app } } },
});

/** Deploys two replicas behind a Service, with a disruption budget of one. Returns the Service's address. */
async function deployWeb(stack) {
  await stack.apply(
    renderWorkload("Deployment", "web", { replicas: 2 }),
    renderService("web"),
    renderDisruptionBudget("web", 1),
  );
  await stack.kubectl("rollout", "status", "deploy/web", "--timeout=120s");
  const { clusterIP } = (await stack.get("service", "web")).spec;
  await waitUntil(() => runOnHost("w1", `curl -fsS --max-time 2 ${clusterIP}`));
  return clusterIP;
}

/** Asserts that a pod on every node has readable logs, and reaches a Service's pod on `serverNode` by name. */
async function assertPodsWork(stack, names, serverNode = names.at(-1), timeoutSeconds = 120) {
  const tolerateAllTaints = { tolerations: [{ operator: "Exists" }] };
  const server = renderWorkload(
    "Deployment",
    "target",
    {},
    { ...tolerateAllTaints, nodeSelector: { "kubernetes.io/hostname": serverNode } },
  );
  await waitUntil(() =>
    stack.apply(renderWorkload("DaemonSet", "probe", {}, tolerateAllTaints), server, renderService("target")),
  );
  await waitUntil(async () => {
    const pods = (await stack.get("pods", "-l", "app=probe")).items.filter(isReady);
    assert.deepEqual(pods.map((pod) => pod.spec.nodeName).sort(), [...names].sort());
    for (const { metadata } of pods) {
      assert.equal(await stack.kubectl("logs", metadata.name), "started");
      assert.match(
        await stack.kubectl(
          "exec",
          metadata.name,
          "--",
          "timeout",
          "5",
          "wget",
          "-qO-",
          "http://target.default.svc.cluster.local",
        ),
        /^target-/,
      );
    }
  }, timeoutSeconds);
}

/** Returns the UID and restart count of each pod in the default namespace. */
const listPodIdentities = async (stack) =>
  (await stack.get("pods")).items.map(({ metadata, status }) => [
    metadata.uid,
    status.containerStatuses[0].restartCount,
  ]);

export {
  listPodIdentities,
  assertMembers,
  assertNodes,
  assertPodsWork,
  renderDisruptionBudget,
  deployWeb,
  callEtcd,
  isReady,
  getProcessIds,
  listRestartsDuring,
  renderService,
  renderWebPod,
  renderWorkload,
};
