// The temporary static pods of a restore, which run etcd's own image.
import { getRestoreDirectory } from "../../config/paths.ts";
import { getEtcdLine } from "../../config/versions.ts";
import { parseEtcdPod } from "../../policy/desired-files.ts";
import type { ReconcileStep, Restore } from "../../state/steps.ts";
import { formatPeerUrl } from "../../util/network.ts";
import { toYaml } from "../../util/yaml.ts";

const WORK_DIRECTORY = "/restoring";

export const getExportDirectory = (etcdDataDirectory: string): string => `${etcdDataDirectory}/exporting`;

const getImageTag = (image: string): string => /:v?([^:@/]+)(@|$)/.exec(image)?.[1] ?? "";

/** The pod mounts `hostDirectory` as its working directory. */
function renderPod({ files }: ReconcileStep, name: string, command: string[], hostDirectory: string): string {
  const { spec } = parseEtcdPod(files);
  const { image, imagePullPolicy } = spec.containers[0]!;
  const volumeMounts = [{ name: "work", mountPath: WORK_DIRECTORY }];
  return toYaml({
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name, namespace: "kube-system" },
    spec: {
      securityContext: spec.securityContext,
      hostNetwork: true,
      restartPolicy: "Never",
      priority: 2000001000,
      priorityClassName: "system-node-critical",
      containers: [{ name, image, imagePullPolicy, command, workingDir: WORK_DIRECTORY, volumeMounts }],
      volumes: [{ name: "work", hostPath: { path: hostDirectory } }],
    },
  });
}

/** Unpacks the snapshot as this member's data. */
export function renderRestorePod(step: ReconcileStep, restore: Restore): string {
  const { spec, files, runOptions } = step;
  const command = [
    getEtcdLine(getImageTag(String(parseEtcdPod(files).spec.containers[0]!.image))).restoreBinary,
    ...["snapshot", "restore", `${WORK_DIRECTORY}/snapshot.db`, `--data-dir=${WORK_DIRECTORY}/data`],
    `--name=${spec.name}`,
    `--initial-cluster=${runOptions.initialCluster}`,
    `--initial-advertise-peer-urls=${formatPeerUrl(spec.address)}`,
    // A new token gives a new cluster ID, so a member with the old data is never accepted as a peer.
    `--initial-cluster-token=restore-${Buffer.from(restore.id).toString("hex")}`,
    // Watchers hold revisions from after the snapshot. A higher, compacted revision makes them all list again.
    `--bump-revision=${Math.floor(restore.requestedAtSeconds * 1000)}`,
    "--mark-compacted",
  ];
  return renderPod(step, "etcd-restore", command, getRestoreDirectory(spec.etcdDataDirectory!));
}

/**
 * Runs a copy of a member's data as a cluster of one. It listens only on Unix sockets in its working directory, and has
 * no peer certificate, so that neither a client nor a former peer can exchange anything with it.
 */
export function renderExportPod(step: ReconcileStep, memberName: string): string {
  const command = [
    ...["etcd", `--name=${memberName}`, `--data-dir=${WORK_DIRECTORY}/data`, "--force-new-cluster"],
    ...["--listen-client-urls=unix://client:0", "--advertise-client-urls=unix://client:0"],
    ...["--listen-peer-urls=unix://peer:0", "--enable-grpc-gateway=false"],
    // A negative quota is none. Under a lower one than the member had, the writes in its log would fail.
    "--quota-backend-bytes=-1",
  ];
  return renderPod(step, "etcd-export", command, getExportDirectory(step.spec.etcdDataDirectory!));
}
