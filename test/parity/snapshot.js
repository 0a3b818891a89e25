// Reduces a directory like /etc/kubernetes to what two runs must agree on: everything except random keys, serials and clock times.
import assert from "node:assert/strict";
import { createPrivateKey, createPublicKey, X509Certificate } from "node:crypto";
import fs from "node:fs";
import { join } from "node:path";
import { parseYaml } from "../../lib/util/yaml.ts";
import asn1 from "node-forge/lib/asn1.js";

const KEY_USAGE = "2.5.29.15";
const BASIC_CONSTRAINTS = "2.5.29.19";
const CA_PATHS = ["pki/ca.crt", "pki/etcd/ca.crt", "pki/front-proxy-ca.crt"];

const getAlgorithm = ({ asymmetricKeyDetails: { modulusLength, namedCurve } }) => namedCurve ?? `RSA-${modulusLength}`;

/** Each extension's criticality, and the bytes of those that `node:crypto` does not show. */
function describeExtensions(cert) {
  const [body] = asn1.fromDer(cert.raw.toString("latin1"), { decodeBitStrings: false }).value;
  const entries = body.value.at(-1).value[0].value.map(({ value: [id, ...rest] }) => {
    const oid = asn1.derToOid(id.value);
    const shouldIncludeBytes = [KEY_USAGE, BASIC_CONSTRAINTS].includes(oid);
    return [
      oid,
      { critical: rest.length > 1, ...(shouldIncludeBytes && { bytes: Buffer.from(rest.at(-1).value, "latin1") }) },
    ];
  });
  return Object.fromEntries(entries);
}

function describeCertificate(pem, key, files) {
  const cert = new X509Certificate(pem);
  assert.ok(cert.checkPrivateKey(createPrivateKey(key)), `${cert.subject} does not match its key`);
  return {
    subject: cert.subject,
    issuer: cert.issuer,
    signedBy: CA_PATHS.filter((path) => files[path] && cert.verify(new X509Certificate(files[path]).publicKey)),
    names: cert.subjectAltName?.split(", ").sort(),
    usages: cert.keyUsage,
    extensions: describeExtensions(cert),
    algorithm: getAlgorithm(cert.publicKey),
    lifetimeHours: Math.round((Date.parse(cert.validTo) - Date.parse(cert.validFrom)) / 3_600_000),
  };
}

function describeKubeconfig(text, files) {
  const { preferences = {}, ...config } = parseYaml(text);
  assert.deepEqual(preferences, {});
  const decodeBase64 = (data) => Buffer.from(data, "base64").toString();
  const [{ cluster }] = config.clusters;
  const [entry] = config.users;
  if (cluster["certificate-authority-data"])
    cluster["certificate-authority-data"] = decodeBase64(cluster["certificate-authority-data"]) === files["pki/ca.crt"];
  if (entry.user["client-key-data"])
    entry.user = describeCertificate(
      decodeBase64(entry.user["client-certificate-data"]),
      decodeBase64(entry.user["client-key-data"]),
      files,
    );
  return config;
}

/** Omits what Go writes for fields that are not set. */
function describePod(text) {
  const { status = {}, metadata: rawMetadata, ...rest } = parseYaml(text);
  const { creationTimestamp = null, ...metadata } = rawMetadata;
  assert.deepEqual([status, creationTimestamp], [{}, null]);
  for (const { hostPath } of rest.spec.volumes) if (hostPath?.type === "") delete hostPath.type;
  for (const { valueFrom } of rest.spec.containers.flatMap(({ env = [] }) => env))
    if (valueFrom?.fieldRef?.apiVersion === "v1") delete valueFrom.fieldRef.apiVersion;
  return { ...rest, metadata };
}

function describeContent(path, files) {
  const text = files[path];
  if (path.endsWith(".crt")) return describeCertificate(text, files[path.replace(/crt$/, "key")], files);
  if (/\.(key|pub)$/.test(path)) return { form: text.split("\n")[0], algorithm: getAlgorithm(createPublicKey(text)) };
  if (path.endsWith(".conf")) return describeKubeconfig(text, files);
  return path.startsWith("manifests/") ? describePod(text) : {};
}

/** Each file's mode and content, by its path in the directory. */
function snapshotDirectory(directory) {
  const paths = fs
    .readdirSync(directory, { recursive: true })
    .filter((path) => fs.statSync(join(directory, path)).isFile());
  const files = Object.fromEntries(paths.map((path) => [path, fs.readFileSync(join(directory, path), "utf8")]));
  const getMode = (path) => (fs.statSync(join(directory, path)).mode & 0o777).toString(8);
  return Object.fromEntries(paths.map((path) => [path, { mode: getMode(path), ...describeContent(path, files) }]));
}

export { snapshotDirectory };
