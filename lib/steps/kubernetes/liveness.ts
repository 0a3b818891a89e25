// A Node stays Ready for up to a minute after its machine stops, so liveness is read from the kubelet's Lease.
import type { KubernetesClient } from "../../clients/kubernetes.ts";
import { sleep } from "../../util/clock.ts";
import { getNode, isNodeReady } from "./nodes.ts";

interface NodeLease {
  spec: { renewTime?: string; leaseDurationSeconds?: number };
}

const DEFAULT_LEASE_DURATION_SECONDS = 40;
/** A kubelet renews four times per lease duration. This covers two and a half intervals: 25 s by default. */
const OBSERVED_FRACTION = 2.5 / 4;
const POLL_INTERVAL_MS = 500;

/** Whether the Node is Ready and its Lease is being renewed. It waits for a renewal, since the clocks may differ. */
export async function isNodeAlive(client: KubernetesClient, name: string): Promise<boolean> {
  const getLease = (): Promise<NodeLease | undefined> =>
    client.get(`/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/${name}`);
  if (!isNodeReady(await getNode(client, name))) return false;
  const initial = (await getLease())?.spec;
  const durationSeconds = Math.max(initial?.leaseDurationSeconds ?? 0, DEFAULT_LEASE_DURATION_SECONDS);
  const deadlineMs = Date.now() + durationSeconds * OBSERVED_FRACTION * 1000;
  while (Date.now() < deadlineMs) {
    await sleep(POLL_INTERVAL_MS);
    const [node, lease] = await Promise.all([getNode(client, name), getLease()]);
    if (lease && lease.spec.renewTime !== initial?.renewTime) return true;
    if (!isNodeReady(node)) return false;
  }
  return false;
}
