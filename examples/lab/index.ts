import * as pulumi from "@pulumi/pulumi";
import { Cluster, type ClusterArgs } from "pulumi-kubeadm";

// What lab hosts need: their SSH key, and the mirror. `npm start` sets it from `lab settings`.
const lab = JSON.parse(new pulumi.Config().require("lab")) as Partial<ClusterArgs>;

const cluster = new Cluster("lab", {
  ...lab,
  kubernetesVersion: "1.37.3",
  controlPlanes: {
    cp1: { address: "10.77.0.11" },
    cp2: { address: "10.77.0.12" },
    cp3: { address: "10.77.0.13" },
  },
  workers: {
    w1: { address: "10.77.0.21" },
    w2: { address: "10.77.0.22" },
  },
});

export const kubeconfig = cluster.kubeconfig;
