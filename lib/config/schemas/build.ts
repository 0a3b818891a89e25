// Building blocks for schemas, each tied to the TypeScript type that it validates.
import { formatSuggestion } from "../../util/suggest.ts";
import type { Fields } from "../types/index.ts";
import { isMap } from "../../util/values.ts";
import { listSchemaIssues } from "./issues.ts";
import * as z from "./zod.ts";

export type Schema<T> = z.ZodMiniType<T>;

type Declared<T> = { [K in keyof T as string extends K ? never : K]: T[K] };
type OptionalKey<T> = { [K in keyof T]-?: undefined extends T[K] ? K : never }[keyof T];
/** A schema for each optional property of `T`. A property that only one side has does not compile. */
export type OptionalSchemas<T> = { [K in OptionalKey<Declared<T>>]: Schema<Exclude<Declared<T>[K], undefined>> };
export type RequiredSchemas<T> = {
  [K in Exclude<keyof Declared<T>, OptionalKey<Declared<T>>>]: Schema<Declared<T>[K]>;
};

/** Returns an error message for a `key` that is not in `known`, or undefined to accept it. */
export type KeyValidator = (key: string, known: string[]) => string | undefined;

export const rejectUnknownKey: KeyValidator = (key, known) => `is not a setting. ${formatSuggestion(key, known)}`;

/** Adds a rule that runs even when values of the map are invalid, so that all errors are reported at once. */
function addKeyRule<T>(schema: Schema<T>, validateKey: (key: string) => string | undefined): Schema<T> {
  const rule = z.superRefine<T>(
    (value, context) => {
      for (const [key, item] of Object.entries(value as Fields)) {
        const message = item === undefined ? undefined : validateKey(key);
        if (message) context.addIssue({ code: "custom", path: [key], message, params: { isAboutKey: true } });
      }
    },
    { when: ({ value }) => isMap(value) },
  );
  return schema.check(rule);
}

export function createObjectSchema<T>(
  required: RequiredSchemas<T>,
  optional: OptionalSchemas<T>,
  validateKey = rejectUnknownKey,
): Schema<T> {
  const optionals = Object.entries<Schema<unknown>>(optional).map(([key, schema]) => [key, z.optional(schema)]);
  const shape: Record<string, Schema<unknown>> = { ...required, ...Object.fromEntries(optionals) };
  const schema = z.catchall(z.object(shape), z.unknown()) as Schema<T>;
  return addKeyRule(schema, (key) => (Object.hasOwn(shape, key) ? undefined : validateKey(key, Object.keys(shape))));
}

/** An object whose properties are all optional. */
export const createOptionsSchema = <T>(optional: OptionalSchemas<T>, validateKey?: KeyValidator): Schema<T> =>
  createObjectSchema<T>({} as RequiredSchemas<T>, optional, validateKey);

/** Returns an error message if `value` is invalid. */
export type Rule<T = string> = (value: T) => string | false | undefined;

/** Adds rules, of which the first that fails is reported. */
export function addRules<T>(schema: Schema<T>, ...rules: Rule<T>[]): Schema<T> {
  return schema.check(
    z.superRefine<T>((value, context) => {
      const message = rules.reduce<ReturnType<Rule>>((found, rule) => found || rule(value), false);
      if (message) context.addIssue({ code: "custom", message });
    }),
  );
}

export const stringSchema = (...rules: Rule[]): Schema<string> =>
  addRules(
    z.string(),
    (value) => value.includes("\0") && "contains a NUL character, which cannot reach a host. Remove it.",
    ...rules,
  );

export const requirePattern =
  (pattern: RegExp, description: string): Rule =>
  (value) =>
    !pattern.test(value) && `must be ${description}.`;

export const integerSchema = (min: number, max = Infinity): Schema<number> =>
  addRules(
    z.number(),
    (n) =>
      !(Number.isInteger(n) && n >= min && n <= max) &&
      `must be an integer ${max === Infinity ? `of at least ${min}` : `from ${min} to ${max}`}.`,
  );

export const booleanSchema: Schema<boolean> = z.boolean();
export const numberSchema: Schema<number> = z.number();
export const enumSchema = <const T extends string>(...values: T[]): Schema<T> => z.enum(values) as Schema<T>;
export const arraySchema = <T>(item: Schema<T>): Schema<T[]> => z.array(item);

export function recordSchema<T>(value: Schema<T>, keyRule?: Rule): Schema<Record<string, T>> {
  const schema = z.record(z.string(), z.optional(value)) as Schema<Record<string, T>>;
  return keyRule ? addKeyRule(schema, (key) => keyRule(key) || undefined) : schema;
}

export const fieldsSchema: Schema<Fields> = recordSchema(z.unknown());

/** A value that passes `test`. */
export const predicateSchema = <T>(test: (value: unknown) => boolean, description: string): Schema<T> =>
  z.custom<T>(test, `must be ${description}.`);

type ValueKind = "string" | "number" | "boolean" | "list" | "map";

/** A union that picks its branch by the value's type, so that errors inside the branch keep their paths. */
export function unionSchema<T>(description: string, branches: Partial<Record<ValueKind, Schema<T>>>): Schema<T> {
  return z.custom<T>().check(
    z.superRefine<T>((value, context) => {
      const branch = branches[(Array.isArray(value) ? "list" : isMap(value) ? "map" : typeof value) as ValueKind];
      if (!branch) return context.addIssue({ code: "custom", message: `must be ${description}.` });
      for (const { path, message, isAboutKey } of listSchemaIssues(branch, value)) {
        context.addIssue({ code: "custom", path: [...path], message, params: { isAboutKey } });
      }
    }),
  );
}
