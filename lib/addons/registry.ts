import type { ClusterConfig } from "../config/defaults.ts";
import type { Addon } from "./addon.ts";
import { apiLoadBalancer } from "./api-load-balancer.ts";
import { coredns } from "./coredns.ts";
import { kubeProxy } from "./kube-proxy.ts";
import { kubeRouter } from "./kube-router.ts";
import { metricsServer } from "./metrics-server.ts";

/** In the order in which their objects are applied. CoreDNS loses 30 s if it starts before kube-proxy. */
const ADDONS: Addon[] = [apiLoadBalancer, kubeProxy, kubeRouter, coredns, metricsServer];

export const listEnabledAddons = (config: ClusterConfig): Addon[] => ADDONS.filter((addon) => addon.isEnabled(config));
