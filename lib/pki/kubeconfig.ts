import { KUBELET_CLIENT, getPkiPath } from "../config/paths.ts";
import { parseYaml, toYaml } from "../util/yaml.ts";
import type { KeyPair } from "./certificates.ts";
import { getKubeletIdentity } from "./certificate-specs.ts";

export interface KubeconfigFields {
  clusterName: string;
  server: string;
  /** The CA bundle in PEM, or the path of one. */
  ca: string;
  user: string;
  /** A key pair, a token, or the path of a file that holds both certificate and key. */
  credentials: KeyPair | { token: string } | { file: string };
}

const encodeBase64 = (text: string): string => Buffer.from(text).toString("base64");

function renderUserEntry(credentials: KubeconfigFields["credentials"]): object {
  if ("token" in credentials) return credentials;
  if ("file" in credentials) return { "client-certificate": credentials.file, "client-key": credentials.file };
  return {
    "client-certificate-data": encodeBase64(credentials.cert),
    "client-key-data": encodeBase64(credentials.key),
  };
}

const renderClusterEntry = (server: string, ca: string): object =>
  ca.startsWith("/")
    ? { server, "certificate-authority": ca }
    : { server, "certificate-authority-data": encodeBase64(ca) };

function renderEntries(
  { clusterName, server, ca, user, credentials }: KubeconfigFields,
  userEntryName: string,
): string {
  const context = `${user}@${clusterName}`;
  return toYaml({
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name: clusterName, cluster: renderClusterEntry(server, ca) }],
    users: [{ name: userEntryName, user: renderUserEntry(credentials) }],
    contexts: [{ name: context, context: { cluster: clusterName, user: userEntryName } }],
    "current-context": context,
  });
}

/** A kubeconfig for a host, with kubeadm's entry names. */
export const renderKubeconfig = (fields: KubeconfigFields): string => renderEntries(fields, fields.user);

/** Identifies a cluster among those whose kubeconfigs a user may merge. */
export interface ClusterOrigin {
  stackName: string;
  resourceName: string;
  clusterId: string;
}

/**
 * A kubeconfig for a user's machine. kubectl merges entries by name, so the user's entry has the cluster's name too, and
 * a name from `origin` replaces the default `clusterName`, which all clusters share.
 */
export function renderClientKubeconfig(fields: KubeconfigFields, origin: ClusterOrigin): string {
  const uniqueName = `${origin.stackName}-${origin.resourceName}-${origin.clusterId.slice(0, 8)}`;
  const clusterName = fields.clusterName === "kubernetes" ? uniqueName : fields.clusterName;
  return renderEntries({ ...fields, clusterName }, `${fields.user}@${clusterName}`);
}

/** The kubeconfig with no user that `cluster-info` publishes. */
export const renderDiscoveryKubeconfig = (server: string, ca: string): string =>
  toYaml({ apiVersion: "v1", kind: "Config", clusters: [{ name: "", cluster: renderClusterEntry(server, ca) }] });

/** The certificate and key embedded in a kubeconfig. */
export function parseKubeconfigCredentials(text: string): KeyPair {
  const user = parseYaml<{ users?: { user?: Record<string, string> }[] }>(text)?.users?.[0]?.user;
  const decodeField = (name: string): string => Buffer.from(user?.[name] ?? "", "base64").toString();
  return { cert: decodeField("client-certificate-data"), key: decodeField("client-key-data") };
}

/** By default it names the certificate that the kubelet rotates. */
export const renderKubeletKubeconfig = (
  clusterName: string,
  server: string,
  nodeName: string,
  credentials: { token: string } | { file: string } = { file: KUBELET_CLIENT },
): string =>
  renderKubeconfig({
    clusterName,
    server,
    ca: getPkiPath("ca.crt"),
    user: getKubeletIdentity(nodeName).commonName,
    credentials,
  });
