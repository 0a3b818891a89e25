import assert from "node:assert/strict";
import { test } from "node:test";
import { getStackTrace } from "@pulumi/pulumi/runtime/stackTrace.js";
import { declareWithoutStackTraces } from "../../../lib/components/pulumi-internals.ts";

test("Pulumi records no stack trace for the library's resources, and one for the user's next resource", () => {
  assert.deepEqual(
    declareWithoutStackTraces(() => getStackTrace(0)),
    [],
  );
  assert.ok(getStackTrace(0).some((frame) => frame?.uri === import.meta.url));
});
