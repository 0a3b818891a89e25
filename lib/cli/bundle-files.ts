// Collects the files of a support bundle. Only listed sources are read, and a source that fails leaves its error instead.
import { posix } from "node:path";
import type { KubernetesClient } from "../clients/kubernetes.ts";
import { STATIC_PODS } from "../config/node.ts";
import { getManifestPath, KUBELET_CONFIG, KUBELET_FLAGS, LOAD_BALANCER_CONFIG } from "../config/paths.ts";
import type { KubernetesObject } from "../config/types/index.ts";
import type { HostClient } from "../host/host-client.ts";
import { isValidCertificatePem, listSubjectAltNames, parseCertificate } from "../pki/certificates.ts";
import type { StoredCluster } from "../state/stored-cluster.ts";
import { connectToAnyControlPlane, createAdminClient } from "../steps/access.ts";
import type { StepDependencies } from "../steps/dependencies.ts";
import { mapInBatches } from "../util/batches.ts";
import { getErrorMessage } from "../util/errors.ts";
import { parseYaml, toYaml, tryParseYaml } from "../util/yaml.ts";

/** Contents by relative path. */
export type BundleFiles = Record<string, string>;
type ConnectHost = StepDependencies["connectHost"];

export const addPrefix = (directory: string, files: BundleFiles): BundleFiles =>
  Object.fromEntries(Object.entries(files).map(([path, content]) => [posix.join(directory, path), content]));

export const captureFailure = (path: string, files: Promise<BundleFiles>): Promise<BundleFiles> =>
  files.catch((error: unknown) => ({ [path]: `${getErrorMessage(error)}\n` }));

/** Environment values are omitted, since any of them may be a credential that the stack does not mark as secret. */
function renderManifest(text: string): string {
  const pod = tryParseYaml<KubernetesObject>(text);
  if (!pod) return "# Omitted: the file is not valid YAML, so its environment values cannot be removed.\n";
  const omitEnvValues = (key: string, value: unknown): unknown =>
    key === "env" && Array.isArray(value) ? value.map((env) => ({ name: env?.name, value: "[omitted]" })) : value;
  return toYaml(JSON.parse(JSON.stringify(pod, omitEnvValues)) as KubernetesObject);
}

function describeCertificate([path, pem]: [string, string]): string {
  if (!isValidCertificatePem(pem)) return `${path}: not a valid certificate\n`;
  const cert = parseCertificate(pem);
  const names = listSubjectAltNames(cert).join(" ") || "none";
  return `${path}: ${cert.subject.replaceAll("\n", ", ")}; issuer ${cert.issuer.replaceAll("\n", ", ")}; ${cert.validFrom} to ${cert.validTo}; names ${names}\n`;
}

async function collectConfiguration(host: HostClient): Promise<BundleFiles> {
  const { files, kubeconfigCerts, kubeletClientCert } = await host.readState({ contentPaths: [LOAD_BALANCER_CONFIG] });
  const selectFiles = (paths: string[], directory: string, render = (text: string): string => text): string[][] =>
    paths.filter((path) => path in files).map((path) => [`${directory}/${posix.basename(path)}`, render(files[path]!)]);
  const certificates = Object.entries({
    ...Object.fromEntries(Object.entries(files).filter(([path]) => path.endsWith(".crt"))),
    ...kubeconfigCerts,
    ...(kubeletClientCert && { "kubelet client": kubeletClientCert }),
  });
  return {
    ...Object.fromEntries(selectFiles(STATIC_PODS.map(getManifestPath), "manifests", renderManifest)),
    ...Object.fromEntries(selectFiles([KUBELET_CONFIG, KUBELET_FLAGS], "kubelet")),
    ...Object.fromEntries(selectFiles([LOAD_BALANCER_CONFIG], "haproxy")),
    "certificates.txt": certificates.map(describeCertificate).join(""),
  };
}

/** Other pods' logs may contain anything, so only those of the library's own pods are collected. */
const listPodPrefixes = ({ clusterStep }: StoredCluster): string[] => [
  ...STATIC_PODS,
  ...(clusterStep?.files ?? [])
    .map(({ content }) => parseYaml<KubernetesObject>(content)!)
    .filter(({ kind }) => kind === "Deployment" || kind === "DaemonSet")
    .map(({ metadata }) => metadata!.name!),
];

/** Includes a node whose first reconcile step has failed, and a paused one, since those are the ones to diagnose. */
export async function collectHostFiles(cluster: StoredCluster, connectHost: ConnectHost): Promise<BundleFiles> {
  const podPrefixes = listPodPrefixes(cluster);
  const steps = [...cluster.nodes.values()].flatMap((node) => node.prepareStep ?? node.reconcileStep ?? []);
  const files = await mapInBatches(steps, async ({ spec, secrets }) => {
    const collectFiles = async (): Promise<BundleFiles> => {
      using host = await connectHost({ name: spec.name, ssh: secrets.ssh }, spec.criSocket);
      return {
        ...(await captureFailure("logs.error", host.inspector.collectDiagnostics(podPrefixes))),
        ...(await captureFailure("configuration.error", collectConfiguration(host))),
      };
    };
    return addPrefix(`hosts/${spec.name}`, await captureFailure("connection.error", collectFiles()));
  });
  return Object.assign({}, ...files) as BundleFiles;
}

const API_TABLES = {
  "nodes.txt": "/api/v1/nodes",
  "pods.txt": "/api/v1/namespaces/kube-system/pods",
  "events.txt": "/api/v1/namespaces/kube-system/events?limit=1000",
  "node-events.txt": "/api/v1/events?fieldSelector=involvedObject.kind=Node&limit=1000",
  "disruption-budgets.txt": "/apis/policy/v1/poddisruptionbudgets",
};

/** The columns of `kubectl get -o wide`, which contain no specs and no annotations. */
async function readTable(client: KubernetesClient, path: string): Promise<string> {
  type Table = { columnDefinitions: { name: string }[]; rows: { cells: unknown[] }[] | null };
  const headers = { accept: "application/json;as=Table;g=meta.k8s.io;v=v1" };
  const { columnDefinitions, rows } = await client.send<Table>("GET", path, undefined, headers);
  const lines = [columnDefinitions.map(({ name }) => name), ...(rows ?? []).map(({ cells }) => cells)];
  return lines.map((cells) => `${cells.join("\t")}\n`).join("");
}

export async function collectApiFiles({ nodes }: StoredCluster, connectHost: ConnectHost): Promise<BundleFiles> {
  const steps = [...nodes.values()].flatMap(({ reconcileStep: step }) =>
    step?.spec.role === "control-plane" ? step : [],
  );
  if (steps.length === 0) return {};
  const collectFiles = async (): Promise<BundleFiles> => {
    const targets = steps.map(({ spec, secrets }) => ({ name: spec.name, ssh: secrets.ssh }));
    using controlPlane = await connectToAnyControlPlane({ connectHost }, targets, async (host) => {
      const client = await createAdminClient(host, steps[0]!.spec.apiEndpoints);
      if (!(await client.findReadyServer())) throw new Error("no API server is ready");
      return client;
    });
    const tables = Object.entries(API_TABLES).map(async ([name, path]) =>
      captureFailure(
        `${name}.error`,
        readTable(controlPlane.result, path).then((text) => ({ [name]: text })),
      ),
    );
    return Object.assign({}, ...(await Promise.all(tables))) as BundleFiles;
  };
  return addPrefix("api", await captureFailure("connection.error", collectFiles()));
}
