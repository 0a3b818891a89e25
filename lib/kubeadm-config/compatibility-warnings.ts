// Warnings for values that are converted unchanged, but will not work on a current Kubernetes.
import { getMinorVersion, OLDEST_MINOR, RELEASES } from "../config/versions.ts";
import type { Arg, Taint, TokenSettings } from "../config/types/index.ts";
import type { KubeadmDocuments } from "./documents.ts";
import { CLUSTER, COMPONENTS, INIT, KUBELET, NODE_KINDS, PROXY } from "./kinds.ts";

const OLD_FEATURE_GATES_WARNING =
  "is copied as it is. A component will not start with a feature gate that was removed, so check each.";
const SAMPLE_TOKEN = "abcdef.0123456789abcdef";

function warnAboutFlags(
  documents: KubeadmDocuments,
  fieldPath: string,
  component: (typeof COMPONENTS)[number] | "kubelet",
  isObsoleteVersion: boolean,
): void {
  for (const [index, { name, value }] of ((documents.getField(fieldPath) ?? []) as Arg[]).entries()) {
    const path = [...fieldPath.split("."), index, "name"];
    const [minor] =
      Object.entries(RELEASES).find(([, release]) => release.removedFlags[component]?.includes(name)) ?? [];
    if (minor)
      documents.addWarning(path, `--${name} does not exist in Kubernetes 1.${minor} and later. Remove it for those.`);
    if (/^[“”‘’„].*[“”‘’]$/.test(value))
      documents.addWarning(path, "has curly quotes, which are part of its value. Type plain ones.");
    if (name.startsWith("-"))
      documents.addWarning(path, "starts with a dash, and would get two more. Give the name alone.");
    if (isObsoleteVersion && name === "feature-gates") documents.addWarning(path, OLD_FEATURE_GATES_WARNING);
  }
}

function warnAboutNode(documents: KubeadmDocuments, fieldPath: string, isObsoleteVersion: boolean): void {
  warnAboutFlags(documents, `${fieldPath}.kubeletExtraArgs`, "kubelet", isObsoleteVersion);
  const { criSocket, taints } = (documents.getField(fieldPath) ?? {}) as { criSocket?: string; taints?: Taint[] };
  if (criSocket?.endsWith("/dockershim.sock"))
    documents.addWarning(
      `${fieldPath}.criSocket`,
      "is dockershim's, which the kubelet no longer has. Name your runtime's socket.",
    );
  if (taints?.some(({ key }) => key === "node-role.kubernetes.io/master"))
    documents.addWarning(
      `${fieldPath}.taints`,
      'has the "master" role. Add-ons now tolerate node-role.kubernetes.io/control-plane.',
    );
}

/** `isObsoleteVersion` is true if no supported kubeadm reads the file's API version. */
export function addCompatibilityWarnings(documents: KubeadmDocuments, isObsoleteVersion: boolean): void {
  const version = String(documents.getField(`${CLUSTER}.kubernetesVersion`));
  if (getMinorVersion(version) < OLDEST_MINOR)
    documents.addWarning(
      `${CLUSTER}.kubernetesVersion`,
      `${version} is too old. Raise it to 1.${OLDEST_MINOR} or later.`,
    );
  if (documents.getField(`${CLUSTER}.imageRepository`) === "k8s.gcr.io")
    documents.addWarning(`${CLUSTER}.imageRepository`, "gets no new images. Remove it to use the default.");
  for (const component of COMPONENTS)
    warnAboutFlags(documents, `${CLUSTER}.${component}.extraArgs`, component, isObsoleteVersion);
  for (const kind of NODE_KINDS) warnAboutNode(documents, `${kind}.nodeRegistration`, isObsoleteVersion);
  for (const fieldPath of [KUBELET, PROXY].map((kind) => `${kind}.featureGates`))
    if (isObsoleteVersion && documents.getField(fieldPath)) documents.addWarning(fieldPath, OLD_FEATURE_GATES_WARNING);
  if (
    ((documents.getField(`${INIT}.bootstrapTokens`) ?? []) as TokenSettings[]).some(
      ({ token }) => token === SAMPLE_TOKEN,
    )
  )
    documents.addWarning(
      `${INIT}.bootstrapTokens`,
      "has kubeadm's sample token, with which anyone could join. Replace it.",
    );
}
