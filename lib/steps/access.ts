// How steps reach control planes and the Kubernetes API.
import { KubernetesClient } from "../clients/kubernetes.ts";
import type { Endpoint } from "../config/endpoints.ts";
import { getKubeconfigPath, getPkiPath } from "../config/paths.ts";
import { HostError } from "../host/errors.ts";
import type { HostClient, TlsCredentials } from "../host/host-client.ts";
import type { SshTarget } from "../host/ssh-config.ts";
import { ETCD_CLIENT, SUPER_ADMIN } from "../pki/certificate-specs.ts";
import { generatePrivateKey, issueCertificate } from "../pki/certificates.ts";
import { renderCaBundle, type ClusterKey } from "../pki/cluster-keys.ts";
import { parseKubeconfigCredentials } from "../pki/kubeconfig.ts";
import { getErrorMessage } from "../util/errors.ts";
import type { StepDependencies } from "./dependencies.ts";

const CREDENTIAL_LIFETIME_SECONDS = 86400;
const NEXT_ATTEMPT_DELAY_MS = 1000;

export class NoControlPlaneError extends AggregateError {
  constructor(errors: unknown[]) {
    super(errors, ["no control plane can be used:", ...new Set(errors.map(getErrorMessage))].join("\n"));
  }
}

/** Issues credentials that exist only in this process. `caKeys` are the accepted versions of the CA, the signer first. */
export async function issueClientCredentials(
  caKeys: ClusterKey[],
  purpose: "kubernetes" | "etcd",
): Promise<TlsCredentials> {
  const key = await generatePrivateKey("ECDSA-P256");
  const identity = purpose === "etcd" ? ETCD_CLIENT : SUPER_ADMIN;
  return {
    ca: renderCaBundle(caKeys),
    key,
    cert: issueCertificate(identity, key, caKeys[0]!, CREDENTIAL_LIFETIME_SECONDS),
  };
}

/**
 * Returns the first of `targets` on which `use` succeeds, and closes the other connections. The next target is tried as
 * soon as an attempt fails or has taken a second, so `use` may run on several hosts and must change nothing.
 */
export async function connectToAnyControlPlane<T>(
  dependencies: Pick<StepDependencies, "connectHost">,
  targets: SshTarget[],
  use: (host: HostClient) => Promise<T>,
): Promise<{ host: HostClient; result: T } & Disposable> {
  const outcome = Promise.withResolvers<{ host: HostClient; result: T }>();
  const openHosts = new Set<HostClient>();
  const errors: unknown[] = [];
  let startedCount = 0;
  let failedCount = 0;
  let isSettled = false;
  let timer: NodeJS.Timeout | undefined;

  const closeHost = (host: HostClient): void => {
    if (openHosts.delete(host)) host[Symbol.dispose]();
  };
  const attemptTarget = async (target: SshTarget): Promise<void> => {
    const host = await dependencies.connectHost(target);
    openHosts.add(host);
    try {
      if (isSettled) return;
      const result = await use(host);
      if (isSettled) return;
      isSettled = true;
      openHosts.delete(host);
      outcome.resolve({ host, result });
    } finally {
      closeHost(host);
    }
  };
  const startNextAttempt = (): void => {
    clearTimeout(timer);
    if (isSettled) return;
    if (failedCount === targets.length) return outcome.reject(new NoControlPlaneError(errors));
    if (startedCount === targets.length) return;
    const index = startedCount++;
    timer = setTimeout(startNextAttempt, NEXT_ATTEMPT_DELAY_MS);
    attemptTarget(targets[index]!).catch((error: unknown) => {
      errors[index] = error;
      failedCount++;
      startNextAttempt();
    });
  };

  startNextAttempt();
  const { host, result } = await outcome.promise;
  clearTimeout(timer);
  openHosts.forEach(closeHost);
  return { host, result, [Symbol.dispose]: () => host[Symbol.dispose]() };
}

/** Uses the control plane's own admin credentials, so that no worker's state holds a key of the cluster. */
export async function createAdminClient(host: HostClient, endpoints: Endpoint[]): Promise<KubernetesClient> {
  const kubeconfigPath = getKubeconfigPath("admin");
  const caPath = getPkiPath("ca.crt");
  const files = await host.readFiles([kubeconfigPath, caPath]);
  const missingPath = [kubeconfigPath, caPath].find((path) => !files[path]);
  if (missingPath) throw new HostError(host, `${missingPath} is missing`);
  const credentials = { ca: files[caPath], ...parseKubeconfigCredentials(files[kubeconfigPath]!) };
  return new KubernetesClient(host.createHttpsClient(credentials), endpoints);
}
