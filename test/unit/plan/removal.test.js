import assert from "node:assert/strict";
import { test } from "node:test";
import { toNodeConfig } from "../../../lib/config/node.ts";
import { getRemovalContext } from "../../../lib/plan/removal-context.ts";
import { validateRename } from "../../../lib/policy/renames.ts";
import { applyPlan, ARGS, createAppliedState, getNodeUrn, planRun, SINGLE_NODE } from "./helpers.js";

const { w1, w2 } = ARGS.workers;

async function planRemovalContext(settings, stored) {
  const plan = await planRun({ ...SINGLE_NODE, ...settings }, stored);
  return getRemovalContext(
    plan,
    [...plan.controlPlanes, ...plan.workers].map(({ observed }) => observed.node),
  );
}

test("a node whose removal failed can be added again as paused, and its deletes then know that", async () => {
  const stored = applyPlan(await planRun(), /^w1-node$/);
  const paused = { ...w1, paused: true, ssh: { password: "new-password" } };
  assert.deepEqual(validateRename(stored, { urn: getNodeUrn("w1") }, toNodeConfig("worker", "w1", paused)), []);
  const plan = await planRun({ workers: { w1: paused, w2 } }, stored);
  assert.deepEqual(plan.errors, []);
  const { prepareStep, removeStep, reconcileStep } = applyPlan(plan).nodes.get("w1");
  assert.equal(reconcileStep, undefined);
  for (const { spec, secrets } of [prepareStep, removeStep])
    assert.deepEqual([spec.isPaused, secrets.ssh.password], [true, "new-password"]);
});

test("the removal context has the current drain setting of each stored node's pool", async () => {
  const pools = { gpu: { drain: { timeout: "1h" } } };
  const stored = await createAppliedState({ ...SINGLE_NODE, pools, workers: { w1, w2: { ...w2, pool: "gpu" } } });
  const getDrains = async (settings) => (await planRemovalContext(settings, stored)).drainByNodeName;
  const drain = { force: true };
  assert.deepEqual(await getDrains({ drain, pools: { gpu: { drain: false } } }), { cp1: drain, w1: drain, w2: false });
  assert.deepEqual((await getDrains({ drain })).w2, { timeout: "1h", force: true });
  delete stored.nodes.get("w2").removeStep.spec.pool;
  assert.deepEqual((await getDrains({ drain, pools })).w2, pools.gpu.drain, "format 1 stores no pool");
});

test("the removal context has the current host keys and addresses, and no credential", async () => {
  const credentials = { password: "credential", privateKey: "credential", privateKeyPassword: "credential" };
  const ssh = { ...credentials, user: "admin", proxy: { host: "bastion.test", hostKey: "bastion key" } };
  const controlPlanes = { cp1: { ...ARGS.controlPlanes.cp1, instanceId: "new" } };
  const context = await planRemovalContext({ ssh, controlPlanes }, await createAppliedState({ ssh }));
  assert.doesNotMatch(JSON.stringify(context), /credential/);
  assert.deepEqual(context.declaredAddresses, ["192.0.2.11"]);
  assert.deepEqual(
    context.controlPlanes.map(({ ssh: { user, hostKey, proxy } }) => [user, hostKey, proxy.hostKey]),
    [["admin", "key of 192.0.2.11 new", "bastion key"]],
  );
});

test("a host's reset has the control planes' credentials where they differ from its own", async () => {
  const workers = { w1, w2: { ...w2, ssh: { password: "worker-password" } } };
  const { nodes } = await createAppliedState({ workers, ssh: { password: "shared-password" } });
  assert.deepEqual(
    ["w1", "w2"].map((name) => nodes.get(name).prepareStep.secrets.controlPlaneCredentials),
    [undefined, [{ host: "", password: "shared-password" }]],
  );
});
