import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { Readable } from "node:stream";
import { describe, test } from "node:test";
import { createFakeHost, CRICTL, killAtEachChange, STATE } from "./fake-host.js";

const DATA = "/var/lib/etcd";
const WAL = `${DATA}/member/wal/0.wal`;
const MANIFEST = "/etc/kubernetes/manifests/etcd.yaml";
const KEYS = "/etc/kubernetes/pki/encryption.yaml";

/** A host whose restore pod turns the snapshot into a WAL file. */
async function createMember(t, { hasData = true } = {}) {
  const host = await createFakeHost(t);
  const unpack = `cd $root${DATA}/restoring; mkdir -p data/member/wal; cp snapshot.db data/member/wal/0.wal`;
  host.fakeTool(CRICTL, `case "$*" in *exited*etcd-restore*) ${unpack}; echo container ;; *exitCode*) echo 0 ;; esac`);
  await host.apply({ [KEYS]: "original keys", ...(hasData && { [MANIFEST]: "original manifest" }) });
  if (hasData) host.write(WAL, "original");
  return host;
}

const stageRestore = (host, restoreId, request) =>
  host.client.stageRestore({
    restoreId,
    etcdDataDirectory: host.root + DATA,
    snapshot: Readable.from([restoreId]),
    sha256: createHash("sha256").update(restoreId).digest("hex"),
    podManifest: "pod",
    ...request,
  });

async function restore(host, restoreId) {
  await stageRestore(host, restoreId);
  const asideDirectory = await host.client.commitRestore(restoreId, host.root + DATA);
  await host.apply({ [KEYS]: "new keys", [MANIFEST]: "new manifest", "/etc/added": "a" });
  return asideDirectory?.slice(host.root.length);
}

function assertRolledBack(host, message) {
  assert.deepEqual([WAL, MANIFEST, KEYS].map(host.read), ["original", "original manifest", "original keys"], message);
  assert.deepEqual(["/etc/added", `${STATE}/restored`, `${STATE}/restore-pending`].filter(host.exists), [], message);
}

describe("restores", { concurrency: true }, () => {
  test("a damaged or unreadable snapshot changes nothing", async (t) => {
    const host = await createMember(t);
    await assert.rejects(stageRestore(host, "a", { sha256: "0".repeat(64) }), /SHA-256/);
    await assert.rejects(stageRestore(host, "a", { snapshot: createReadStream(`${host.root}/missing`) }), /ENOENT/);
    await assert.rejects(host.client.commitRestore("a", host.root + DATA), /not staged/);
    assertRolledBack(host);
  });

  test("a completed restore keeps the previous data with its keys, and is not rolled back", async (t) => {
    const host = await createMember(t);
    const asideDirectory = await restore(host, "a");
    assert.deepEqual(
      ["member/wal/0.wal", "encryption.yaml"].map((path) => host.read(`${asideDirectory}/${path}`)),
      ["original", "original keys"],
    );
    assert.equal((await host.client.readState()).isRestorePending, true);
    await host.client.completeRestores(["a", "two\nlines"]);
    await host.client.rollBackRestore(host.root + DATA);
    const { restoreId, isRestorePending, completedRestoreIds } = await host.client.readState();
    assert.deepEqual(
      [host.read(WAL), restoreId, isRestorePending, completedRestoreIds],
      ["a", "a", false, ["a", "two\nlines"]],
    );
  });

  test("a second restore over a pending one rolls back to the original data and files", async (t) => {
    const host = await createMember(t);
    const record = host.read(`${STATE}/record`);
    assert.equal(await restore(host, "a"), await restore(host, "b"));
    assert.equal(host.read(WAL), "b");
    await host.client.rollBackRestore(host.root + DATA);
    assertRolledBack(host);
    assert.equal(host.read(`${STATE}/record`), record);
  });

  test("a host that had no data has none after a rollback, and stays stopped", async (t) => {
    const host = await createMember(t, { hasData: false });
    assert.equal(await restore(host, "a"), undefined);
    await host.client.rollBackRestore(host.root + DATA);
    assert.deepEqual([WAL, MANIFEST].filter(host.exists), []);
    assert.equal(
      host.listCalls().findLast((call) => call.startsWith("systemctl")),
      "systemctl stop kubelet",
    );
  });

  test("a commit that is killed at any point can be rerun and rolled back", async (t) => {
    const host = await createMember(t);
    await stageRestore(host, "a");
    const data = host.root + DATA;
    const killCount = await killAtEachChange(
      host,
      "restore",
      `commit_restore a ${data} ${data}/restoring`,
      async (index) => {
        await host.client.commitRestore("a", data);
        assert.equal(host.read(WAL), "a", `kill ${index}`);
        await host.client.rollBackRestore(data);
        assertRolledBack(host, `kill ${index}`);
      },
    );
    assert.ok(killCount >= 8);
  });

  test("a rollback that is killed at any point can be rerun", async (t) => {
    const host = await createMember(t);
    await restore(host, "a");
    const killCount = await killAtEachChange(
      host,
      "restore",
      `roll_back_restore ${host.root}${DATA}`,
      async (index) => {
        await host.client.rollBackRestore(host.root + DATA);
        assertRolledBack(host, `kill ${index}`);
      },
    );
    assert.ok(killCount >= 8);
  });
});
