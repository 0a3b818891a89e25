// Single-step simulations.
import { test } from "node:test";
import * as fc from "fast-check";
import { stepFaults } from "../../simulation-support/arbitraries.js";
import { checkSimulations } from "../../simulation-support/property.js";
import { recordSteps, simulateStep } from "../../simulation-support/step-scenario.js";

/** The base cluster, its edit, the names of the steps to simulate, and the number of simulations. */
const CASES = [
  ["uncreated", "none", /-host$/, 80],
  ["uncreated", "none", /-node$/, 40],
  ["uncreated", "none", /-(cluster|ready)$/, 20],
  ["etcd", "addControlPlane", /^cp4-node$/, 120],
  ["etcd", "rebuildControlPlane", /^cp1-node$/, 120],
  ["etcd", "removeControlPlane", /^cp1-(membership|host)$/, 400],
  ["etcd", "setEtcdFlag", /-node$/, 150],
  ["etcd", "restore", /-(restore|node|cluster)$/, 150],
  ["five", "removeControlPlane", /^cp1-membership$/, 150],
  ["three", "moveControlPlane", /^cp1-(node|membership|host)$/, 100],
  ["three", "upgrade", /-node$/, 50],
  ["three", "maintain", /-node$/, 40],
  ["three", "rotateEncryptionKey", /^cp.-(trust|node)$|-cluster$/, 40],
  ["single", "toggleWorkerDrain", /^w2-node$/, 40],
  ["single", "addWorker", /^w3-node$/, 100],
  ["single", "moveWorker", /^w2-(node|membership|host)$/, 220],
  ["single", "removeWorker", /^w2-(membership|host)$/, 220],
];

for (const [base, kind, namePattern, simulationCount] of CASES)
  test(`steps ${namePattern.source} of the edit ${kind} on the cluster ${base} are safe under faults`, async (context) => {
    const steps = (await recordSteps(base, [{ kind, index: 0 }])).filter(({ name }) => namePattern.test(name));
    const stepIndex = fc.noBias(fc.nat({ max: steps.length - 1 }));
    await checkSimulations(context, simulationCount, fc.tuple(stepIndex, stepFaults), ([index, faults]) =>
      simulateStep(steps[index], faults),
    );
  });
