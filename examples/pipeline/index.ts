// The stack that cluster.yml deploys.
import * as pulumi from "@pulumi/pulumi";
import { Cluster } from "pulumi-kubeadm";

const cluster = new Cluster("prod", {
  kubernetesVersion: "1.37.3",
  ssh: { user: "ops", privateKey: new pulumi.Config().requireSecret("sshKey") },
  // An unreachable host fails the preview. By default it only causes a warning.
  survey: "required",
  controlPlanes: { cp1: { address: "192.0.2.11" } },
});

export const kubeconfig = cluster.kubeconfig;
