// What must be true once every fault is healed and `pulumi up` has been repeated.
import { getManifestPath } from "../../lib/config/paths.ts";
import { findServedStore, isApiServerReady, listObjects } from "./api-store.js";
import { EDITS, removeBadFlags } from "./edits.js";
import { findRunningMember, hasQuorumAt, listVoters } from "./etcd-cluster.js";
import { healFaults } from "./faults.js";
import { findKubeletApiServer, getKubeletVersion, isNodeReady } from "./kubelet.js";
import { assertInvariant, runDestroy, runUp } from "./stack.js";
import { getLiveCluster, USER_SECRET_PATH } from "./world.js";

/** Longer than the default `rotate.overlap`, so that the next run drops the old keys. */
const OVERLAP_MS = 25 * 3600 * 1000;
/** One to converge, one to drop old keys, one to record that, and one that finds no change. */
const MAX_RUN_COUNT = 4;

const hasDepartingMember = ({ world, program }) =>
  getLiveCluster(world)?.members.some(
    (member) => !Object.values(program.controlPlanes).some(({ address }) => address === member.address),
  );

/** The refusals that a simulation may end in, each with the fault that justifies it and the fix that it names. */
const REFUSALS = [
  {
    isJustified: (stack) => stack.hasLostState && stack.newestCheckpoint,
    pattern: /newer checkpoint|downgrade|backup\.fetch\.to|the stack has no record of that machine/,
    applyFix: (stack) => Object.assign(stack, stack.newestCheckpoint, { newestCheckpoint: undefined }),
  },
  {
    isJustified: (stack) => stack.hasLostData,
    pattern: /set `restore`/,
    // A cluster whose first run never finished has no snapshot.
    applyFix: (stack) => (stack.snapshotPath ? EDITS.restore(stack) : runDestroy(stack)),
  },
  {
    isJustified: ({ program }) => program.restore && program.rotate,
    pattern: /a rotation cannot be part of the same pulumi up\. Restore first/,
    applyFix: ({ program }) => delete program.rotate,
  },
  {
    // The plan must refuse this, since a step that has begun a rotation cannot undo it.
    isJustified: (stack, { run }) => !run && hasDepartingMember(stack),
    pattern: /remove .*(first|pulumi up)|in separate runs of pulumi up/i,
    async applyFix(stack) {
      const { program } = stack;
      stack.program = { ...stack.appliedProgram, controlPlanes: program.controlPlanes, workers: program.workers };
      await runUp(stack);
      stack.program = program;
    },
  },
];

function assertNodesConverged(stack, check) {
  const { world, program } = stack;
  const { store } = getLiveCluster(world);
  const entries = Object.entries({ ...program.controlPlanes, ...program.workers });
  const nodes = new Map(listObjects(store, "/api/v1/nodes").map(([, node]) => [node.metadata.name, node]));
  check(store.objects[USER_SECRET_PATH], "the user's Secret is lost");
  // A restore brings back the Nodes that were removed after its snapshot.
  const remaining = [...nodes].filter(([, node]) => !getLiveCluster(world).isRestored || isNodeReady(node));
  check(stack.hasLostState || remaining.length === entries.length, `the Nodes are ${[...nodes.keys()].join(", ")}`);
  for (const [name, { address, drained = false }] of entries) {
    const machine = world.machines[address];
    check(isNodeReady(nodes.get(name)), `${name} is not Ready`);
    check(!!nodes.get(name).spec.unschedulable === drained, `${name} is ${drained ? "not " : ""}cordoned`);
    check(
      findServedStore(world, findKubeletApiServer(world, machine)) === store,
      `the kubelet of ${name} does not reach the cluster`,
    );
    check(
      getKubeletVersion(machine.processes.kubelet) === program.kubernetesVersion,
      `${name} runs another kubelet version`,
    );
    check(program.workers[name] || isApiServerReady(world, machine), `the API server of ${name} is not ready`);
  }
}

function assertConverged(stack) {
  const { world, program } = stack;
  const check = (isHeld, message) => assertInvariant(stack, isHeld, `convergence: ${message}`);
  const cluster = getLiveCluster(world);
  const memberAddresses = Object.values(program.controlPlanes).map(({ address }) => address);
  const declaredAddresses = [...memberAddresses, ...Object.values(program.workers).map(({ address }) => address)];
  for (const machine of Object.values(world.machines)) {
    const { address, files, processes } = machine;
    // A stack that has lost part of its state no longer knows every machine that it has set up.
    if (!declaredAddresses.includes(address))
      check(stack.hasLostState || !hasQuorumAt(world, machine), `${address} still runs etcd`);
    if (!memberAddresses.includes(address)) continue;
    check(
      hasQuorumAt(world, machine) && findRunningMember(world, machine).cluster === cluster,
      `${address} is not a healthy voter`,
    );
    check(
      processes.etcd[getManifestPath("etcd")].content === files[getManifestPath("etcd")].content,
      `${address} runs an outdated etcd`,
    );
  }
  const hasOnlyDeclaredMembers =
    cluster.members.length === memberAddresses.length && listVoters(cluster).length === memberAddresses.length;
  check(
    stack.hasLostState || hasOnlyDeclaredMembers,
    `etcd has the members ${cluster.members.map(({ address }) => address).join(", ")}`,
  );
  if (!program.isDedicatedEtcd) assertNodesConverged(stack, check);
}

/** Heals every fault, and runs `pulumi up` until it finds no change. It follows the advice of a justified refusal. */
export async function healAndConverge(stack) {
  healFaults(stack);
  removeBadFlags(stack);
  for (const node of Object.values(stack.program.controlPlanes)) delete node.paused;
  const unusedRefusals = new Set(REFUSALS);
  for (let runCount = 1; ; runCount++) {
    // An instance ID comes from the machine, so an older program has the current one too.
    for (const node of Object.values({ ...stack.program.controlPlanes, ...stack.program.workers }))
      if (stack.instanceIdByAddress?.[node.address]) node.instanceId = stack.instanceIdByAddress[node.address];
    const result = await runUp(stack);
    const { error, isUnchanged } = result;
    if (isUnchanged) break;
    if (error) {
      const refusal = [...unusedRefusals].find(
        ({ isJustified, pattern }) => isJustified(stack, result) && pattern.test(error.message),
      );
      assertInvariant(stack, refusal, `convergence: a run without faults failed: ${error.message}`);
      unusedRefusals.delete(refusal);
      await refusal.applyFix(stack);
      runCount--;
    }
    assertInvariant(stack, runCount < MAX_RUN_COUNT, "convergence: every run finds a change");
    if (stack.program.rotate && !error) stack.world.clock.nowMs += OVERLAP_MS;
  }
  assertConverged(stack);
}
