// Whether a run restores a snapshot. State may have forgotten a restore, so the hosts' records count too.
import type { ClusterConfig } from "../config/defaults.ts";
import type { HostState } from "../host/host-state.ts";
import { computeDigest } from "../util/hash.ts";
import { formatPeerUrl } from "../util/network.ts";
import { listOwnFacts, type ObservedNode, type PlanInput } from "./plan-input.ts";

export type RestoreInput = Pick<PlanInput, "config" | "stored" | "controlPlanes">;

export const formatMemberEntry = ({ node }: ObservedNode): string => `${node.name}=${formatPeerUrl(node.address)}`;

/** etcd's `--initial-cluster` for all declared members. It is empty if etcd is external. */
export const formatInitialCluster = (config: ClusterConfig, controlPlanes: ObservedNode[]): string =>
  config.etcd?.external ? "" : controlPlanes.map(formatMemberEntry).join();

/** With other members it is another restore, which the hosts that have done the first must do again. */
export const getMemberRestoreId = ({ config, controlPlanes }: RestoreInput): string =>
  `${config.restore!.id} ${computeDigest(formatInitialCluster(config, controlPlanes))}`;

/** Whether some member already has the data of the requested restore, which all others must then get too. */
export const hasCommittedMember = (input: RestoreInput): boolean =>
  input.controlPlanes.some(({ facts }) => facts?.restoreId === getMemberRestoreId(input));

/** The `restore.id` whose data the host has. */
const findRequestId = ({ restoreId }: HostState): string | undefined => restoreId?.replace(/ \S+$/, "");

/** Whether the hosts have completed a restore that state does not record, so that Secrets may be under any old key. */
export const hasUnrecordedRestore = (input: RestoreInput): boolean =>
  listOwnFacts(input).some(({ completedRestoreIds }) =>
    completedRestoreIds.some((id) => !input.stored.clusterStep?.spec.restoreIds.includes(id)),
  );

export type RestoreDecision =
  | { kind: "none" }
  | { kind: "restore" }
  /** An unconfirmed restore is no longer requested, so the hosts go back to their previous data. */
  | { kind: "roll-back" }
  | { kind: "fail"; message: string };

function isRestoreRequested(input: RestoreInput, id: string): boolean {
  const { stored, controlPlanes } = input;
  const hosts = controlPlanes.flatMap(({ facts }) => facts ?? []);
  if (stored.clusterStep?.spec.restoreIds.includes(id)) return false;
  const isInProgress = !!stored.clusterStep && stored.stash.restore?.id === id;
  // The cluster may have taken writes since. The remaining steps run again only if no member would unpack the snapshot.
  if (hosts.some(({ completedRestoreIds }) => completedRestoreIds.includes(id)))
    return (
      (isInProgress || hosts.some(({ isRestorePending }) => isRestorePending)) &&
      controlPlanes.every(({ facts }) => facts?.restoreId === getMemberRestoreId(input))
    );
  // A host in format 1 records only the restore whose data it has.
  return isInProgress || !hosts.some((host) => findRequestId(host) === id && !host.isRestorePending);
}

export function decideRestore(input: RestoreInput): RestoreDecision {
  const { restore } = input.config;
  if (restore && isRestoreRequested(input, restore.id)) return { kind: "restore" };
  const hosts = listOwnFacts(input);
  const pendingHost = hosts.find(({ isRestorePending }) => isRestorePending);
  if (!pendingHost) return { kind: "none" };
  const id = findRequestId(pendingHost);
  if (!id || !hosts.some(({ completedRestoreIds }) => completedRestoreIds.includes(id))) return { kind: "roll-back" };
  const message = `the restore "${id}" is confirmed on some hosts only. Run pulumi up with that restore.id and the control planes that it had.`;
  return { kind: "fail", message };
}
