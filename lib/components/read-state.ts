// Reads the stack's own state.
import { decodeStoredClusters, type StoredCluster, type StoredResource } from "../state/stored-cluster.ts";
import { sleep } from "../util/clock.ts";
import { UserError } from "../util/errors.ts";
import { getRunIdentity, isMocked, readOwnResources } from "./pulumi-internals.ts";

const MAX_RETRY_DELAY_MS = 2000;
const readsByRun = new WeakMap<object, Promise<StoredCluster[]>>();

/** With a file backend, a read fails if it coincides with a checkpoint that this same run is writing. */
export async function retryStateRead(read: () => Promise<StoredResource[]>, delayMs = 20): Promise<StoredResource[]> {
  try {
    return await read();
  } catch (error) {
    if (delayMs > MAX_RETRY_DELAY_MS) throw error;
    await sleep(delayMs);
    return retryStateRead(read, 2 * delayMs);
  }
}

async function readClusters(): Promise<StoredCluster[]> {
  // Many tests' mocks reject every call that they do not know. No host is changed under mocks.
  if (isMocked()) return decodeStoredClusters(await readOwnResources().catch(() => []));
  if (/^(1|true)$/i.test(process.env.PULUMI_SKIP_CHECKPOINTS ?? ""))
    throw new UserError(
      "PULUMI_SKIP_CHECKPOINTS is set. A crash would then lose keys that hosts already use, so unset it.",
    );
  return decodeStoredClusters(await retryStateRead(readOwnResources));
}

/** The clusters as the last run left them. They are read once in each run, before any of them changes. */
export const readStoredClusters = (): Promise<StoredCluster[]> =>
  readsByRun.getOrInsertComputed(getRunIdentity(), readClusters);
