// Replaces the global timers and `Date.now`. Time advances only when no promise can make progress.
import { setImmediate as flushMicrotasks } from "node:timers/promises";

const MAX_DURATION_MS = 30 * 24 * 3600 * 1000;

/** File operations take no virtual time, so that the order of events does not depend on this machine's speed. */
const isFileSystemBusy = () =>
  process.getActiveResourcesInfo().some((type) => type.startsWith("FSReq") || type === "CloseReq");

/** Runs `work` with `clock.nowMs` as the time. Timers that are still pending when it settles are dropped. */
export async function runWithVirtualClock(clock, work) {
  const { setTimeout, clearTimeout, setInterval, clearInterval } = globalThis;
  const { now } = Date;
  const deadlineMs = clock.nowMs + MAX_DURATION_MS;
  const timers = new Set();
  const addTimer = (isRepeating, callback, delayMs = 0, ...args) => {
    const timer = {
      dueMs: clock.nowMs + Math.max(1, delayMs),
      intervalMs: isRepeating ? delayMs : undefined,
      run: () => callback(...args),
      unref: () => timer,
      [Symbol.dispose]: () => timers.delete(timer),
    };
    timers.add(timer);
    return timer;
  };
  const deleteTimer = (timer) => void timers.delete(timer);
  Object.assign(globalThis, {
    setTimeout: (...args) => addTimer(false, ...args),
    setInterval: (...args) => addTimer(true, ...args),
    clearTimeout: deleteTimer,
    clearInterval: deleteTimer,
  });
  Date.now = () => clock.nowMs;
  try {
    let isSettled = false;
    const result = work().finally(() => (isSettled = true));
    // The rejection is delivered by the `await` below.
    result.catch(() => undefined);
    for (await flushMicrotasks(); !isSettled; await flushMicrotasks()) {
      if (timers.size === 0 || isFileSystemBusy()) continue;
      let next;
      for (const timer of timers) if (!next || timer.dueMs < next.dueMs) next = timer;
      clock.nowMs = Math.max(clock.nowMs, Math.ceil(next.dueMs));
      if (clock.nowMs > deadlineMs) throw new Error("The simulation did not finish in 30 virtual days.");
      if (next.intervalMs === undefined) timers.delete(next);
      else next.dueMs += next.intervalMs;
      next.run();
    }
    return await result;
  } finally {
    Object.assign(globalThis, { setTimeout, clearTimeout, setInterval, clearInterval });
    Date.now = now;
  }
}
