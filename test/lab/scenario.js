import { after, afterEach, before, beforeEach } from "node:test";
import { declareNodes, recreateHosts, runLab } from "./lab.js";
import { Stack } from "./stack.js";

export const HA_HOSTS = ["cp1", "cp2", "cp3", "w1", "w2"];

/** The timeouts are shorter than the defaults, so that a failing test ends sooner. ECDSA keys are faster to generate. */
const DEFAULT_ARGS = {
  timeouts: { controlPlaneComponentHealthCheck: "100s", tlsBootstrap: "120s" },
  encryptionAlgorithm: "ECDSA-P256",
};

/** Returns the cluster arguments that declare each cpN in `names` as a control plane and each wN as a worker. */
export const declareLayout = (names) => ({
  controlPlanes: declareNodes(...names.filter((name) => name.startsWith("cp"))),
  workers: declareNodes(...names.filter((name) => name.startsWith("w"))),
});

/**
 * Returns a stack for the tests of one file or suite, which run in order on the same new hosts.
 * With `isIsolated`, the test after a failed one gets new hosts and a new stack, so that failures do not cascade.
 * `initialize(stack)` runs on each new stack. The remaining `options` go to `Stack.create`.
 */
export function setUpScenario(
  names,
  args = {},
  { shouldDeploy = true, isIsolated, initialize, kind, ...options } = {},
) {
  const stack = new Stack();
  let hasFailed = false;

  async function createStack() {
    if (stack.directory) stack.remove();
    await recreateHosts(names, kind);
    const allArgs = structuredClone({ ...DEFAULT_ARGS, ...declareLayout(names), ...args });
    Object.assign(stack, await Stack.create(allArgs, options));
    if (shouldDeploy) await stack.up();
    await initialize?.(stack);
  }

  before(createStack);
  if (isIsolated) {
    beforeEach(() => hasFailed && createStack());
    afterEach((t) => (hasFailed = !t.passed));
  }
  after(async () => {
    if (process.env.KEEP)
      return console.log(`The hosts of LAB_INSTANCE=${process.env.LAB_INSTANCE ?? ""} run on. See ${stack.directory}`);
    await runLab("down");
    if (stack.directory) stack.remove();
  });
  return stack;
}
