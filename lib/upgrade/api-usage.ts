// Which clients and stored objects use an API that the target version removes.
import { ignoreStatuses, type KubernetesClient } from "../clients/kubernetes.ts";
import { getMinorVersion } from "../config/versions.ts";
import { formatList, type Finding } from "./findings.ts";
import { formatApiName, listRemovedApis, type ApiResource } from "./removed-apis.ts";

/** The requests to one API that one server has counted since it started. */
export interface ApiCalls {
  apiName: string;
  serverName: string;
  requestCount: number;
  /** From the audit log, if there is one. */
  clients: string[];
}

export interface StoredObjects {
  apiName: string;
  /** Each with the field managers that wrote it. */
  objects: string[];
}

function parseSamples(
  metrics: string,
  name: string,
): (ApiResource & { labels: Record<string, string>; value: number })[] {
  return [...metrics.matchAll(new RegExp(String.raw`^${name}\{(.*)\} (\S+)`, "gm"))].map(([, labelText, value]) => {
    const labels = Object.fromEntries(labelText!.matchAll(/(\w+)="([^"]*)"/g).map(([, key, text]) => [key!, text!]));
    const { group = "", version = "", resource = "" } = labels;
    return { group, version, resource, labels, value: Number(value) };
  });
}

interface AuditEvent {
  user?: { username?: string };
  userAgent?: string;
  requestReceivedTimestamp?: string;
  objectRef?: { apiGroup?: string; apiVersion?: string; resource?: string };
}

function parseAuditEvent(line: string): AuditEvent {
  try {
    return JSON.parse(line) as AuditEvent;
  } catch {
    // The first line of the log's tail is cut, and the last may still be written.
    return {};
  }
}

function listAuditedClients(events: AuditEvent[], apiName: string): string[] {
  const lastTimes = new Map<string, string | undefined>();
  for (const { objectRef: { apiGroup = "", apiVersion = "", resource = "" } = {}, ...event } of events) {
    if (formatApiName({ group: apiGroup, version: apiVersion, resource }) !== apiName) continue;
    // The client chooses its user agent, and the result is printed on a terminal.
    const client = `${event.user?.username} with ${event.userAgent?.split(" ")[0] ?? "no user agent"}`;
    lastTimes.set(client.replace(/\p{Cc}/gu, ""), event.requestReceivedTimestamp?.replace(/\.\d+/, ""));
  }
  return [...lastTimes].map(([client, time]) => `${client} (last at ${time})`);
}

/**
 * The server labels a deprecated API with its removal release, which covers targets that the library does not know.
 * The table adds the alpha APIs that are removed without that notice.
 */
export function parseApiCalls(
  { serverName, metrics, auditLines }: { serverName: string; metrics: string; auditLines: string[] },
  targetVersion: string,
): ApiCalls[] {
  const announcedNames = parseSamples(metrics, "apiserver_requested_deprecated_apis")
    .filter(({ labels }) => getMinorVersion(labels.removed_release ?? "") <= getMinorVersion(targetVersion))
    .map(formatApiName);
  const samplesByName = Map.groupBy(parseSamples(metrics, "apiserver_request_total"), formatApiName);
  const calledNames = listRemovedApis(targetVersion)
    .map(formatApiName)
    .filter((name) => samplesByName.get(name)?.some(({ labels }) => labels.code !== "404"));
  const events = auditLines.map(parseAuditEvent);
  return [...new Set([...announcedNames, ...calledNames])].map((apiName) => ({
    apiName,
    serverName,
    requestCount: (samplesByName.get(apiName) ?? []).reduce((sum, { value }) => sum + value, 0),
    clients: listAuditedClients(events, apiName),
  }));
}

interface ManagedFieldsEntry {
  manager?: string;
  apiVersion?: string;
  time?: string;
}

interface PartialObject {
  metadata: { name: string; namespace?: string; managedFields?: ManagedFieldsEntry[] };
}

/** These are upgraded with the cluster. Their entries may date from any earlier version. */
const BUILT_IN_MANAGERS =
  /^(api-priority-and-fairness-|(kube-apiserver|kube-controller-manager|kube-scheduler|kubelet)$)/;

/** A manager's earlier entries stay after it has changed its API version, so only its newest one counts. */
function listOutdatedManagers({ metadata }: PartialObject, removedApiVersion: string): string[] {
  return [...Map.groupBy(metadata.managedFields ?? [], ({ manager = "" }) => manager)].flatMap(([manager, entries]) => {
    const newestTime = entries
      .map(({ time = "" }) => time)
      .sort()
      .at(-1);
    const isOutdated = entries.every(
      ({ time = "", apiVersion }) => time !== newestTime || apiVersion === removedApiVersion,
    );
    return isOutdated && !BUILT_IN_MANAGERS.test(manager) ? [manager] : [];
  });
}

const METADATA_ONLY = { accept: "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1" };

/** Lists through the removed version only if no other serves the resource, since the server would count that request. */
async function listObjects(
  client: KubernetesClient,
  { group, version, resource }: ApiResource,
): Promise<PartialObject[]> {
  const { versions = [] } = (await client.get<{ versions: { version: string }[] }>(`/apis/${group}`)) ?? {};
  for (const served of versions.toSorted((a, b) => +(a.version === version) - +(b.version === version))) {
    const list = await client
      .send<{ items: PartialObject[] | null }>(
        "GET",
        `/apis/${group}/${served.version}/${resource}`,
        undefined,
        METADATA_ONLY,
      )
      .catch(ignoreStatuses(404));
    if (list) return list.items ?? [];
  }
  return [];
}

export async function findStoredObjects(client: KubernetesClient, targetVersion: string): Promise<StoredObjects[]> {
  const results: StoredObjects[] = [];
  // A review is never stored, and cannot be listed.
  for (const api of listRemovedApis(targetVersion).filter(({ resource }) => !resource.endsWith("reviews"))) {
    const objects = (await listObjects(client, api)).flatMap((object) => {
      const managers = listOutdatedManagers(object, `${api.group}/${api.version}`);
      const { namespace, name } = object.metadata;
      return managers.length > 0 ? [`${namespace ? `${namespace}/` : ""}${name} (by ${managers.join(", ")})`] : [];
    });
    if (objects.length > 0) results.push({ apiName: formatApiName(api), objects });
  }
  return results;
}

export function describeApiUsage(calls: ApiCalls[], stored: StoredObjects[], targetVersion: string): Finding[] {
  const createFinding = (apiName: string, usage: string): Finding => ({
    severity: "error",
    check: `RemovedAPI-${apiName}`,
    message: `Kubernetes 1.${getMinorVersion(targetVersion)} removes ${apiName}, and ${usage}`,
  });
  const callFindings = [...Map.groupBy(calls, ({ apiName }) => apiName)].map(([apiName, servers]) => {
    const counts = servers.map(({ serverName, requestCount }) => `${serverName}: ${requestCount}`).join(", ");
    const clients = servers.flatMap((server) => server.clients);
    const callers = clients.length > 0 ? `: ${formatList(clients)}` : " (set apiServer.audit to see which)";
    return createFinding(
      apiName,
      `clients have called it${callers}. Completed requests since each API server started: ${counts}. ` +
        `Update the clients. The count remains, so then add "RemovedAPI-${apiName}" to ignorePreflightErrors.`,
    );
  });
  const objectFindings = stored.map(({ apiName, objects }) =>
    createFinding(
      apiName,
      `these objects were last written with it: ${formatList(objects)}. Apply them again with a newer apiVersion, or delete them.`,
    ),
  );
  return [...callFindings, ...objectFindings];
}
