// What the library adds to kubeadm's defaults, expressed as kubeadm's own settings, with the files that those name.
// Publishing them in kubeadm-config is what lets kubeadm upgrade the cluster without losing them.
import { posix } from "node:path";
import { toArgList, findArgValue, mergeArgs } from "../config/args.ts";
import type { ClusterConfig } from "../config/defaults.ts";
import { getKmsSocketDirectory } from "../config/kms.ts";
import { createHostFile, createSecretFile, type HostFile } from "../config/node.ts";
import { getIpv6NodeMaskSize, isIPv6, getPrefixLength, parseSubnets } from "../util/network.ts";
import { ENCRYPTION_CONFIG, getKubeconfigPath, KUBERNETES_DIR, getPkiPath } from "../config/paths.ts";
import { hasFeature } from "../config/versions.ts";
import type {
  AuditSettings,
  ComponentSettings,
  ExternalEtcdSettings,
  ExtraVolume,
  KubernetesObject,
} from "../config/types/index.ts";
import { toYaml } from "../util/yaml.ts";
import { applyCustomizations, mergeOverlays } from "./customize.ts";
import { createDirectoryVolume } from "./static-pod.ts";

const API_CONFIG_DIR = `${KUBERNETES_DIR}/apiserver`;
const SCHEDULER_CONFIG = `${KUBERNETES_DIR}/scheduler/config.yaml`;

const getAuditSettings = ({ apiServer }: ClusterConfig): AuditSettings | undefined =>
  apiServer?.audit === true ? {} : apiServer?.audit || undefined;

/** The API server's configuration files, by the flag that names each. */
function listApiServerConfigFiles(config: ClusterConfig): [flag: string, path: string, object: KubernetesObject][] {
  const { authentication, authorization, admission } = config.apiServer ?? {};
  const audit = getAuditSettings(config);
  const authenticationVersion = hasFeature(config.kubernetesVersion, "authenticationConfigV1") ? "v1" : "v1beta1";
  const authorizationVersion = hasFeature(config.kubernetesVersion, "authorizationConfigV1") ? "v1" : "v1beta1";
  const policy = audit && (audit.policy ?? { omitStages: ["RequestReceived"], rules: [{ level: "Metadata" }] });
  const configFiles = [
    ["audit-policy-file", "audit-policy", "audit.k8s.io/v1", "Policy", policy],
    [
      "authentication-config",
      "authentication",
      `apiserver.config.k8s.io/${authenticationVersion}`,
      "AuthenticationConfiguration",
      authentication,
    ],
    [
      "authorization-config",
      "authorization",
      `apiserver.config.k8s.io/${authorizationVersion}`,
      "AuthorizationConfiguration",
      authorization,
    ],
    ["admission-control-config-file", "admission", "apiserver.config.k8s.io/v1", "AdmissionConfiguration", admission],
  ] as const;
  return configFiles.flatMap(([flag, file, apiVersion, kind, fields]) =>
    fields ? [[flag, `${API_CONFIG_DIR}/${file}.yaml`, { apiVersion, kind, ...fields }]] : [],
  );
}

function addComponentDefaults(
  userSettings: ComponentSettings = {},
  args: Record<string, string | undefined>,
  volumes: ExtraVolume[] = [],
): ComponentSettings {
  const isMountedByUser = (volume: ExtraVolume): boolean =>
    userSettings.extraVolumes?.some(({ mountPath }) => mountPath === volume.mountPath) ?? false;
  const extraVolumes = [...volumes.filter((volume) => !isMountedByUser(volume)), ...(userSettings.extraVolumes ?? [])];
  return {
    extraArgs: mergeArgs(args, userSettings.extraArgs),
    extraVolumes: extraVolumes.length > 0 ? extraVolumes : undefined,
    extraEnvs: userSettings.extraEnvs,
  };
}

/** Adds `NodeRestriction` to a user's list of admission plugins, unless the user has disabled it. */
function addNodeRestriction(component: ComponentSettings): ComponentSettings {
  const args = toArgList(component.extraArgs);
  const listFlagValues = (name: string): string[] =>
    args.filter((arg) => arg.name === name).flatMap((arg) => arg.value.split(","));
  const flag = "enable-admission-plugins";
  const firstArg = args.find((arg) => arg.name === flag);
  if (listFlagValues("disable-admission-plugins").includes("NodeRestriction")) {
    return firstArg ? component : { ...component, extraArgs: [{ name: flag, value: "" }, ...args] };
  }
  if (!firstArg || listFlagValues(flag).includes("NodeRestriction")) return component;
  const value = [firstArg.value, "NodeRestriction"].filter(Boolean).join(",");
  return { ...component, extraArgs: args.map((arg) => (arg === firstArg ? { name: flag, value } : arg)) };
}

export function getApiServerSettings(config: ClusterConfig): ComponentSettings {
  const audit = getAuditSettings(config);
  const logDirectory = audit?.logDir ?? "/var/log/kubernetes/audit";
  const configFiles = listApiServerConfigFiles(config);
  const args = {
    "encryption-provider-config": ENCRYPTION_CONFIG,
    "kubelet-certificate-authority": config.kubelet?.serverTLSBootstrap === false ? undefined : getPkiPath("ca.crt"),
    profiling: "false",
    // The server fails /readyz and keeps serving until load balancers notice. The local one checks every second.
    "shutdown-delay-duration": config.controlPlaneEndpoint ? "15s" : "2s",
    "shutdown-send-retry-after": "true",
    "shutdown-watch-termination-grace-period": "1s",
    ...Object.fromEntries(configFiles.map(([flag, path]) => [flag, path])),
    ...(audit && {
      "audit-log-path": posix.join(logDirectory, "audit.log"),
      "audit-log-maxage": String(audit.maxAge ?? 30),
      "audit-log-maxbackup": String(audit.maxBackups ?? 10),
      "audit-log-maxsize": String(audit.maxSize ?? 100),
    }),
  };
  // An abstract socket has no directory. The pod reaches it through the host's network namespace.
  const kmsDirectory = config.kms && getKmsSocketDirectory(config.kms.endpoint);
  const volumes = [
    ...(configFiles.length > 0 ? [createDirectoryVolume("apiserver-config", API_CONFIG_DIR)] : []),
    ...(audit ? [createDirectoryVolume("audit-log", logDirectory, false)] : []),
    ...(kmsDirectory ? [createDirectoryVolume("kms", kmsDirectory, false)] : []),
  ];
  return addNodeRestriction(addComponentDefaults(config.apiServer, args, volumes));
}

export function getControllerManagerSettings(config: ClusterConfig): ComponentSettings {
  const podSubnets = parseSubnets(config.networking.podSubnet);
  const ipv6Subnet = podSubnets.find(isIPv6);
  const maskSize = ipv6Subnet ? getIpv6NodeMaskSize(getPrefixLength(ipv6Subnet)) : 64;
  const hasUserMaskSize = findArgValue(config.controllerManager?.extraArgs, "node-cidr-mask-size") !== undefined;
  return addComponentDefaults(config.controllerManager, {
    profiling: "false",
    // A new leader makes about 200 requests before its controllers run, which the default of 30 spreads over 7 s.
    "kube-api-burst": "300",
    "cloud-provider": config.cloudProvider,
    "node-cidr-mask-size-ipv6": maskSize === 64 || hasUserMaskSize ? undefined : String(maskSize),
  });
}

export function getSchedulerSettings({ scheduler }: ClusterConfig): ComponentSettings {
  if (!scheduler?.config) return addComponentDefaults(scheduler, { profiling: "false" });
  return addComponentDefaults(scheduler, { config: SCHEDULER_CONFIG }, [
    createDirectoryVolume("scheduler-config", posix.dirname(SCHEDULER_CONFIG)),
  ]);
}

const EXTERNAL_ETCD_FILES = {
  ca: "external-etcd/ca.crt",
  cert: "external-etcd/client.crt",
  key: "external-etcd/client.key",
};

/** Where the API server finds its client files for an external etcd. */
export function getExternalEtcdPaths(
  external: ExternalEtcdSettings,
): Record<"caFile" | "certFile" | "keyFile", string | undefined> {
  const getPath = (part: keyof typeof EXTERNAL_ETCD_FILES): string | undefined =>
    external[part] ? getPkiPath(EXTERNAL_ETCD_FILES[part]) : external[`${part}File`];
  return { caFile: getPath("ca"), certFile: getPath("cert"), keyFile: getPath("key") };
}

/** The files that the added flags refer to. */
export function renderAdditionFiles(config: ClusterConfig, nodeName: string): HostFile[] {
  const renderConfigFile = (object: KubernetesObject): string =>
    toYaml(applyCustomizations(config, object, { node: nodeName }));
  const scheduler = {
    apiVersion: "kubescheduler.config.k8s.io/v1",
    kind: "KubeSchedulerConfiguration",
    clientConnection: { kubeconfig: getKubeconfigPath("scheduler") },
    enableProfiling: false,
  };
  const schedulerOverrides = config.scheduler?.config;
  return [
    ...listApiServerConfigFiles(config).map(([, path, fields]) =>
      createHostFile(path, renderConfigFile(fields), ["kube-apiserver"]),
    ),
    ...(schedulerOverrides
      ? [
          createHostFile(SCHEDULER_CONFIG, renderConfigFile(mergeOverlays(scheduler, schedulerOverrides)), [
            "kube-scheduler",
          ]),
        ]
      : []),
    ...(["ca", "cert", "key"] as const).flatMap((part) => {
      const pem = config.etcd?.external?.[part];
      return pem ? [createSecretFile(getPkiPath(EXTERNAL_ETCD_FILES[part]), pem, ["kube-apiserver"])] : [];
    }),
  ];
}
