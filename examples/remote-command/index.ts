// A command of your own on a node, once it has joined, with the node's host key pinned.
import { remote } from "@pulumi/command";
import { Cluster, WorkerNode } from "pulumi-kubeadm";

const cluster = new Cluster("prod", {
  kubernetesVersion: "1.37.3",
  controlPlanes: { cp1: { address: "192.0.2.11" } },
});

const storage = new WorkerNode("db1", { cluster, address: "192.0.2.31" });

new remote.Command("volumes", {
  connection: storage.connection,
  create: "mkdir -p /srv/volumes",
});
