import { API_PORT, getEtcdDataDirectory } from "../config/defaults.ts";
import { UNKNOWN } from "../util/errors.ts";
import { CLUSTER, INIT } from "../kubeadm-config/kinds.ts";
import { renderKubeadmConfig } from "../kubeadm-config/migrate.ts";
import { renderStackSource } from "../kubeadm-config/stack-source.ts";
import { loadClusterConfig } from "./stack.ts";

export async function run(options: { to: "yaml" | "typescript"; kubernetesVersion?: string }): Promise<string> {
  const defaults = await loadClusterConfig(options);
  const etcd = { local: { dataDir: getEtcdDataDirectory(defaults) } };
  if (options.to === "typescript")
    return renderStackSource({ ...defaults, etcd, controlPlanes: { cp1: { address: UNKNOWN, bindPort: API_PORT } } });
  const { clusterName, imageRepository, imagePullPolicy, encryptionAlgorithm, networking, timeouts } = defaults;
  return renderKubeadmConfig({
    [INIT]: {
      localAPIEndpoint: { bindPort: API_PORT },
      nodeRegistration: { imagePullPolicy, imagePullSerial: false },
      timeouts,
    },
    [CLUSTER]: {
      kubernetesVersion: `v${defaults.kubernetesVersion}`,
      certificateValidityPeriod: defaults.certificateValidityPeriod,
      caCertificateValidityPeriod: defaults.caCertificateValidityPeriod,
      clusterName,
      imageRepository,
      encryptionAlgorithm,
      networking,
      etcd,
    },
  });
}
