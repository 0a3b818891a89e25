// Compares the desired versions with those on a host, which can be newer than Pulumi's state says.
import { getMinorVersion } from "../config/versions.ts";
import type { HostState } from "../host/host-state.ts";
import type { DesiredStep } from "./desired-files.ts";
import { findPodVersion } from "./manifests.ts";
import { isJoining } from "./node-diff.ts";

/** Returns an error message if the step would take the host's API server, kubelet or etcd back to an earlier minor. */
export function validateNoDowngrade(hostState: HostState, step: DesiredStep): string | undefined {
  const desired = { files: Object.fromEntries(step.files.map(({ path, content }) => [path, content])) };
  const getPodVersions = (pod: string) => [pod, findPodVersion(hostState, pod), findPodVersion(desired, pod)] as const;
  const versions = [
    // A host that has not joined may have any kubelet package installed.
    ...(isJoining(step, hostState)
      ? []
      : [getPodVersions("kube-apiserver"), ["kubelet", hostState.kubeletVersion, step.spec.kubeletVersion] as const]),
    ...(hostState.hasEtcdData ? [getPodVersions("etcd")] : []),
  ];
  for (const [component, hostVersion, desiredVersion] of versions) {
    if (hostVersion && desiredVersion && getMinorVersion(hostVersion) > getMinorVersion(desiredVersion)) {
      return `the host has ${component} ${hostVersion}, and ${desiredVersion} would be a downgrade across a minor. The stack's state may be older than the host. Set a version of the host's minor.`;
    }
  }
  return undefined;
}
