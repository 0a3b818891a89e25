// The choices that fast-check makes.
import * as fc from "fast-check";
import { EDITS } from "./edits.js";
import { PERMANENT_FAULTS, TRANSIENT_FAULTS } from "./faults.js";
import { STATE_FAULTS } from "./scenario.js";

const createIndexArbitrary = (max) => fc.noBias(fc.nat({ max }));

const createChoiceArbitrary = (kinds, maxIndex) =>
  fc.record(
    { kind: fc.noBias(fc.constantFrom(...kinds)), index: createIndexArbitrary(maxIndex) },
    { noNullPrototype: true },
  );

const createWeightedArbitrary = (...entries) =>
  fc.oneof(...entries.map(([weight, arbitrary]) => ({ weight, arbitrary })));

const createCallFaultArbitrary = (maxIndex) =>
  createWeightedArbitrary(
    [1, fc.constant(undefined)],
    [3, createChoiceArbitrary(["kill", "lost-request", "lost-response"], maxIndex)],
  );

const machineFault = createWeightedArbitrary(
  [2, createChoiceArbitrary(Object.keys(TRANSIENT_FAULTS), 59)],
  [1, createChoiceArbitrary(Object.keys(PERMANENT_FAULTS), 59)],
);

const machineFaults = createWeightedArbitrary(
  [3, fc.constant([])],
  [3, fc.tuple(machineFault)],
  [1, fc.tuple(machineFault, machineFault)],
);

/** `simulateStep` takes the call's index modulo the step's number of calls. */
export const stepFaults = fc.record(
  { faults: machineFaults, callFault: createCallFaultArbitrary(999) },
  { noNullPrototype: true },
);

const edit = createChoiceArbitrary(Object.keys(EDITS), 59);

const roundFields = {
  faults: machineFaults,
  // Most runs make fewer than 100 changes, and the last half of them apply Kubernetes objects.
  callFault: createWeightedArbitrary([2, createCallFaultArbitrary(25)], [1, createCallFaultArbitrary(100)]),
  parallelism: fc.constantFrom(8, 1),
};

const upRound = fc.record(
  {
    edits: fc.array(edit, { minLength: 1, maxLength: 2 }),
    ...roundFields,
    stateFault: createWeightedArbitrary(
      [4, fc.constant(undefined)],
      [1, fc.constantFrom(...Object.keys(STATE_FAULTS))],
    ),
  },
  { noNullPrototype: true },
);

const destroyRound = fc.record(
  { isDestroy: fc.constant(true), ...roundFields, callFault: createCallFaultArbitrary(4) },
  { noNullPrototype: true },
);

export const scenario = fc.record(
  {
    base: fc.noBias(fc.constantFrom("three", "three", "etcd", "etcd", "single", "pools", "five", "uncreated")),
    rounds: createWeightedArbitrary(
      [5, fc.tuple(upRound)],
      [4, fc.tuple(upRound, upRound)],
      [1, fc.tuple(upRound, destroyRound)],
    ),
  },
  { noNullPrototype: true },
);
