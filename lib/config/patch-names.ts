import type { Patch } from "./types/index.ts";

export const PATCH_TARGETS = [
  "etcd",
  "kube-apiserver",
  "kube-controller-manager",
  "kube-scheduler",
  "kubeletconfiguration",
  "corednsdeployment",
  "kubeproxydaemonset",
] as const satisfies Patch["target"][];

export const PATCH_TYPES = ["strategic", "merge", "json"] as const satisfies Patch["type"][];
