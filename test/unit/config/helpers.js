import assert from "node:assert/strict";

/** Asserts that there is exactly one diagnostic for each path, with a message that matches. */
export function assertDiagnostics(diagnostics, expected) {
  assert.deepEqual(
    diagnostics.map(({ path }) => path).sort(),
    Object.keys(expected).sort(),
    JSON.stringify(diagnostics, null, 1),
  );
  for (const { path, message } of diagnostics) assert.match(message, expected[path]);
}
