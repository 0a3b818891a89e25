// metrics-server's serving certificate. It has a CA of its own, whose key is discarded, so that it does not take part in
// the rotation of the cluster's CA.
import { METRICS_SERVER_DNS_NAME, METRICS_TLS_SECRET } from "../../addons/metrics-server.ts";
import { getObjectPath, type KubernetesClient } from "../../clients/kubernetes.ts";
import type { KubernetesObject } from "../../config/types/index.ts";
import {
  generateCa,
  generatePrivateKey,
  isDueForRenewal,
  issueCertificate,
  isValidCertificatePem,
} from "../../pki/certificates.ts";

const LIFETIME_SECONDS = 3650 * 86_400;

const readSecretData = async (client: KubernetesClient): Promise<Record<string, string>> =>
  (await client.get<{ data?: Record<string, string> }>(getObjectPath(METRICS_TLS_SECRET)))?.data ?? {};

async function generateSecretData(): Promise<Record<string, string>> {
  const ca = await generateCa("metrics-server-ca", "ECDSA-P256", LIFETIME_SECONDS);
  const key = await generatePrivateKey("ECDSA-P256");
  const identity = { commonName: METRICS_SERVER_DNS_NAME, subjectAltNames: [METRICS_SERVER_DNS_NAME] };
  const cert = issueCertificate({ ...identity, usages: ["server"] }, key, ca, LIFETIME_SECONDS);
  const encode = (pem: string): string => Buffer.from(pem).toString("base64");
  return { "ca.crt": encode(ca.cert), "tls.crt": encode(cert), "tls.key": encode(key) };
}

/** Keeps the certificate until the last third of its lifetime. */
export async function applyMetricsSecret(client: KubernetesClient, secret: KubernetesObject): Promise<void> {
  const data = await readSecretData(client);
  const cert = Buffer.from(data["tls.crt"] ?? "", "base64").toString();
  const isUsable = data["ca.crt"] && isValidCertificatePem(cert) && !isDueForRenewal(cert);
  await client.apply({ ...secret, data: isUsable ? data : await generateSecretData() });
}

export async function applyMetricsApiService(client: KubernetesClient, apiService: KubernetesObject): Promise<void> {
  const caBundle = (await readSecretData(client))["ca.crt"];
  await client.apply({ ...apiService, spec: { ...(apiService.spec as object), caBundle } });
}
