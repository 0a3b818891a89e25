// etcd on three hosts of its own.
import { Cluster, EtcdCluster } from "pulumi-kubeadm";

const etcdCluster = new EtcdCluster("store", {
  members: {
    e1: { address: "192.0.2.61" },
    e2: { address: "192.0.2.62" },
    e3: { address: "192.0.2.63" },
  },
  backup: { schedule: "hourly" },
});

const cluster = new Cluster("prod", {
  kubernetesVersion: "1.37.3",
  etcd: { external: etcdCluster.client },
  controlPlanes: { cp1: { address: "192.0.2.11" }, cp2: { address: "192.0.2.12" } },
  workers: { w1: { address: "192.0.2.21" } },
});

export const kubeconfig = cluster.kubeconfig;
