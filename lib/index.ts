export { BootstrapToken, type BootstrapTokenArgs } from "./components/bootstrap-token.ts";
export { Cluster, type ClusterArgs } from "./components/cluster.ts";
export { EtcdCluster, type EtcdClient, type EtcdClusterArgs } from "./components/etcd-cluster.ts";
export {
  ControlPlaneNode,
  WorkerNode,
  type ClusterNode,
  type ControlPlaneNodeArgs,
  type EtcdMember,
  type WorkerNodeArgs,
} from "./components/nodes.ts";
export type * from "./config/types/index.ts";
export { fromKubeadmConfig, type KubeadmConfigOptions } from "./kubeadm-config/index.ts";
