import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { listOrganizations } from "../../../lib/pki/certificates.ts";
import { isDisruptive } from "../../../lib/plan/rollout-queue.ts";
import { describeClusterPlan } from "../../../lib/plan/cluster-summary.ts";
import { describeNodePlan } from "../../../lib/plan/summary.ts";
import { encodeStep } from "../../../lib/state/command-inputs.ts";
import { containsSecret, redactSecrets } from "../../../lib/util/secrets.ts";
import { parseYaml, toYaml } from "../../../lib/util/yaml.ts";
import {
  applyPlan,
  ARGS,
  createAppliedState,
  declareNodes,
  formatErrors,
  listReconciledNodes,
  planRun,
  SINGLE_NODE,
} from "./helpers.js";

const SEEDED = { seed: 1, numRuns: 200 };

test("the same settings run no step, and a new worker runs only its own", async () => {
  const stored = await createAppliedState();
  const again = await planRun({}, stored);
  assert.deepEqual(
    [listReconciledNodes(again), again.clusterStep.willRun, again.readyStep.willRun],
    [[], false, false],
  );
  const grown = await planRun({ workers: declareNodes("w", 20, 3) }, stored);
  assert.deepEqual([listReconciledNodes(grown), grown.clusterStep.willRun], [["w3"], false]);
});

test("behind an HTTP proxy, a new worker in a noProxy subnet restarts no API server", async () => {
  const httpProxy = { http: "http://proxy.test:3128", noProxy: ["192.0.2.0/24"] };
  assert.deepEqual(
    listReconciledNodes(
      await planRun({ httpProxy, workers: declareNodes("w", 20, 3) }, await createAppliedState({ httpProxy })),
    ),
    ["w3"],
  );
});

test("a changed flag is named, with what it restarts", async () => {
  const next = await planRun({ etcd: { local: { extraArgs: { "snapshot-count": "5" } } } }, await createAppliedState());
  assert.deepEqual(describeNodePlan(next.controlPlanes[0]), [
    "cp1 will restart etcd, kube-apiserver",
    "  etcd.yaml: --snapshot-count: 10000 => 5",
  ]);
  assert.deepEqual(listReconciledNodes(next), ["cp1", "cp2", "cp3"]);
});

test("a secret flag is redacted, old and new, and the other flags are not", async () => {
  const planWithFlags = (secret, v, stored) =>
    planRun({ apiServer: { extraArgs: { "oidc-client-id": secret, v } } }, stored, { secretValues: [secret] });
  const next = await planWithFlags("new: $(Pass)", "2", applyPlan(await planWithFlags("old-pass", "1")));
  assert.deepEqual(describeNodePlan(next.controlPlanes[0]).slice(1), [
    "  kube-apiserver.yaml: --oidc-client-id: [secret] => [secret]",
    "  kube-apiserver.yaml: --v: [secret] => 2",
  ]);
  for (const [action, { step }] of [
    ["converge", next.controlPlanes[0].reconcileStep],
    ["establish", next.clusterStep],
  ])
    assert.doesNotMatch(JSON.stringify(encodeStep(action, step).environment), /\(Pass\)/);
});

test("a secret is found however YAML or JSON writes it", async () => {
  const isFound = (secret) =>
    [toYaml({ a: [`--x=${secret}`] }), JSON.stringify(secret)].every((text) => containsSecret(text, [secret]));
  await fc.assert(fc.property(fc.string({ minLength: 1, unit: "grapheme" }), isFound), SEEDED);
  assert.equal(containsSecret("--v=2", ["hunter2"]), false);
});

test("a kubelet change drains, and a new control plane only reloads the load balancers", async () => {
  const stored = await createAppliedState();
  assert.deepEqual((await planRun({ kubelet: { maxPods: 50 } }, stored)).workers.map(isDisruptive), [true, true]);
  const grown = await planRun({ controlPlanes: declareNodes("cp", 10, 5) }, stored);
  assert.deepEqual(grown.workers.map(isDisruptive), [false, false]);
  assert.deepEqual(listReconciledNodes(grown), ["cp4", "cp5", "cp1", "cp2", "cp3", "w1", "w2"]);
});

test("a paused node repeats its stored steps", async () => {
  const workers = { ...ARGS.workers, w1: { ...ARGS.workers.w1, paused: true } };
  assert.deepEqual(
    listReconciledNodes(await planRun({ kubernetesVersion: "1.34.3", workers }, await createAppliedState())),
    ["cp1", "cp2", "cp3", "w2"],
  );
});

test("versions move one minor at a time, and reach etcd 3.6 only from a safe 3.5", async () => {
  const stored = await createAppliedState({ etcd: { local: { imageTag: "3.5.24-0" } } });
  assert.match(formatErrors(await planRun({ kubernetesVersion: "1.35.0" }, stored)), /skips a minor/);
  assert.match(
    formatErrors(await planRun({ kubernetesVersion: "1.34.3" }, stored)),
    /^etcd: a member runs 3.5.24, .* requires 3.5.32/,
  );
  const safe = await planRun({}, stored);
  assert.equal(formatErrors(safe) + formatErrors(await planRun({ kubernetesVersion: "1.34.3" }, applyPlan(safe))), "");
});

test("etcd reaches 3.7 only from 3.6.11 or later", async () => {
  const settings = { kubernetesVersion: "1.36.0" };
  const stored = await createAppliedState({ ...settings, etcd: { local: { imageTag: "3.6.8-0" } } });
  const planUpgrade = async (state) => formatErrors(await planRun({ kubernetesVersion: "1.37.0" }, state));
  assert.match(await planUpgrade(stored), /^etcd: a member runs 3.6.8, .* requires 3.6.11/);
  assert.equal(await planUpgrade(applyPlan(await planRun(settings, stored))), "");
});

test("a kubelet left too far behind stops an upgrade, unless it is forced", async () => {
  const stored = await createAppliedState({
    kubernetesVersion: "1.34.3",
    pools: { default: { kubernetesVersion: "1.31.4" } },
  });
  assert.match(
    formatErrors(await planRun({ kubernetesVersion: "1.35.0" }, stored)),
    /w1: its kubelet 1.31.4 would be more than 3 minors behind/,
  );
  assert.equal(formatErrors(await planRun({ kubernetesVersion: "1.35.0", force: true }, stored)), "");
});

test("a custom CoreDNS tag does not block an upgrade", async () => {
  const dns = { imageTag: "in-house" };
  const next = await planRun({ dns, kubernetesVersion: "1.34.3" }, await createAppliedState({ dns }));
  assert.equal(formatErrors(next), "");
  assert.match(
    next.clusterStep.step.files.find(({ path }) => path === "/Deployment/kube-system/coredns").content,
    /coredns:in-house/,
  );
});

test("redaction removes a secret however it is quoted, and each long line of a secret file", () => {
  const secrets = ['pa"ss w0rd', "users:\n  token: abcdef123456\n", "2", "x".repeat(200000)];
  assert.equal(
    redactSecrets('invalid argument "PA\\"ss w0rd"; line 2: token: abcdef123456; no users', secrets),
    'invalid argument "[secret]"; line 2: [secret]; no users',
  );
});

test("the API's certificate keeps the endpoint that workers still use, until the next change of it", async () => {
  const listEndpoints = ({ controlPlanes }) =>
    controlPlanes[0].reconcileStep.step.spec.certificateSpecs[0].subjectAltNames.filter((name) =>
      name.endsWith(".test"),
    );
  const second = await planRun(
    { controlPlaneEndpoint: "b.test" },
    await createAppliedState({ controlPlaneEndpoint: "a.test" }),
  );
  assert.deepEqual(listEndpoints(second), ["a.test", "b.test"]);
  assert.deepEqual(listReconciledNodes(await planRun({ controlPlaneEndpoint: "b.test" }, applyPlan(second))), []);
  assert.deepEqual(listEndpoints(await planRun({ controlPlaneEndpoint: "c.test" }, applyPlan(second))), [
    "b.test",
    "c.test",
  ]);
});

test("a worker's steps hold no key of the cluster", async () => {
  const {
    workers: [worker],
    controlPlanes,
  } = await planRun();
  assert.match(encodeStep("converge", controlPlanes[0].reconcileStep.step).stdin, /PRIVATE KEY/);
  const steps = { prepare: worker.prepareStep, converge: worker.reconcileStep, leave: worker.removeStep };
  for (const [action, { step }] of Object.entries(steps))
    assert.doesNotMatch(JSON.stringify(encodeStep(action, step)), /PRIVATE KEY|secretbox/);
});

test("only control planes pull CoreDNS ahead, unless no host may pull it later", async () => {
  const checkCoreDnsPulls = ({ controlPlanes, workers }) =>
    [controlPlanes[0], workers[0]].map(({ prepareStep }) =>
      prepareStep.step.spec.images.some((image) => image.includes("coredns")),
    );
  assert.deepEqual(checkCoreDnsPulls(await planRun()), [true, false]);
  assert.deepEqual(checkCoreDnsPulls(await planRun({ imagePullPolicy: "Never" })), [true, true]);
});

test("the preview announces no drain for a cluster's only node", async () => {
  const getHeadline = async (nodes) =>
    describeNodePlan(
      (await planRun({ ...nodes, kubelet: { maxPods: 50 } }, await createAppliedState(nodes))).controlPlanes[0],
    )[0];
  assert.equal(await getHeadline(SINGLE_NODE), "cp1 will restart kubelet");
  assert.equal(await getHeadline({}), "cp1 will be drained, and restart kubelet");
});

test("behind an HTTP proxy with no noProxy, a new worker restarts nothing on other nodes", async () => {
  const httpProxy = { http: "http://proxy.test:3128" };
  const plan = await planRun({ httpProxy, workers: declareNodes("w", 20, 3) }, await createAppliedState({ httpProxy }));
  assert.deepEqual(listReconciledNodes(plan), ["w3"]);
});

test("an immutable setting cannot change", async () => {
  const plan = await planRun({ networking: { dnsDomain: "other.test" } }, await createAppliedState());
  assert.match(formatErrors(plan), /^networking.dnsDomain: it is cluster.local in the running cluster/);
});

test("the preview names removed nodes, replaced machines and changed objects", async () => {
  const { cp1, cp2 } = ARGS.controlPlanes;
  const settings = { controlPlanes: { cp1, cp2 }, workers: { w1: { address: "192.0.2.31" } }, dns: { imageTag: "v9" } };
  const plan = await planRun(settings, await createAppliedState());
  const [controlPlaneLine, workerLine, objectLine] = describeClusterPlan(plan, ["cp1", "cp2", "w1"]);
  assert.equal(controlPlaneLine, "cp3 will be drained, leave the cluster and etcd, and be reset");
  assert.equal(workerLine, "w2 will be drained, leave the cluster, and be reset");
  assert.match(objectLine, /^will update .*Deployment\/kube-system\/coredns/);
  assert.match(describeNodePlan(plan.workers[0])[0], /^w1 will join the cluster, in place of the machine 192.0.2.21/);
});

test("a user who is added again gets another group, to which the earlier certificate does not belong", async () => {
  const settings = { ...SINGLE_NODE, users: { ann: { clusterRole: "view" } } };
  const getSubjects = ({ clusterStep }) =>
    clusterStep.step.files.map(({ content }) => parseYaml(content)).find(({ roleRef }) => roleRef?.name === "view")
      .subjects;
  const first = await planRun(settings);
  const [group] = listOrganizations(first.stash.clientCertificates.ann.cert);
  assert.deepEqual(
    getSubjects(first).map(({ kind, name }) => [kind, name]),
    [["Group", group]],
  );
  const reissued = await planRun({ ...settings, certificateValidityPeriod: "100h" }, applyPlan(first));
  assert.notEqual(reissued.stash.clientCertificates.ann.cert, first.stash.clientCertificates.ann.cert);
  assert.deepEqual(getSubjects(reissued), getSubjects(first));
  const readded = await planRun(settings, applyPlan(await planRun(SINGLE_NODE, applyPlan(first))));
  assert.notEqual(getSubjects(readded)[0].name, group);
});
