// The default versions of the release that wrote state format 1.
import { DEFAULT_RUNTIME_VERSIONS, RELEASES } from "../../../lib/config/versions.ts";

export const getFormat1Images = () => ({
  haproxy: "docker.io/library/haproxy:3.2.9-alpine",
  kubeRouter: "docker.io/cloudnativelabs/kube-router:v2.1.0",
});

/** Replaces the library's defaults in this process, so that a test sees only the differences that have another cause. */
export function useFormat1Defaults() {
  Object.assign(DEFAULT_RUNTIME_VERSIONS, { containerd: "2.1.5", runc: "1.3.3", cniPlugins: "1.8.0" });
  Object.assign(RELEASES[33], { etcd: "3.5.26-0", coredns: "v1.12.0" });
  Object.assign(RELEASES[34], { etcd: "3.6.5-0", coredns: "v1.12.1" });
}
