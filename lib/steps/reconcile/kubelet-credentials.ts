// The kubelet's first client certificate. The kubelet rotates it from then on.
import type { KubernetesClient } from "../../clients/kubernetes.ts";
import { getKubeletIdentity } from "../../pki/certificate-specs.ts";
import { generatePrivateKey, issueCertificate } from "../../pki/certificates.ts";
import { renderKubeletKubeconfig } from "../../pki/kubeconfig.ts";
import { findKubeletReissueReason } from "../../policy/certificate-diff.ts";
import { generateBootstrapToken, renderTokenSecret } from "../../render/objects/token.ts";
import { computeDigest } from "../../util/hash.ts";
import type { NodeReconcileContext } from "./context.ts";

const JOIN_TOKEN_LABEL = "pulumi-kubeadm/joins";
const SECRETS_PATH = "/api/v1/namespaces/kube-system/secrets";
const CERTIFICATE_LIFETIME_SECONDS = 365 * 86400;
const TOKEN_MARGIN_SECONDS = 600;

export const needsKubeletCredentials = ({ hostState, step }: NodeReconcileContext): boolean =>
  findKubeletReissueReason(hostState, step) !== undefined;

/** A control plane's step has the CA's key, so its kubelet needs no token. This stops the kubelet. */
export async function ensureKubeletCredentials(context: NodeReconcileContext): Promise<void> {
  if (!needsKubeletCredentials(context)) return;
  const { spec, secrets } = context.step;
  const key = await generatePrivateKey("ECDSA-P256");
  const signer = secrets.acceptedKeys.ca![0]!;
  const cert = issueCertificate(getKubeletIdentity(spec.name), key, signer, CERTIFICATE_LIFETIME_SECONDS);
  await context.host.client.installKubeletCredentials(cert + key);
}

/** Gives a worker's kubelet a short-lived token with which it requests its certificate from `serverUrl`. */
export async function beginKubeletBootstrap(
  { host, step: { spec } }: NodeReconcileContext,
  client: KubernetesClient,
  serverUrl: string,
): Promise<void> {
  const token = generateBootstrapToken();
  const expiryMs = Date.now() + (spec.timeoutSeconds.join + TOKEN_MARGIN_SECONDS) * 1000;
  const expires = new Date(expiryMs).toISOString().replace(/\.\d+/, "");
  const secret = renderTokenSecret(token, { expires, description: `Joins ${spec.name}`, usages: ["authentication"] });
  const labels = { [JOIN_TOKEN_LABEL]: computeDigest(spec.name) };
  await client.apply({ ...secret, metadata: { ...secret.metadata, labels } });
  await host.client.beginKubeletBootstrap(
    renderKubeletKubeconfig(spec.certificatePolicy.clusterName, serverUrl, spec.name, { token }),
  );
}

/** Deletes the node's tokens, those of interrupted runs included. */
export const deleteJoinTokens = (client: KubernetesClient, nodeName: string): Promise<void> =>
  client.delete(`${SECRETS_PATH}?labelSelector=${JOIN_TOKEN_LABEL}=${computeDigest(nodeName)}`);
