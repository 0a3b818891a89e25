import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join, posix } from "node:path";
import type { ClusterConfig } from "../config/defaults.ts";
import {
  DEFAULT_HOST_PROPERTIES,
  createHostFile,
  OPTIONAL_CA_DIRS,
  type HostFile,
  type NodeConfig,
} from "../config/node.ts";
import { getKubeconfigPath, KUBERNETES_DIR } from "../config/paths.ts";
import { getErrorMessage, UserError } from "../util/errors.ts";
import { formatSuggestion } from "../util/suggest.ts";
import { readPatches } from "../kubeadm-config/patch-directory.ts";
import { issueCertificateFiles, getCertificatePolicy } from "../pki/leaf-certificates.ts";
import { renderKubeletKubeconfig } from "../pki/kubeconfig.ts";
import { listCertificateSpecs } from "../pki/certificate-specs.ts";
import { generateClusterKey, renderKeyFiles, listRequiredKeys, type AcceptedKeys } from "../pki/cluster-keys.ts";
import { getKubeletServerUrl } from "../render/kubelet.ts";
import { renderNodeFiles } from "../render/node.ts";
import { formatUniqueLines } from "./io.ts";
import { loadClusterConfig, listNodeConfigs, type StackOptions } from "./stack.ts";

interface Options extends StackOptions {
  out: string;
  node?: string;
  caDirs?: string[];
}

function selectControlPlane(controlPlaneNodes: NodeConfig[], name: string | undefined): NodeConfig {
  const names = controlPlaneNodes.map((candidate) => candidate.name);
  if (names.length === 0)
    throw new UserError(
      "There is no control plane with an address. Give --config a file with localAPIEndpoint.advertiseAddress, or add --address.",
    );
  if (name === undefined && names.length > 1) throw new UserError(`Choose with --node one of: ${names.join(", ")}.`);
  const node = controlPlaneNodes.find((candidate) => name === undefined || candidate.name === name.toLowerCase());
  if (!node) throw new UserError(`--node ${name} is not a control plane. ${formatSuggestion(name!, names)}`);
  return node;
}

async function generateCredentialFiles(config: ClusterConfig, node: NodeConfig): Promise<HostFile[]> {
  const keyEntries = listRequiredKeys(config, node.role).map(async (name) => [
    name,
    [await generateClusterKey(name, config)],
  ]);
  const acceptedKeys = Object.fromEntries(await Promise.all(keyEntries)) as AcceptedKeys;
  const kubeletKubeconfig = renderKubeletKubeconfig(config.clusterName, getKubeletServerUrl(config, node), node.name);
  return [
    ...renderKeyFiles(acceptedKeys, node.role),
    ...(await issueCertificateFiles(listCertificateSpecs(config, node), acceptedKeys, getCertificatePolicy(config))),
    createHostFile(getKubeconfigPath("kubelet"), kubeletKubeconfig),
  ];
}

/** Never overwrites a file, which might be a real cluster's key. */
function writeFiles(outputDirectory: string, files: HostFile[]): string[] {
  try {
    mkdirSync(outputDirectory, { recursive: true });
    if (readdirSync(outputDirectory).length > 0) throw new Error("it is not empty");
    return files.map(({ path, content, mode }) => {
      const target = join(outputDirectory, posix.relative(KUBERNETES_DIR, path));
      mkdirSync(dirname(target), { recursive: true });
      writeFileSync(target, content, { mode: parseInt(mode, 8), flag: "wx" });
      return target;
    });
  } catch (cause) {
    throw new UserError(
      `--out ${outputDirectory} cannot be used: ${getErrorMessage(cause)}. Give a new or empty directory.`,
    );
  }
}

export async function run({ out, caDirs = [], ...options }: Options): Promise<string> {
  const unknownDirectory = caDirs.find((directory) => !OPTIONAL_CA_DIRS.includes(directory));
  if (unknownDirectory)
    throw new UserError(
      `--ca-dirs ${unknownDirectory} is never mounted. ${formatSuggestion(unknownDirectory, OPTIONAL_CA_DIRS)}`,
    );
  const loadedConfig = await loadClusterConfig({ ...options, nodeName: options.node });
  const config = { ...loadedConfig, patches: readPatches(loadedConfig.patches) };
  const controlPlaneNodes = listNodeConfigs(config).filter(({ role }) => role === "control-plane");
  const node = selectControlPlane(controlPlaneNodes, options.node);
  const files = [
    ...renderNodeFiles(config, node, { ...DEFAULT_HOST_PROPERTIES, caDirectories: caDirs }, { controlPlaneNodes }),
    ...(await generateCredentialFiles(config, node)),
  ].filter(({ path }) => path.startsWith(`${KUBERNETES_DIR}/`));
  return formatUniqueLines(writeFiles(out, files).sort());
}
