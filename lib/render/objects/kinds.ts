// Builders for the object kinds that the add-ons share.
import { computeDigest } from "../../util/hash.ts";
import type { Fields, KubernetesObject } from "../../config/types/index.ts";

const RBAC = "rbac.authorization.k8s.io";
export const SYSTEM_NAMESPACE = "kube-system";

export const renderGroupSubject = (name: string): Fields => ({ kind: "Group", apiGroup: RBAC, name });
export const renderUserSubject = (name: string): Fields => ({ kind: "User", apiGroup: RBAC, name });
export const renderServiceAccountSubject = (name: string): Fields => ({
  kind: "ServiceAccount",
  name,
  namespace: SYSTEM_NAMESPACE,
});

export const renderServiceAccount = (name: string): KubernetesObject => ({
  apiVersion: "v1",
  kind: "ServiceAccount",
  metadata: { name, namespace: SYSTEM_NAMESPACE },
});

export const renderConfigMap = (
  name: string,
  data: Record<string, string>,
  namespace = SYSTEM_NAMESPACE,
): KubernetesObject => ({
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { name, namespace },
  data,
});

export const renderPolicyRule = (apiGroup: string, resources: string[], verbs: string[]): Fields => ({
  apiGroups: [apiGroup],
  resources,
  verbs,
});

export const renderClusterRole = (name: string, rules: Fields[]): KubernetesObject => ({
  apiVersion: `${RBAC}/v1`,
  kind: "ClusterRole",
  metadata: { name },
  rules,
});

/** Binds a ClusterRole, cluster-wide or in `namespace`. */
export const renderRoleBinding = (
  name: string,
  role: string,
  subjects: Fields[],
  namespace?: string,
): KubernetesObject => ({
  apiVersion: `${RBAC}/v1`,
  kind: namespace ? "RoleBinding" : "ClusterRoleBinding",
  metadata: { name, namespace },
  roleRef: { apiGroup: RBAC, kind: "ClusterRole", name: role },
  subjects,
});

/** A ConfigMap, with a Role and binding that let the subjects read it. */
export function renderReadableConfigMap(
  configMap: KubernetesObject,
  role: string,
  subjects: Fields[],
): KubernetesObject[] {
  const metadata = { name: role, namespace: configMap.metadata?.namespace };
  const rules = [{ ...renderPolicyRule("", ["configmaps"], ["get"]), resourceNames: [configMap.metadata?.name] }];
  return [
    configMap,
    { apiVersion: `${RBAC}/v1`, kind: "Role", metadata, rules },
    {
      apiVersion: `${RBAC}/v1`,
      kind: "RoleBinding",
      metadata,
      roleRef: { apiGroup: RBAC, kind: "Role", name: role },
      subjects,
    },
  ];
}

/** A pod template's metadata. The pods restart when `startupInputs`, which they load only at start, changes. */
export const renderPodMetadata = (app: string, startupInputs: unknown): Fields => ({
  labels: { "k8s-app": app },
  annotations: { "pulumi-kubeadm/inputs": computeDigest(startupInputs) },
});

/** A DaemonSet on the host network of every Linux node. */
export const renderNodeDaemonSet = (name: string, startupInputs: unknown, spec: Fields): KubernetesObject => ({
  apiVersion: "apps/v1",
  kind: "DaemonSet",
  metadata: { name, namespace: SYSTEM_NAMESPACE, labels: { "k8s-app": name } },
  spec: {
    selector: { matchLabels: { "k8s-app": name } },
    updateStrategy: { type: "RollingUpdate", rollingUpdate: { maxUnavailable: "25%" } },
    template: {
      metadata: renderPodMetadata(name, startupInputs),
      spec: {
        hostNetwork: true,
        nodeSelector: { "kubernetes.io/os": "linux" },
        priorityClassName: "system-node-critical",
        tolerations: [{ operator: "Exists" }],
        ...spec,
      },
    },
  },
});

export const NODE_NAME_ENV = { name: "NODE_NAME", valueFrom: { fieldRef: { fieldPath: "spec.nodeName" } } };

/** The host paths that a container needs to configure netfilter. */
export const NETFILTER = {
  mounts: [
    { name: "xtables-lock", mountPath: "/run/xtables.lock" },
    { name: "lib-modules", mountPath: "/lib/modules", readOnly: true },
  ],
  volumes: [
    { name: "xtables-lock", hostPath: { path: "/run/xtables.lock", type: "FileOrCreate" } },
    { name: "lib-modules", hostPath: { path: "/lib/modules" } },
  ],
};

/** Identifies an object in previews, as `Kind/namespace/name`. */
export const getObjectKey = ({ kind, metadata }: KubernetesObject): string =>
  [kind, metadata?.namespace, metadata?.name].filter(Boolean).join("/");
