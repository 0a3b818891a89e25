import assert from "node:assert/strict";
import { lstatSync, readlinkSync, utimesSync } from "node:fs";
import { describe, test } from "node:test";
import { createFakeHost, releaseClaim, STATE } from "./fake-host.js";

const ALWAYS_MANAGED = { "/etc/kubernetes/pki/ca.crt": "ca" };

describe("the originals of managed files", { concurrency: true }, () => {
  test("a removed path gets its original back, and a created one is deleted", async (t) => {
    const host = await createFakeHost(t);
    host.write("/etc/hosts", "original", 0o640);
    host.link("/etc/resolv.conf", "../run/resolv.conf");
    host.write("/etc/kubernetes/admin.conf", "adopted");
    const paths = ["/etc/hosts", "/etc/resolv.conf", "/etc/new file", "/etc/kubernetes/admin.conf"];
    for (const content of ["first", "second"])
      await host.apply(Object.fromEntries(paths.map((path) => [path, content])));
    assert.equal(host.read("/etc/resolv.conf"), "second");
    await host.apply(ALWAYS_MANAGED);
    assert.deepEqual([host.read("/etc/hosts"), lstatSync(`${host.root}/etc/hosts`).mode & 0o777], ["original", 0o640]);
    assert.equal(readlinkSync(`${host.root}/etc/resolv.conf`), "../run/resolv.conf");
    assert.deepEqual([host.exists("/etc/new file"), host.exists("/etc/kubernetes/admin.conf")], [false, false]);

    host.write("/etc/hosts", "edited later");
    await host.apply({ "/etc/hosts": "managed again" });
    await host.apply(ALWAYS_MANAGED);
    assert.equal(host.read("/etc/hosts"), "edited later");
  });

  test("a file that already had the desired content is an original too", async (t) => {
    const host = await createFakeHost(t);
    host.write("/etc/hosts", "same");
    await host.apply({ "/etc/hosts": "same" }, { changedFiles: [] });
    await host.apply({ "/etc/hosts": "changed" });
    await host.apply(ALWAYS_MANAGED);
    assert.equal(host.read("/etc/hosts"), "same");
  });

  test("a reset reverts recorded and unrecorded files, and keeps the runtime's", async (t) => {
    const host = await createFakeHost(t);
    host.write("/etc/replaced", "original");
    const installed = { "/etc/replaced": "a", "/etc/created": "a", "/etc/containerd/config.toml": "a" };
    await host.client.installFiles(host.toFiles({ ...installed, "/etc/unrecorded": "a" }));
    await host.apply(installed);
    await releaseClaim(host);
    assert.equal(host.read("/etc/replaced"), "original");
    assert.deepEqual(["/etc/created", "/etc/unrecorded", "/etc/containerd/config.toml"].map(host.exists), [
      false,
      false,
      true,
    ]);
  });

  test("a path that format 1 recorded is deleted or restored only with evidence", async (t) => {
    const host = await createFakeHost(t);
    const paths = ["/etc/hosts", "/etc/rewritten", "/etc/unknown", "/etc/sysctl.d/90-kubernetes.conf"];
    for (const path of paths) host.write(path, "managed");
    host.write(`${STATE}/record`, paths.map((path) => `600:0 ${host.root}${path}`).join("\n"));
    const backup = `/etc/kubernetes/tmp/pulumi-kubeadm-20200101T000000.000Z${host.root}`;
    host.write(`${backup}/etc/hosts`, "original");
    utimesSync(`${host.root}${backup}/etc/hosts`, 1000, 1000);
    host.write(`${backup}/etc/rewritten`, "an earlier managed version");
    await host.apply(ALWAYS_MANAGED);
    assert.deepEqual(paths.slice(0, 3).map(host.read), ["original", "managed", "managed"]);
    assert.equal(host.exists(paths[3]), false);
  });
});
