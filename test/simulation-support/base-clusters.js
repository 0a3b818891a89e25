// The clusters that simulations start from. Each is created once, by the real steps, and then copied.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { addNode } from "./edits.js";
import { encodeMemberSnapshot } from "./host-restore.js";
import { createStack, runUp } from "./stack.js";
import { cloneData, memoize } from "./values.js";
import { runWithVirtualClock } from "./virtual-clock.js";

const directory = mkdtempSync(join(tmpdir(), "simulation-"));
process.once("exit", () => rmSync(directory, { recursive: true }));

const BASE_CLUSTERS = {
  single: { controlPlaneCount: 1, workerCount: 1 },
  three: { controlPlaneCount: 3, workerCount: 2 },
  five: { controlPlaneCount: 5, workerCount: 0 },
  pools: {
    controlPlaneCount: 1,
    workerCount: 4,
    settings: { maxUnavailable: 2, pools: { even: { maxUnavailable: 2 }, odd: {} } },
  },
  etcd: { controlPlaneCount: 3, workerCount: 0, settings: { isDedicatedEtcd: true } },
  uncreated: { controlPlaneCount: 3, workerCount: 1, isCreated: false },
};

async function createBaseCluster(name) {
  const { controlPlaneCount, workerCount, settings, isCreated = true } = BASE_CLUSTERS[name];
  const stack = createStack({
    kubernetesVersion: "1.33.4",
    encryptionAlgorithm: "ECDSA-P256",
    // A wait that times out costs CPU time for each attempt.
    timeouts: { controlPlaneComponentHealthCheck: "15s", tlsBootstrap: "20s" },
    controlPlanes: {},
    workers: {},
    ...settings,
  });
  stack.directory = directory;
  for (let index = 0; index < controlPlaneCount; index++) addNode(stack, "controlPlanes");
  for (let index = 0; index < workerCount; index++) addNode(stack, "workers");
  if (!isCreated) return stack;
  const { error } = await runWithVirtualClock(stack.world.clock, () => runUp(stack));
  assert.ifError(error);
  stack.snapshotPath = join(directory, `${name}.db`);
  writeFileSync(stack.snapshotPath, encodeMemberSnapshot(stack.world, Object.values(stack.world.machines)[0]));
  return { ...stack, trace: [] };
}

const getBaseCluster = memoize(createBaseCluster);

export const copyBaseCluster = async (name) => cloneData(await getBaseCluster(name));
