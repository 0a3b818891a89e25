import assert from "node:assert/strict";
import { test } from "node:test";
import { toNodeConfig } from "../../../lib/config/node.ts";
import { findCluster, validateRename } from "../../../lib/policy/renames.ts";
import { CLUSTER_URN, createAppliedState, formatErrors, getNodeUrn, SINGLE_NODE } from "../plan/helpers.js";

const W1 = { address: "192.0.2.21", instanceId: "first" };
const stored = await createAppliedState({ ...SINGLE_NODE, workers: { w1: W1 } });

const formatRenameErrors = (role, name, args, resource = { urn: getNodeUrn(name) }) =>
  formatErrors({ errors: validateRename(stored, resource, toNodeConfig(role, name, args)) });

test("a node keeps its name and role, unless another machine takes its address", () => {
  assert.equal(formatRenameErrors("worker", "w1", W1), "");
  assert.match(formatRenameErrors("worker", "w9", W1), /is the node w1, and a node cannot be renamed/);
  assert.match(formatRenameErrors("control-plane", "w1", W1), /cannot change its role/);
  assert.equal(formatRenameErrors("worker", "w9", { ...W1, instanceId: "second" }), "");
});

test("a node that moves to another resource needs an alias", () => {
  const urn = getNodeUrn("moved");
  assert.ok(formatRenameErrors("worker", "w1", W1, { urn }).includes(`aliases: ["${getNodeUrn("w1")}"]`));
  assert.equal(formatRenameErrors("worker", "w1", W1, { urn, hasAliases: true }), "");
});

test("a machine that is not in state cannot be paused", () => {
  for (const name of ["w1", "w9"])
    assert.match(formatRenameErrors("worker", name, { address: "192.0.2.29", paused: true }), /not in the stack yet/);
});

test("a renamed cluster is found by its control planes, and needs an alias", () => {
  const nodes = [toNodeConfig("control-plane", "cp1", SINGLE_NODE.controlPlanes.cp1)];
  const urn = `${CLUSTER_URN}2`;
  assert.deepEqual(findCluster([stored], { urn: CLUSTER_URN }, []), { cluster: stored, errors: [] });
  assert.ok(formatErrors(findCluster([stored], { urn }, nodes)).includes(`aliases: ["${CLUSTER_URN}"]`));
  assert.deepEqual(findCluster([stored], { urn, hasAliases: true }, nodes), { cluster: stored, errors: [] });
  assert.deepEqual(findCluster([stored], { urn }, []), { cluster: undefined, errors: [] });
});
