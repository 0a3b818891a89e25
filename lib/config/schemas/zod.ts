// The parts of zod in use. The build inlines only these, so that the rest of zod is never loaded.
export {
  array,
  boolean,
  catchall,
  custom,
  enum,
  number,
  object,
  optional,
  record,
  safeParse,
  string,
  superRefine,
  unknown,
} from "zod/mini";
export type { core, ZodMiniType } from "zod/mini";
