// The table of leaf certificates, as kubeadm lays them out.
import type { ClusterConfig } from "../config/defaults.ts";
import type { NodeConfig, RestartTarget } from "../config/node.ts";
import { normalizeHost, getNthAddress } from "../util/network.ts";
import { getKubeconfigPath, getPkiPath } from "../config/paths.ts";
import { hasFeature } from "../config/versions.ts";
import { listApiServerNames, getApiEndpoint, formatEndpointUrl } from "../config/endpoints.ts";
import type { CertificateIdentity } from "./certificates.ts";
import type { CaName } from "./cluster-keys.ts";

export interface CertificateSpec extends Omit<CertificateIdentity, "groups"> {
  /** A `.crt` file with its `.key` beside it, or a kubeconfig that embeds both. */
  path: string;
  issuer: CaName;
  restartTargets: RestartTarget[];
  /** The server that a kubeconfig names. */
  server?: string;
}

export const ADMINS_GROUP = "kubeadm:cluster-admins";
export const ADMIN: CertificateIdentity = {
  commonName: "kubernetes-admin",
  organization: ADMINS_GROUP,
  usages: ["client"],
};
export const SUPER_ADMIN: CertificateIdentity = {
  commonName: "kubernetes-super-admin",
  organization: "system:masters",
  usages: ["client"],
};
export const ETCD_CLIENT: CertificateIdentity = { commonName: "kube-apiserver-etcd-client", usages: ["client"] };

export const getKubeletIdentity = (nodeName: string): CertificateIdentity => ({
  commonName: `system:node:${nodeName}`,
  organization: "system:nodes",
  usages: ["client"],
});

const normalizeNames = (names: string[]): string[] => [...new Set(names.map(normalizeHost))].sort();

function listEtcdCertificateSpecs(config: ClusterConfig, node: NodeConfig): CertificateSpec[] {
  const createMemberSpec = (file: string, extraSans: string[] = []): CertificateSpec => ({
    path: getPkiPath(`etcd/${file}.crt`),
    issuer: "etcdCa",
    commonName: node.name,
    subjectAltNames: normalizeNames([node.name, "localhost", node.address, "127.0.0.1", "::1", ...extraSans]),
    usages: ["server", "client"],
    restartTargets: ["etcd"],
  });
  return [
    createMemberSpec("server", config.etcd?.local?.serverCertSANs),
    createMemberSpec("peer", config.etcd?.local?.peerCertSANs),
    {
      path: getPkiPath("etcd/healthcheck-client.crt"),
      issuer: "etcdCa",
      commonName: "kube-etcd-healthcheck-client",
      usages: ["client"],
      restartTargets: [],
    },
  ];
}

/** `extraSans` are added to the API server's certificate. */
export function listCertificateSpecs(
  config: ClusterConfig,
  node: NodeConfig,
  extraSans: string[] = [],
): CertificateSpec[] {
  if (node.role === "worker") return [];
  if (node.role === "etcd") return listEtcdCertificateSpecs(config, node);
  const { serviceSubnet, dnsDomain } = config.networking;
  const createApiServerSpec = (file: string, issuer: CaName, identity: CertificateIdentity): CertificateSpec => ({
    ...identity,
    path: getPkiPath(`${file}.crt`),
    issuer,
    restartTargets: ["kube-apiserver"],
  });
  const createKubeconfigSpec = (
    file: string,
    identity: CertificateIdentity,
    restartTargets: RestartTarget[],
  ): CertificateSpec => ({
    ...identity,
    path: getKubeconfigPath(file),
    issuer: "ca",
    restartTargets,
    server: formatEndpointUrl(getApiEndpoint(node)),
  });
  return [
    createApiServerSpec("apiserver", "ca", {
      commonName: "kube-apiserver",
      usages: ["server"],
      subjectAltNames: normalizeNames([
        ...["", ".default", ".default.svc", `.default.svc.${dnsDomain}`].map((suffix) => `kubernetes${suffix}`),
        node.name,
        node.address,
        node.advertiseAddress ?? node.address,
        getNthAddress(serviceSubnet, 1),
        ...listApiServerNames(config),
        ...extraSans,
      ]),
    }),
    createApiServerSpec("apiserver-kubelet-client", "ca", {
      commonName: "kube-apiserver-kubelet-client",
      ...(!hasFeature(config.kubernetesVersion, "kubeletClientByName") && { organization: ADMINS_GROUP }),
      usages: ["client"],
    }),
    createApiServerSpec("front-proxy-client", "frontProxyCa", { commonName: "front-proxy-client", usages: ["client"] }),
    ...(config.etcd?.external
      ? []
      : [
          createApiServerSpec("apiserver-etcd-client", "etcdCa", ETCD_CLIENT),
          ...listEtcdCertificateSpecs(config, node),
        ]),
    createKubeconfigSpec("admin", ADMIN, config.vip ? ["kube-vip"] : []),
    createKubeconfigSpec("super-admin", SUPER_ADMIN, []),
    createKubeconfigSpec("controller-manager", { commonName: "system:kube-controller-manager", usages: ["client"] }, [
      "kube-controller-manager",
    ]),
    createKubeconfigSpec("scheduler", { commonName: "system:kube-scheduler", usages: ["client"] }, ["kube-scheduler"]),
  ];
}
