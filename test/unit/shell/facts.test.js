import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readdirSync, renameSync } from "node:fs";
import { createServer } from "node:net";
import { describe, test } from "node:test";
import * as fc from "fast-check";
import { renderShellCommand } from "../../../lib/host/scripts.ts";
import { createFakeHost, CRICTL, IDENTITY, STATE } from "./fake-host.js";

const SCRIPTS = "/opt/pulumi-kubeadm/scripts";
const gatherFacts = (host) =>
  host.client.gatherFacts({ address: "192.0.2.1", etcdDataDirectory: `${host.root}/var/lib/etcd` });

describe("host facts and records", { concurrency: true }, () => {
  test("quoted arguments and file contents arrive unchanged, except for NULs", async (t) => {
    const host = await createFakeHost(t, { shouldBeginReconcile: false });
    const args = [
      ...(await fc.sample(fc.string({ unit: "grapheme" }), { seed: 1, numRuns: 100 })),
      "it's $(id) `id` \\ \n%s",
    ];
    assert.deepEqual(
      (await host.run("common", `printf '%s\\0' ${renderShellCommand(args)}`)).split("\0").slice(0, -1),
      args,
    );
    const contents = ["", "\uFEFF a\\b\r\n\n\n", "a\0\0b\0", "\x01\x7f é\t", "x\n".repeat(50_000)];
    for (const [index, content] of contents.entries()) host.write(`/${index}`, content);
    const files = await host.client.readFiles([...contents.keys(), "missing"].map((name) => `${host.root}/${name}`));
    assert.deepEqual(
      Object.values(files),
      contents.map((content) => content.replaceAll("\0", "")),
    );
  });

  test("a host without crictl is read with containerd's tools, and nothing is written", async (t) => {
    const host = await createFakeHost(t, { shouldBeginReconcile: false });
    host.remove("/opt");
    host.write("/run/containerd/file", "");
    const server = createServer().listen(`${host.root}/run/containerd/containerd.sock`);
    t.after(() => server.close());
    await once(server, "listening");
    host.fakeTool("ctr", "echo 'io.containerd.grpc.v1  cri  linux/amd64  ok'");
    host.fakeTool("containerd", `printf '[plugins."io.containerd.grpc.v1.cri"]\\nsandbox_image = "pause:3"\\n'`);
    host.write(`${STATE}/reset-incomplete`, "c1");
    const listFiles = () => readdirSync(host.root, { recursive: true }).sort();
    const filesBefore = listFiles();
    const { runtime, hostProperties, isResetIncomplete } = await gatherFacts(host);
    assert.deepEqual(
      [
        runtime.isRunning,
        runtime.sandboxImage,
        hostProperties.cgroupDriver,
        hostProperties.isRuntimeManaged,
        isResetIncomplete,
      ],
      [true, "pause:3", "cgroupfs", false, true],
    );
    assert.deepEqual(listFiles(), filesBefore);
  });

  test("binaries that the library installed are recognized when /opt is a symbolic link", async (t) => {
    const host = await createFakeHost(t);
    renameSync(`${host.root}/opt`, `${host.root}/var/opt`);
    host.link("/opt", "var/opt");
    for (const [name, directory] of [
      ["containerd", "containerd-2.1.5/bin"],
      ["kubelet", "kubelet-1.34.2"],
    ]) {
      host.fakeTool(`/opt/pulumi-kubeadm/${directory}/${name}`);
      host.link(`/usr/local/bin/${name}`, `${host.root}/opt/pulumi-kubeadm/${directory}/${name}`);
    }
    const { hostProperties, kubeletVersion } = await gatherFacts(host);
    assert.deepEqual([hostProperties.isRuntimeManaged, kubeletVersion], [true, "1.34.2"]);
  });

  test("a NOSPACE alarm is reported, and leaves the members healthy", async (t) => {
    const host = await createFakeHost(t);
    host.write("/var/lib/etcd/member/wal/0.wal", "");
    const members = [1, 2].map((id) => ({
      ID: `${id}`,
      name: `cp${id}`,
      peerURLs: [`https://192.0.2.${id}:2380`],
      clientURLs: [`https://192.0.2.${id}:2379`],
    }));
    const status = { version: "3.6.5", dbSize: "4096", errors: ["memberID:1 alarm:NOSPACE "] };
    const replies = `${JSON.stringify({ members })}\t${JSON.stringify(status)}\t`;
    host.fakeTool(
      "curl",
      `case "$*" in *member/list*) printf %s '${replies}' ;; *kv/range*) printf '200 000 '; exit 7 ;; esac`,
    );
    assert.deepEqual((await gatherFacts(host)).etcd, {
      members: [
        { name: "cp1", address: "192.0.2.1", isLearner: false, isHealthy: true },
        { name: "cp2", address: "192.0.2.2", isLearner: false, isHealthy: false },
      ],
      version: "3.6.5",
      databaseSizeBytes: 4096,
      hasNoSpaceAlarm: true,
    });
  });

  test("every completed maintenance is remembered, format 1's included", async (t) => {
    const host = await createFakeHost(t);
    const readMaintenance = async () => {
      const { completedMaintenanceIds, pendingRebootMaintenanceId } = await host.client.readState();
      return [completedMaintenanceIds.toSorted(), pendingRebootMaintenanceId];
    };
    host.write(`${STATE}/maintenance`, "a (before its reboot)");
    assert.deepEqual(await readMaintenance(), [[], "a"]);
    host.write(`${STATE}/maintenance`, "a");
    await host.client.recordMaintenance("b c", "pending-reboot");
    assert.deepEqual(await readMaintenance(), [["a"], "b c"]);
    for (const id of ["b c", "d", "d"]) await host.client.recordMaintenance(id, "completed");
    assert.deepEqual(await readMaintenance(), [["a", "b c", "d"], undefined]);
  });

  test("outdated scripts are replaced, and only the long-running services restart", async (t) => {
    const host = await createFakeHost(t);
    for (const unit of ["approve.service", "renew.service", "renew.timer"])
      host.write(`/etc/systemd/system/pulumi-kubeadm-${unit}`, "");
    await host.client.beginReconcile(IDENTITY, false);
    assert.equal((await host.client.readState()).areScriptsCurrent, true);
    host.write(`${SCRIPTS}/swap.sh`, "");
    assert.equal((await host.client.readState()).areScriptsCurrent, false);
    await host.client.beginReconcile(IDENTITY, false);
    assert.deepEqual(
      [(await host.client.readState()).areScriptsCurrent, host.exists(`${SCRIPTS}/swap.sh`)],
      [true, false],
    );
    assert.deepEqual(host.listCalls().filter(Boolean), ["systemctl try-restart pulumi-kubeadm-approve.service"]);
  });

  test("finishing keeps the used binaries and the newest crictl and kubectl", async (t) => {
    const host = await createFakeHost(t);
    for (const directory of ["crictl-1.9.0", "kubectl-1.34.9", "kubectl-1.34.10", "kubelet-1.34.1", "kubelet-1.34.10"])
      host.write(`/opt/pulumi-kubeadm/${directory}/${directory.split("-")[0]}`, "");
    await host.client.finishReconcile([`${host.root}/opt/pulumi-kubeadm/kubelet-1.34.10/kubelet`]);
    assert.deepEqual(readdirSync(`${host.root}/opt/pulumi-kubeadm`), [
      "crictl-1.34.0",
      "kubectl-1.34.10",
      "kubelet-1.34.10",
      "scripts",
    ]);
    assert.equal((await host.client.readState()).isDirty, false);
  });

  test("an archive is installed only with the right checksum, and only missing images are pulled", async (t) => {
    const host = await createFakeHost(t);
    host.remove("/usr/local/sbin/curl");
    host.fakeTool("/mirror/crictl", 'case "$*" in *inspecti*missing*) exit 1 ;; esac');
    execFileSync("tar", ["-czf", "crictl.tar.gz", "crictl"], { cwd: `${host.root}/mirror` });
    const url = `file://${host.root}/mirror/crictl.tar.gz`;
    const directory = CRICTL.replace("34.0/crictl", "35.0");
    const download = () =>
      host.client.downloadBinaries([{ url, checksumUrl: `${url}.sha256`, directory: host.root + directory }], {});
    host.write("/mirror/crictl.tar.gz.sha256", "0".repeat(64));
    await assert.rejects(download(), /is corrupt/);
    assert.equal(host.exists(directory), false);
    host.write("/mirror/crictl.tar.gz.sha256", execFileSync("sha256sum", [`${host.root}/mirror/crictl.tar.gz`]));
    await download();
    await host.client.pullImages({ images: ["present", "missing"], pullPolicy: "IfNotPresent", isSerial: false });
    assert.deepEqual(
      host.listCalls().flatMap((call) => / pull (\w+)$/.exec(call)?.[1] ?? []),
      ["missing"],
    );
  });
});
