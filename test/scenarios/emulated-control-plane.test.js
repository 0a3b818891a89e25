// A control plane with its own kernel and cgroup v2.
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertMembers, assertNodes } from "../lab/checks.js";
import { EMULATED_LAB_OPTIONS, EMULATED_TIMEOUTS, printLogsOnFailure } from "../lab/emulated.js";
import { runOnHost } from "../lab/lab.js";
import { setUpScenario } from "../lab/scenario.js";

// In real time, an emulated API server exits when its post-start hooks miss their fixed deadline of 30 s.
process.env.LAB_VM_INSTRUCTION_CLOCK = "1";
/** Steps the wall clock to the hardware clock, as a time daemon would. Deadlines use the monotonic clock. */
const FOLLOW_HARDWARE_CLOCK = `while sleep 0.2; do
  read -r now </sys/class/rtc/rtc0/since_epoch
  ((now <= EPOCHSECONDS + 1)) || date --set "@$now"
done >/dev/null`;

const stack = setUpScenario(
  ["cp1"],
  { timeouts: EMULATED_TIMEOUTS, ignorePreflightErrors: ["NumCPU"] },
  { kind: "vm", labOptions: EMULATED_LAB_OPTIONS, shouldDeploy: false },
);
printLogsOnFailure(["cp1"]);

test("it comes up on a stock image, and the next preview has no change", async () => {
  await runOnHost("cp1", "cat >/run/clock.sh && systemd-run --quiet bash /run/clock.sh", FOLLOW_HARDWARE_CLOCK);
  await stack.up();
  assert.equal(await runOnHost("cp1", "stat -f -c %T /sys/fs/cgroup"), "cgroup2fs");
  await assertNodes(stack, ["cp1"]);
  await assertMembers(["cp1"]);
  await stack.assertNoChanges();
});
