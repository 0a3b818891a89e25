// Corrects the settings from a cluster's ConfigMaps with what its hosts run. A manual edit is only on the hosts.
import { isDeepStrictEqual } from "node:util";
import { parseArgs, toArgList } from "../config/args.ts";
import { API_PORT, applyDefaults } from "../config/defaults.ts";
import { DEFAULT_HOST_PROPERTIES, OPTIONAL_CA_DIRS, toNodeConfig, type NodeConfig } from "../config/node.ts";
import { getManifestPath, getPkiPath, KUBELET_CONFIG, KUBELET_FLAGS } from "../config/paths.ts";
import { OWNED_FLAGS } from "../config/schemas/components.ts";
import type {
  Arg,
  ClusterSettings,
  ComponentSettings,
  ControlPlaneSettings,
  ExtraVolume,
  Fields,
} from "../config/types/index.ts";
import { getEtcdLine } from "../config/versions.ts";
import { compactArgs } from "../kubeadm-config/to-node.ts";
import { removeUnsetFields } from "../kubeadm-config/unset-fields.ts";
import { listCertificateSpecs } from "../pki/certificate-specs.ts";
import { isValidCertificatePem, listSubjectAltNames, parseCertificate } from "../pki/certificates.ts";
import { findPodFlag, findPodVersion, listPodFlags } from "../policy/manifests.ts";
import {
  renderApiServerPod,
  renderControllerManagerPod,
  renderSchedulerPod,
  type PodContext,
} from "../render/control-plane.ts";
import { renderEtcdPod } from "../render/etcd.ts";
import type { Pod } from "../render/static-pod.ts";
import type { Diagnostic } from "../util/errors.ts";
import { normalizeHost } from "../util/network.ts";
import { tryParseYaml } from "../util/yaml.ts";

type Files = Record<string, string>;
/** By node name: the contents of its `ADOPTED_PATHS`. A node that could not be read is absent. */
export type FilesByNode = Map<string, Files>;

interface ControlPlane {
  files: Files;
  context: PodContext;
}

interface Component {
  pod: string;
  render(context: PodContext): Pod;
  /** Creates the component's settings if they are missing. */
  getSettings(settings: ClusterSettings): ComponentSettings & Fields;
  /** The library derives these from other settings, or from the state of a rotation. */
  derivedFlags: string[];
  /** By setting: the certificate that it adds names to. */
  certificates?: Record<string, string>;
}

const COMPONENTS: Component[] = [
  {
    pod: "kube-apiserver",
    render: renderApiServerPod,
    getSettings: (settings) => (settings.apiServer ??= {}) as Fields,
    derivedFlags: Object.keys(OWNED_FLAGS.apiServer),
    certificates: { certSANs: getPkiPath("apiserver.crt") },
  },
  {
    pod: "kube-controller-manager",
    render: (context) => renderControllerManagerPod(context),
    getSettings: (settings) => (settings.controllerManager ??= {}) as Fields,
    derivedFlags: ["cluster-signing-cert-file"],
  },
  {
    pod: "kube-scheduler",
    render: renderSchedulerPod,
    getSettings: (settings) => (settings.scheduler ??= {}) as Fields,
    derivedFlags: [],
  },
  {
    pod: "etcd",
    render: ({ config, node }) => renderEtcdPod(config, node),
    getSettings: (settings) => ((settings.etcd ??= {}).local ??= {}) as Fields,
    derivedFlags: Object.keys(OWNED_FLAGS.etcd),
    certificates: { serverCertSANs: getPkiPath("etcd/server.crt"), peerCertSANs: getPkiPath("etcd/peer.crt") },
  },
];

export const ADOPTED_PATHS = [
  ...COMPONENTS.flatMap(({ pod, certificates = {} }) => [getManifestPath(pod), ...Object.values(certificates)]),
  KUBELET_CONFIG,
  KUBELET_FLAGS,
];

/** The union over all hosts, since an extra name does no harm and a missing one breaks its clients. */
function listExtraNames(path: string, controlPlanes: ControlPlane[]): string[] {
  const names = controlPlanes.flatMap(({ files, context: { config, node } }) => {
    const pem = files[path] ?? "";
    const desiredNames = listCertificateSpecs(config, node).find((spec) => spec.path === path)?.subjectAltNames ?? [];
    return isValidCertificatePem(pem)
      ? listSubjectAltNames(parseCertificate(pem)).filter((name) => !desiredNames.includes(name))
      : [];
  });
  return [...new Set(names)];
}

const selectArgs = (args: Arg[], name: string): Arg[] => args.filter((arg) => arg.name === name);

/** A setting applies to all control planes, so a flag is taken only if they agree on it, and it names no host. */
function adoptFlags(component: Component, settings: ComponentSettings, controlPlanes: ControlPlane[]): Diagnostic[] {
  const { pod, render, derivedFlags } = component;
  const hosts = controlPlanes.map(({ files, context }) => ({
    address: context.node.address,
    actual: listPodFlags({ files }, pod),
    desired: parseArgs(render(context).spec.containers[0]!.command!),
    // The defaults of the running etcd may have names that a later minor rejects.
    versionFlags: pod === "etcd" ? Object.keys(getEtcdLine(findPodVersion({ files }, pod) ?? "3.5").flags) : [],
  }));
  let args = toArgList(settings.extraArgs);
  const warnings: Diagnostic[] = [];
  for (const name of new Set([...args, ...hosts.flatMap(({ actual }) => actual)].map((arg) => arg.name))) {
    if (derivedFlags.includes(name)) continue;
    const isEdited = hosts.some(
      ({ actual, desired, versionFlags }) =>
        !isDeepStrictEqual(selectArgs(actual, name), selectArgs(desired, name)) &&
        !(versionFlags.includes(name) && selectArgs(desired, name).length === 0),
    );
    if (!isEdited) continue;
    const actualArgs = selectArgs(hosts[0]!.actual, name);
    const isShared = hosts.every(
      ({ actual, address }) =>
        isDeepStrictEqual(selectArgs(actual, name), actualArgs) &&
        !actualArgs.some(({ value }) => value.includes(address)),
    );
    if (isShared) args = [...args.filter((arg) => arg.name !== name), ...actualArgs];
    else
      warnings.push({
        path: pod,
        message: `--${name} differs by host, so the edit is left out. Keep it with \`transform\`.`,
      });
  }
  settings.extraArgs = args.length > 0 ? compactArgs(args) : undefined;
  return warnings;
}

function listHostPathVolumes(pod: Partial<Pod> | undefined): ExtraVolume[] {
  type Mount = { name: string; mountPath: string; readOnly?: boolean };
  const volumes = (pod?.spec?.volumes ?? []) as {
    name: string;
    hostPath?: { path: string; type?: ExtraVolume["pathType"] };
  }[];
  return ((pod?.spec?.containers?.[0]?.volumeMounts ?? []) as Mount[]).flatMap(({ name, mountPath, readOnly }) => {
    const { path, type } = volumes.find((volume) => volume.name === name)?.hostPath ?? {};
    return path
      ? [{ name, hostPath: path, mountPath, ...(readOnly && { readOnly }), ...(type && { pathType: type }) }]
      : [];
  });
}

/** An adopted flag may name a file in one of these. A volume that a host lacks could keep its pod from starting. */
function listExtraVolumes({ pod, render }: Component, controlPlanes: ControlPlane[]): ExtraVolume[] {
  const [first = [], ...others] = controlPlanes.map(({ files, context }) => {
    const desiredVolumes = listHostPathVolumes(render(context));
    return listHostPathVolumes(tryParseYaml<Pod>(files[getManifestPath(pod)])).filter(
      ({ name, mountPath }) => !desiredVolumes.some((volume) => volume.name === name || volume.mountPath === mountPath),
    );
  });
  return first.filter((volume) => others.every((volumes) => volumes.some((other) => isDeepStrictEqual(other, volume))));
}

/** The library sets these itself, or has settings for them. */
const DERIVED_KUBELET_FLAGS = [
  "hostname-override",
  "node-ip",
  "container-runtime-endpoint",
  "pod-infra-container-image",
];
const DERIVED_KUBELET_FIELDS = ["apiVersion", "kind", "containerRuntimeEndpoint", "cgroupDriver"];
const RESOLVED_CONF = "/run/systemd/resolve/resolv.conf";

function parseKubeletFlags(text = ""): Arg[] {
  const removeEscapes = (value: string): string => value.replace(/\\(.)/g, "$1");
  const [, quoted, unquoted] = /^KUBELET_KUBEADM_ARGS=(?:"(.*)"|(.*?))\s*$/m.exec(text) ?? [];
  const words = removeEscapes(quoted ?? unquoted ?? "").match(/"(?:\\.|[^"])*"|\S+/g) ?? [];
  const commandLine = words.map((word) => (word.startsWith('"') ? removeEscapes(word.slice(1, -1)) : word)).join("\0");
  // A value may also follow its flag as a word of its own.
  return parseArgs(commandLine.replace(/(?<=(?:^|\0)--[^=\0]+)\0(?!--)/g, "=").split("\0"));
}

function adoptNodeSettings(settings: ClusterSettings, node: ControlPlaneSettings, files: Files): void {
  const flags = parseKubeletFlags(files[KUBELET_FLAGS]).filter(({ name, value }) => {
    const isExternalCloud = name === "cloud-provider" && value === "external";
    if (isExternalCloud) settings.cloudProvider = "external";
    return !isExternalCloud && !DERIVED_KUBELET_FLAGS.includes(name);
  });
  if (flags.length > 0) node.kubeletExtraArgs = compactArgs(flags);
  const fields = Object.entries((removeUnsetFields(tryParseYaml(files[KUBELET_CONFIG])) ?? {}) as Fields).filter(
    ([key, value]) =>
      !DERIVED_KUBELET_FIELDS.includes(key) &&
      value !== RESOLVED_CONF &&
      !isDeepStrictEqual(value, (settings.kubelet as Fields | undefined)?.[key]),
  );
  if (fields.length > 0) node.kubelet = Object.fromEntries(fields);
  const [address, port] = ["advertise-address", "secure-port"].map((flag) =>
    findPodFlag({ files }, "kube-apiserver", flag),
  );
  if (address && normalizeHost(address) !== normalizeHost(node.address)) node.advertiseAddress = address;
  if (port) node.bindPort = Number(port) === API_PORT ? undefined : Number(port);
}

export function applyHostFiles(
  apiSettings: ClusterSettings,
  filesByNode: FilesByNode,
): { settings: ClusterSettings; warnings: Diagnostic[] } {
  const settings = structuredClone(apiSettings);
  for (const [name, node] of Object.entries({ ...settings.controlPlanes, ...settings.workers }))
    if (filesByNode.has(name)) adoptNodeSettings(settings, node, filesByNode.get(name)!);
  const config = applyDefaults(structuredClone(settings));
  const hostProperties = { ...DEFAULT_HOST_PROPERTIES, caDirectories: OPTIONAL_CA_DIRS };
  const nodes: NodeConfig[] = Object.entries(settings.controlPlanes ?? {}).map(([name, node]) =>
    toNodeConfig("control-plane", name, node),
  );
  const warnings = COMPONENTS.flatMap((component) => {
    const controlPlanes = nodes.flatMap((node) => {
      const files = filesByNode.get(node.name);
      const hasPod = files && listPodFlags({ files }, component.pod).length > 0;
      return hasPod ? [{ files, context: { config, node, hostProperties, apiEndpoints: [] } }] : [];
    });
    if (controlPlanes.length === 0 || (component.pod === "etcd" && settings.etcd?.external)) return [];
    const componentSettings = component.getSettings(settings);
    const appendItems = (key: string, items: unknown[]): void => {
      if (items.length > 0) componentSettings[key] = [...((componentSettings[key] ?? []) as unknown[]), ...items];
    };
    for (const [key, path] of Object.entries(component.certificates ?? {}))
      appendItems(key, listExtraNames(path, controlPlanes));
    appendItems("extraVolumes", listExtraVolumes(component, controlPlanes));
    return adoptFlags(component, componentSettings, controlPlanes);
  });
  return { settings, warnings };
}
