// Runs the real kubeadm with no network, and with a temporary directory as its root.
import { execFile, execFileSync } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";

const PACKAGED_VERSIONS = ["1.31.4", "1.32.3", "1.33.4", "1.34.3"];
/** The lab may have to compile these, so LAB_VERSIONS, if it is set, selects among them. */
const COMPILED_VERSIONS = ["1.35.8", "1.36.7", "1.37.3"];
const VERSIONS = [
  ...PACKAGED_VERSIONS,
  ...COMPILED_VERSIONS.filter((version) => process.env.LAB_VERSIONS?.split(" ").includes(version) ?? true),
];
const LAB_SCRIPT = join(import.meta.dirname, "../../lab/lab");
const binaryPaths = new Map();

function getBinaryPath(version) {
  if (!binaryPaths.has(version))
    binaryPaths.set(version, execFileSync(LAB_SCRIPT, ["path", "kubeadm", version], { encoding: "utf8" }).trim());
  return binaryPaths.get(version);
}

/** `subcommand` is space-separated. kubeadm reads `/kubeadm.yaml` under `root`. */
function runKubeadm(version, root, subcommand) {
  const namespaces = process.getuid() === 0 ? ["--net"] : ["--net", "--map-root-user"];
  const command = [getBinaryPath(version), ...subcommand.split(" "), "--rootfs", root, "--config", "/kubeadm.yaml"];
  // kubeadm copies proxy variables from its environment into the pods.
  return promisify(execFile)("unshare", [...namespaces, ...command], { env: { PATH: process.env.PATH } });
}

export { runKubeadm, VERSIONS };
