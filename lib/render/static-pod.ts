import { compareByName } from "../config/args.ts";
import type { ClusterConfig } from "../config/defaults.ts";
import { formatHostPort } from "../util/network.ts";
import type { Arg, ComponentSettings, ExtraEnv, ExtraVolume, Fields, KubernetesObject } from "../config/types/index.ts";

export interface Container extends Fields {
  name: string;
  command?: string[];
  readinessProbe?: { httpGet?: HttpGet };
  livenessProbe?: { httpGet?: HttpGet };
  ports?: { name?: string; containerPort: number }[];
}

export interface HttpGet {
  host?: string;
  port: number | string;
  path: string;
  scheme: string;
}

export interface Pod extends KubernetesObject {
  spec: { containers: Container[]; volumes?: { hostPath?: { path: string } }[] } & Fields;
}

/** Keeps the kubelet from expanding `$(NAME)` and `$$`, except for the variables that the user declared. */
function escapeVariableReferences(text: string, envs: ExtraEnv[]): string {
  return text.replace(/\$(?=\$|\(([^)]*))/g, (_, name?: string) =>
    envs.some((env) => env.name === name) ? "$" : "$$",
  );
}

const deduplicateByName = <T extends { name: string }>(items: T[]): T[] =>
  [...new Map(items.map((item) => [item.name, item])).values()].sort(compareByName);

export const createDirectoryVolume = (name: string, path: string, readOnly = true): ExtraVolume => ({
  name,
  hostPath: path,
  mountPath: path,
  readOnly,
  pathType: "DirectoryOrCreate",
});

export interface StaticPodFields {
  name: string;
  image: string;
  /** The executable and the arguments that precede the flags. */
  command?: string[];
  args: Arg[];
  volumes: ExtraVolume[];
  envs?: ExtraEnv[];
  extra?: ComponentSettings;
  annotations?: Record<string, string>;
  container: Fields;
  spec?: Fields;
  tier?: string;
}

export function renderStaticPod(config: ClusterConfig, fields: StaticPodFields): Pod {
  const { name, image, command = [name], extra = {}, annotations, tier = "control-plane" } = fields;
  const volumes = deduplicateByName([...fields.volumes, ...(extra.extraVolumes ?? [])]);
  const envs = deduplicateByName([...(fields.envs ?? []), ...(extra.extraEnvs ?? [])]);
  const userEnvs = extra.extraEnvs ?? [];
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name, namespace: "kube-system", labels: { component: name, tier }, annotations },
    spec: {
      containers: [
        {
          name,
          image,
          imagePullPolicy: config.imagePullPolicy,
          command: [
            ...command,
            ...fields.args.map((arg) => `--${arg.name}=${escapeVariableReferences(arg.value, userEnvs)}`),
          ],
          env:
            envs.length > 0
              ? envs.map((env) => (env.value ? { ...env, value: escapeVariableReferences(env.value, userEnvs) } : env))
              : undefined,
          volumeMounts: volumes.map((volume) => ({
            name: volume.name,
            mountPath: volume.mountPath,
            readOnly: volume.readOnly || undefined,
          })),
          ...fields.container,
        },
      ],
      hostNetwork: true,
      priority: 2000001000,
      priorityClassName: "system-node-critical",
      securityContext: { seccompProfile: { type: "RuntimeDefault" } },
      volumes: volumes.map((volume) => ({
        name: volume.name,
        hostPath: { path: volume.hostPath, type: volume.pathType },
      })),
      ...fields.spec,
    },
  };
}

/** The health check URL of a pod's first container. */
export function getHealthUrl(pod: Pod): string | undefined {
  const [container] = pod.spec.containers;
  const probe = container?.readinessProbe?.httpGet ?? container?.livenessProbe?.httpGet;
  if (!probe) return undefined;
  const port = container?.ports?.find(({ name }) => name === probe.port)?.containerPort ?? probe.port;
  return `${(probe.scheme ?? "HTTP").toLowerCase()}://${formatHostPort(probe.host ?? "127.0.0.1", Number(port))}${probe.path}`;
}
