// Three control planes, two pools of workers, hourly snapshots, and a kubeconfig for a pipeline.
import * as pulumi from "@pulumi/pulumi";
import { Cluster } from "pulumi-kubeadm";

const cluster = new Cluster(
  "prod",
  {
    kubernetesVersion: "1.37.3",
    ssh: { user: "ops", privateKey: new pulumi.Config().requireSecret("sshKey") },
    controlPlanes: {
      cp1: { address: "192.0.2.11" },
      cp2: { address: "192.0.2.12" },
      cp3: { address: "192.0.2.13" },
    },
    pools: { default: { maxUnavailable: "50%" }, storage: { drain: { timeout: "30m" } } },
    workers: {
      w1: { address: "192.0.2.21" },
      w2: { address: "192.0.2.22" },
      db1: { address: "192.0.2.31", pool: "storage", taints: [{ key: "storage", effect: "NoSchedule" }] },
    },
    apiServer: { audit: true },
    backup: { schedule: "hourly", keep: 48 },
    users: { deployer: { clusterRole: "edit", namespace: "default", validity: "720h" } },
  },
  { protect: true },
);

export const kubeconfig = cluster.kubeconfig;
export const deployer = cluster.userKubeconfigs.deployer;
export const expiry = cluster.certificateExpiry;
