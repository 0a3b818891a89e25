// containerd's files, for hosts where the library installs it, and its registry mirrors.
import { stringify } from "smol-toml";
import { getDownloads, getImages } from "../config/artifacts.ts";
import type { ClusterConfig } from "../config/defaults.ts";
import { createHostFile, createSecretFile, type HostFile } from "../config/node.ts";
import { PROXY_ENV, REGISTRIES_DIR, UNITS_DIR } from "../config/paths.ts";
import { encodeBasicCredentials } from "./registry-credentials.ts";
import { renderUnit } from "./systemd.ts";

const BIN_DIR = "/usr/local/bin";

const renderContainerdUnit = (binDirectory: string): string =>
  renderUnit({
    Unit: { After: "network.target", StartLimitIntervalSec: "0" },
    Service: {
      Type: "notify",
      EnvironmentFile: `-${PROXY_ENV}`,
      ExecStartPre: "-modprobe overlay",
      // containerd finds its shim and runc on the PATH.
      Environment: binDirectory === BIN_DIR ? undefined : `PATH=${binDirectory}:/usr/sbin:/usr/bin:/sbin:/bin`,
      ExecStart: `${binDirectory}/containerd`,
      Delegate: "yes",
      KillMode: "process",
      Restart: "always",
      RestartSec: "2",
      TasksMax: "infinity",
      OOMScoreAdjust: "-999",
    },
    Install: { WantedBy: "multi-user.target" },
  });

function renderContainerdConfig(config: ClusterConfig): string {
  const runc = {
    runtime_type: "io.containerd.runc.v2",
    options: { SystemdCgroup: config.kubelet?.cgroupDriver !== "cgroupfs" },
  };
  const document = {
    version: 3,
    imports: ["/etc/containerd/conf.d/*.toml"],
    plugins: {
      "io.containerd.cri.v1.images": {
        pinned_images: { sandbox: getImages(config).pause },
        registry: { config_path: REGISTRIES_DIR },
      },
      "io.containerd.cri.v1.runtime": { containerd: { runtimes: { runc } } },
    },
  };
  return `# Written by pulumi-kubeadm. Your own settings go in conf.d.\n${stringify(document)}\n`;
}

export function renderRuntimeFiles(config: ClusterConfig, kubeletVersion: string, binDirectory = BIN_DIR): HostFile[] {
  const { containerd, runc, crictl, kubectl } = getDownloads(config, kubeletVersion);
  const createSymlink = (path: string, target: string, shouldRestart = false): HostFile =>
    createHostFile(path, target, shouldRestart ? ["containerd"] : [], "link");
  return [
    ...["containerd", "containerd-shim-runc-v2", "ctr"].map((name) =>
      createSymlink(`${binDirectory}/${name}`, `${containerd.directory}/bin/${name}`, true),
    ),
    createSymlink(`${binDirectory}/runc`, `${runc.directory}/runc`, true),
    createSymlink(`${binDirectory}/crictl`, `${crictl.directory}/crictl`),
    createSymlink(`${binDirectory}/kubectl`, `${kubectl.directory}/kubectl`),
    createHostFile("/etc/crictl.yaml", "runtime-endpoint: unix:///run/containerd/containerd.sock\n", [], "644"),
    createHostFile("/etc/containerd/config.toml", renderContainerdConfig(config), ["containerd"]),
    createHostFile(`${UNITS_DIR}/containerd.service`, renderContainerdUnit(binDirectory), ["containerd"], "644"),
  ];
}

/** containerd reads these at each pull, so nothing restarts. */
export function renderRegistryFiles({ registries = {} }: ClusterConfig): HostFile[] {
  return Object.entries(registries).flatMap(([name, { username, password, ca, ...registry }]) => {
    const mirror = registry.mirror ?? `https://${name === "docker.io" ? "registry-1.docker.io" : name}`;
    const directory = `${REGISTRIES_DIR}/${name}`;
    const host = {
      ...(ca && { ca: `${directory}/ca.crt` }),
      ...(/^https?:\/\/[^/]+\/.*v2\b/.test(mirror) && { override_path: true }),
      ...(username && {
        header: { Authorization: `Basic ${encodeBasicCredentials(username, password)}` },
      }),
    };
    // `server` is the final fallback, so an air-gapped host never tries the registry itself. containerd 1.7 requires a `host` table.
    const hostsToml = `${stringify({ server: mirror, ...host, host: {} })}\n`;
    return [
      (username ? createSecretFile : createHostFile)(`${directory}/hosts.toml`, hostsToml),
      ...(ca ? [createHostFile(`${directory}/ca.crt`, ca)] : []),
    ];
  });
}
