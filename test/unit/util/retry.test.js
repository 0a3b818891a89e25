import assert from "node:assert/strict";
import { test } from "node:test";
import { RetryableError, retryUntilTimeout, withTimeout } from "../../../lib/util/retry.ts";
import { runClockUntil, useFakeClock } from "../clients/fakes.js";

useFakeClock();

test("retryUntilTimeout retries only a RetryableError, and reports the last one", async () => {
  await assert.rejects(
    retryUntilTimeout(2, () => Promise.reject(new Error("fatal"))),
    { message: "fatal" },
  );
  const attempt = () => Promise.reject(new RetryableError(`failed at ${Date.now()}`));
  await assert.rejects(runClockUntil(retryUntilTimeout(2, attempt)), { message: "after 2 s, failed at 2000" });
});

test("withTimeout returns a result, or rejects when the timeout expires", async () => {
  const createError = () => new Error("expired");
  assert.equal(await withTimeout(1000, Promise.resolve(1), createError), 1);
  await assert.rejects(runClockUntil(withTimeout(1000, new Promise(() => {}), createError)), { message: "expired" });
});
