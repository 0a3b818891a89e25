import { getMinorVersion, KUBELET_SKEW } from "../versions.ts";

/** Kubernetes' skew policy is about minors, so a kubelet may try a newer patch release than the cluster's. */
export function validateKubeletVersion(
  kubeletVersion: string,
  clusterVersion: string,
  force = false,
): string | undefined {
  const minorsBehind = getMinorVersion(clusterVersion) - getMinorVersion(kubeletVersion);
  if (minorsBehind < 0)
    return `${kubeletVersion} is newer than the cluster's ${clusterVersion}. Raise the cluster's minor version first.`;
  if (minorsBehind > KUBELET_SKEW && !force)
    return `${kubeletVersion} is more than ${KUBELET_SKEW} minors behind the cluster's ${clusterVersion}. Raise it first, or set \`force\`.`;
  return undefined;
}
