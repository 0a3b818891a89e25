// Encodes X.509 certificates. node-forge only writes ASN.1 here: keys, signing and verification are node:crypto's.
import { createHash } from "node:crypto";
import ipaddr from "ipaddr.js";
import { isIP } from "node:net";
import asn1 from "node-forge/lib/asn1.js";
import type { CertificateIdentity } from "./certificates.ts";

type Asn1 = ReturnType<typeof asn1.create>;
const { UNIVERSAL, CONTEXT_SPECIFIC } = asn1.Class;
const { Type } = asn1;

const OID = {
  commonName: "2.5.4.3",
  organization: "2.5.4.10",
  subjectKeyId: "2.5.29.14",
  keyUsage: "2.5.29.15",
  altNames: "2.5.29.17",
  basicConstraints: "2.5.29.19",
  authorityKeyId: "2.5.29.35",
  extendedKeyUsage: "2.5.29.37",
  server: "1.3.6.1.5.5.7.3.1",
  client: "1.3.6.1.5.5.7.3.2",
  sha256WithRsa: "1.2.840.113549.1.1.11",
  ecdsaWithSha256: "1.2.840.10045.4.3.2",
};

const toBinaryString = (bytes: Buffer | number[] | string): string => Buffer.from(bytes).toString("latin1");
const createPrimitive = (type: number, bytes: string): Asn1 => asn1.create(UNIVERSAL, type, false, bytes);
const createSequence = (...items: Asn1[]): Asn1 => asn1.create(UNIVERSAL, Type.SEQUENCE, true, items);
const createTagged = (tag: number, content: string | Asn1[]): Asn1 =>
  asn1.create(CONTEXT_SPECIFIC, tag, Array.isArray(content), content);
const createOid = (name: keyof typeof OID): Asn1 => createPrimitive(Type.OID, asn1.oidToDer(OID[name]).getBytes());
const encodeDer = (item: Asn1): string => asn1.toDer(item).getBytes();
const decodeDer = (bytes: string): Asn1 => asn1.fromDer(bytes, { decodeBitStrings: false } as never);
const getChildren = (item: Asn1 | undefined): Asn1[] => (item?.value as Asn1[] | undefined) ?? [];
const TRUE = createPrimitive(Type.BOOLEAN, "\xff");

const createExtension = (name: keyof typeof OID, content: Asn1, isCritical = false): Asn1 =>
  createSequence(createOid(name), ...(isCritical ? [TRUE] : []), createPrimitive(Type.OCTETSTRING, encodeDer(content)));

const createTime = (date: Date): Asn1 =>
  date.getUTCFullYear() < 2050
    ? createPrimitive(Type.UTCTIME, asn1.dateToUtcTime(date))
    : createPrimitive(Type.GENERALIZEDTIME, asn1.dateToGeneralizedTime(date));

function createDistinguishedName({ commonName, organization, groups = [] }: CertificateIdentity): Asn1 {
  const createAttributes = (field: keyof typeof OID, values: (string | undefined)[]): Asn1[] =>
    values
      .filter((text): text is string => !!text)
      .map((text) =>
        asn1.create(UNIVERSAL, Type.SET, true, [
          createSequence(createOid(field), createPrimitive(Type.UTF8, toBinaryString(text))),
        ]),
      );
  return createSequence(
    ...createAttributes("organization", [organization, ...groups]),
    ...createAttributes("commonName", [commonName]),
  );
}

/** A CA's subject and key ID, exactly as its certificate has them: verifiers compare the bytes. */
function parseCaIdentifiers(der: Buffer): { name: Asn1; keyId?: string } {
  const fields = getChildren(getChildren(decodeDer(toBinaryString(der)))[0]);
  const keyIdExtension = getChildren(
    getChildren(fields.find((field) => field.tagClass === CONTEXT_SPECIFIC && field.type === 3))[0],
  )
    .map(getChildren)
    .find(([id]) => id?.value === createOid("subjectKeyId").value);
  const keyId = keyIdExtension && (decodeDer(keyIdExtension.at(-1)!.value as string).value as string);
  return { name: fields.filter((field) => field.tagClass === UNIVERSAL)[4]!, keyId };
}

export interface CertificateFields {
  serial: Buffer;
  /** An identity, which is a CA if it has no usages, or the certificate of a CA to cross-sign. */
  subject: CertificateIdentity | Buffer;
  /** The issuer's certificate. Absent for a self-signed one. */
  issuer?: Buffer;
  publicKey: Buffer;
  notBefore: Date;
  notAfter: Date;
  isSignedWithRsa: boolean;
  sign: (bytes: Buffer) => Buffer;
}

export function encodeCertificate(fields: CertificateFields): Buffer {
  const { subject, publicKey } = fields;
  const subjectIdentifiers = Buffer.isBuffer(subject)
    ? parseCaIdentifiers(subject)
    : { name: createDistinguishedName(subject) };
  const { usages = [], subjectAltNames = [] } = Buffer.isBuffer(subject) ? {} : subject;
  const issuer = fields.issuer && parseCaIdentifiers(fields.issuer);
  const isCa = usages.length === 0;
  const keyId =
    subjectIdentifiers.keyId ?? toBinaryString(createHash("sha256").update(publicKey).digest().subarray(0, 20));
  const altNames = subjectAltNames.map((name) =>
    isIP(name) ? createTagged(7, toBinaryString(ipaddr.parse(name).toByteArray())) : createTagged(2, name),
  );
  const extensions = [
    // Digital signature and key encipherment, and for a CA certificate signing.
    createExtension("keyUsage", createPrimitive(Type.BITSTRING, isCa ? "\x02\xa4" : "\x05\xa0"), true),
    createExtension("basicConstraints", isCa ? createSequence(TRUE) : createSequence(), true),
    isCa
      ? createExtension("subjectKeyId", createPrimitive(Type.OCTETSTRING, keyId))
      : createExtension("extendedKeyUsage", createSequence(...usages.map(createOid))),
    ...(issuer?.keyId ? [createExtension("authorityKeyId", createSequence(createTagged(0, issuer.keyId)))] : []),
    ...(altNames.length > 0 ? [createExtension("altNames", createSequence(...altNames))] : []),
  ];
  const algorithm = fields.isSignedWithRsa
    ? createSequence(createOid("sha256WithRsa"), createPrimitive(Type.NULL, ""))
    : createSequence(createOid("ecdsaWithSha256"));
  const body = createSequence(
    createTagged(0, [createPrimitive(Type.INTEGER, "\x02")]),
    createPrimitive(Type.INTEGER, toBinaryString(fields.serial)),
    algorithm,
    (issuer ?? subjectIdentifiers).name,
    createSequence(createTime(fields.notBefore), createTime(fields.notAfter)),
    subjectIdentifiers.name,
    decodeDer(toBinaryString(publicKey)),
    createTagged(3, [createSequence(...extensions)]),
  );
  const signature = fields.sign(Buffer.from(encodeDer(body), "latin1"));
  return Buffer.from(
    encodeDer(createSequence(body, algorithm, createPrimitive(Type.BITSTRING, `\0${toBinaryString(signature)}`))),
    "latin1",
  );
}
