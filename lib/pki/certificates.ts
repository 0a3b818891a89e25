import {
  createHash,
  createPrivateKey,
  createPublicKey,
  generateKeyPair,
  generateKeyPairSync,
  randomBytes,
  sign,
  X509Certificate,
} from "node:crypto";
import { isIP } from "node:net";
import { promisify } from "node:util";
import { normalizeHost } from "../util/network.ts";
import type { KeyAlgorithm } from "../config/types/index.ts";
import { encodeCertificate } from "./der.ts";

export interface KeyPair {
  /** One certificate in PEM, followed by its chain if it has one. */
  cert: string;
  key: string;
}

export type Usage = "server" | "client";

/** A certificate's subject and permitted usages. */
export interface CertificateIdentity {
  commonName: string;
  organization?: string;
  /** Further organizations, which follow `organization` in the subject. */
  groups?: string[];
  subjectAltNames?: string[];
  usages: Usage[];
}

/** Certificates start this far in the past, for hosts whose clocks are behind. */
export const BACKDATE_SECONDS = 300;
const CURVES: Record<string, string> = { P256: "prime256v1", P384: "secp384r1" };
const generateKeyPairAsync = promisify(generateKeyPair);

/** A private key in the PEM form that kubeadm writes. */
export async function generatePrivateKey(algorithm: KeyAlgorithm): Promise<string> {
  const [family, size = ""] = algorithm.split("-");
  // An ECDSA key takes less time to generate than a round trip to the thread pool.
  const { privateKey } =
    family === "RSA"
      ? await generateKeyPairAsync("rsa", { modulusLength: Number(size) })
      : generateKeyPairSync("ec", { namedCurve: CURVES[size]! });
  return privateKey.export({ format: "pem", type: family === "RSA" ? "pkcs1" : "sec1" }).toString();
}

const certificateCache = new Map<string, X509Certificate>();

/** Cached, because a plan reads each certificate many times and OpenSSL parses slowly. */
export const parseCertificate = (pem: string): X509Certificate =>
  certificateCache.get(pem) ?? certificateCache.set(pem, new X509Certificate(pem)).get(pem)!;

/** Whether `pem` parses as a certificate. Its validity period is not checked. */
export function isValidCertificatePem(pem: string): boolean {
  try {
    parseCertificate(pem);
    return true;
  } catch {
    return false;
  }
}

export function getKeyAlgorithm(cert: X509Certificate): string {
  const { modulusLength, namedCurve } = cert.publicKey.asymmetricKeyDetails ?? {};
  return modulusLength
    ? `RSA-${modulusLength}`
    : `ECDSA-${Object.keys(CURVES).find((size) => CURVES[size] === namedCurve)}`;
}

export const getPublicKey = (key: string): string =>
  createPublicKey(key).export({ format: "pem", type: "spki" }).toString();

export const splitCertificates = (pem: string): string[] =>
  (pem.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? []).map((block) =>
    parseCertificate(block.replace(/^[ \t]+/gm, "")).toString(),
  );

function signCertificate(
  subject: CertificateIdentity | X509Certificate,
  key: string,
  issuer: Partial<KeyPair> & { key: string },
  lifetimeSeconds: number,
  nowMs: number,
): string {
  const signingKey = createPrivateKey(issuer.key);
  const issuerCert = issuer.cert ? parseCertificate(issuer.cert) : undefined;
  // A first byte from 0x40 to 0x7f keeps the serial positive and minimal, which Go requires.
  const serial = randomBytes(16);
  serial[0] = (serial[0]! & 0x3f) | 0x40;
  const der = encodeCertificate({
    serial,
    subject: subject instanceof X509Certificate ? subject.raw : subject,
    issuer: issuerCert?.raw,
    publicKey: createPublicKey(key).export({ format: "der", type: "spki" }),
    notBefore: new Date(nowMs - BACKDATE_SECONDS * 1000),
    notAfter: new Date(nowMs + lifetimeSeconds * 1000),
    isSignedWithRsa: signingKey.asymmetricKeyType === "rsa",
    sign: (bytes) => sign("sha256", bytes, signingKey),
  });
  return new X509Certificate(der).toString();
}

export async function generateCa(
  commonName: string,
  algorithm: KeyAlgorithm,
  lifetimeSeconds: number,
): Promise<KeyPair> {
  const key = await generatePrivateKey(algorithm);
  return {
    key,
    cert: signCertificate(
      { commonName, subjectAltNames: [commonName], usages: [] },
      key,
      { key },
      lifetimeSeconds,
      Date.now(),
    ),
  };
}

export const issueCertificate = (
  identity: CertificateIdentity,
  key: string,
  issuer: KeyPair,
  lifetimeSeconds: number,
  nowMs = Date.now(),
): string => signCertificate(identity, key, issuer, lifetimeSeconds, nowMs);

/** A certificate for `newCa` signed by `oldCa`, so that clients that trust only `oldCa` accept what `newCa` issues. */
export function crossSignCa(newCa: KeyPair, oldCa: KeyPair): string {
  return signCertificate(
    parseCertificate(newCa.cert),
    newCa.key,
    oldCa,
    (getExpiry(oldCa.cert).getTime() - Date.now()) / 1000,
    Date.now(),
  );
}

/** The organizations in a certificate's subject, which Kubernetes reads as the user's groups. */
export const listOrganizations = (pem: string): string[] =>
  [parseCertificate(pem).toLegacyObject().subject?.O ?? []].flat();

export const getExpiry = (pem: string): Date => new Date(parseCertificate(pem).validTo);

/** The earliest expiry time of these certificates, in ISO 8601. Empty if there are none. */
export const getEarliestExpiry = (pems: string[]): string =>
  pems.map((pem) => getExpiry(pem).toISOString()).sort()[0] ?? "";

/** The fraction of a certificate's lifetime that remains, not counting the backdating. */
export function getRemainingLifetimeFraction(pem: string, nowMs = Date.now()): number {
  const cert = parseCertificate(pem);
  const expiryMs = Date.parse(cert.validTo);
  return (expiryMs - nowMs) / Math.max(1, expiryMs - Date.parse(cert.validFrom) - BACKDATE_SECONDS * 1000);
}

export const isDueForRenewal = (pem: string, nowMs = Date.now()): boolean =>
  getRemainingLifetimeFraction(pem, nowMs) < 1 / 3;

export const isSignedBy = (pem: string, issuer: string): boolean =>
  parseCertificate(pem).verify(parseCertificate(issuer).publicKey);

export function listSubjectAltNames(cert: X509Certificate): string[] {
  const entries = cert.subjectAltName?.split(", ") ?? [];
  return entries.map((entry) => normalizeHost(entry.slice(entry.indexOf(":") + 1)));
}

/** Subject alternative names in the syntax of OpenSSL's configuration files. */
export const formatOpensslSans = (names: string[]): string =>
  names.map((name) => `${isIP(name) ? "IP" : "DNS"}:${name}`).join(",");

/** The pin that `kubeadm join --discovery-token-ca-cert-hash` takes. */
export function getPublicKeyHash(pem: string): string {
  const der = parseCertificate(pem).publicKey.export({ format: "der", type: "spki" });
  return `sha256:${createHash("sha256").update(der).digest("hex")}`;
}
