// The cluster's CAs and keys, and the files that hold them on a host.
import { randomBytes } from "node:crypto";
import type { ClusterConfig } from "../config/defaults.ts";
import { parseDurationSeconds } from "../util/duration.ts";
import {
  COMPONENTS,
  createHostFile,
  createSecretFile,
  type HostFile,
  type RestartTarget,
  type Role,
} from "../config/node.ts";
import { ENCRYPTION_CONFIG, getPkiPath } from "../config/paths.ts";
import type { Fields } from "../config/types/index.ts";
import { toYaml } from "../util/yaml.ts";
import { generateCa, generatePrivateKey, getPublicKey, splitCertificates, type KeyPair } from "./certificates.ts";

export const CERTIFICATE_AUTHORITIES = {
  ca: { commonName: "kubernetes", file: "ca" },
  etcdCa: { commonName: "etcd-ca", file: "etcd/ca" },
  frontProxyCa: { commonName: "front-proxy-ca", file: "front-proxy-ca" },
};
export type CaName = keyof typeof CERTIFICATE_AUTHORITIES;
export type ClusterKeyName = CaName | "serviceAccount" | "encryption";

/**
 * One version of a cluster key. For the service-account key, `cert` is the public key. For encryption, `key` is a JSON
 * list of the API server's providers, and `cert` a JSON list of the resources that they cover.
 */
export type ClusterKey = KeyPair;

/** The versions of each cluster key that hosts accept. The first one signs. */
export type AcceptedKeys = Partial<Record<ClusterKeyName, ClusterKey[]>>;

export function listRequiredKeys(config: ClusterConfig, role: Role): ClusterKeyName[] {
  if (role === "etcd") return ["etcdCa"];
  return ["ca", ...(config.etcd?.external ? [] : ["etcdCa" as const]), "frontProxyCa", "serviceAccount", "encryption"];
}

export const createEncryptionKey = (providers: Fields[], resources = ["secrets"]): ClusterKey => ({
  key: JSON.stringify(providers),
  cert: JSON.stringify(resources),
});

export async function generateClusterKey(name: ClusterKeyName, config: ClusterConfig): Promise<ClusterKey> {
  if (name === "encryption") {
    if (config.kms) return createEncryptionKey([{ kms: { apiVersion: "v2", ...config.kms } }]);
    const key = { name: `key-${randomBytes(4).toString("hex")}`, secret: randomBytes(32).toString("base64") };
    return createEncryptionKey([{ secretbox: { keys: [key] } }]);
  }
  if (name === "serviceAccount") {
    const key = await generatePrivateKey(config.encryptionAlgorithm);
    return { key, cert: getPublicKey(key) };
  }
  if (name === "ca" && config.ca) return { cert: splitCertificates(config.ca.cert).join(""), key: config.ca.key };
  return generateCa(
    CERTIFICATE_AUTHORITIES[name].commonName,
    config.encryptionAlgorithm,
    parseDurationSeconds(config.caCertificateValidityPeriod),
  );
}

/**
 * The certificates that verifiers trust. The root above an intermediate CA is omitted, since it would admit the client
 * certificates of every other CA under that root.
 */
export const renderCaBundle = (keys: ClusterKey[] = []): string =>
  keys.map((key) => splitCertificates(key.cert)[0]).join("");

/** The controller manager signs with a file of exactly one certificate, which `ca.crt` is not during a rotation. */
export const SIGNER_CERT = getPkiPath("ca-signer.crt");

export const listEncryptedResources = (keys: ClusterKey[]): string[] => [
  ...new Set(keys.flatMap((key) => JSON.parse(key.cert) as string[])),
];

function renderEncryptionConfig(keys: ClusterKey[]): string {
  const allProviders = [...keys.flatMap((key) => JSON.parse(key.key) as Fields[]), { identity: {} }];
  const providers = [...new Map(allProviders.map((provider) => [JSON.stringify(provider), provider])).values()];
  return toYaml({
    apiVersion: "apiserver.config.k8s.io/v1",
    kind: "EncryptionConfiguration",
    resources: [{ resources: listEncryptedResources(keys), providers }],
  });
}

/** The files that hold the cluster keys. A worker gets the cluster CA's certificate and nothing else. */
export function renderKeyFiles(acceptedKeys: AcceptedKeys, role: Role): HostFile[] {
  if (role === "worker") return [createHostFile(getPkiPath("ca.crt"), renderCaBundle(acceptedKeys.ca), ["kubelet"])];
  const [apiServer, controllerManager] = COMPONENTS;
  const renderCaFiles = (
    name: CaName,
    certRestartTargets: RestartTarget[],
    keyRestartTargets: RestartTarget[] = [],
  ): HostFile[] => {
    const keys = acceptedKeys[name];
    const path = getPkiPath(CERTIFICATE_AUTHORITIES[name].file);
    return keys
      ? [
          createHostFile(`${path}.crt`, renderCaBundle(keys), certRestartTargets),
          createSecretFile(`${path}.key`, keys[0]!.key, keyRestartTargets),
        ]
      : [];
  };
  if (role === "etcd") return renderCaFiles("etcdCa", ["etcd"]);
  const { ca = [], serviceAccount = [], encryption = [] } = acceptedKeys;
  return [
    ...renderCaFiles("ca", [...COMPONENTS, "kubelet"], [controllerManager]),
    ...(ca.length > 1 ? [createHostFile(SIGNER_CERT, renderCaBundle(ca.slice(0, 1)), [controllerManager])] : []),
    ...renderCaFiles("etcdCa", ["etcd", apiServer]),
    ...renderCaFiles("frontProxyCa", [apiServer, controllerManager]),
    createHostFile(getPkiPath("sa.pub"), serviceAccount.map((key) => key.cert).join(""), [apiServer]),
    createSecretFile(getPkiPath("sa.key"), serviceAccount[0]!.key, [apiServer, controllerManager]),
    createSecretFile(ENCRYPTION_CONFIG, renderEncryptionConfig(encryption), [apiServer]),
  ];
}
