// Waits until a kubelet has a serving certificate that the API server accepts.
import { hasStatus, type KubernetesClient, type Metadata } from "../../clients/kubernetes.ts";
import { RetryableError, retryUntilTimeout } from "../../util/retry.ts";
import { getNodePath } from "./nodes.ts";

interface CertificateSigningRequest {
  metadata: Metadata;
  spec: { username: string };
  status: { certificate?: string };
}

const CSRS_PATH = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
const CSR_DELETION_INTERVAL_MS = 15_000;
const APPROVER_HINT =
  "If no request is signed, run `journalctl -u pulumi-kubeadm-approve` on a control plane for the reason.";

/**
 * Deletes the unsigned requests of the node `name`, and returns a sentence with the request counts.
 * A kubelet waits 15 minutes for an unsigned request, but creates a new one as soon as that request is deleted.
 */
async function deleteUnsignedCsrs(client: KubernetesClient, name: string): Promise<string> {
  const csrs = await client.list<CertificateSigningRequest>(
    `${CSRS_PATH}?fieldSelector=spec.signerName=kubernetes.io/kubelet-serving`,
  );
  const nodeCsrs = csrs.filter(({ spec }) => spec.username === `system:node:${name}`);
  const unsignedCsrs = nodeCsrs.filter(({ status }) => !status.certificate);
  await Promise.all(
    unsignedCsrs.map(({ metadata }) => client.delete(`${CSRS_PATH}/${encodeURIComponent(metadata.name)}`)),
  );
  return `Its requests for a certificate: ${nodeCsrs.length - unsignedCsrs.length} signed, ${unsignedCsrs.length} not. `;
}

/** Resolves when the API server can proxy a request to the kubelet of the node `name`. */
export function waitForServingCertificate(
  client: KubernetesClient,
  name: string,
  timeoutSeconds: number,
): Promise<void> {
  let nextDeletionTimeMs = Date.now() + CSR_DELETION_INTERVAL_MS;
  let csrSummary = "";
  return retryUntilTimeout(timeoutSeconds, async () => {
    try {
      await client.requestText({ path: `${getNodePath(name)}/proxy/healthz` });
    } catch (error) {
      if (!hasStatus(error, 401, 500, 502, 503)) throw error;
      if (Date.now() > nextDeletionTimeMs) {
        csrSummary = await deleteUnsignedCsrs(client, name);
        nextDeletionTimeMs = Date.now() + CSR_DELETION_INTERVAL_MS;
      }
      throw new RetryableError(
        `the API server cannot reach the kubelet of ${name}: ${error.message}. ${csrSummary}${APPROVER_HINT}`,
      );
    }
  });
}
