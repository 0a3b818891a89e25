// A default StorageClass whose volumes are directories on the nodes.
import * as k8s from "@pulumi/kubernetes";
import { Cluster } from "pulumi-kubeadm";

const cluster = new Cluster("prod", {
  kubernetesVersion: "1.37.3",
  controlPlanes: { cp1: { address: "192.0.2.11" } },
  workers: { w1: { address: "192.0.2.21" } },
});
const { provider } = cluster;

const provisioner = new k8s.yaml.v2.ConfigFile(
  "local-path",
  { file: "https://raw.githubusercontent.com/rancher/local-path-provisioner/v0.0.37/deploy/local-path-storage.yaml" },
  { provider },
);

new k8s.storage.v1.StorageClass(
  "local",
  {
    metadata: { name: "local", annotations: { "storageclass.kubernetes.io/is-default-class": "true" } },
    provisioner: "rancher.io/local-path",
    // The volume is created on the node that its first pod is scheduled to.
    volumeBindingMode: "WaitForFirstConsumer",
    reclaimPolicy: "Retain",
  },
  { provider, dependsOn: provisioner },
);

export const kubeconfig = cluster.kubeconfig;
