// Takes over a running kubeadm cluster. `pulumi-kubeadm adopt --host 192.0.2.11` writes such a file.
import { Cluster } from "pulumi-kubeadm";

const cluster = new Cluster("kubernetes", {
  adopt: true,
  kubernetesVersion: "1.37.3",
  controlPlaneEndpoint: "api.example.com:6443",
  networking: { podSubnet: "10.32.0.0/16" },
  // The pod network that the cluster already has stays yours.
  cni: "none",
  controlPlanes: {
    cp1: { address: "192.0.2.11" },
    cp2: { address: "192.0.2.12" },
    cp3: { address: "192.0.2.13" },
  },
  workers: { w1: { address: "192.0.2.21" } },
});

export const kubeconfig = cluster.kubeconfig;
