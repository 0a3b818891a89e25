// Combinators for the mapping between stored values and in-memory types.
import * as z from "zod/mini";
import { UserError } from "../util/errors.ts";

/** `schema` validates a stored value and converts it. `encode` does not validate, since a preview has unknown values. */
export interface Codec<T> {
  schema: z.ZodMiniType<T>;
  encode(value: T): unknown;
}

const createIdentityCodec = <T>(schema: z.ZodMiniType): Codec<T> => ({
  schema: schema as z.ZodMiniType<T>,
  encode: (value) => value,
});

export const stringCodec = createIdentityCodec<string>(z.string());
export const numberCodec = createIdentityCodec<number>(z.number());
export const booleanCodec = createIdentityCodec<boolean>(z.boolean());

export const createEnumCodec = <const T extends string>(values: readonly T[]): Codec<T> =>
  createIdentityCodec(z.enum(values));

/** For a value whose keys are public settings or Kubernetes fields, and so are stored as they are. */
export const createOpaqueCodec = <T>(): Codec<T> =>
  createIdentityCodec(z.union([z.record(z.string(), z.unknown()), z.literal(false)]));

export const createOptionalCodec = <T>(codec: Codec<T>): Codec<T | undefined> => ({
  schema: z.optional(codec.schema),
  encode: (value) => (value === undefined ? undefined : codec.encode(value)),
});

export const createArrayCodec = <T>(codec: Codec<T>): Codec<T[]> => ({
  schema: z.array(codec.schema),
  encode: (items) => items.map((item) => codec.encode(item)),
});

/** For a map whose keys are data, and whose values are stored as they are. */
export const createRecordCodec = <T>(codec: Codec<T>): Codec<Record<string, T>> =>
  createIdentityCodec(z.record(z.string(), codec.schema));

/** The stored key and the codec of each property of `T`. A property that is missing here does not compile. */
export type FieldCodecs<T> = { [K in keyof Required<T>]: [storedKey: string, codec: Codec<T[K]>] };

export function createObjectCodec<T>(fields: FieldCodecs<T>): Codec<T> {
  type Fields = Record<string, unknown>;
  const entries = Object.entries<[string, Codec<unknown>]>(fields);
  const omitUndefined = (pairs: [string, unknown][]): Fields =>
    Object.fromEntries(pairs.filter(([, value]) => value !== undefined));
  const storedSchema = z.strictObject(Object.fromEntries(entries.map(([, [key, { schema }]]) => [key, schema])));
  const renameKeys = (stored: Fields): T => omitUndefined(entries.map(([name, [key]]) => [name, stored[key]])) as T;
  return {
    schema: z.pipe(storedSchema, z.transform(renameKeys)),
    encode: (value) =>
      omitUndefined(entries.map(([name, [key, codec]]) => [key, codec.encode((value as Fields)[name])])),
  };
}

/** The error names the paths and never the values, which may be secret. */
export function decodeValue<T>(codec: Codec<T>, stored: unknown, description: string): T {
  const result = z.safeParse(codec.schema, stored);
  if (result.success) return result.data;
  const paths = result.error.issues.map(({ path, code }) => `${path.join(".") || "(root)"} (${code})`);
  throw new UserError(
    `The stored ${description} is not valid at ${paths.join(", ")}, so nothing was changed. If the state was edited, import a checkpoint from before the edit.`,
  );
}

export const createNewerFormatError = (format: unknown): UserError =>
  new UserError(`This stack was written by a newer pulumi-kubeadm (format ${String(format)}). Upgrade the package.`);
