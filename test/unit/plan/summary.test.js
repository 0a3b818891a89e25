import assert from "node:assert/strict";
import { test } from "node:test";
import { toNodeConfig } from "../../../lib/config/node.ts";
import { applyDefaults } from "../../../lib/config/defaults.ts";
import { validateNodes } from "../../../lib/config/validate.ts";
import { describeClusterPlan } from "../../../lib/plan/cluster-summary.ts";
import { describeNodePlans } from "../../../lib/plan/summary.ts";
import { describeStepResult } from "../../../lib/steps/results.ts";
import { formatNameList } from "../../../lib/util/name-list.ts";
import { ARGS, createAppliedState, declareNodes, formatErrors, planRun } from "./helpers.js";

const stored = await createAppliedState();
const NODE_NAMES = [...stored.nodes.keys()];
const describeNodes = ({ controlPlanes, workers }) => describeNodePlans([...controlPlanes, ...workers]);
const editWorker = (settings) => ({ workers: { ...ARGS.workers, w1: { ...ARGS.workers.w1, ...settings } } });

test("a name list abbreviates only consecutive names", () => {
  assert.equal(formatNameList(["w10", "w9", "w8", "w7", "w5", "db"]), "db, w5, w7 to w10");
  assert.equal(formatNameList(["n08", "n09", "n10", "n11", "m1", "m2", "m3"]), "m1, m2, m3, n08 to n11");
});

test("the first preview states the version, the endpoint and the subnets", async () => {
  const plan = await planRun({ controlPlaneEndpoint: "api.example.com", networking: { podSubnet: "10.8.0.0/16" } });
  const [headline, ...details] = describeClusterPlan(plan, NODE_NAMES);
  assert.match(headline, /^will create a cluster of Kubernetes 1\.33\.4, with etcd 3\.5\./);
  assert.deepEqual(details, [
    "  endpoint: https://api.example.com:6443",
    "  pod subnet: 10.8.0.0/16",
    "  overlay: auto",
    "  service subnet: 10.96.0.0/12",
    "  DNS domain: cluster.local",
  ]);
  assert.deepEqual(describeClusterPlan(await planRun({}, stored), NODE_NAMES), []);
  assert.equal(describeStepResult("await-ready", plan.readyStep.step), "5 nodes Ready");
});

test("workers with the same change are described once", async () => {
  const workers = declareNodes("w", 20, 6);
  const settings = { kubernetesVersion: "1.34.3", workers: { ...workers, w6: { ...workers.w6, labels: { a: "b" } } } };
  const lines = describeNodes(await planRun(settings, await createAppliedState({ workers })));
  assert.deepEqual(
    lines.flatMap((line) => /^(\S.*) will be drained/.exec(line)?.[1] ?? []),
    ["cp1, cp2, cp3", "w1 to w5", "w6"],
  );
  assert.equal(lines.at(-1), '  label a: (none) => "b"');
});

test("drained, maintenance and kubernetesVersion on a worker change only that worker", async () => {
  const describeEdit = async (settings, state = stored) => describeNodes(await planRun(editWorker(settings), state));
  assert.deepEqual(await describeEdit({ drained: true }), ["w1 will be drained, and stay cordoned"]);
  const drainedState = await createAppliedState(editWorker({ drained: true }));
  assert.deepEqual(await describeEdit({ drained: true }, drainedState), []);
  assert.deepEqual(await describeEdit({}, drainedState), ["w1 will be uncordoned"]);
  assert.deepEqual(await describeEdit({ maintenance: { id: "firmware", reboot: true } }), [
    "w1 will be drained, and reboot",
    "  maintenance firmware is due",
  ]);
  const lines = await describeEdit({ kubernetesVersion: "1.33.5" });
  assert.deepEqual(lines.slice(0, 2), ["w1 will be drained, and restart kubelet", "  kubelet: 1.33.5"]);
  assert.equal(lines.filter((line) => /^\S/.test(line)).length, 1);
});

test("a control plane can run another patch release, and no node a newer minor", async () => {
  const cp2 = { ...ARGS.controlPlanes.cp2, kubernetesVersion: "1.33.5" };
  const text = describeNodes(await planRun({ controlPlanes: { ...ARGS.controlPlanes, cp2 } }, stored)).join("\n");
  assert.match(text, /^cp2 will[^]*kube-apiserver:v1\.33\.4 => \S+:v1\.33\.5[^]*kubelet: 1\.33\.5/);
  assert.doesNotMatch(text, /\n\S/);
  const validateVersion = (role, kubernetesVersion) =>
    formatErrors({
      errors: validateNodes(applyDefaults(ARGS), [toNodeConfig(role, "n", { ...cp2, kubernetesVersion })]),
    });
  assert.equal(validateVersion("control-plane", "1.33.5"), "");
  assert.match(validateVersion("control-plane", "1.32.5"), /n: kubernetesVersion: .*same minor/);
  assert.match(validateVersion("worker", "1.34.0"), /n: kubernetesVersion: .*newer than the cluster's/);
});

test("a Node that the stack does not list is shown, and blocks only an upgrade that leaves it too far behind", async () => {
  const planWithUnlisted = (kubeletVersion, settings) => {
    const registeredNodes = [...NODE_NAMES, "auto1", "auto2"].map((name) => ({ name, createdAtMs: 0, kubeletVersion }));
    return planRun(settings, stored, { observations: { cp1: { registeredNodes } } });
  };
  const current = await planWithUnlisted("1.30.1");
  assert.deepEqual([current.errors, current.warnings], [[], []]);
  assert.deepEqual(describeClusterPlan(current, NODE_NAMES), [
    "not listed in the stack, and not changed: auto1, auto2 (kubelet 1.30.1)",
  ]);
  const upgrade = { kubernetesVersion: "1.34.3" };
  assert.match(
    formatErrors(await planWithUnlisted("1.30.1", upgrade)),
    /^auto1, auto2: kubelet 1\.30\.1 is more than 3/,
  );
  assert.deepEqual((await planWithUnlisted("1.31.0", upgrade)).errors, []);
  for (const [version, settings] of [["1.30.1", { ...upgrade, force: true }], ["1.29.0"], ["1.34.0"]]) {
    const { errors, warnings } = await planWithUnlisted(version, settings);
    assert.deepEqual(errors, []);
    assert.match(warnings.join(), /^auto1, auto2: kubelet/);
  }
});
