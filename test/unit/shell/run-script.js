import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { after } from "node:test";
import { listScriptFiles } from "../../../lib/host/scripts.ts";

const rootDirectory = mkdtempSync(join(tmpdir(), "pulumi-kubeadm-shell-"));
after(() => rmSync(rootDirectory, { recursive: true, force: true }));

/** Creates a directory that is removed after the test file. */
export const createTestDirectory = () => mkdtempSync(join(rootDirectory, "host-"));

/** Writes `files`, which maps paths relative to `directory` to their contents. */
export function writeFiles(directory, files) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, path)), { recursive: true });
    writeFileSync(join(directory, path), content);
  }
}

// Every host path in these scripts is under rootDirectory.
const scriptsDirectory = join(rootDirectory, "opt/pulumi-kubeadm/scripts");
for (const { name, content } of listScriptFiles(rootDirectory)) writeFiles(scriptsDirectory, { [name]: content });

/** Sources the script `name`, points its directories into `directory`, and runs `commands`. */
export function runScript(name, commands, { directory = createTestDirectory(), environment = {} } = {}) {
  const script = `
    source "$SCRIPT_PATH"
    STATE_DIR=$ROOT/state BINARIES_DIR=$ROOT/binaries PKI_DIR=$ROOT/pki MANIFESTS_DIR=$ROOT/manifests
    STOPPED_MANIFESTS_DIR=$ROOT/stopped STANDBY_DIR=$ROOT/standby STAGE_DIR=$ROOT/stage WORK_DIR=$ROOT/work
    ADMIN_KUBECONFIG=$ROOT/admin.conf KUBECTL_CACHE_DIR=$ROOT/cache
    cd "$ROOT"
    ${commands}`;
  const env = {
    PATH: process.env.PATH,
    ROOT: directory,
    SCRIPT_PATH: join(scriptsDirectory, `${name}.sh`),
    CRI_SOCKET: `unix://${directory}/cri.sock`,
    ...environment,
  };
  return new Promise((resolve) => {
    execFile("bash", ["--norc", "-c", script], { env }, (error, stdout, stderr) =>
      resolve({ exitCode: error ? error.code : 0, stdout, stderr }),
    ).stdin.end();
  });
}
