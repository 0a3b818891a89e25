export type * from "./access.ts";
export type * from "./cluster.ts";
export type * from "./components.ts";
export type * from "./host-configuration.ts";
export type * from "./kube-proxy.ts";
export type * from "./kubelet.ts";
export type * from "./node.ts";
export type * from "./operations.ts";
