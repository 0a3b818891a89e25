// Writes the logs and the state of every host of a stack into one archive, with no secret.
import { open, rm, type FileHandle } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { createGzip } from "node:zlib";
import { pack } from "tar-stream";
import { connectHost } from "../host/connect.ts";
import type { StoredCluster } from "../state/stored-cluster.ts";
import type { StepDependencies } from "../steps/dependencies.ts";
import { getErrorMessage, UserError } from "../util/errors.ts";
import { addPrefix, captureFailure, collectApiFiles, collectHostFiles, type BundleFiles } from "./bundle-files.ts";
import { createRedactor, listStoredSecrets } from "./bundle-secrets.ts";
import { evaluateCluster } from "./evaluate-cluster.ts";
import { printWarnings } from "./io.ts";
import { observeCluster } from "./observe-cluster.ts";
import { readPackageManifest } from "./packages.ts";
import { getResourceName, loadStoredClusters, runPulumi } from "./stack-state.ts";
import { formatClusterStatus } from "./status.ts";

const listStrings = (value: unknown): string[] =>
  typeof value === "string" ? [value] : Object.values(value ?? {}).flatMap(listStrings);

/** A secret that only a failed run has used is on the hosts and in their logs, and not in state. */
function listConfigSecrets(stack: string | undefined): string[] {
  type Entry = { secret: boolean; value?: string; objectValue?: unknown };
  const entries = JSON.parse(runPulumi(["config", "--json", "--show-secrets"], stack)) as Record<string, Entry>;
  return Object.values(entries).flatMap(({ secret, value, objectValue }) =>
    secret ? listStrings(objectValue ?? value) : [],
  );
}

async function collectStatus(cluster: StoredCluster): Promise<BundleFiles> {
  return { "status.txt": formatClusterStatus(evaluateCluster(cluster, await observeCluster(cluster), Date.now())) };
}

async function collectClusterFiles(cluster: StoredCluster): Promise<BundleFiles> {
  const connect: StepDependencies["connectHost"] = (target, criSocket) => connectHost(target, { criSocket });
  return addPrefix(getResourceName(cluster).replace(/[^\w-]/g, "_"), {
    ...(await collectHostFiles(cluster, connect)),
    ...(await collectApiFiles(cluster, connect)),
    ...(await captureFailure("status.error", collectStatus(cluster))),
  });
}

async function writeArchive(file: FileHandle, files: BundleFiles, redact: (text: string) => string): Promise<void> {
  const archive = pack();
  for (const [name, content] of Object.entries(addPrefix("support-bundle", files)))
    archive.entry({ name, mode: 0o600 }, redact(content));
  archive.finalize();
  await pipeline(archive, createGzip(), file.createWriteStream());
}

export async function run({ stack, output }: { stack?: string; output?: string }): Promise<string> {
  const time = new Date().toISOString().replace(/\.\d+/, "");
  const path = output ?? `support-bundle-${time.replace(/[-:]/g, "")}.tar.gz`;
  const clusters = loadStoredClusters(stack);
  const redact = createRedactor([...clusters.flatMap(listStoredSecrets), ...listConfigSecrets(stack)]);
  const file = await open(path, "wx", 0o600).catch((cause: unknown) => {
    throw new UserError(
      `--output cannot be created: ${getErrorMessage(cause)}. Choose a new file in an existing directory.`,
    );
  });
  try {
    const { version } = readPackageManifest("pulumi-kubeadm");
    const files: BundleFiles = { "version.txt": `pulumi-kubeadm ${version}, Node.js ${process.version}, ${time}\n` };
    for (const cluster of clusters) Object.assign(files, await collectClusterFiles(cluster));
    await writeArchive(file, files, redact);
    const failures = Object.entries(files).filter(([name]) => name.endsWith(".error"));
    printWarnings(failures.map(([name, message]) => ({ path: name, message: redact(message).trim() })));
    return `${path}\n`;
  } catch (error) {
    await rm(path);
    throw error;
  }
}
