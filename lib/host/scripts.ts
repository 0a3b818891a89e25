// The shell scripts: bundled for one call over SSH, or as files to install on a host.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import * as paths from "../config/paths.ts";
import { computeSha256 } from "../util/hash.ts";

/** The scripts whose functions the library calls. */
export type ScriptName =
  | "apply-files"
  | "backup"
  | "claims"
  | "common"
  | "cri"
  | "export-member"
  | "facts"
  | "files"
  | "health"
  | "host-setup"
  | "inspect"
  | "join"
  | "kubelet"
  | "machine"
  | "pod-network"
  | "prepare"
  | "reconcile"
  | "reset"
  | "restore";

export interface ScriptFile {
  name: string;
  content: string;
  sha256: string;
}

/** The exit statuses of `apply_files` after a rollback. They are outside the ranges of Bash, flock and timeout. */
export const EXIT_ROLLED_BACK_HEALTHY = 100;
export const EXIT_ROLLED_BACK_UNHEALTHY = 101;

const SOURCE_DIRECTORY = import.meta.dirname + "/scripts";
const PATHS_SCRIPT = "paths.sh";

const HOST_PATHS = {
  BINARIES_DIR: paths.BINARIES_DIR,
  ENCRYPTION_CONFIG: paths.ENCRYPTION_CONFIG,
  KUBELET_BINARY: paths.KUBELET_BINARY,
  KUBELET_CLIENT: paths.KUBELET_CLIENT,
  KUBELET_CONFIG: paths.KUBELET_CONFIG,
  KUBELET_DIR: paths.KUBELET_DIR,
  KUBELET_FLAGS: paths.KUBELET_FLAGS,
  KUBERNETES_DIR: paths.KUBERNETES_DIR,
  LOAD_BALANCER_CONFIG: paths.LOAD_BALANCER_CONFIG,
  MANIFESTS_DIR: paths.MANIFESTS_DIR,
  PKI_DIR: paths.PKI_DIR,
  PROXY_ENV: paths.PROXY_ENV,
  REGISTRIES_DIR: paths.REGISTRIES_DIR,
  RETIRED_ENCRYPTION_KEYS: paths.RETIRED_ENCRYPTION_KEYS,
  ROUTER_CNI_CONFIG: paths.ROUTER_CNI_CONFIG,
  RUN_DIR: "/run/pulumi-kubeadm",
  SCRIPTS_DIR: `${paths.BINARIES_DIR}/scripts`,
  STANDBY_DIR: `${paths.KUBERNETES_DIR}/standby`,
  STATE_DIR: paths.STATE_DIR,
  STOPPED_MANIFESTS_DIR: `${paths.KUBERNETES_DIR}/tmp/stopped`,
  SYSCTL_CONFIG: paths.SYSCTL_CONFIG,
  UNITS_DIR: paths.UNITS_DIR,
};

/** Quotes `value` as one Bash word. */
export const quoteShellArg = (value: string): string => `'${value.replaceAll("'", "'\\''")}'`;

export const renderShellCommand = (args: readonly string[]): string => args.map(quoteShellArg).join(" ");

/** The constants that the scripts share with TypeScript. `rootDirectory` prefixes every path; only tests set it. */
export function renderPathsScript(rootDirectory = ""): string {
  const variables = {
    ROOT_DIR: rootDirectory,
    ...Object.fromEntries(Object.entries(HOST_PATHS).map(([name, path]) => [name, rootDirectory + path])),
    EXIT_ROLLED_BACK_HEALTHY: String(EXIT_ROLLED_BACK_HEALTHY),
    EXIT_ROLLED_BACK_UNHEALTHY: String(EXIT_ROLLED_BACK_UNHEALTHY),
  };
  const assignments = Object.entries(variables).map(([name, value]) => `${name}=${quoteShellArg(value)}\n`);
  return `${assignments.join("")}export PATH=$ROOT_DIR/usr/local/sbin:$ROOT_DIR/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:$ROOT_DIR/opt/bin\n`;
}

// A plan needs these once for each host.
const bundleCache = new Map<string, string>();
const scriptFilesCache = new Map<string, ScriptFile[]>();

function readScript(fileName: string, rootDirectory: string): string {
  return fileName === PATHS_SCRIPT
    ? renderPathsScript(rootDirectory)
    : readFileSync(join(SOURCE_DIRECTORY, fileName), "utf8");
}

function inlineScripts(script: ScriptName, rootDirectory: string): string {
  const inlinedFileNames = new Set<string>();
  const inlineScript = (fileName: string): string => {
    if (inlinedFileNames.has(fileName)) return "";
    inlinedFileNames.add(fileName);
    return readScript(fileName, rootDirectory)
      .replace(/^\s*# .*\n/gm, "")
      .replace(/^source .*\/([\w-]+\.sh)"$/gm, (_, sourcedFileName: string) => inlineScript(sourcedFileName));
  };
  return inlineScript(`${script}.sh`);
}

/** A script without comments, with each sourced script inlined at its first `source` line. */
export const bundleScript = (script: ScriptName, rootDirectory = ""): string =>
  bundleCache.getOrInsertComputed(`${script} ${rootDirectory}`, () => inlineScripts(script, rootDirectory));

/** All scripts, sorted by name, for the units and the file changes that run on a host without a connection. */
export const listScriptFiles = (rootDirectory = ""): ScriptFile[] =>
  scriptFilesCache.getOrInsertComputed(rootDirectory, () =>
    [...readdirSync(SOURCE_DIRECTORY).filter((name) => name.endsWith(".sh")), PATHS_SCRIPT].sort().map((name) => {
      const content = readScript(name, rootDirectory);
      return { name, content, sha256: computeSha256(content) };
    }),
  );
