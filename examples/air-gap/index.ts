// Hosts that reach only a mirror, and are reached only through a bastion.
// Fill the mirror from `pulumi-kubeadm images list` and `pulumi-kubeadm files list`.
import * as pulumi from "@pulumi/pulumi";
import { Cluster } from "pulumi-kubeadm";

const config = new pulumi.Config();
const mirror = "https://mirror.example.com";
const credentials = { username: "nodes", password: config.requireSecret("mirrorPassword"), ca: config.get("mirrorCa") };

const cluster = new Cluster("sealed", {
  kubernetesVersion: "1.37.3",
  ssh: { user: "ops", proxy: { host: "192.0.2.2" } },
  downloads: {
    ...credentials,
    kubernetes: `${mirror}/kubernetes`,
    containerd: `${mirror}/containerd`,
    runc: `${mirror}/runc`,
    cniPlugins: `${mirror}/cni-plugins`,
    crictl: `${mirror}/crictl`,
  },
  registries: { _default: { ...credentials, mirror: `${mirror}:5000` } },
  controlPlanes: { cp1: { address: "192.0.2.11" } },
  workers: { w1: { address: "192.0.2.21" } },
});

export const kubeconfig = cluster.kubeconfig;
