// Unlike a scheduler, a controller manager that stops does not release its Lease, and the next leader waits 15 s for it.
import type { KubernetesClient } from "../../clients/kubernetes.ts";
import type { HostClient } from "../../host/host-client.ts";
import { sleep } from "../../util/clock.ts";

interface Lease {
  spec: { holderIdentity?: string; renewTime?: string };
}

const LEASE_PATH = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-controller-manager";
/** A leader renews every 2 s. */
const RENEWAL_TIMEOUT_MS = 2500;

/** Hosts may share a hostname, so the holder counts as the stopped process only if it no longer renews. */
async function releaseLeaseIfStale(client: KubernetesClient, holderIdentity: string): Promise<void> {
  const { spec } = await client.send<Lease>("GET", LEASE_PATH);
  if (spec.holderIdentity !== holderIdentity) return;
  await sleep(RENEWAL_TIMEOUT_MS);
  const patch = [
    { op: "test", path: "/spec/holderIdentity", value: holderIdentity },
    { op: "test", path: "/spec/renewTime", value: spec.renewTime },
    { op: "replace", path: "/spec/holderIdentity", value: "" },
  ];
  await client.send("PATCH", LEASE_PATH, patch, { "content-type": "application/json-patch+json" });
}

/**
 * Runs a `change` that stops the host's controller manager. If that process is the leader, its Lease is released as soon as
 * it exits, so the next leader starts while the change is still running.
 */
export async function runReleasingControllerLease(
  client: KubernetesClient,
  host: HostClient,
  hostname: string,
  change: () => Promise<void>,
): Promise<void> {
  const holderIdentity = (await client.get<Lease>(LEASE_PATH))?.spec.holderIdentity;
  if (!holderIdentity?.startsWith(`${hostname}_`)) return change();
  const pid = await host.findPodPid("kube-controller-manager");
  const changed = change();
  const exited = pid === undefined ? Promise.resolve() : host.waitForProcessExit(pid);
  const released = Promise.race([changed, exited]).then(() => releaseLeaseIfStale(client, holderIdentity));
  // A Lease that cannot be released expires, so only the result of the change counts.
  await Promise.allSettled([changed, released]);
  return changed;
}
