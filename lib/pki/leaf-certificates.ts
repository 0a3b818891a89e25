// Decides which leaf certificates a host may keep, and issues the rest.
import { createPrivateKey } from "node:crypto";
import type { ClusterConfig } from "../config/defaults.ts";
import { parseDurationSeconds } from "../util/duration.ts";
import { createHostFile, createSecretFile, type HostFile } from "../config/node.ts";
import type { KeyAlgorithm } from "../config/types/index.ts";
import {
  getKeyAlgorithm,
  parseCertificate,
  BACKDATE_SECONDS,
  crossSignCa,
  isDueForRenewal,
  isSignedBy,
  isValidCertificatePem,
  issueCertificate,
  listSubjectAltNames,
  generatePrivateKey,
  splitCertificates,
  type CertificateIdentity,
  type KeyPair,
} from "./certificates.ts";
import { parseKubeconfigCredentials, renderKubeconfig } from "./kubeconfig.ts";
import type { CertificateSpec } from "./certificate-specs.ts";
import { renderCaBundle, type AcceptedKeys } from "./cluster-keys.ts";

export interface CertificatePolicy {
  algorithm: KeyAlgorithm;
  lifetimeSeconds: number;
  clusterName: string;
}

export const getCertificatePolicy = (config: ClusterConfig): CertificatePolicy => ({
  algorithm: config.encryptionAlgorithm,
  lifetimeSeconds: parseDurationSeconds(config.certificateValidityPeriod),
  clusterName: config.clusterName,
});

/** The subject as `X509Certificate` prints it, without its escapes. */
const formatSubject = ({ commonName, organization, groups = [] }: CertificateIdentity): string =>
  [...[organization, ...groups].flatMap((group) => (group ? [`O=${group}`] : [])), `CN=${commonName}`].join("\n");

/** Why a certificate must be issued again, if it must. */
export function findReissueReason(
  identity: CertificateIdentity,
  pem: string | undefined,
  issuer: string,
  policy: Omit<CertificatePolicy, "clusterName">,
  nowMs = Date.now(),
): string | undefined {
  if (!pem || !isValidCertificatePem(pem)) return "missing";
  const cert = parseCertificate(pem);
  const lifetimeSeconds = (Date.parse(cert.validTo) - Date.parse(cert.validFrom)) / 1000 - BACKDATE_SECONDS;
  if (!isSignedBy(pem, issuer)) return "new CA";
  if (cert.subject.replace(/\\(.)/g, "$1") !== formatSubject(identity)) return "new subject";
  if (listSubjectAltNames(cert).sort().join() !== [...(identity.subjectAltNames ?? [])].sort().join())
    return "new names";
  if (getKeyAlgorithm(cert) !== policy.algorithm) return "new key algorithm";
  if (Date.parse(cert.validTo) < nowMs) return "expired";
  if (isDueForRenewal(pem, nowMs)) return "in the last third of its lifetime";
  if (Math.abs(lifetimeSeconds - policy.lifetimeSeconds) > policy.lifetimeSeconds / 20 + 5) return "new lifetime";
  return undefined;
}

export const getKeyPath = (spec: CertificateSpec): string => spec.path.replace(/\.crt$/, ".key");

/** The host's key pair for `spec`. A missing, unparsable or mismatched pair yields undefined, and is issued again. */
function findExistingKeyPair(spec: CertificateSpec, hostFiles: Record<string, string>): KeyPair | undefined {
  try {
    const text = hostFiles[spec.path] ?? "";
    const pair = spec.server
      ? parseKubeconfigCredentials(text)
      : { cert: text, key: hostFiles[getKeyPath(spec)] ?? "" };
    return parseCertificate(pair.cert).checkPrivateKey(createPrivateKey(pair.key)) ? pair : undefined;
  } catch {
    return undefined;
  }
}

/** The certificates that follow a leaf: an intermediate CA's chain, and the signer cross-signed by each previous CA. */
function buildChain(caVersions: KeyPair[], existingChain: string[]): string[] {
  const [signer, ...previousCas] = caVersions;
  const signerChain = splitCertificates(signer!.cert);
  const { publicKey } = parseCertificate(signer!.cert);
  const crossSignedCertificates = previousCas.map(
    (previousCa) =>
      existingChain.find(
        (pem) => parseCertificate(pem).publicKey.equals(publicKey) && isSignedBy(pem, previousCa.cert),
      ) ?? crossSignCa(signer!, previousCa),
  );
  return [...(isSignedBy(signerChain[0]!, signerChain[0]!) ? [] : signerChain), ...crossSignedCertificates];
}

/** The files of all leaf certificates. A key pair in `hostFiles` is kept while it matches its spec. */
export async function issueCertificateFiles(
  specs: CertificateSpec[],
  acceptedKeys: AcceptedKeys,
  policy: CertificatePolicy,
  hostFiles: Record<string, string> = {},
): Promise<HostFile[]> {
  const files = specs.map(async (spec): Promise<HostFile[]> => {
    const issuer = acceptedKeys[spec.issuer]![0]!;
    let pair = findExistingKeyPair(spec, hostFiles);
    if (!pair || findReissueReason(spec, pair.cert, issuer.cert, policy)) {
      const key = await generatePrivateKey(policy.algorithm);
      pair = { key, cert: issueCertificate(spec, key, issuer, policy.lifetimeSeconds) };
    }
    if (spec.server) {
      const fields = {
        clusterName: policy.clusterName,
        server: spec.server,
        ca: renderCaBundle(acceptedKeys.ca),
        user: spec.commonName,
      };
      return [createSecretFile(spec.path, renderKubeconfig({ ...fields, credentials: pair }), spec.restartTargets)];
    }
    const [cert, ...existingChain] = splitCertificates(pair.cert);
    const chain = buildChain(acceptedKeys[spec.issuer]!, existingChain);
    return [
      createHostFile(spec.path, [cert, ...chain].join(""), spec.restartTargets),
      createSecretFile(getKeyPath(spec), pair.key, spec.restartTargets),
    ];
  });
  return (await Promise.all(files)).flat();
}
