import type { PoolSettings } from "../types/pool.ts";
import { arraySchema, createOptionsSchema, rejectUnknownKey, type KeyValidator } from "./build.ts";
import { nodeTemplateSchemas } from "./node.ts";
import { maxUnavailableSchema, rolloutSchemas } from "./rollout.ts";
import { singleLineSchema } from "./scalars.ts";

const IDENTITY_KEYS = ["address", "secondaryAddress", "name", "instanceId"];

const validatePoolKey: KeyValidator = (key, known) =>
  IDENTITY_KEYS.includes(key) ? "identifies one machine. Set it on the worker." : rejectUnknownKey(key, known);

export const poolSchema = createOptionsSchema<PoolSettings>(
  {
    ...nodeTemplateSchemas,
    ...rolloutSchemas,
    after: arraySchema(singleLineSchema),
    maxUnavailable: maxUnavailableSchema,
  },
  validatePoolKey,
);
