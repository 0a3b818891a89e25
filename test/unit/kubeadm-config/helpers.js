import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

const SAMPLES_DIR = join(import.meta.dirname, "samples");

/** The text of one cluster's kubeadm file in each API version, by the version. */
export const SAMPLES = Object.fromEntries(
  readdirSync(SAMPLES_DIR).map((name) => [name.replace(".yaml", ""), readFileSync(join(SAMPLES_DIR, name), "utf8")]),
);

/** One document. `version` is one of kubeadm's, or a whole API version. */
export const renderDocument = (kind, body = "", version = "v1beta4") =>
  `---\napiVersion: ${version.includes("/") ? version : `kubeadm.k8s.io/${version}`}\nkind: ${kind}\n${body}\n`;

export const renderClusterDocument = (body, version) => renderDocument("ClusterConfiguration", body, version);
export const renderInitDocument = (body, version) => renderDocument("InitConfiguration", body, version);
export const renderMasterDocument = (body, version = "v1alpha1") =>
  renderDocument("MasterConfiguration", body, version);
export const renderKubeletDocument = (body) =>
  renderDocument("KubeletConfiguration", body, "kubelet.config.k8s.io/v1beta1");
export const renderProxyDocument = (body) =>
  renderDocument("KubeProxyConfiguration", body, "kubeproxy.config.k8s.io/v1alpha1");
