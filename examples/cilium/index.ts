// Cilium as the pod network, in place of kube-proxy too.
import * as k8s from "@pulumi/kubernetes";
import { Cluster } from "pulumi-kubeadm";

const cluster = new Cluster("prod", {
  kubernetesVersion: "1.37.3",
  cni: "none",
  proxy: { disabled: true },
  controlPlanes: { cp1: { address: "192.0.2.11" } },
  workers: { w1: { address: "192.0.2.21" } },
});

// With no kube-proxy, Cilium needs an address of the API that is valid on every node.
const api = cluster.internalEndpoint.apply((url) => new URL(url));

new k8s.helm.v3.Release(
  "cilium",
  {
    name: "cilium",
    chart: "cilium",
    version: "1.20.4",
    namespace: "kube-system",
    repositoryOpts: { repo: "https://helm.cilium.io" },
    values: {
      kubeProxyReplacement: true,
      k8sServiceHost: api.hostname,
      k8sServicePort: api.port,
      ipam: { mode: "kubernetes" },
      // Where containerd looks for plugins. For Debian's own containerd package, it is /usr/lib/cni.
      cni: { binPath: "/opt/cni/bin" },
    },
  },
  { provider: cluster.provider },
);

export const kubeconfig = cluster.kubeconfig;
