// A static pod as a DaemonSet for its own node. Each node has its own, since its pod names its own address and files.
import { parseArgs } from "../../config/args.ts";
import { KUBERNETES_DIR, PKI_DIR } from "../../config/paths.ts";
import type { Fields, KubernetesObject } from "../../config/types/index.ts";
import { SYSTEM_NAMESPACE } from "../objects/kinds.ts";
import { computeDigest } from "../../util/hash.ts";
import type { Container, HttpGet, Pod } from "../static-pod.ts";

type Volume = NonNullable<Pod["spec"]["volumes"]>[number] & { name?: string };

export const getSecretName = (nodeName: string): string => `self-hosted-${nodeName}`;

/** The certificates, keys and kubeconfig that a pod's flags name. */
export function listCredentialPaths(pod: Pod): string[] {
  const values = parseArgs(pod.spec.containers[0]!.command!).map(({ value }) => value);
  return [...new Set(values)].filter(
    (path) => path.startsWith(`${PKI_DIR}/`) || /^\/etc\/kubernetes\/[\w-]+\.conf$/.test(path),
  );
}

const toSecretKey = (path: string): string => path.slice(KUBERNETES_DIR.length + 1).replaceAll("/", "_");

/** Removes the declared ports, which the scheduler would treat as in use by the static pod. */
function toSelfHostedContainer({ ports, ...container }: Container): Container {
  for (const probe of ["livenessProbe", "readinessProbe", "startupProbe"]) {
    const httpGet = (container[probe] as { httpGet?: HttpGet } | undefined)?.httpGet;
    if (!httpGet) continue;
    httpGet.port = ports?.find(({ name }) => name === httpGet.port)?.containerPort ?? httpGet.port;
    if (container.name === "kube-apiserver") httpGet.host = "localhost";
  }
  return container as Container;
}

function renderSecretMounts(pod: Pod, nodeName: string): Fields {
  const paths = listCredentialPaths(pod);
  const [container] = pod.spec.containers as [Container & { volumeMounts: { name: string }[] }];
  const isRetained = ({ name }: { name?: string }): boolean => name !== "k8s-certs" && name !== "kubeconfig";
  const mounts = paths.map((path) => ({
    name: "credentials",
    mountPath: path,
    subPath: toSecretKey(path),
    readOnly: true,
  }));
  const items = paths.map((path) => ({ key: toSecretKey(path), path: toSecretKey(path) }));
  return {
    containers: [
      toSelfHostedContainer({ ...container, volumeMounts: [...container.volumeMounts.filter(isRetained), ...mounts] }),
      ...pod.spec.containers.slice(1),
    ],
    volumes: [
      ...(pod.spec.volumes as Volume[]).filter(isRetained),
      { name: "credentials", secret: { secretName: getSecretName(nodeName), defaultMode: 0o400, items } },
    ],
  };
}

export function renderSelfHostedDaemonSet(pod: Pod, nodeName: string, usesSecret: boolean): KubernetesObject {
  const component = pod.metadata!.name!;
  const selector = { "pulumi-kubeadm/stands-for": component, "pulumi-kubeadm/node": computeDigest(nodeName) };
  const nodeSelectorTerm = { matchFields: [{ key: "metadata.name", operator: "In", values: [nodeName] }] };
  return {
    apiVersion: "apps/v1",
    kind: "DaemonSet",
    metadata: { name: `self-hosted-${component}-${nodeName}`, namespace: SYSTEM_NAMESPACE },
    spec: {
      selector: { matchLabels: selector },
      // Longer than the host takes to stop the static pods, so that a rollout ends after the pivot.
      minReadySeconds: 20,
      template: {
        metadata: { labels: { ...pod.metadata!.labels, ...selector } },
        spec: {
          ...pod.spec,
          ...(usesSecret
            ? renderSecretMounts(pod, nodeName)
            : { containers: pod.spec.containers.map(toSelfHostedContainer) }),
          priority: undefined,
          automountServiceAccountToken: false,
          enableServiceLinks: false,
          affinity: {
            nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [nodeSelectorTerm] } },
          },
          tolerations: [{ operator: "Exists" }],
        },
      },
    },
  };
}
