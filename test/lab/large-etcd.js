// A dedicated etcd on the host e1, whose database can be grown. Nothing compacts it, and no other component competes with it.
import { getProcessIds } from "./checks.js";
import { declareNodes, runOnHost } from "./lab.js";

const VALUE_BYTES = 1_400_000;

/** Makes the program of `stack` an `EtcdCluster` with `settings`. */
export function declareLargeEtcd(stack, settings) {
  const { ssh, downloads, kubernetesVersion, kubelet } = stack.args;
  const extraArgs = { "quota-backend-bytes": String(4 * 2 ** 30) };
  const patches = [{ target: "kubeletconfiguration", patch: kubelet }];
  const args = { ssh, downloads, kubernetesVersion, patches, members: declareNodes("e1"), extraArgs, ...settings };
  stack.source = `new (require("pulumi-kubeadm").EtcdCluster)("store", ${JSON.stringify(args)});`;
}

/** Adds keys under /large/, after the `valueCount` existing ones, until they hold `sizeBytes`. Returns their new count. */
export async function growDatabase(valueCount, sizeBytes) {
  const nextCount = Math.ceil(sizeBytes / VALUE_BYTES);
  await runOnHost(
    "e1",
    `set -e; cd /etc/kubernetes/pki/etcd; head -c ${VALUE_BYTES} /dev/urandom >/root/value
    seq ${valueCount + 1} ${nextCount} | xargs -P 4 -I N sh -c 'exec /proc/${(await getProcessIds("e1")).etcd}/root/usr/local/bin/etcdctl \
      --endpoints https://localhost:2379 --cacert ca.crt --cert healthcheck-client.crt --key healthcheck-client.key \
      --command-timeout 60s put /large/N </root/value >/dev/null'`,
  );
  return nextCount;
}
