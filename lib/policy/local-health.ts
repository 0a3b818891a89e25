// Cross-checks a step's failure to reach etcd or the API against the host's own health checks.
import { getPkiPath } from "../config/paths.ts";
import type { HostState } from "../host/host-state.ts";
import { getExpiry, isSignedBy, splitCertificates } from "../pki/certificates.ts";
import { getKeyPath } from "../pki/leaf-certificates.ts";
import { getHealthUrls, HEALTH_FILE, type DesiredStep } from "./desired-files.ts";
import { listDriftedPaths } from "./restarts.ts";

const SERVING_CERTIFICATES = { etcd: getPkiPath("etcd/server.crt"), "kube-apiserver": getPkiPath("apiserver.crt") };
type Server = keyof typeof SERVING_CERTIFICATES;

/** A certificate that is only due for renewal, or whose CA is still accepted, does not explain a failed connection. */
function isServingCertificateUsable({ spec, secrets }: DesiredStep, hostState: HostState, server: Server): boolean {
  const certificate = spec.certificateSpecs.find(({ path }) => path === SERVING_CERTIFICATES[server])!;
  const driftedPaths = listDriftedPaths(hostState);
  if ([certificate.path, getKeyPath(certificate)].some((path) => driftedPaths.includes(path))) return false;
  const [pem] = splitCertificates(hostState.files[certificate.path] ?? "");
  return (
    pem !== undefined &&
    getExpiry(pem).getTime() > Date.now() &&
    secrets.acceptedKeys[certificate.issuer]!.some(({ cert }) => isSignedBy(pem, cert))
  );
}

/**
 * Whether the host's own `server` should answer the step. If it should and does not, the fault is in the path to the
 * server, and the step must not conclude that the server is down.
 */
export function isServerExpectedToAnswer(step: DesiredStep, hostState: HostState, server: Server): boolean {
  // A host that is being adopted has no health checks yet, so nothing shows that its servers are down.
  const isHealthy = hostState.fingerprints.has(HEALTH_FILE)
    ? getHealthUrls(step.files).has(server) && !hostState.unhealthyComponents.includes(server)
    : step.runOptions.isAdopting === true;
  return isHealthy && isServingCertificateUsable(step, hostState, server);
}
