// The steps of one `pulumi up` or `pulumi destroy`, and the fault that is injected into one of their calls.
import { decodeStep } from "../../lib/state/command-inputs.ts";
import { runStep } from "../../lib/steps/registry.ts";
import { sleep } from "../../lib/util/clock.ts";
import { connectSimulatedHost } from "./host-connection.js";
import { settleWorld } from "./world.js";

const CALL_LATENCY_MS = 5;
/** Covers a change that finishes on its host after the run has ended, and the expiry of locks. */
const SETTLE_DURATION_MS = 120_000;
const IDLE_SETTLE_INTERVAL_MS = 2000;

export class KilledError extends Error {}

export class SimulatedRun {
  /** All calls so far, and those that change something. */
  callCount = 0;
  changeCount = 0;
  hasInjectedFault = false;
  #fault;
  #isEnded = false;
  #ended = Promise.withResolvers();
  #lockByBoot = new Map();
  #settledAtMs = 0;

  /**
   * `fault` is `{ kind, index }`. `kill` ends the run after that change, `lost-response` drops the connection after that
   * change, and `lost-request` drops it before that call.
   */
  constructor({ world, monitor, fault, trace, removalContext, forgottenAddresses = [] }) {
    Object.assign(this, { world, monitor, trace, removalContext, forgottenAddresses });
    this.#fault = fault;
  }

  #shouldInject(kind, index) {
    const isDue = this.#fault?.kind === kind && this.#fault.index === index;
    if (isDue) this.trace.push(`injected ${kind}`);
    this.hasInjectedFault ||= isDue;
    return isDue;
  }

  /** The steps of a run that has ended make no further call. */
  #blockIfEnded() {
    return this.#isEnded ? new Promise(() => undefined) : undefined;
  }

  async performCall({ description, isChange, isConnected, loseConnection, operation }) {
    await sleep(CALL_LATENCY_MS);
    await this.#blockIfEnded();
    if (this.#shouldInject("lost-request", this.callCount++) || !isConnected()) throw loseConnection();
    if (Date.now() > this.#settledAtMs + IDLE_SETTLE_INTERVAL_MS) {
      this.#settledAtMs = Date.now();
      settleWorld(this.world);
    }
    if (!isChange) return operation();
    const index = this.changeCount++;
    this.trace.push(description);
    if (this.#shouldInject("kill", index)) this.#end();
    const isResponseLost = this.#shouldInject("lost-response", index);
    const result = (async () => {
      try {
        return await operation();
      } finally {
        this.monitor.checkChange(description);
      }
    })();
    if (!isResponseLost) return result.finally(() => this.#blockIfEnded());
    // The operation continues on the host, and keeps the host's lock until it ends.
    await result.catch(() => undefined);
    throw loseConnection();
  }

  /** Resolves to a function that releases the lock. A reboot also releases it. */
  async acquireHostLock({ serial, bootCount }) {
    const key = `${serial} ${bootCount}`;
    const previous = this.#lockByBoot.get(key);
    const { promise, resolve } = Promise.withResolvers();
    this.#lockByBoot.set(key, promise);
    await previous;
    return resolve;
  }

  #end() {
    this.#isEnded = true;
    this.#ended.resolve();
  }

  /** Runs a step from its encoded inputs, and resolves to its output. */
  executeStep(action, inputs, previousOutput) {
    const dependencies = {
      connectHost: (target) => connectSimulatedHost(this, target),
      logProgress: (line) => this.trace.push(`  ${line}`),
      previousOutput,
      readRemovalContext: () => this.removalContext,
      forgottenAddresses: this.forgottenAddresses,
    };
    const killed = this.#ended.promise.then(() => Promise.reject(new KilledError("The run was killed.")));
    return Promise.race([killed, runStep(action, decodeStep(action, inputs), dependencies)]);
  }

  async finish() {
    this.#end();
    await sleep(SETTLE_DURATION_MS);
    this.monitor.checkChange("the end of the run");
  }
}
