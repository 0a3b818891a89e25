// A host under a temporary root: the real client and scripts, with fakes for every tool that would affect this machine.
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { bundleScript } from "../../../lib/host/scripts.ts";
import { SshConnection } from "../../../lib/host/ssh-connection.ts";
import { trustPinnedKey } from "../../../lib/host/ssh-dial.ts";
import { SshHostClient } from "../../../lib/host/ssh-host-client.ts";
import { startSshServer } from "../host/ssh-server.js";

export const STATE = "/var/lib/pulumi-kubeadm";
export const CRICTL = "/opt/pulumi-kubeadm/crictl-1.34.0/crictl";
export const IDENTITY = { clusterId: "c1", name: "n1", address: "192.0.2.1", criSocket: "unix:///missing.sock" };
export const KUBELET_PID = 100;

/** The content of /proc/PID/stat for a process that started at `startTime` centiseconds after boot. */
export const renderProcessStat = (startTime) => `1 (a b) S ${"0 ".repeat(18)}${startTime} 0\n`;

export const SYSTEMCTL = `case "$*" in *MainPID*kubelet) echo ${KUBELET_PID} ;; *NRestarts* | *MainPID*) echo 0 ;; esac`;

export async function createFakeHost(t, { shouldBeginReconcile = true } = {}) {
  const root = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "host-")));
  t.after(() => fs.rmSync(root, { recursive: true, force: true }));
  const { ssh, dropConnections } = await startSshServer(t);
  const connection = await SshConnection.connect({ name: "n1", ssh }, trustPinnedKey);
  const host = {
    root,
    dropConnections,
    client: new SshHostClient(connection, { rootDirectory: root }),
    exists: (path) => fs.lstatSync(root + path, { throwIfNoEntry: false }) !== undefined,
    read: (path) => fs.readFileSync(root + path, "utf8"),
    remove: (path) => fs.rmSync(root + path, { recursive: true }),
    write(path, content, mode = 0o644) {
      fs.mkdirSync(dirname(root + path), { recursive: true });
      fs.writeFileSync(root + path, content, { mode });
    },
    link(path, target) {
      fs.mkdirSync(dirname(root + path), { recursive: true });
      fs.symlinkSync(target, root + path);
    },
    /** Installs a tool that appends its arguments to /calls and runs `body`, in which $root is set. */
    fakeTool(tool, body = "") {
      const path = tool.includes("/") ? tool : `/usr/local/sbin/${tool}`;
      host.write(path, `#!/bin/sh\nroot=${root}\necho "\${0##*/} $*" >>$root/calls\n${body}\n`, 0o755);
    },
    listCalls: () => host.read("/calls").split("\n"),
    /** Runs shell code after a bundled script. */
    run: (script, code) => connection.run(`${bundleScript(script, root)}\n${code}`),
    toFiles: (contents) =>
      Object.entries(contents).map(([path, content]) => ({
        path: root + path,
        content,
        mode: "600",
        restartTargets: [],
      })),
    /** Applies `contents` by path. The other recorded paths are removed. */
    async apply(contents, options = {}) {
      const files = host.toFiles(contents);
      const managedPaths = files.map(({ path }) => path);
      const record = host.exists(`${STATE}/record`) ? host.read(`${STATE}/record`) : "";
      const recordedPaths = [...record.matchAll(/ (.*)/g)].map(([, path]) => path);
      const removedPaths = recordedPaths.filter((path) => !managedPaths.includes(path));
      await host.client.applyFiles({ changedFiles: files, managedPaths, removedPaths, restartTargets: [], ...options });
    },
  };
  for (const tool of ["journalctl", "iptables-save", "ip6tables-save", "nft", "findmnt", "umount", "ufw"])
    host.fakeTool(tool);
  host.fakeTool("ip", "exit 1");
  host.fakeTool("curl", "printf '000 '; exit 7");
  host.fakeTool("systemctl", SYSTEMCTL);
  host.fakeTool(CRICTL);
  for (const tool of ["sync", "sleep"]) host.link(`/usr/local/sbin/${tool}`, "/bin/true");
  host.write("/calls", "");
  host.write("/proc/uptime", "100.00 0.00\n");
  host.write(`/proc/${KUBELET_PID}/stat`, renderProcessStat(0));
  if (shouldBeginReconcile) {
    await host.client.addClaim({
      clusterId: "c1",
      claimId: "first",
      machine: "m1",
      isAdopting: false,
      staleClaimIds: [],
    });
    await host.client.beginReconcile(IDENTITY, false);
  }
  return host;
}

export const releaseClaim = (host, request = {}) =>
  host.client.releaseClaim({ clusterId: "c1", claimId: "first", shouldIgnoreOtherClaims: false, ...request });

/**
 * Runs `command` once for each `mv` and `rm` that it executes, from the same initial files, and kills it before that one.
 * `verify` runs after each kill. Returns the number of kills.
 */
export async function killAtEachChange(host, script, command, verify) {
  const snapshot = `${host.root}/snapshot`;
  const directories = ["etc", "var", "opt"];
  const copyTree = (from, to) => {
    for (const directory of directories) {
      fs.rmSync(join(to, directory), { recursive: true, force: true });
      fs.cpSync(join(from, directory), join(to, directory), { recursive: true, verbatimSymlinks: true });
    }
  };
  copyTree(host.root, snapshot);
  for (let killCount = 0; ; killCount++) {
    host.write("/changes", "");
    const hooks = `count_change() {
      echo >>"$ROOT_DIR/changes"
      mapfile changes <"$ROOT_DIR/changes"
      ((\${#changes[@]} <= ${killCount})) || kill -KILL $$ $BASHPID
    }
    mv() { count_change; command mv "$@"; }
    rm() { count_change; command rm "$@"; }`;
    const error = await host.run(script, `${hooks}\n${command}`).then(
      () => undefined,
      (failure) => failure,
    );
    if (!error) return killCount;
    if (host.read("/changes").length <= killCount) throw error;
    await verify(killCount);
    copyTree(snapshot, host.root);
  }
}
