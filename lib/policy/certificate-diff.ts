// Which of a host's certificates a step replaces, and what that restarts.
import { isDeepStrictEqual } from "node:util";
import type { RestartTarget } from "../config/node.ts";
import type { HostState } from "../host/host-state.ts";
import type { CertificateSpec } from "../pki/certificate-specs.ts";
import {
  getExpiry,
  getRemainingLifetimeFraction,
  isSignedBy,
  isValidCertificatePem,
  listSubjectAltNames,
  parseCertificate,
} from "../pki/certificates.ts";
import { findReissueReason, getKeyPath } from "../pki/leaf-certificates.ts";
import type { ReconcileStep } from "../state/steps.ts";

type CertificateInputs = Pick<ReconcileStep, "spec" | "secrets">;

export interface CertificateDiff {
  reconcileReasons: string[];
  restartTargets: RestartTarget[];
  hasExpiredCertificate: boolean;
  warning?: string;
}

/** Why the kubelet cannot keep its certificates, if it cannot. */
export function findKubeletReissueReason(
  { kubeletClientCert, kubeletServingCert }: HostState,
  { spec, secrets }: CertificateInputs,
): string | undefined {
  if (spec.role === "etcd") return undefined;
  const acceptedCas = secrets.acceptedKeys.ca!;
  if (!kubeletClientCert) return "missing";
  if (!isSignedBy(kubeletClientCert, acceptedCas[0]!.cert)) return "new CA";
  // During a rotation, a controller manager that still had the old CA may have signed the serving certificate.
  if (kubeletServingCert && !acceptedCas.some(({ cert }) => isSignedBy(kubeletServingCert, cert))) return "new CA";
  return getExpiry(kubeletClientCert).getTime() < Date.now() ? "expired" : undefined;
}

const findHostCertificate = (hostState: HostState, { path, server }: CertificateSpec): string | undefined =>
  server ? hostState.kubeconfigCerts[path] : hostState.files[path];

/** Whether the certificate and its key are as the library or the renewal timer last wrote them. */
export function isCertificateUnmodified(hostState: HostState, certificate: CertificateSpec): boolean {
  return [certificate.path, getKeyPath(certificate)].every((path) => {
    const recorded = hostState.recordedFingerprints.get(path);
    return recorded !== undefined && recorded === hostState.fingerprints.get(path);
  });
}

const shortenPath = (path: string): string => path.replace(/^.*?\/(pki\/)?(?=(etcd\/)?[^/]+$)/, "");

/** A client that connects by a removed name fails to verify the certificate. */
function describeRemovedNames({ path, subjectAltNames = [] }: CertificateSpec, pem: string | undefined): string[] {
  const currentNames = pem && isValidCertificatePem(pem) ? listSubjectAltNames(parseCertificate(pem)) : [];
  const removedNames = currentNames.filter((name) => !subjectAltNames.includes(name));
  return removedNames.length > 0 ? [`${shortenPath(path)} will no longer be valid for ${removedNames.join(", ")}`] : [];
}

/** Compares with the certificates that the host has. */
export function diffHostCertificates({ spec, secrets }: CertificateInputs, hostState: HostState): CertificateDiff {
  const certificates = spec.certificateSpecs.map((certificate) => {
    const pem = findHostCertificate(hostState, certificate);
    const issuerPem = secrets.acceptedKeys[certificate.issuer]![0]!.cert;
    return { certificate, pem, reason: findReissueReason(certificate, pem, issuerPem, spec.certificatePolicy) };
  });
  const reissued = certificates.filter(({ reason }) => reason !== undefined);
  const aging =
    reissued.length === 0 ? certificates.find(({ pem }) => getRemainingLifetimeFraction(pem!) < 0.5) : undefined;
  return {
    reconcileReasons: [
      ...[...Map.groupBy(reissued, ({ reason }) => reason)].map(
        ([reason, group]) =>
          `new certificates (${reason}): ${group.map(({ certificate }) => shortenPath(certificate.path)).join(", ")}`,
      ),
      ...reissued.flatMap(({ certificate, pem }) => describeRemovedNames(certificate, pem)),
    ],
    // A preview reads no private key, so it cannot tell whether a modified pair is kept. Its readers restart either way.
    restartTargets: certificates
      .filter(({ certificate, reason }) => reason !== undefined || !isCertificateUnmodified(hostState, certificate))
      .flatMap(({ certificate }) => certificate.restartTargets),
    hasExpiredCertificate: reissued.some(({ reason }) => reason === "expired"),
    warning:
      aging &&
      `its certificates expire on ${getExpiry(aging.pem!).toISOString()}. They are renewed in the last third of their lifetime`,
  };
}

/**
 * The readers of the certificate files whose inputs differ from those of `appliedStep`. With `isHostRead`, only the
 * inputs that the host's certificates do not show are compared: a kubeconfig's server and cluster name.
 */
export function listChangedCertificateReaders(
  { spec }: CertificateInputs,
  appliedStep: CertificateInputs,
  isHostRead: boolean,
): RestartTarget[] {
  const getInputs = (certificate: CertificateSpec, { certificatePolicy }: ReconcileStep["spec"]): unknown[] => [
    ...(certificate.server ? [certificate.server, certificatePolicy.clusterName] : []),
    ...(isHostRead
      ? []
      : [
          certificate.commonName,
          certificate.organization,
          certificate.subjectAltNames,
          certificatePolicy.algorithm,
          certificatePolicy.lifetimeSeconds,
        ]),
  ];
  return spec.certificateSpecs.flatMap((certificate) => {
    const applied = appliedStep.spec.certificateSpecs.find(({ path }) => path === certificate.path);
    const isSame = applied && isDeepStrictEqual(getInputs(applied, appliedStep.spec), getInputs(certificate, spec));
    return isSame ? [] : certificate.restartTargets;
  });
}
