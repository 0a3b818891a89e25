// Services of type LoadBalancer on your own network, with MetalLB in layer 2 mode.
import * as k8s from "@pulumi/kubernetes";
import { Cluster } from "pulumi-kubeadm";

const cluster = new Cluster("prod", {
  kubernetesVersion: "1.37.3",
  controlPlanes: { cp1: { address: "192.0.2.11" } },
  workers: { w1: { address: "192.0.2.21" }, w2: { address: "192.0.2.22" } },
});
const { provider } = cluster;

// MetalLB's speakers need TCP and UDP port 7946 open between the nodes.
const metallb = new k8s.helm.v3.Release(
  "metallb",
  {
    name: "metallb",
    chart: "metallb",
    version: "0.16.1",
    namespace: "metallb-system",
    createNamespace: true,
    repositoryOpts: { repo: "https://metallb.github.io/metallb" },
    // Layer 2 mode needs no BGP daemon, and kube-router has port 179.
    values: { frrk8s: { enabled: false }, speaker: { frr: { enabled: false } } },
  },
  { provider },
);

const createMetallbObject = (kind: string, name: string, spec: object) =>
  new k8s.apiextensions.CustomResource(
    name,
    { apiVersion: "metallb.io/v1beta1", kind, metadata: { name, namespace: metallb.namespace }, spec },
    { provider, dependsOn: metallb },
  );

// Unused addresses in the nodes' subnet, outside any DHCP range.
createMetallbObject("IPAddressPool", "services", { addresses: ["192.0.2.200-192.0.2.250"] });
createMetallbObject("L2Advertisement", "services", { ipAddressPools: ["services"] });

export const kubeconfig = cluster.kubeconfig;
