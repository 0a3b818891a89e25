import { findArgValue, mergeArgs } from "../config/args.ts";
import { getEtcdImageTag, getImages } from "../config/artifacts.ts";
import { getEtcdDataDirectory, type ClusterConfig } from "../config/defaults.ts";
import type { NodeConfig } from "../config/node.ts";
import { formatHostPort, formatHttpsUrl, isIPv6, parseEndpoint } from "../util/network.ts";
import { getPkiPath } from "../config/paths.ts";
import { getEtcdLine } from "../config/versions.ts";
import { renderProbes } from "./probes.ts";
import { createDirectoryVolume, renderStaticPod, type Pod } from "./static-pod.ts";

export const getLoopbackAddress = (node: NodeConfig): string => (isIPv6(node.address) ? "::1" : "127.0.0.1");

/** A member's pod as `kubeadm init` writes it. The step that starts it sets `--initial-cluster` from the live members. */
export function renderEtcdPod(config: ClusterConfig, node: NodeConfig): Pod {
  const extra = config.etcd?.local;
  const clientUrl = formatHttpsUrl(node.address, 2379);
  const peerUrl = formatHttpsUrl(node.address, 2380);
  const defaults = {
    name: node.name,
    "advertise-client-urls": clientUrl,
    "cert-file": getPkiPath("etcd/server.crt"),
    "client-cert-auth": "true",
    "data-dir": getEtcdDataDirectory(config),
    "initial-advertise-peer-urls": peerUrl,
    "initial-cluster": `${node.name}=${peerUrl}`,
    "key-file": getPkiPath("etcd/server.key"),
    "listen-client-urls": `${formatHttpsUrl(getLoopbackAddress(node), 2379)},${clientUrl}`,
    "listen-metrics-urls": `http://${formatHostPort(getLoopbackAddress(node), 2381)}`,
    "listen-peer-urls": peerUrl,
    "peer-cert-file": getPkiPath("etcd/peer.crt"),
    "peer-client-cert-auth": "true",
    "peer-key-file": getPkiPath("etcd/peer.key"),
    "peer-trusted-ca-file": getPkiPath("etcd/ca.crt"),
    "snapshot-count": "10000",
    "trusted-ca-file": getPkiPath("etcd/ca.crt"),
    ...getEtcdLine(getEtcdImageTag(config)).flags,
  };
  const args = mergeArgs(defaults, extra?.extraArgs);
  const metricsUrl = findArgValue(args, "listen-metrics-urls")!.split(",")[0]!;
  const scheme = metricsUrl.startsWith("https") ? "HTTPS" : "HTTP";
  return renderStaticPod(config, {
    name: "etcd",
    image: getImages(config).etcd,
    args,
    volumes: [
      createDirectoryVolume("etcd-data", getEtcdDataDirectory(config), false),
      createDirectoryVolume("etcd-certs", getPkiPath("etcd"), false),
    ],
    extra,
    annotations: { "kubeadm.kubernetes.io/etcd.advertise-client-urls": clientUrl },
    container: {
      resources: { requests: { cpu: "100m", memory: "100Mi" } },
      ...renderProbes(config, {
        ...parseEndpoint(metricsUrl, 2381),
        scheme,
        liveness: "/livez",
        readiness: "/readyz",
        startup: "/readyz",
      }),
    },
  });
}
