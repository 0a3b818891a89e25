import { sleep } from "./clock.ts";

/** A condition that may pass. Its message becomes part of the error if the timeout expires. */
export class RetryableError extends Error {}

/** Repeats `attempt` while it throws a `RetryableError`. It runs at least once. */
export async function retryUntilTimeout<T>(
  timeoutSeconds: number,
  attempt: () => Promise<T>,
  intervalMs = 250,
): Promise<T> {
  const deadlineMs = Date.now() + timeoutSeconds * 1000;
  for (; ; await sleep(intervalMs)) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof RetryableError)) throw error;
      if (Date.now() >= deadlineMs) throw new Error(`after ${timeoutSeconds} s, ${error.message}`, { cause: error });
    }
  }
}

/** Rejects with the result of `createError` unless `promise` settles within `timeoutMs`. */
export async function withTimeout<T>(timeoutMs: number, promise: Promise<T>, createError: () => Error): Promise<T> {
  const timeout = Promise.withResolvers<never>();
  const timer = setTimeout(() => timeout.reject(createError()), timeoutMs);
  try {
    return await Promise.race([promise, timeout.promise]);
  } finally {
    clearTimeout(timer);
  }
}
