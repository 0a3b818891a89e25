import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { defragmentMembers } from "../../../lib/steps/defragment.ts";
import { deleteStaleLeaderLeases, deleteStaleNodes } from "../../../lib/steps/kubernetes/restored-objects.ts";
import { streamSnapshot } from "../../../lib/steps/reconcile/restore-source.ts";
import { runBackup } from "../../../lib/steps/run-backup.ts";
import { createApi, createNode, createPod, getTarget } from "./fakes.js";

function createEtcd(onDefragment = () => {}) {
  const members = ["a", "b", "c"].map((name) => ({ name, address: name, isHealthy: true }));
  const calls = [];
  return {
    calls,
    listMembers: async () => members,
    listHealthyMembers: async () => members.filter(({ isHealthy }) => isHealthy),
    transferLeadership: async ({ name }) => void calls.push(`transfer ${name}`),
    defragmentMember: async (member) => (calls.push(`defragment ${member.name}`), onDefragment(member)),
  };
}

test("each member gives up the leadership before its defragmentation, and an unhealthy one stops the rest", async () => {
  const healthy = createEtcd();
  await defragmentMembers(healthy, ["a", "c"], 0, () => {});
  assert.deepEqual(healthy.calls, ["transfer a", "defragment a", "transfer c", "defragment c"]);
  const failing = createEtcd((member) => (member.isHealthy = false));
  await assert.rejects(
    defragmentMembers(failing, ["a", "c"], 0, () => {}),
    /since a \(a\) is not healthy/,
  );
  assert.deepEqual(failing.calls, ["transfer a", "defragment a"]);
});

test("a stale Node is removed unless its own kubelet answers, and its pods unless a new host takes its name", async () => {
  const addresses = { alive: "192.0.2.31", gone: "192.0.2.32", reused: "192.0.2.1" };
  const nodes = Object.entries(addresses).map(([name, address]) => ({
    ...createNode(name),
    status: { addresses: [{ type: "InternalIP", address }] },
  }));
  const api = createApi(nodes, [createPod("web", "gone")]);
  const context = {
    client: api.client,
    probeClient: { send: async ({ host }) => ({ kind: host === addresses.gone ? "no-answer" : "tls-error" }) },
    controlPlaneAddresses: [addresses.reused],
    logProgress() {},
  };
  const listNames = () => [...api.list("nodes"), ...api.list("pods")].map(({ metadata }) => metadata.name);
  await deleteStaleNodes([{ name: "alive" }, { name: "reused", isReplaced: true }], context);
  assert.deepEqual(listNames(), ["alive", "gone", "web"]);
  await deleteStaleNodes([{ name: "gone" }], context);
  assert.deepEqual(listNames(), ["alive"]);
});

test("only a leader lease from before the restore is deleted", async () => {
  const api = createApi();
  for (const [name, renewedAtSeconds] of Object.entries({ "kube-scheduler": 99, "kube-controller-manager": 101 }))
    api.objects.set(`/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/${name}`, {
      metadata: { name },
      spec: { renewTime: new Date(renewedAtSeconds * 1000).toISOString() },
    });
  await deleteStaleLeaderLeases(api.client, 100);
  assert.deepEqual(
    api.list("leases").map(({ metadata }) => metadata.name),
    ["kube-controller-manager"],
  );
});

test("a survivor's export is streamed with its checksum, by a pod that listens on no port", async () => {
  let request;
  const survivor = {
    exportMember: async (value) => ((request = value), { path: "/export.db", sha256: "digest" }),
    downloadFile: async (path, output) => output.write(`content of ${path}`),
    [Symbol.dispose]() {},
  };
  const step = {
    spec: { etcdDataDirectory: "/data" },
    files: [{ path: "/etc/kubernetes/manifests/etcd.yaml", content: "{ spec: { containers: [{ image: etcd }] } }" }],
    runOptions: { restoreAccess: { member: { target: getTarget("cp1"), exportId: "e1" } } },
  };
  let received;
  await streamSnapshot(step, { connectHost: async () => survivor }, async (snapshot, sha256) => {
    received = [await text(snapshot), sha256];
  });
  assert.deepEqual([received, request.exportId], [["content of /export.db", "digest"], "e1"]);
  assert.deepEqual(request.podManifest.match(/(?<=listen-\w+-urls=)\w+/g), ["unix", "unix"]);
});

test("the backup step skips an absent control plane", async () => {
  const log = [];
  const connectHost = async ({ name }) => ({
    name,
    async waitForPod() {},
    runBackup: async () => "s3://a/b",
    [Symbol.dispose]() {},
  });
  const step = {
    secrets: { controlPlaneTargets: ["cp1", "cp2"].map(getTarget) },
    runOptions: { absentNodeNames: ["cp1"] },
  };
  await runBackup(step, { connectHost, logProgress: (line) => log.push(line) });
  assert.deepEqual(log, ["taking a backup on cp2", "saved s3://a/b"]);
});
