// Writes encrypted objects back unchanged, which stores them under the current encryption key.
import { ApiError, hasStatus, type KubernetesClient, type Metadata } from "../../clients/kubernetes.ts";

interface StoredObject {
  metadata: Metadata;
}

interface Page {
  items: StoredObject[];
  metadata: { continue?: string };
}

const PAGE_SIZE = 100;
const MAX_REPORTED_COUNT = 20;

/** `resource` is spelled as in an EncryptionConfiguration: the plural name, followed by any API group. */
async function resolveResource(
  client: KubernetesClient,
  resource: string,
): Promise<{ apiPath: string; plural: string }> {
  if (resource.includes("*")) throw new Error(`cannot rewrite the encrypted resource ${resource}: it has a wildcard`);
  const [plural = "", ...groupParts] = resource.split(".");
  if (groupParts.length === 0) return { apiPath: "/api/v1", plural };
  const group = await client.get<{ preferredVersion: { groupVersion: string } }>(`/apis/${groupParts.join(".")}`);
  if (!group) throw new Error(`cannot rewrite the encrypted resource ${resource}: its API group does not exist`);
  return { apiPath: `/apis/${group.preferredVersion.groupVersion}`, plural };
}

async function* listPages(client: KubernetesClient, path: string): AsyncGenerator<StoredObject[]> {
  let continueToken: string | undefined = "";
  while (continueToken !== undefined) {
    let page: Page;
    try {
      page = await client.send<Page>("GET", `${path}?limit=${PAGE_SIZE}&continue=${encodeURIComponent(continueToken)}`);
    } catch (error) {
      // A compaction expires the token. Objects that were written since the list began already have the current key.
      if (!hasStatus(error, 410) || !error.continueToken || error.continueToken === continueToken) throw error;
      continueToken = error.continueToken;
      continue;
    }
    yield page.items;
    continueToken = page.metadata.continue || undefined;
  }
}

/** Returns the API server's message if the object is still stored under its previous key. */
async function rewriteObject(
  client: KubernetesClient,
  path: string,
  object: StoredObject,
): Promise<string | undefined> {
  try {
    await client.send("PUT", path, object);
    return undefined;
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    // A conflict means that another client has written the object since it was listed.
    if (error.status === 409) return undefined;
    // An object whose namespace was force-finalized also gives 404, although it still exists.
    const current = await client.get<StoredObject>(path);
    return current && current.metadata.resourceVersion === object.metadata.resourceVersion ? error.message : undefined;
  }
}

export async function rewriteResources(client: KubernetesClient, resources: string[]): Promise<void> {
  const failures: string[] = [];
  for (const resource of resources) {
    const { apiPath, plural } = await resolveResource(client, resource);
    const rewriteListedObject = async (object: StoredObject): Promise<void> => {
      const { namespace, name } = object.metadata;
      const path = `${apiPath}${namespace ? `/namespaces/${namespace}` : ""}/${plural}/${encodeURIComponent(name)}`;
      const reason = await rewriteObject(client, path, object);
      if (reason) failures.push(`  - ${resource} ${namespace ? `${namespace}/` : ""}${name}: ${reason}`);
    };
    for await (const objects of listPages(client, `${apiPath}/${plural}`))
      await Promise.all(objects.map(rewriteListedObject));
  }
  if (failures.length === 0) return;
  const omittedCount = failures.length - MAX_REPORTED_COUNT;
  throw new Error(
    [
      "these objects cannot be rewritten under the new encryption key, so the previous key is still required:",
      ...failures.sort().slice(0, MAX_REPORTED_COUNT),
      ...(omittedCount > 0 ? [`  - and ${omittedCount} more`] : []),
      "If an object's namespace no longer exists, recreate the namespace or delete the object. Then run pulumi up again",
    ].join("\n"),
  );
}
