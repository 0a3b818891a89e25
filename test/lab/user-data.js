import { load } from "js-yaml";
import { runOnHost } from "./lab.js";

const SEED_DIRECTORY = "/var/lib/cloud/seed/nocloud";
/** The lab has configured the host's network and SSH key, and has no metadata service. */
const CLOUD_INIT_SETTINGS = {
  datasource_list: ["NoCloud"],
  network: { config: "disabled" },
  ssh_deletekeys: false,
  preserve_hostname: true,
  disable_root: false,
  growpart: { mode: "off" },
  resize_rootfs: false,
  apt: { preserve_sources_list: true },
};

/** Installs cloud-init on a host, and runs its stages with `userData`. Returns cloud-init's status. */
export async function runCloudInit(host, userData) {
  await runOnHost(host, `mkdir -p ${SEED_DIRECTORY} && cat >${SEED_DIRECTORY}/user-data`, userData);
  await runOnHost(
    host,
    `set -e; echo 'instance-id: ${host}' >${SEED_DIRECTORY}/meta-data
    mkdir -p /etc/cloud/cloud.cfg.d; cat >/etc/cloud/cloud.cfg.d/99-lab.cfg
    apt-get update; apt-get install -y --no-install-recommends cloud-init
    cloud-init init --local; cloud-init init; cloud-init modules --mode config; cloud-init modules --mode final`,
    JSON.stringify(CLOUD_INIT_SETTINGS),
  );
  return JSON.parse(await runOnHost(host, "cat /run/cloud-init/result.json")).v1;
}

/** Runs the two directives of `userData` directly, which saves the installation of cloud-init. */
export function applyUserData(host, userData) {
  const { write_files: files, runcmd: commands } = load(userData);
  const script = commands.map((args) => args.join(" ")).join(" && ");
  return runOnHost(host, `base64 -d | gunzip >${files[0].path} && ${script}`, files[0].content);
}
