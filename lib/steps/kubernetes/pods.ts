import type { KubernetesClient, Metadata } from "../../clients/kubernetes.ts";
import type { Fields } from "../../config/types/index.ts";

export interface Toleration {
  key?: string;
  operator?: string;
  value?: string;
  effect?: string;
}

interface StatusReason {
  reason?: string;
  message?: string;
}

export interface Pod {
  metadata: Metadata;
  spec: { nodeName?: string; hostNetwork?: boolean; nodeSelector?: Record<string, string>; tolerations?: Toleration[] };
  status: StatusReason & {
    phase?: string;
    podIPs?: { ip: string }[];
    containerStatuses?: {
      restartCount: number;
      ready: boolean;
      state?: { waiting?: StatusReason; terminated?: StatusReason };
    }[];
  };
}

export const SYSTEM_PODS_PATH = "/api/v1/namespaces/kube-system/pods";

export const getPodPath = ({ metadata }: Pod): string =>
  `/api/v1/namespaces/${metadata.namespace}/pods/${metadata.name}`;

export const hasPodFinished = ({ status }: Pod): boolean => status.phase === "Succeeded" || status.phase === "Failed";

/** The precondition protects a new pod that has the same name. */
export const renderDeleteOptions = (pod: Pod, gracePeriodSeconds?: number): Fields => ({
  preconditions: { uid: pod.metadata.uid },
  gracePeriodSeconds,
});

/** The statuses with which the API server declines an eviction for now, or reports that the pod is gone. */
export const EVICTION_REFUSAL_STATUSES = [401, 403, 404, 409, 429, 500, 503, 504];

export async function evictPod(client: KubernetesClient, pod: Pod, gracePeriodSeconds?: number): Promise<void> {
  await client.send("POST", `${getPodPath(pod)}/eviction`, {
    apiVersion: "policy/v1",
    kind: "Eviction",
    metadata: { name: pod.metadata.name, namespace: pod.metadata.namespace },
    deleteOptions: renderDeleteOptions(pod, gracePeriodSeconds),
  });
}
