// Cleans a host that no stack has any more, as the removal of its node would have.
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { isDeepStrictEqual } from "node:util";
import { DEFAULT_VERSION, getEtcdDataDirectory } from "../config/defaults.ts";
import { getPkiPath, STATE_DIR } from "../config/paths.ts";
import { connectHost } from "../host/connect.ts";
import type { HostClient } from "../host/host-client.ts";
import type { HostState } from "../host/host-state.ts";
import { findPodFlag } from "../policy/manifests.ts";
import type { StoredCluster } from "../state/stored-cluster.ts";
import { getErrorMessage, UserError } from "../util/errors.ts";
import { connectToAddress, type SshOptions } from "./connect.ts";
import { printWarnings } from "./io.ts";
import { verifyHostCanBeReset } from "./reset-evidence.ts";
import { exportStoredClusters } from "./stack-state.ts";

interface Options extends SshOptions {
  stack?: string;
  abandonCluster?: string;
  confirm?: string;
}

const isInProject = (directory: string): boolean =>
  ["yaml", "yml", "json"].some((extension) => existsSync(join(directory, `Pulumi.${extension}`))) ||
  (dirname(directory) !== directory && isInProject(dirname(directory)));

/** A stack that cannot be read may list the host. Outside a project there is no stack, and `--abandon-cluster` is required. */
function readStack({ stack }: Options): StoredCluster[] {
  if (!stack && !isInProject(process.cwd())) return [];
  try {
    return exportStoredClusters(stack);
  } catch (cause) {
    throw new UserError(
      `${getErrorMessage(cause)}\nIf the host's stack no longer exists, run this outside any Pulumi project.`,
    );
  }
}

/** A reset deletes the cluster ID before its last step, and keeps it in its own marker. */
async function findClusterId(
  host: HostClient,
  { clusterId, isResetIncomplete }: HostState,
): Promise<string | undefined> {
  if (clusterId || !isResetIncomplete) return clusterId;
  return Object.values(await host.readFiles([`${STATE_DIR}/reset-incomplete`]))[0];
}

/** A member that a restore or a removal has stopped may have no manifest any more. */
function findEtcdDataDirectory(hostState: HostState, cluster: StoredCluster | undefined): string | undefined {
  const storedDirectory = cluster?.clusterStep?.spec.controlPlaneNodes[0]?.etcdDataDirectory;
  const wasMember = getPkiPath("etcd/peer.crt") in hostState.files;
  return (
    findPodFlag(hostState, "etcd", "data-dir") ??
    (wasMember ? (storedDirectory ?? getEtcdDataDirectory({ kubernetesVersion: DEFAULT_VERSION })) : undefined)
  );
}

async function promptForName(name: string): Promise<string> {
  if (!process.stdin.isTTY) throw new UserError(`there is no terminal to ask for confirmation. Add --confirm ${name}.`);
  process.stderr.write(`Type ${name} to reset it: `);
  using lines = createInterface({ input: process.stdin });
  for await (const line of lines) return line.trim();
  return "";
}

export async function resetHost(host: HostClient, storedClusters: StoredCluster[], options: Options): Promise<string> {
  const hostState = await host.readState({ shouldWaitForReset: true });
  const clusterId = await findClusterId(host, hostState);
  if (!clusterId)
    throw new UserError(
      `${options.host} is not a node that pulumi-kubeadm has set up, so it was left untouched. For a node that kubeadm created, use kubeadm reset.`,
    );
  const request = { hostState, clusterId, storedClusters, abandonedClusterId: options.abandonCluster };
  const evidence = await verifyHostCanBeReset(request, connectHost);
  const name = hostState.nodeName ?? hostState.hostname;
  const etcdDataDirectory = findEtcdDataDirectory(
    hostState,
    storedClusters.find(({ id }) => id === clusterId),
  );
  console.error(
    `${options.host} is the node ${name} of the cluster ${clusterId}. ${evidence}\n` +
      `A reset stops its pods, and deletes their emptyDir volumes and its keys, certificates and Kubernetes configuration.` +
      (etcdDataDirectory ? ` etcd's data in ${etcdDataDirectory} is moved aside.` : ""),
  );
  const answer = options.confirm ?? (await promptForName(name));
  if (answer !== name) throw new UserError(`"${answer}" is not the node's name, ${name}. Nothing was changed.`);
  // A stack may have claimed the host while the prompt was open.
  if (!isDeepStrictEqual((await host.readState()).claims, hostState.claims))
    throw new UserError("a stack has claimed this host in the meantime. Nothing was changed.");
  const result = await host.releaseClaim({ clusterId, claimId: "", etcdDataDirectory, shouldIgnoreOtherClaims: true });
  if (result.kind === "not-reset")
    throw new UserError(`the host no longer belongs to ${clusterId}. Nothing was changed.`);
  if (result.warning) printWarnings([{ path: name, message: result.warning }]);
  const { savedDataDirectory } = result;
  return `${name} was reset.${savedDataDirectory ? ` etcd's data and its encryption key are in ${savedDataDirectory}.` : ""}\n`;
}

export async function run(options: Options): Promise<string> {
  try {
    const storedClusters = readStack(options);
    using host = await connectToAddress("the host", options);
    return await resetHost(host, storedClusters, options);
  } catch (cause) {
    throw new UserError(getErrorMessage(cause), { cause });
  }
}
