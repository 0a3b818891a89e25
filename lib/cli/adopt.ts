// Writes the stack for a running cluster, from its ConfigMaps, Nodes and hosts. It changes nothing.
import { getApiEndpoint } from "../config/endpoints.ts";
import { getErrorMessage, UserError } from "../util/errors.ts";
import type { ClusterSettings, KubernetesObject } from "../config/types/index.ts";
import { validateCluster } from "../config/validate.ts";
import { HostError } from "../host/errors.ts";
import type { HostClient } from "../host/host-client.ts";
import { renderStackSource } from "../kubeadm-config/stack-source.ts";
import { toSettings } from "../kubeadm-config/to-settings.ts";
import { findPodFlag, findPodVersion } from "../policy/manifests.ts";
import { createAdminClient } from "../steps/access.ts";
import type { KubernetesNode } from "../steps/kubernetes/nodes.ts";
import { mapInBatches } from "../util/batches.ts";
import { ADOPTED_PATHS, applyHostFiles, type FilesByNode } from "./adopted-hosts.ts";
import { createAdoptionSettings, toNodeSettings } from "./adopted-settings.ts";
import { connectToAddress, type SshOptions } from "./connect.ts";
import { printWarnings } from "./io.ts";

/** `firstFiles` are those of the host that the user named, whose own address may not be reachable. */
async function readNodeFiles(
  { controlPlanes, workers }: ClusterSettings,
  firstFiles: Record<string, string>,
  options: SshOptions,
): Promise<FilesByNode> {
  const firstAddress = findPodFlag({ files: firstFiles }, "kube-apiserver", "advertise-address");
  const entries = await mapInBatches(Object.entries({ ...controlPlanes, ...workers }), async ([name, { address }]) => {
    if ([options.host, firstAddress].includes(address)) return [[name, firstFiles] as const];
    try {
      using host = await connectToAddress(name, { ...options, host: address });
      return [[name, await host.readFiles(ADOPTED_PATHS)] as const];
    } catch (error) {
      const message = `its files were not read, so the stack lacks its manual edits. The first preview shows them. ${getErrorMessage(error)}`;
      printWarnings([{ path: name, message }]);
      return [];
    }
  });
  return new Map(entries.flat());
}

async function renderAdoptionStack(host: HostClient, options: SshOptions): Promise<string> {
  const files = await host.readFiles(ADOPTED_PATHS);
  const [address, port] = ["advertise-address", "secure-port"].map((flag) =>
    findPodFlag({ files }, "kube-apiserver", flag),
  );
  if (!address)
    throw new HostError(host, `it has no kube-apiserver manifest. Name a control plane that kubeadm created`);
  const bindPort = Number(port);
  const client = await createAdminClient(host, [
    getApiEndpoint({ name: "", role: "control-plane", address, bindPort }),
  ]);
  const getSystemObject = (path: string): Promise<KubernetesObject | undefined> =>
    client.get(path.replace("*", "namespaces/kube-system"));
  const configMaps = await Promise.all(
    ["kubeadm-config", "kubelet-config", "kube-proxy"].map((name) => getSystemObject(`/api/v1/*/configmaps/${name}`)),
  );
  if (!configMaps[0])
    throw new HostError(
      host,
      "its cluster has no kubeadm-config ConfigMap. Write the stack by hand, with `adopt: true`",
    );
  const { settings, notes } = toSettings(
    JSON.stringify({ apiVersion: "v1", kind: "List", items: configMaps.filter(Boolean) }),
  );
  const { controlPlanes, workers, ...sharedSettings } = settings;
  // The ConfigMap is outdated after an upgrade that did not finish, or that was made by editing the manifests.
  const kubernetesVersion = findPodVersion({ files }, "kube-apiserver") ?? settings.kubernetesVersion;
  const nodes = await client.list<KubernetesNode>("/api/v1/nodes");
  const apiSettings = { ...sharedSettings, kubernetesVersion, ...toNodeSettings(kubernetesVersion, nodes, bindPort) };
  const fromHosts = applyHostFiles(apiSettings, await readNodeFiles(apiSettings, files, options));
  const args = createAdoptionSettings(fromHosts.settings, {
    hasKubeProxy: !!(await getSystemObject("/apis/apps/v1/*/daemonsets/kube-proxy")),
    hasCoredns: !!(await getSystemObject("/apis/apps/v1/*/deployments/coredns")),
    hasManagedKubeRouter: JSON.stringify(
      (await getSystemObject("/apis/apps/v1/*/daemonsets/kube-router")) ?? {},
    ).includes("pulumi-kubeadm/inputs"),
  });
  printWarnings([...notes, ...fromHosts.warnings, ...validateCluster(args)]);
  const { user, port: sshPort, transport } = host.ssh;
  return renderStackSource({ ...args, ssh: { user, port: sshPort, transport } });
}

export async function run(options: SshOptions): Promise<string> {
  try {
    using host = await connectToAddress("the control plane", options);
    return await renderAdoptionStack(host, options);
  } catch (cause) {
    throw new UserError(getErrorMessage(cause), { cause });
  }
}
