/** The placeholder for an input that is unknown in preview. Validation skips it. */
export const UNKNOWN = "[unknown]";

/** An error or warning. `path` is a property path or a host, and `message` has the cause and the fix. */
export interface Diagnostic {
  path: string;
  message: string;
}

/** An error that the user can act on. It is shown without a stack trace. */
export class UserError extends Error {
  /** Pulumi's runner prints only the message of an error that has this property. */
  readonly __pulumiRunError = true;
  /** Once the program's exports have resolved, the runner prints this instead. */
  override stack = this.message;
}

/** Throws one UserError that lists all `diagnostics`, if there are any. */
export function throwIfErrors(subject: string, diagnostics: Diagnostic[]): void {
  if (diagnostics.length === 0) return;
  throw new UserError([`${subject}:`, ...diagnostics.map(({ path, message }) => `  - ${path}: ${message}`)].join("\n"));
}

export const getErrorMessage = (error: unknown): string => (error instanceof Error ? error.message : String(error));
