import assert from "node:assert/strict";
import { test } from "node:test";
import {
  classifyHost,
  classifyHostFailure,
  decideRemoval,
  decideReset,
  decideResetFromCluster,
  isOwnNode,
} from "../../../lib/policy/removal.ts";

const ADDRESS = "192.0.2.3";
const UNDECLARED = { controlPlanes: [], declaredAddresses: [] };
const DECLARED = { controlPlanes: [], declaredAddresses: [ADDRESS] };
const CONTROL_PLANE = {
  ...DECLARED,
  controlPlanes: [{ name: "cp3", address: ADDRESS, ssh: { hostKey: "ssh-ed25519 NEW" } }],
};
const INCONCLUSIVE_KINDS = ["authentication", "bastion", "client", "connection-lost", "forwarding", "command"];

const createRemoval = (context, { isPaused, isForgotten = false } = {}) => ({
  node: { clusterId: "id", name: "cp3", address: ADDRESS, machine: "old", isPaused },
  context,
  isForgotten,
});
const createFailure = (kind) => ({ kind, message: `${kind} failure` });
const createUnusableHost = (kind) => ({ kind: "unusable", failure: createFailure(kind) });

test("an inconclusive SSH failure stops a removal, unless the node is paused or forgotten", () => {
  for (const failure of INCONCLUSIVE_KINDS.map(createFailure)) {
    assert.match(classifyHostFailure(createRemoval(UNDECLARED), failure).message, /failure\n.*paused: true/);
    for (const options of [{ isPaused: true }, { isForgotten: true }])
      assert.equal(classifyHostFailure(createRemoval(UNDECLARED, options), failure).kind, "unusable");
  }
});

test("other claims are stale only if the program is known to declare no node on the host", () => {
  const hostState = { clusterId: "id", address: ADDRESS, claims: [{ machine: "old" }, { machine: "old" }] };
  assert.equal(classifyHost(createRemoval(UNDECLARED), hostState).kind, "owned");
  assert.equal(classifyHost(createRemoval(DECLARED), hostState).kind, "skip");
  assert.equal(classifyHost(createRemoval(undefined), hostState).kind, "skip");
  const readdressed = { ...UNDECLARED, declaredAddresses: ["192.0.2.9"] };
  assert.equal(classifyHost(createRemoval(readdressed), { ...hostState, address: "192.0.2.9" }).kind, "skip");
});

test("a superseded host is skipped, and a wiped or reclaimed host is not the node's", () => {
  const removal = createRemoval(UNDECLARED);
  assert.equal(classifyHost(removal, { clusterId: "id", isSuperseded: true, claims: [] }).kind, "skip");
  assert.deepEqual(classifyHost(removal, { claims: [] }), { kind: "reassigned", hasOwner: false });
  assert.deepEqual(classifyHost(removal, { clusterId: "id", claims: [{ machine: "new" }] }), {
    kind: "reassigned",
    hasOwner: true,
  });
});

test("an unreachable machine is gone only if its kubelet and its etcd member have stopped", () => {
  for (const host of ["no-answer", "host-key"].map(createUnusableHost)) {
    const decide = (ownNode, member) => decideRemoval(createRemoval(UNDECLARED), host, { ownNode, member });
    assert.match(decide("alive", "absent").message, /kubelet is still running/);
    assert.match(decide("dead", "running").message, /etcd member is still running/);
    assert.deepEqual(decide("dead", "stopped"), {
      kind: "remove",
      shouldDrain: false,
      shouldRemoveMember: true,
      shouldDeleteNode: true,
    });
  }
});

test("a successor at the same address keeps its Node and its member", () => {
  for (const options of [{}, { isPaused: true }, { isForgotten: true }])
    for (const host of [
      createUnusableHost("host-key"),
      createUnusableHost("no-answer"),
      { kind: "reassigned", hasOwner: true },
    ])
      for (const member of ["running", "stopped"]) {
        const removal = createRemoval(CONTROL_PLANE, options);
        assert.equal(isOwnNode(removal, host.kind, { machine: "new" }), false);
        assert.equal(isOwnNode(removal, host.kind, {}), false);
        assert.deepEqual(decideRemoval(removal, host, { ownNode: "absent", member }), {
          kind: "remove",
          shouldDrain: false,
          shouldRemoveMember: false,
          shouldDeleteNode: false,
        });
      }
});

test("a dead member is removed if its address now belongs to a worker, or the context still declares the node itself", () => {
  const host = createUnusableHost("no-answer");
  assert.equal(
    decideRemoval(createRemoval(DECLARED), host, { ownNode: "absent", member: "stopped" }).shouldRemoveMember,
    true,
  );
  assert.equal(
    decideRemoval(createRemoval(CONTROL_PLANE), host, { ownNode: "dead", member: "stopped" }).shouldRemoveMember,
    true,
  );
});

test("a live Node whose host another stack has adopted stays", () => {
  const observation = { ownNode: "alive", member: "running" };
  assert.equal(
    decideRemoval(createRemoval(UNDECLARED), { kind: "reassigned", hasOwner: true }, observation).kind,
    "skip",
  );
  assert.equal(
    decideRemoval(createRemoval(UNDECLARED), { kind: "reassigned", hasOwner: false }, observation).kind,
    "fail",
  );
});

test("a reset is skipped only on evidence or on request", () => {
  const decide = (removal, kind, hostKey = "ssh-ed25519 OLD") =>
    decideReset(removal, { hostKey }, createFailure(kind)).kind;
  for (const kind of INCONCLUSIVE_KINDS) {
    assert.equal(decide(createRemoval(CONTROL_PLANE), kind), "fail");
    assert.equal(decide(createRemoval(undefined, { isForgotten: true }), kind), "skip");
    assert.equal(decide(createRemoval(UNDECLARED, { isPaused: true }), kind), "skip");
    assert.equal(decide(createRemoval(DECLARED, { isPaused: true }), kind), "fail");
    assert.equal(decide(createRemoval(undefined, { isPaused: true }), kind), "fail");
  }
  assert.equal(decide(createRemoval(undefined), "no-answer"), "fail");
  assert.equal(decide(createRemoval(UNDECLARED), "no-answer"), "check-cluster");
  assert.equal(decide(createRemoval(CONTROL_PLANE), "host-key"), "skip");
  assert.equal(decide(createRemoval(CONTROL_PLANE), "no-answer", "ssh-ed25519 NEW comment"), "check-cluster");
  const decideFromCluster = (finding) =>
    decideResetFromCluster(createRemoval(UNDECLARED), createFailure("no-answer"), finding).kind;
  assert.deepEqual([{ hasOwnNode: true }, { hasMember: true }, {}].map(decideFromCluster), ["fail", "fail", "skip"]);
});
