// metrics-server. It verifies the kubelets' certificates, and the API server verifies its certificate.
import { getImages } from "../config/artifacts.ts";
import type { ClusterConfig } from "../config/defaults.ts";
import type { Fields, KubernetesObject } from "../config/types/index.ts";
import { listRoleLabels } from "../render/node-metadata.ts";
import {
  renderClusterRole,
  renderPodMetadata,
  renderPolicyRule,
  renderRoleBinding,
  renderServiceAccount,
  renderServiceAccountSubject,
  SYSTEM_NAMESPACE,
} from "../render/objects/kinds.ts";
import type { Addon, ClusterFacts } from "./addon.ts";

const NAME = "metrics-server";
const LABELS = { "k8s-app": NAME };
const PORT = 10250;
const TLS_DIRECTORY = "/etc/metrics-server";
const READ_VERBS = ["get", "list", "watch"];

/** The cluster step fills in the Secret's data and the APIService's `caBundle`, so that state holds no key for it. */
export const METRICS_TLS_SECRET: KubernetesObject = {
  apiVersion: "v1",
  kind: "Secret",
  metadata: { name: `${NAME}-tls`, namespace: SYSTEM_NAMESPACE },
  type: "kubernetes.io/tls",
};
export const METRICS_API_SERVICE: KubernetesObject = {
  apiVersion: "apiregistration.k8s.io/v1",
  kind: "APIService",
  metadata: { name: "v1beta1.metrics.k8s.io" },
  spec: {
    group: "metrics.k8s.io",
    version: "v1beta1",
    service: { name: NAME, namespace: SYSTEM_NAMESPACE },
    // An earlier installation usually has it set, and the API server rejects that together with `caBundle`.
    insecureSkipTLSVerify: false,
    groupPriorityMinimum: 100,
    versionPriority: 100,
  },
};
export const METRICS_SERVER_DNS_NAME = `${NAME}.${SYSTEM_NAMESPACE}.svc`;

function renderPodSpec(config: ClusterConfig): Fields {
  const renderProbe = (path: string): Fields => ({ httpGet: { path, port: "https", scheme: "HTTPS" } });
  const container = {
    name: NAME,
    image: getImages(config).metricsServer,
    imagePullPolicy: config.imagePullPolicy,
    args: [
      `--secure-port=${PORT}`,
      `--tls-cert-file=${TLS_DIRECTORY}/tls.crt`,
      `--tls-private-key-file=${TLS_DIRECTORY}/tls.key`,
      "--kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname",
      "--kubelet-use-node-status-port",
      "--metric-resolution=15s",
    ],
    ports: [{ name: "https", containerPort: PORT, protocol: "TCP" }],
    livenessProbe: { ...renderProbe("/livez"), initialDelaySeconds: 60, timeoutSeconds: 5 },
    readinessProbe: { ...renderProbe("/readyz"), periodSeconds: 2, failureThreshold: 15 },
    resources: { requests: { cpu: "100m", memory: "200Mi" } },
    securityContext: {
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      runAsNonRoot: true,
      runAsUser: 65534,
      seccompProfile: { type: "RuntimeDefault" },
      capabilities: { drop: ["ALL"] },
    },
    volumeMounts: [{ name: "tls", mountPath: TLS_DIRECTORY, readOnly: true }],
  };
  return {
    containers: [container],
    nodeSelector: { "kubernetes.io/os": "linux" },
    priorityClassName: "system-cluster-critical",
    serviceAccountName: NAME,
    tolerations: listRoleLabels(config).map((key) => ({ key, effect: "NoSchedule" })),
    volumes: [{ name: "tls", secret: { secretName: METRICS_TLS_SECRET.metadata!.name } }],
  };
}

function renderObjects(config: ClusterConfig, { credentials }: ClusterFacts): KubernetesObject[] {
  const metadata = { name: NAME, namespace: SYSTEM_NAMESPACE, labels: LABELS };
  const subjects = [renderServiceAccountSubject(NAME)];
  const readerRole = renderClusterRole("system:aggregated-metrics-reader", [
    renderPolicyRule("metrics.k8s.io", ["pods", "nodes"], READ_VERBS),
  ]);
  const authenticationRole = "extension-apiserver-authentication-reader";
  return [
    renderServiceAccount(NAME),
    renderClusterRole(`system:${NAME}`, [
      renderPolicyRule("", ["nodes/metrics"], ["get"]),
      renderPolicyRule("", ["pods", "nodes"], READ_VERBS),
    ]),
    renderRoleBinding(`system:${NAME}`, `system:${NAME}`, subjects),
    renderRoleBinding(`${NAME}:system:auth-delegator`, "system:auth-delegator", subjects),
    {
      ...renderRoleBinding(`${NAME}-auth-reader`, authenticationRole, subjects, SYSTEM_NAMESPACE),
      roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: authenticationRole },
    },
    // The roles edit and admin include view.
    {
      ...readerRole,
      metadata: { ...readerRole.metadata, labels: { "rbac.authorization.k8s.io/aggregate-to-view": "true" } },
    },
    METRICS_TLS_SECRET,
    METRICS_API_SERVICE,
    {
      apiVersion: "v1",
      kind: "Service",
      metadata,
      spec: { selector: LABELS, ports: [{ name: "https", port: 443, protocol: "TCP", targetPort: "https" }] },
    },
    {
      apiVersion: "apps/v1",
      kind: "Deployment",
      metadata,
      spec: {
        selector: { matchLabels: LABELS },
        strategy: { type: "RollingUpdate", rollingUpdate: { maxUnavailable: 0 } },
        template: { metadata: renderPodMetadata(NAME, credentials), spec: renderPodSpec(config) },
      },
    },
  ];
}

export const metricsServer: Addon = {
  name: NAME,
  isEnabled: (config) => config.addons?.metricsServer === true,
  listImages: (config) => [getImages(config).metricsServer],
  renderObjects,
};
