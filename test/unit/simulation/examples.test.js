// Fixed simulations of several whole runs, with the real planner.
import assert from "node:assert/strict";
import { test } from "node:test";
import { simulateScenario } from "../../simulation-support/scenario.js";

const choose = (kind, index = 0) => ({ kind, index });

/** Each also converges afterwards. `expectedError` is for the last round, which otherwise succeeds. */
const EXAMPLES = {
  "a member is not restarted while another is partitioned": {
    base: "etcd",
    rounds: [{ faults: [choose("partition", 2)], edits: [choose("setEtcdFlag")] }],
    expectedError: /not healthy|quorum/,
  },
  "a healthy member is not removed while another is down": {
    base: "etcd",
    rounds: [{ faults: [choose("powerOff", 2)], edits: [choose("removeControlPlane")] }],
    expectedError: /quorum|Bring it back/,
  },
  "a run that removes a stopped member and restarts the others is refused before any change": {
    base: "etcd",
    rounds: [{ faults: [choose("deleteManifest")], edits: [choose("removeControlPlane"), choose("setEtcdFlag")] }],
    expectedError: /^cluster:.*remove /is,
  },
  "a run that removes a control plane and rotates a key is refused before any change": {
    base: "three",
    rounds: [{ edits: [choose("removeControlPlane"), choose("rotateEncryptionKey")] }],
    expectedError: /in separate runs/,
  },
  "two of three members are removed in one run": {
    base: "three",
    rounds: [{ edits: [choose("removeControlPlane"), choose("removeControlPlane")] }],
  },
  "a wiped single member does not start a new cluster": {
    base: "single",
    rounds: [{ faults: [choose("wipeEtcdData")] }],
    expectedError: /set `restore`/,
  },
  "wiping every member does not start a new cluster": {
    base: "etcd",
    rounds: [{ faults: [0, 1, 2].map((index) => choose("wipeHost", index)) }],
    expectedError: /set `restore`/,
  },
  "initial members that all boot without their data do not start a new cluster": {
    base: "etcd",
    rounds: [{ faults: [0, 1, 2].map((index) => choose("wipeEtcdData", index)) }],
    expectedError: /set `restore`/,
  },
  "a restore onto another machine stops the machine that it replaces": {
    base: "single",
    rounds: [{ edits: [choose("moveControlPlane"), choose("restore")] }],
  },
  "a bad flag restarts nothing while no tunnel can be opened": {
    base: "three",
    rounds: [{ faults: [0, 1, 2].map((index) => choose("forbidForwarding", index)), edits: [choose("setBadFlag")] }],
    expectedError: /can open a tunnel/,
  },
  "an interrupted rotation of the encryption key keeps Secrets readable": {
    base: "three",
    rounds: [{ edits: [choose("rotateEncryptionKey")], callFault: choose("kill", 20) }],
    expectedError: /killed/,
  },
  "a snapshot from before a rotation is restored after the old key was dropped": {
    base: "single",
    rounds: [{ edits: [choose("rotateEncryptionKey")] }, {}, { edits: [choose("restore")] }],
  },
  "a checkpoint from before a rotation does not overwrite the new key": {
    base: "single",
    rounds: [{ edits: [choose("rotateEncryptionKey")], stateFault: "revertCheckpointAndProgram" }, {}],
    expectedError: /newer checkpoint/,
  },
  "a checkpoint from before an upgrade does not downgrade": {
    base: "single",
    rounds: [{ edits: [choose("upgrade")], stateFault: "revertCheckpointAndProgram" }, {}],
    expectedError: /1\.34/,
  },
  "keys that state has lost are copied from the hosts": {
    base: "single",
    rounds: [{ stateFault: "loseAllKeys" }, {}],
  },
  "a deleted etcd manifest is repaired when state has lost the cluster step": {
    base: "single",
    rounds: [{ stateFault: "loseAllKeys" }, { faults: [choose("deleteManifest")] }],
  },
  "an interrupted restore that is cancelled is rolled back": {
    base: "etcd",
    rounds: [
      { edits: [choose("restore")], callFault: choose("kill", 12), parallelism: 1 },
      { edits: [choose("cancelRestore")] },
    ],
  },
  "an upgrade drains at most maxUnavailable workers across pools": {
    base: "pools",
    rounds: [{ edits: [choose("upgrade")] }],
  },
  "a destroy that cannot reach a host keeps the keys": {
    base: "single",
    rounds: [{ isDestroy: true, faults: [choose("stopSsh")] }],
    expectedError: /was not reset/,
  },
};

for (const [name, { expectedError, ...example }] of Object.entries(EXAMPLES))
  test(name, async () => {
    const { error } = (await simulateScenario(example)).results.at(-1);
    assert.match(error?.message ?? "no error", expectedError ?? /^no error$/);
  });
