import type { RotateSettings, TimeoutSettings, TokenSettings } from "../types/index.ts";
import { integerSchema, arraySchema, requirePattern, enumSchema, createOptionsSchema, stringSchema } from "./build.ts";
import { anyStringSchema, durationSchema, singleLineSchema, positiveDurationSchema } from "./scalars.ts";

const keyVersionSchema = integerSchema(0);
export const rotateSchema = createOptionsSchema<RotateSettings>({
  all: keyVersionSchema,
  ca: keyVersionSchema,
  etcdCa: keyVersionSchema,
  frontProxyCa: keyVersionSchema,
  serviceAccount: keyVersionSchema,
  encryption: keyVersionSchema,
  overlap: durationSchema,
});

export const timeoutsSchema = createOptionsSchema<TimeoutSettings>({
  controlPlaneComponentHealthCheck: positiveDurationSchema,
  tlsBootstrap: positiveDurationSchema,
});

const isTimestamp = (value: string): boolean =>
  /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/.test(value) && !Number.isNaN(Date.parse(value));

export const tokenSchema = createOptionsSchema<TokenSettings>({
  token: stringSchema(
    requirePattern(
      /^[a-z0-9]{6}\.[a-z0-9]{16}$/,
      "6 lower-case letters or digits, a dot, and 16 more. Leave it out to get a random one",
    ),
  ),
  ttl: durationSchema,
  expires: stringSchema((value) => !isTimestamp(value) && 'must be an RFC 3339 time such as "2030-01-31T12:00:00Z".'),
  usages: arraySchema(enumSchema("signing", "authentication")),
  groups: arraySchema(
    stringSchema(
      requirePattern(
        /^system:bootstrappers:[a-z0-9:-]{0,255}[a-z0-9]$/,
        '"system:bootstrappers:" and then lower-case letters, digits, ":" and "-"',
      ),
    ),
  ),
  pool: singleLineSchema,
  description: anyStringSchema,
});
