import assert from "node:assert/strict";
import { test } from "node:test";
import { checkUpgrade } from "../../../lib/upgrade/check-plan.ts";
import { findHostBlockers } from "../../../lib/upgrade/host-blockers.ts";
import {
  createAppliedState,
  declareNodes,
  formatErrors,
  observeCluster,
  overrideFacts,
  planRun,
} from "../plan/helpers.js";

const LAYOUT = { controlPlanes: declareNodes("cp", 10, 2), workers: declareNodes("w", 20, 3) };
const NEXT_MINOR = { kubernetesVersion: "1.34.3" };
const MANIFEST = "/etc/kubernetes/manifests/kube-apiserver.yaml";
const API_NAME = "validatingadmissionpolicies.v1beta1.admissionregistration.k8s.io";
const METRICS = `apiserver_requested_deprecated_apis{group="admissionregistration.k8s.io",removed_release="1.34",resource="validatingadmissionpolicies",version="v1beta1"} 1\n`;
const BUDGETS = [
  { metadata: { namespace: "a", name: "strict" }, status: { expectedPods: 1, disruptionsAllowed: 0 } },
  { metadata: { namespace: "a", name: "unused" }, status: { expectedPods: 0, disruptionsAllowed: 0 } },
  { metadata: { namespace: "a", name: "relaxed" }, status: { expectedPods: 2, disruptionsAllowed: 1 } },
];
const stored = await createAppliedState(LAYOUT);
const healthy = await observeCluster(stored);

/** Only cp2's API server has been called with the removed API. */
async function runChecks(settings, { observations = healthy, probeStatus = 200, deadHost } = {}) {
  const plan = await planRun({ ...LAYOUT, ...settings }, stored, { observations });
  const probedHosts = new Set();
  let connectionCount = 0;
  const connectHost = async ({ name }) => {
    connectionCount++;
    if (name === deadHost) throw new Error("no route");
    const texts = {
      "/readyz": "ok",
      "/metrics": name === "cp2" ? METRICS : "",
      "/apis/policy/v1/poddisruptionbudgets": JSON.stringify({ items: BUDGETS }),
    };
    return {
      name,
      readFiles: async () => ({ "/etc/kubernetes/admin.conf": "{}", "/etc/kubernetes/pki/ca.crt": "ca" }),
      createHttpsClient: () => ({
        send: async (_endpoint, { path }) => ({
          kind: "response",
          status: path in texts ? 200 : 404,
          text: texts[path] ?? "",
        }),
      }),
      inspector: {
        listExistingPaths: async () => [],
        listImages: async () => [],
        probeUrls: async (probes) => probedHosts.add(name) && probes.map(() => ({ status: probeStatus })),
      },
      [Symbol.dispose]() {},
    };
  };
  const result = await checkUpgrade(plan.input, [...plan.controlPlanes, ...plan.workers], connectHost);
  return {
    errors: formatErrors(result),
    warnings: result.warnings.join("\n"),
    probedHosts: [...probedHosts],
    connectionCount,
  };
}

test("a run that upgrades nothing opens no connection, also if it drains nodes or adds one", async () => {
  for (const settings of [{}, { kubelet: { maxPods: 50 } }, { workers: declareNodes("w", 20, 4) }])
    assert.equal((await runChecks(settings)).connectionCount, 0);
});

test("a patch upgrade checks artifacts from one host of each role, and no API use", async () => {
  const { errors, warnings, probedHosts } = await runChecks({ kubernetesVersion: "1.33.99" }, { probeStatus: 404 });
  assert.deepEqual(probedHosts, ["cp1", "w1"]);
  assert.match(errors, /\[UpgradeDownloads\] .* of cp1 .*v1.33.99/);
  assert.doesNotMatch(errors, /RemovedAPI/);
  assert.match(warnings, /allow no eviction, so a drain may time out: a\/strict\. /);
});

test("a call to any API server blocks a minor upgrade, unless it is ignored by name or the upgrade has started", async () => {
  const pattern = new RegExp(`\\[RemovedAPI-${API_NAME}\\]`);
  assert.match((await runChecks({ ...NEXT_MINOR, ignorePreflightErrors: ["RemovedAPI-other"] })).errors, pattern);
  const { files } = healthy.cp1.facts;
  const upgradedFiles = { ...files, [MANIFEST]: files[MANIFEST].replace(":v1.33.4", ":v1.34.3") };
  for (const result of [
    await runChecks({ ...NEXT_MINOR, ignorePreflightErrors: [`RemovedAPI-${API_NAME}`] }),
    await runChecks(NEXT_MINOR, { observations: overrideFacts(healthy, { files: upgradedFiles }, ["cp1"]) }),
  ]) {
    assert.equal(result.errors, "");
    assert.match(result.warnings, pattern);
  }
});

test("a check that cannot be completed is a warning with its cause", async () => {
  const { errors, warnings } = await runChecks(NEXT_MINOR, { deadHost: "cp2", probeStatus: 503 });
  assert.equal(errors, "");
  assert.match(warnings, /removed APIs could not be checked on the API server of cp2: no route/);
  assert.match(warnings, /cp1 could not check whether .* HTTP status 503/);
});

test("upgrade plan names the hosts and Nodes that block a version", () => {
  const createHost = (name, fields, followsCluster = true) => ({
    name,
    followsCluster,
    facts: { ...healthy[name].facts, ...fields },
  });
  const outdated = { cgroups: { isV1: true }, kubeletDefaults: "KUBELET_EXTRA_ARGS=--cloud-config=/a" };
  const hosts = [
    createHost("cp1", { etcd: { version: "3.5.21" } }),
    createHost("w1", outdated),
    createHost("w2", outdated, false),
  ];
  const nodes = [
    { name: "joined", kubeletVersion: "1.31.4" },
    { name: "w2", kubeletVersion: "1.32.3" },
  ];
  assert.match(
    findHostBlockers(hosts, nodes, "1.35.0")
      .map(({ message }) => message)
      .join("\n"),
    /^cp1: etcd is 3.5.21.*\nw1: .*--cloud-config.*\nw1: .*cgroup v1.*\njoined: .*more than 3 minors.*$/,
  );
});
