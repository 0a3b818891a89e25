// cloud-init user data that joins a machine as a worker of a pool.
import { gunzipSync, gzipSync } from "node:zlib";
import { toArgList } from "../config/args.ts";
import { getDownloadAccess, getDownloads, getImages, RUNTIME_BINARIES } from "../config/artifacts.ts";
import { getKubeletVersion, type ClusterConfig } from "../config/defaults.ts";
import { formatEndpointUrl, type Endpoint } from "../config/endpoints.ts";
import { createHostFile, DEFAULT_HOST_PROPERTIES, type NodeConfig } from "../config/node.ts";
import { getKubeconfigPath, getPkiPath } from "../config/paths.ts";
import { renderJoinScript } from "../host/join-script.ts";
import { renderKubeletKubeconfig } from "../pki/kubeconfig.ts";
import { renderKubeletConfig, renderKubeletFiles } from "../render/kubelet.ts";
import { renderImagePullFiles } from "../render/node.ts";
import { renderRuntimeFiles } from "../render/runtime.ts";
import type { UserData } from "../state/steps.ts";
import { computeDigest } from "../util/hash.ts";
import { parseYaml, toYaml } from "../util/yaml.ts";
import { applyNodeTemplate } from "./node-template.ts";

export interface UserDataInput {
  config: ClusterConfig;
  controlPlaneNodes: NodeConfig[];
  endpoint: Endpoint;
  caBundle: string;
  token: string;
  pool?: string;
  /** The user data in state. */
  previous?: UserData;
}

const SCRIPT_PATH = "/run/pulumi-kubeadm-join.sh";

/** The kubelet detects the name and address, and registers the Node with the pool's labels and taints. */
function createUnnamedWorker({ config, pool }: UserDataInput): NodeConfig {
  const worker = applyNodeTemplate(config, { name: "", address: "", role: "worker", pool });
  const labels = Object.entries(worker.labels ?? {}).map(([key, value]) => `${key}=${value}`);
  if (labels.length > 0)
    worker.kubeletExtraArgs = [...toArgList(worker.kubeletExtraArgs), { name: "node-labels", value: labels.join() }];
  if (worker.taints?.length) {
    const otherTaints = worker.kubelet?.registerWithTaints ?? config.kubelet?.registerWithTaints ?? [];
    worker.kubelet = { ...worker.kubelet, registerWithTaints: [...otherTaints, ...worker.taints] };
  }
  return worker;
}

function renderScript(
  { config, controlPlaneNodes, endpoint, caBundle, token }: UserDataInput,
  worker: NodeConfig,
): string {
  const kubeletVersion = getKubeletVersion(config, worker);
  const downloads = getDownloads(config, kubeletVersion);
  const kubeconfig = renderKubeletKubeconfig(config.clusterName, formatEndpointUrl(endpoint), "new", { token });
  return renderJoinScript({
    access: getDownloadAccess(config),
    downloads: [downloads.kubelet, downloads.crictl],
    files: [
      ...renderKubeletFiles(config, worker, DEFAULT_HOST_PROPERTIES),
      ...renderImagePullFiles(config, worker, DEFAULT_HOST_PROPERTIES, controlPlaneNodes),
      ...(worker.files ?? []).map(({ path, content, mode }) => createHostFile(path, content, [], mode)),
      createHostFile(getPkiPath("ca.crt"), caBundle),
      createHostFile(getKubeconfigPath("bootstrap-kubelet"), kubeconfig),
    ],
    runtime: {
      downloads: RUNTIME_BINARIES.filter((name) => name !== "crictl").map((name) => downloads[name]),
      cniPlugins: downloads.cniPlugins,
      files: renderRuntimeFiles(config, kubeletVersion),
    },
  });
}

function renderCloudConfig(script: string): string {
  const content = gzipSync(script).toString("base64");
  return `#cloud-config\n${toYaml({
    write_files: [{ path: SCRIPT_PATH, permissions: "0600", encoding: "gz+b64", content }],
    runcmd: [
      ["bash", SCRIPT_PATH],
      ["rm", SCRIPT_PATH],
    ],
  })}`;
}

/** Returns the script in a text from `renderCloudConfig`. */
export function extractJoinScript(cloudConfig: string): string {
  const { content } = parseYaml<{ write_files: [{ content: string }] }>(cloudConfig)!.write_files[0];
  return gunzipSync(Buffer.from(content, "base64")).toString();
}

/** The digest has these values in place of the defaults of `runtime`, so that newer defaults replace no machine. */
const DIGEST_RUNTIME_DEFAULTS = { containerd: "2.1.5", runc: "1.3.3", cniPlugins: "1.8.0" };

/** Format 1 fixes these values and their order. A different digest would replace the machines of every existing stack. */
function computeSettingsDigest({ config, endpoint, caBundle, token }: UserDataInput, worker: NodeConfig): string {
  const { kubelet, kubeletExtraArgs, files, packages, kernelModules, sysctls, setupCommand } = worker;
  const workerSettings = { kubelet, kubeletExtraArgs, files, packages, kernelModules, sysctls, setupCommand };
  return computeDigest([
    token,
    endpoint,
    caBundle,
    config.kubernetesVersion,
    config.kubelet,
    { ...config.networking, overlay: undefined },
    config.downloads,
    config.registries,
    config.httpProxy,
    { ...DIGEST_RUNTIME_DEFAULTS, ...config.declaredRuntime },
    config.cloudProvider,
    config.patches,
    ...(Object.values(workerSettings).some((value) => value !== undefined) ? [workerSettings] : []),
  ]);
}

/** Checks the values that depend on settings outside the digest: the pool's version, `imageRepository`, `images` and `transform`. */
function isScriptCurrent(script: string, config: ClusterConfig, worker: NodeConfig): boolean {
  const { kubelet } = getDownloads(config, getKubeletVersion(config, worker));
  const expectedStrings = [
    kubelet.url,
    `${kubelet.directory}/kubelet`,
    `sandbox = ${JSON.stringify(getImages(config).pause)}`,
    // With the shell's quotes, so that a file with more lines does not match.
    `'${toYaml(renderKubeletConfig(config, worker, DEFAULT_HOST_PROPERTIES)).replaceAll("'", "'\\''")}'`,
  ];
  return expectedStrings.every((expected) => script.includes(expected));
}

/** New user data replaces cloud machines, so `previous` is returned for as long as the values in it are current. */
export function renderUserData(input: UserDataInput): UserData {
  const { config, previous } = input;
  const worker = createUnnamedWorker(input);
  const settingsDigest = computeSettingsDigest(input, worker);
  if (previous?.settingsDigest === settingsDigest && isScriptCurrent(extractJoinScript(previous.text), config, worker))
    return previous;
  return { settingsDigest, text: renderCloudConfig(renderScript(input, worker)) };
}
