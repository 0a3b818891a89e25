// Finds the stack's secrets in strings. Rendering may quote, escape, indent or lowercase a value, but leaves its runs of letters
// and digits intact, so a string that has all of a secret's runs is assumed to contain the secret.
const splitAlphanumericRuns = (secret: string): string[] => secret.toLowerCase().match(/[a-z0-9]+/g) ?? [];

/** Returns the `secrets` that `text` contains. */
export function findSecrets(text: string, secrets: string[]): string[] {
  const lowerCaseText = secrets.length > 0 ? text.toLowerCase() : "";
  return secrets.filter(
    (secret) => secret !== "" && splitAlphanumericRuns(secret).every((run) => lowerCaseText.includes(run)),
  );
}

export const containsSecret = (text: string, secrets: string[]): boolean => findSecrets(text, secrets).length > 0;

/** Redacting anything shorter, such as `2` or a file's `users:`, would only garble a message. */
const MIN_REDACTED_LENGTH = { value: 3, line: 12 };

/** Replaces each line of each secret in `text` with "[secret]", however it was quoted or escaped. */
export function redactSecrets(text: string, secrets: string[]): string {
  const parts = secrets.flatMap((secret) => {
    const lines = secret.match(/.{1,1000}/g) ?? [];
    return lines.filter(
      (line) => line.trim().length >= (lines.length > 1 ? MIN_REDACTED_LENGTH.line : MIN_REDACTED_LENGTH.value),
    );
  });
  return parts
    .sort((a, b) => b.length - a.length)
    .map((part) => splitAlphanumericRuns(part).join("[^a-z0-9]+"))
    .reduce(
      (redactedText, pattern) => (pattern ? redactedText.replace(new RegExp(pattern, "gi"), "[secret]") : redactedText),
      text,
    );
}
