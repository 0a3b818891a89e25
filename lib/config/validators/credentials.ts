import { createPrivateKey, X509Certificate } from "node:crypto";
import type { ClusterSettings, TokenSettings } from "../types/index.ts";
import type { Path } from "../../util/values.ts";
import { listObjectEntries, type Validator } from "./validator.ts";

function tryParse<T>(parse: () => T): T | undefined {
  try {
    return parse();
  } catch {
    return undefined;
  }
}

/** Validates `cert` and `key` under the dotted `path`, and returns the certificate if it parses. */
function validateKeyPair(
  validator: Validator<ClusterSettings>,
  path: string,
  pair: { cert?: string; key?: string } | undefined,
): X509Certificate | undefined {
  if (!pair?.cert || !pair.key || !validator.isValidAndKnown(`${path}.cert`, `${path}.key`)) return undefined;
  const cert = tryParse(() => new X509Certificate(pair.cert!.replace(/^[ \t]+/gm, "")));
  const key = tryParse(() => createPrivateKey(pair.key!));
  if (!cert) validator.report(`${path}.cert`, "cannot be read. Give a certificate in PEM.");
  if (!key) validator.report(`${path}.key`, "cannot be read. Give a private key in PEM, with no passphrase.");
  if (cert && key && !cert.checkPrivateKey(key))
    validator.report(
      `${path}.key`,
      "is not the key of the first certificate in `cert`. Give the matching key, and put any chain after that certificate.",
    );
  return cert;
}

export function validateCa(validator: Validator<ClusterSettings>): void {
  const cert = validateKeyPair(validator, "ca", validator.value.ca);
  if (!cert) return;
  if (!cert.ca) validator.report("ca.cert", "is not a CA. Give a certificate with CA:TRUE that may sign certificates.");
  if (Date.parse(cert.validTo) < Date.now())
    validator.report("ca.cert", `expired on ${cert.validTo}. Give a current one.`);
  if (!["rsa", "ec"].includes(cert.publicKey.asymmetricKeyType ?? ""))
    validator.report("ca.cert", "has a kind of key that Kubernetes cannot sign with. Use RSA or ECDSA.");
}

export function validateSshTransport(validator: Validator<ClusterSettings>): void {
  const { ssh } = validator.value;
  if (ssh?.configFile && ssh.transport !== "openssh" && validator.isValidAndKnown("ssh.configFile", "ssh.transport"))
    validator.report(
      "ssh.configFile",
      'is read only by the system\'s client. Set `ssh.transport` to "openssh", or remove it.',
    );
}

export function validateExternalEtcd(validator: Validator<ClusterSettings>): void {
  const { etcd, backup, restore } = validator.value;
  const external = etcd?.external;
  if (!external) return;
  if (etcd.local) validator.report("etcd", "has both `local` and `external`. Set only one.");
  for (const [name, setting] of Object.entries({ backup, restore })) {
    if (setting)
      validator.report(name, "works only on an etcd that this cluster runs. Set it on the EtcdCluster, or remove it.");
  }
  const parts = ["ca", "cert", "key"] as const;
  for (const part of parts.filter((part) => external[part] && external[`${part}File`])) {
    validator.report(
      `etcd.external.${part}File`,
      `is set together with \`${part}\`. Set either the PEM content or the path.`,
    );
  }
  const missingParts = parts.filter((part) => !external[part] && !external[`${part}File`]);
  if (missingParts.length === 1 || (missingParts.length === 2 && missingParts.includes("ca"))) {
    validator.report(
      "etcd.external",
      `lacks ${missingParts.join(" and ")}. Give ca, cert and key, or caFile, certFile and keyFile.`,
    );
  }
  validateKeyPair(validator, "etcd.external", external);
}

export function validateTokenFields<T>(
  validator: Validator<T>,
  path: Path,
  { ttl, expires, usages, groups }: TokenSettings,
): void {
  if (ttl !== undefined && expires !== undefined)
    validator.report([...path, "expires"], "is set together with `ttl`. Set only one.");
  if (
    validator.isValidAndKnown([...path, "usages"]) &&
    usages &&
    groups?.length &&
    !usages.includes("authentication")
  ) {
    validator.report([...path, "groups"], 'need the usage "authentication". Add it, or remove the groups.');
  }
}

export function validateTokens(validator: Validator<ClusterSettings>): void {
  const tokenNamesById = new Map<string, string>();
  for (const [name, token] of listObjectEntries(validator.value.bootstrapTokens)) {
    const path = ["bootstrapTokens", name];
    validateTokenFields(validator, path, token);
    if (!token.token || !validator.isValidAndKnown([...path, "token"])) continue;
    const id = token.token.split(".")[0]!;
    if (tokenNamesById.has(id))
      validator.report(
        [...path, "token"],
        `has the same ID as the token ${tokenNamesById.get(id)}. Change its first six characters.`,
      );
    tokenNamesById.set(id, name);
  }
}
