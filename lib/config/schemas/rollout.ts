import type { DrainSettings, MaintenanceSettings, RolloutSettings } from "../types/rollout.ts";
import {
  addRules,
  booleanSchema,
  createObjectSchema,
  createOptionsSchema,
  integerSchema,
  predicateSchema,
  requirePattern,
  stringSchema,
  unionSchema,
  type OptionalSchemas,
} from "./build.ts";
import { anyStringSchema, durationSchema, positiveDurationSchema, requestIdSchema } from "./scalars.ts";

const drainSchema = createOptionsSchema<DrainSettings>({
  timeout: positiveDurationSchema,
  gracePeriod: durationSchema,
  disableEviction: booleanSchema,
  force: booleanSchema,
});

export const rolloutSchemas: OptionalSchemas<RolloutSettings> = {
  drain: unionSchema<DrainSettings | false>("an object, or false", {
    map: drainSchema,
    boolean: predicateSchema((value) => value === false, "an object, or false. Nodes are drained by default"),
  }),
  maintenance: addRules(
    createObjectSchema<MaintenanceSettings>(
      { id: requestIdSchema },
      { command: anyStringSchema, reboot: booleanSchema, rebootTimeout: positiveDurationSchema },
    ),
    ({ reboot, rebootTimeout }) =>
      rebootTimeout !== undefined &&
      !reboot &&
      "has `rebootTimeout` without `reboot`. Set `reboot: true`, or remove the timeout.",
  ),
  beforeDrain: anyStringSchema,
  healthGate: anyStringSchema,
};

export const maxUnavailableSchema = unionSchema<number | string>("a count or a percentage", {
  number: integerSchema(1),
  string: stringSchema(requirePattern(/^([1-9]\d?|100)%$/, 'a number, or a percentage from "1%" to "100%"')),
});
