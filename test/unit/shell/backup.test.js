import assert from "node:assert/strict";
import { hash } from "node:crypto";
import { readdirSync } from "node:fs";
import { describe, test } from "node:test";
import { createFakeHost, CRICTL, STATE } from "./fake-host.js";

const GIB = 2 ** 30;
const SNAPSHOT = Buffer.concat([Buffer.from("database"), hash("sha256", "database", "buffer")]);
const OLD_BACKUPS = ["scheduled-20200101T000000Z.tar.age", "scheduled-20200102T000000Z.db"];
const OLD_UPLOADS = ["20200101T000000Z-c1.tar.age", "20200101T000000Z-c2.tar.age", "20200102T000000Z-c1.tar.age"];

/** A member with a database of 1 GiB on a disk of 100, whose etcd image has no etcdutl. /bucket stands for the store. */
async function createMember(t) {
  const host = await createFakeHost(t, { shouldBeginReconcile: false });
  host.fakeTool(CRICTL, 'case "$*" in *" ps "*) echo container ;; *) echo 200 ;; esac');
  host.fakeTool(
    "/proc/200/root/usr/local/bin/etcdctl",
    `for path; do :; done; case "$*" in *" get "*) [ ! -e $root/no-quorum ] ;; *" save "*) /bin/cp $root/snapshot "$path" ;;
    *" status "*) printf '"MemberID" : 1\\n"DBSize" : ${GIB}\\n"Leader" : %s\\n' "$(/bin/cat $root/leader)" ;; esac`,
  );
  host.fakeTool("df", `echo Size Avail; echo ${100 * GIB} $(($(cat $root/free-gib) * ${GIB}))`);
  host.fakeTool("age", 'for path; do :; done; cat >"$path"');
  host.fakeTool(
    "rclone",
    `for path; do :; done; path=$root/\${path#:s3:}; [ ! -e $root/offline ] || { echo refused; exit 1; }
    case "$*" in *copyto*) touch "$path" ;; *lsf*) ls "$path" ;; *deletefile*) rm "$path" ;; esac`,
  );
  const files = {
    "/snapshot": SNAPSHOT,
    "/leader": "1",
    "/free-gib": "50",
    [`${STATE}/cluster`]: "c1",
    [`${STATE}/services.env`]: `BACKUP_DIR=${host.root}/backups\nBACKUP_KEEP=2\n`,
    [`${STATE}/backup/s3.env`]: "S3_DIRECTORY=bucket/\nS3_KEEP=2\nRCLONE_S3_SECRET_ACCESS_KEY=s3-secret\n",
  };
  for (const [path, content] of Object.entries(files)) host.write(path, content);
  for (const name of ["recipients", "manifest.json", "keys.json"]) host.write(`${STATE}/backup/${name}`, name);
  for (const name of OLD_BACKUPS) host.write(`/backups/${name}`, "old");
  for (const name of OLD_UPLOADS) host.write(`/bucket/${name}`, "old");
  host.list = (path) => readdirSync(host.root + path).map((name) => (name.includes("2020010") ? name : "new"));
  return host;
}

describe("backup.sh", { concurrency: true }, () => {
  test("a backup is archived and uploaded, and only this cluster's oldest are deleted", async (t) => {
    const host = await createMember(t);
    assert.match(await host.client.runBackup(), /^s3:\/\/bucket\/\d{8}T\d{6}Z-c1.tar.age$/);
    assert.deepEqual(host.list("/backups"), [OLD_BACKUPS[1], "new"]);
    assert.deepEqual(host.list("/bucket"), [...OLD_UPLOADS.slice(1), "new"]);
    assert.doesNotMatch(host.read("/calls"), /s3-secret/);
  });

  test("a follower uploads nothing, and a nearly full disk costs history only if backups have a large share of it", async (t) => {
    const host = await createMember(t);
    host.write("/leader", "2");
    host.write("/free-gib", "19");
    await host.run("backup", "run_backup timer");
    assert.deepEqual(host.list("/backups"), [OLD_BACKUPS[1], "new"]);
    host.fakeTool("du", `echo ${11 * GIB}`);
    await host.run("backup", "run_backup timer");
    assert.deepEqual([host.list("/backups"), host.list("/bucket")], [["new"], OLD_UPLOADS]);
  });

  test("no quorum, a full disk and a damaged snapshot each change nothing", async (t) => {
    const host = await createMember(t);
    for (const [path, content, pattern] of [
      ["/snapshot", SNAPSHOT.subarray(1), /does not match its SHA-256 trailer/],
      ["/free-gib", "2", /too full for a snapshot: 2048 MiB are free, and 3072 are required/],
      ["/no-quorum", "", /the etcd snapshot failed/],
    ]) {
      host.write(path, content);
      await assert.rejects(host.client.runBackup(), pattern);
      assert.deepEqual([host.list("/backups"), host.list("/bucket")], [OLD_BACKUPS, OLD_UPLOADS]);
    }
  });

  test("a failed upload is recorded, deletes nothing in the bucket, and does not stop afterSnapshot", async (t) => {
    const host = await createMember(t);
    host.write("/offline", "");
    host.write(`${STATE}/backup/after-snapshot`, `tar -tf "$BACKUP_FILE" >${host.root}/members`);
    host.write("/etc/systemd/system/pulumi-kubeadm-backup.timer", "OnCalendar=daily\n");
    host.fakeTool(
      "systemd-analyze",
      "echo 'Next elapse: Sat 2027-01-09 00:00:00 CET'; echo '(in UTC): Fri 2027-01-08 23:00:00 UTC'; echo 'From now: 9h left'",
    );
    await assert.rejects(host.client.runBackup(), /rclone copyto exited with status 1: refused/);
    assert.deepEqual(
      [host.list("/bucket"), host.read("/members")],
      [OLD_UPLOADS, "manifest.json\nkeys.json\nsnapshot.db\n"],
    );
    const { files, tasks } = await host.client.readBackupStatus(`${host.root}/backups`);
    assert.match(tasks.upload.failure.message, /refused/);
    assert.deepEqual([files.length, tasks.backup.dueAtMs], [2, Date.parse("2027-01-08T23:00:00Z")]);
    assert.deepEqual(
      Object.values(tasks).map(({ succeededAtMs }) => succeededAtMs > 0),
      [true, false, true],
    );
  });
});
