import assert from "node:assert/strict";
import { hash } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { gunzipSync } from "node:zlib";
import { readSnapshotSummary } from "../../../lib/clients/etcd-snapshot.ts";
import { validateSnapshot } from "../../../lib/policy/restore.ts";
import { decodeStoredClusters } from "../../../lib/state/stored-cluster.ts";
import { UserError } from "../../../lib/util/errors.ts";
import { appendTrailer, encodeDatabase, encodeSnapshot, PAGE_BYTES } from "../../simulation-support/snapshot-file.js";

const directory = mkdtempSync(join(tmpdir(), "etcd-snapshot-"));
after(() => rmSync(directory, { recursive: true }));

function summarizeBytes(bytes) {
  const path = join(directory, "snapshot.db");
  writeFileSync(path, bytes);
  return readSnapshotSummary(path);
}

const assertRejected = (bytes, pattern) =>
  assert.rejects(summarizeBytes(bytes), (error) => error instanceof UserError && pattern.test(error.message));

const CERTIFICATE = "-----BEGIN CERTIFICATE-----\nQUJD\n-----END CERTIFICATE-----\n";
const ROOT_CA_KEY = "/registry/configmaps/kube-system/kube-root-ca.crt";
const SNAPSHOT = encodeSnapshot({
  clusterVersion: "3.6.0",
  storageVersion: "3.6.0",
  peerUrls: ["https://192.0.2.11:2380", "https://[2001:db8::12]:2380"],
  revisions: [
    { key: "/pulumi-kubeadm/cluster-id", value: "cluster-1" },
    { key: ROOT_CA_KEY, value: `k8s\0\x12${CERTIFICATE}${CERTIFICATE}\x1a` },
    { key: "/registry/configmaps/default/kube-root-ca.crt", value: CERTIFICATE.replace("QUJD", "REVG") },
    { key: "/registry/secrets/default/rewritten", value: "k8s:enc:aescbc:v1:old:data" },
    { key: "/registry/secrets/default/deleted", value: "k8s:enc:aesgcm:v1:deleted:data" },
    { key: "/registry/secrets/default/decrypted", value: "k8s:enc:aesgcm:v1:decrypted:data" },
    { key: "/registry/secrets/default/large", value: `k8s:enc:kms:v2:vault:${"x".repeat(3 * PAGE_BYTES)}` },
    { key: "/registry/secrets/default/rewritten", value: "k8s:enc:secretbox:v1:new:data" },
    { key: "/registry/secrets/default/deleted" },
    ...["minions/w1", "minions/w2", "configmaps/minions/other"].map((key) => ({
      key: `/registry/${key}`,
      value: "k8s",
    })),
    { key: "/registry/minions/w2" },
    { key: "/registry/secrets/default/decrypted", value: "k8s\0plain" },
  ],
});

test("a summary has the checksum, versions, members, cluster ID and CA certificates", async () => {
  const { encryptedSamples, ...summary } = await summarizeBytes(SNAPSHOT);
  assert.equal(encryptedSamples.length, 2);
  assert.deepEqual(summary, {
    sha256: hash("sha256", SNAPSHOT),
    hasValidTrailer: true,
    storageVersion: "3.6.0",
    clusterVersion: "3.6.0",
    peerAddresses: ["192.0.2.11", "2001:db8::12"],
    clusterId: "cluster-1",
    caCertificates: [CERTIFICATE, CERTIFICATE],
    nodeNames: ["w1"],
  });
});

test("only the latest live revision of a key contributes an encryption prefix", async () => {
  const { encryptedSamples } = await summarizeBytes(SNAPSHOT);
  assert.deepEqual(
    encryptedSamples.map(({ prefix, key, value }) => [prefix, key, value.length - prefix.length]),
    [
      ["k8s:enc:kms:v2:vault:", "/registry/secrets/default/large", 3 * PAGE_BYTES],
      ["k8s:enc:secretbox:v1:new:", "/registry/secrets/default/rewritten", 4],
    ],
  );
});

test("CA certificates are found in JSON storage under another etcd prefix", async () => {
  const revisions = [
    { key: ROOT_CA_KEY.replace("registry", "custom"), value: JSON.stringify({ "ca.crt": CERTIFICATE }) },
  ];
  assert.deepEqual((await summarizeBytes(encodeSnapshot({ revisions }))).caCertificates, [CERTIFICATE]);
});

test("a database without a trailer is reported as such", async () => {
  const database = SNAPSHOT.subarray(0, -32);
  const { hasValidTrailer, sha256 } = await summarizeBytes(database);
  assert.deepEqual([hasValidTrailer, sha256], [false, hash("sha256", database)]);
});

test("a truncated or altered snapshot is rejected", async () => {
  await assertRejected(SNAPSHOT.subarray(0, 3 * PAGE_BYTES), /truncated to 12288 bytes/);
  await assertRejected(Buffer.from(SNAPSHOT).fill("y", 4 * PAGE_BYTES, 4 * PAGE_BYTES + 1), /altered or corrupted/);
});

test("a file that is not an etcd database is rejected", async () => {
  await assertRejected("", /does not start with a bbolt database header/);
  await assertRejected("text\n".repeat(5000), /does not start with a bbolt database header/);
  await assertRejected(appendTrailer(encodeDatabase({ other: [] })), /without etcd's key bucket/);
  await assertRejected(encodeDatabase({ key: [], members: [{ key: "1", value: "{" }] }), /members bucket is invalid/);
  await assertRejected(
    encodeDatabase({ key: [{ key: "1", value: Buffer.from([0x80]) }] }),
    /revision .* is incomplete/,
  );
});

test("a corrupted page is rejected even if the trailer matches", async () => {
  const corruptFirstLeaf = (offset) =>
    appendTrailer(
      Buffer.from(SNAPSHOT.subarray(0, -32)).fill(0xff, 2 * PAGE_BYTES + offset, 2 * PAGE_BYTES + offset + 2),
    );
  await assertRejected(corruptFirstLeaf(0), /page 2 has an invalid header/);
  await assertRejected(corruptFirstLeaf(8), /expected a branch or a leaf/);
  await assertRejected(corruptFirstLeaf(28), /extends past the end of its page/);
});

test("a missing file and a directory are named", async () => {
  await assert.rejects(
    readSnapshotSummary(join(directory, "missing.db")),
    /Cannot read the snapshot .*missing\.db: ENOENT/,
  );
  await assert.rejects(readSnapshotSummary(directory), /Cannot read the snapshot .*EISDIR/);
});

// Each was saved by etcdctl after six Secrets were written under the key "old", five rewritten and one deleted.
for (const [minor, storageVersion] of [
  ["3.5", undefined],
  ["3.6", "3.6.0"],
])
  test(`a snapshot from etcd ${minor} is read`, async () => {
    const bytes = gunzipSync(readFileSync(join(import.meta.dirname, `snapshots/etcd-${minor}.db.gz`)));
    const prefix = "k8s:enc:secretbox:v1:new:";
    assert.deepEqual(await summarizeBytes(bytes), {
      sha256: hash("sha256", bytes),
      hasValidTrailer: true,
      storageVersion,
      clusterVersion: `${minor}.0`,
      peerAddresses: ["127.0.0.1"],
      clusterId: "cluster-1",
      caCertificates: [],
      nodeNames: [],
      encryptedSamples: [{ prefix, key: "/registry/secrets/default/s5", value: Buffer.from(`${prefix}data5`) }],
    });
  });

test("a real cluster's snapshot is accepted by its own stack, and refused by another", async () => {
  const readFixture = (path) => readFileSync(join(import.meta.dirname, "../../fixtures", path));
  const summary = await summarizeBytes(gunzipSync(readFixture("snapshots/format-1.db.gz")));
  const validateAgainst = (name, keyNames) => {
    const { resources } = JSON.parse(readFixture(`states/format-1/${name}.json`), (_key, value) =>
      value?.plaintext ? JSON.parse(value.plaintext) : value,
    );
    const [{ id, keyring }] = decodeStoredClusters(resources.filter(({ outputs }) => outputs?.input));
    return validateSnapshot(summary, {
      clusterId: id,
      keyring: keyring.filter((entry) => keyNames.includes(entry.name)),
      etcdVersion: "3.5.26-0",
      knownEtcdAddresses: summary.peerAddresses,
      isDedicatedEtcd: false,
    }).map(({ message }) => message);
  };
  assert.deepEqual(validateAgainst("tokens", ["encryption"]), []);
  assert.match(validateAgainst("tokens", ["ca"]).join("\n"), /^[^\n]*which this stack does not have[^\n]*$/);
  assert.match(
    validateAgainst("upgrade", ["ca", "encryption"]).join("\n"),
    /restore\.force.*\n.*which this stack does not have/,
  );
});
