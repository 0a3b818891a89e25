// One machine that is control plane and worker. SSH uses your agent, as root.
import { Cluster } from "pulumi-kubeadm";

const cluster = new Cluster("solo", {
  kubernetesVersion: "1.37.3",
  controlPlanes: { solo: { address: "192.0.2.11", taints: [] } },
});

export const kubeconfig = cluster.kubeconfig;
