import { formatBytes } from "../util/bytes.ts";
import { evaluateCluster, type ClusterStatus } from "./evaluate-cluster.ts";
import { observeCluster } from "./observe-cluster.ts";
import { loadStoredClusters } from "./stack-state.ts";
import { formatTable } from "./table.ts";

function formatDatabase({ sizeBytes, inUseBytes, quotaBytes, alarms }: NonNullable<ClusterStatus["database"]>): string {
  const quota = quotaBytes === undefined ? "no quota" : `quota ${formatBytes(quotaBytes)}`;
  return `etcd database: ${formatBytes(sizeBytes)}, ${formatBytes(inUseBytes)} in use, ${quota}, alarms: ${alarms.join(", ") || "none"}`;
}

export function formatClusterStatus(status: ClusterStatus): string {
  const { name, nodes, authorities, database, lastBackup, lastUpload, attention } = status;
  const formatDate = (time?: string): string => time?.slice(0, 10) ?? "-";
  const rows = nodes.map((node) => [
    node.name,
    node.isUnlisted ? `${node.role} (unlisted)` : node.role,
    node.address || "-",
    node.state,
    node.version ?? "-",
    node.etcd ?? "-",
    formatDate(node.certificatesExpire),
  ]);
  return [
    `Cluster ${name}`,
    ...formatTable([["NODE", "ROLE", "ADDRESS", "STATE", "VERSION", "ETCD", "CERTIFICATES"], ...rows]),
    `CAs expire: ${Object.entries(authorities)
      .map(([caName, time]) => `${caName} ${formatDate(time)}`)
      .join(", ")}`,
    ...(database ? [formatDatabase(database)] : []),
    `Last backup: ${lastBackup ?? "none"}`,
    ...(lastUpload ? [`Last upload: ${lastUpload}`] : []),
    ...(attention.length > 0
      ? ["Needs attention:", ...attention.map((line) => `  - ${line}`)]
      : ["Nothing needs attention."]),
    "",
  ].join("\n");
}

export async function run({ stack, json }: { stack?: string; json?: boolean }): Promise<string> {
  const storedClusters = loadStoredClusters(stack);
  const statuses = await Promise.all(
    storedClusters.map(async (cluster) => evaluateCluster(cluster, await observeCluster(cluster), Date.now())),
  );
  if (statuses.some(({ attention }) => attention.length > 0)) process.exitCode = 2;
  return json ? `${JSON.stringify(statuses, null, 2)}\n` : statuses.map(formatClusterStatus).join("\n");
}
