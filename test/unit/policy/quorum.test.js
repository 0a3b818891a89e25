import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { getQuorumSize, validateMemberRemoval, validateMemberRestart } from "../../../lib/policy/quorum.ts";

// All have one name, as a machine and its replacement do.
const createVoters = (health) =>
  health.map((isHealthy, index) => ({ name: "cp", address: `192.0.2.${index}`, isHealthy }));
const hasMajority = (voters) => 2 * voters.filter(({ isHealthy }) => isHealthy).length > voters.length;

const assertForAllClusters = (verify) =>
  fc.assert(
    fc.property(fc.array(fc.boolean(), { minLength: 1, maxLength: 7, size: "max" }), fc.nat(), (health, number) => {
      const voters = createVoters(health);
      verify(voters, voters[number % voters.length]);
    }),
    { seed: 1, numRuns: 2000 },
  );

test("the quorum is the smallest majority", () => {
  assert.deepEqual([1, 2, 3, 4, 5, 6, 7].map(getQuorumSize), [1, 2, 2, 3, 3, 4, 4]);
});

test("a restart is rejected exactly if a healthy voter of three or more would leave no majority", () =>
  assertForAllClusters((voters, target) => {
    const duringRestart = voters.map((voter) => (voter === target ? { ...voter, isHealthy: false } : voter));
    const isUnsafe = voters.length >= 3 && target.isHealthy && !hasMajority(duringRestart);
    assert.equal(validateMemberRestart(voters, { ...target }) !== undefined, isUnsafe);
  }));

test("a removal is allowed exactly if there is a majority before and after it", () =>
  assertForAllClusters((voters, target) => {
    const isSafe = hasMajority(voters) && hasMajority(voters.filter((voter) => voter !== target));
    assert.equal(validateMemberRemoval(voters, { ...target }) === undefined, isSafe);
  }));

test("removing a member that does not vote needs no quorum", () => {
  const learner = { name: "cp4", address: "192.0.2.99", isHealthy: false };
  assert.equal(validateMemberRemoval(createVoters([true, false, false]), learner), undefined);
});

test("the messages give the counts and the members to repair", () => {
  const voters = createVoters([true, true, false]);
  assert.match(validateMemberRestart(voters, voters[0]), /1 of 3 .* requires 2\. Repair or remove cp \(192\.0\.2\.2\)/);
  assert.match(validateMemberRemoval(voters, voters[0]), /1 of the remaining 2 .* requires 2\. .*\(192\.0\.2\.2\)/);
});
