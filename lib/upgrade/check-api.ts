// The upgrade checks that read the Kubernetes API.
import type { KubernetesClient } from "../clients/kubernetes.ts";
import type { Endpoint } from "../config/endpoints.ts";
import type { HostClient } from "../host/host-client.ts";
import type { SshTarget } from "../host/ssh-config.ts";
import { createAdminClient } from "../steps/access.ts";
import { getErrorMessage } from "../util/errors.ts";
import { describeApiUsage, findStoredObjects, parseApiCalls, type ApiCalls } from "./api-usage.ts";
import { formatList, type Finding } from "./findings.ts";

export type ConnectHost = (target: SshTarget) => Promise<HostClient>;

export interface ApiServer {
  target: SshTarget;
  endpoint: Endpoint;
  auditLogPath?: string;
}

export interface ApiCheckRequest {
  servers: ApiServer[];
  /** Present if the API servers move to a new minor. */
  newMinorVersion?: string;
  willEvictPods: boolean;
}

interface DisruptionBudget {
  metadata: { name: string; namespace: string };
  status?: { disruptionsAllowed?: number; expectedPods?: number };
}

async function checkDisruptionBudgets(client: KubernetesClient): Promise<Finding[]> {
  const names = (await client.list<DisruptionBudget>("/apis/policy/v1/poddisruptionbudgets"))
    .filter(({ status }) => status?.expectedPods && !status.disruptionsAllowed)
    .map(({ metadata }) => `${metadata.namespace}/${metadata.name}`);
  const message = `these PodDisruptionBudgets allow no eviction, so a drain may time out: ${formatList(names)}. Add ready replicas, or relax the budgets.`;
  return names.length > 0 ? [{ severity: "warning", message }] : [];
}

/** Each server counts only its own requests, so all are read. Objects are read from the first one that is ready. */
export async function checkApi(request: ApiCheckRequest, connectHost: ConnectHost): Promise<Finding[]> {
  const { servers, newMinorVersion, willEvictPods } = request;
  if (!newMinorVersion && !willEvictPods) return [];
  const calls: ApiCalls[] = [];
  const failures: Finding[] = [];
  let objectFindings: Finding[] | undefined;
  for (const { target, endpoint, auditLogPath } of servers) {
    if (!newMinorVersion && objectFindings) break;
    try {
      using host = await connectHost(target);
      const client = await createAdminClient(host, [endpoint]);
      if (!(await client.findReadyServer())) throw new Error("it is not ready");
      if (newMinorVersion) {
        const metrics = await client.requestText({ path: "/metrics", headers: { accept: "text/plain" } });
        // The log only adds names, so the counted requests stand without it.
        const auditLines = auditLogPath
          ? await host.inspector.listDeprecatedApiEvents(auditLogPath).catch(() => [])
          : [];
        calls.push(...parseApiCalls({ serverName: target.name, metrics, auditLines }, newMinorVersion));
      }
      objectFindings ??= [
        ...(newMinorVersion
          ? describeApiUsage([], await findStoredObjects(client, newMinorVersion), newMinorVersion)
          : []),
        ...(willEvictPods ? await checkDisruptionBudgets(client) : []),
      ];
    } catch (error) {
      const subject = newMinorVersion ? "the use of removed APIs" : "disruption budgets";
      const message = `${subject} could not be checked on the API server of ${target.name}: ${getErrorMessage(error)}`;
      failures.push({ severity: "unknown", message });
    }
  }
  return [
    ...(newMinorVersion ? describeApiUsage(calls, [], newMinorVersion) : []),
    ...(objectFindings ?? []),
    ...failures,
  ];
}
