// Removes secrets from a support bundle: the values that the stack has, and whatever has the form of a credential.
import type { Step } from "../state/steps.ts";
import type { StoredCluster } from "../state/stored-cluster.ts";
import { findSecrets, redactSecrets } from "../util/secrets.ts";

const SECRET_PROPERTY = /(?<!host)key$|password|passphrase|token$|secret|identity/i;
/** A secret inside a JSON, YAML, TOML or environment file. */
const EMBEDDED_SECRET = /(?:secret|password|token|access_?key)\w*\\?["']?\s*[:=]\s*\\?["']?([\w+/=.-]{12,})/gi;
const BASIC_CREDENTIALS = /Basic ([\w+/=]+)/g;
const URL_PASSWORD = /:\/\/[^\s/:@]*:([^\s/@]+)@/g;
/** Shorter lines of a multi-line secret, such as `users:`, also occur where they reveal nothing. */
const MIN_LINE_LENGTH = 12;

function listSecretProperties(value: unknown, name = ""): string[] {
  if (typeof value === "string") return SECRET_PROPERTY.test(name) ? [value] : [];
  return Object.entries(value ?? {}).flatMap(([key, item]) =>
    listSecretProperties(item, Array.isArray(value) ? name : key),
  );
}

const listMatches = (text: string, pattern: RegExp): string[] => [...text.matchAll(pattern)].map(([, value]) => value!);

function listEmbeddedSecrets(text: string): string[] {
  const basicValues = listMatches(text, BASIC_CREDENTIALS);
  return [
    ...listMatches(text, EMBEDDED_SECRET).filter((value) => !value.startsWith("/etc/")),
    ...listMatches(text, URL_PASSWORD),
    ...basicValues,
    ...basicValues.map((value) =>
      Buffer.from(value, "base64")
        .toString()
        .replace(/^[^:]*:/, ""),
    ),
  ];
}

const isStep = (value: unknown): value is Step => typeof value === "object" && value !== null && "secrets" in value;

export function listStoredSecrets(cluster: StoredCluster): string[] {
  const { nodes, tokens, keyring, stash } = cluster;
  const steps = [cluster, ...nodes.values()]
    .flatMap(Object.values)
    .concat([...tokens.values()])
    .filter(isStep);
  const values = [
    ...listSecretProperties([keyring, stash, steps.map(({ secrets, runOptions }) => [secrets, runOptions])]),
    ...steps.flatMap(({ redactedValues = [] }) => redactedValues),
  ];
  const texts = new Set([
    ...values,
    ...steps.flatMap(({ files }) => files.filter(({ isSecret }) => isSecret).map(({ content }) => content)),
    ...steps.map(({ secrets }) => JSON.stringify(secrets)),
  ]);
  return [...new Set([...values, ...texts.values().flatMap(listEmbeddedSecrets)])];
}

const CREDENTIAL_PATTERNS = [
  // A log may have cut the block's end.
  /-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)/g,
  // PEM in base64, as in a kubeconfig.
  /LS0tLS1CRUdJTi[\w+/=]+/g,
  // A JSON web token, an age identity and a bootstrap token.
  /eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*/g,
  /AGE-SECRET-KEY-[\w-]+/g,
  /\b[a-z0-9]{6}\.[a-z0-9]{16}\b/g,
  /(?<=:\/\/)[^\s/@:]*:[^\s/@]+(?=@)/g,
  /(?<=authorization\W{1,8}(?:basic|bearer) )[^\s"'\\]+/gi,
  // A flag, a variable or a query parameter. A name that ends in "-file" or "-auth" does not match.
  /(?<=(?:password|secret|token|access[_-]?key|signature)=\\?"?)[^\s"'\\&]+/gi,
];

/** Returns a function that replaces `secrets` and all credential patterns with "[secret]". */
export function createRedactor(secrets: string[]): (text: string) => string {
  const variants = secrets.flatMap((secret) => {
    const lines = secret.trim().split("\n");
    return lines.length > 1
      ? lines.filter((line) => line.trim().length >= MIN_LINE_LENGTH && !line.startsWith("-----"))
      : [secret, encodeURIComponent(secret), Buffer.from(secret).toString("base64")];
  });
  const uniqueVariants = [...new Set(variants)];
  // `redactSecrets` matches only a value's ASCII letters and digits.
  const nonAsciiVariants = uniqueVariants.filter((value) => /\P{ASCII}/u.test(value));
  return (text) => {
    const withoutLiterals = nonAsciiVariants.reduce((result, value) => result.replaceAll(value, "[secret]"), text);
    const withoutValues = redactSecrets(withoutLiterals, findSecrets(text, uniqueVariants));
    return CREDENTIAL_PATTERNS.reduce((result, pattern) => result.replace(pattern, "[secret]"), withoutValues);
  };
}
