import assert from "node:assert/strict";
import { test } from "node:test";
import coerce from "semver/functions/coerce.js";
import { applyDefaults } from "../../../lib/config/defaults.ts";
import { validateNodes } from "../../../lib/config/validate.ts";
import { getEtcdLine, getRelease, hasFeature, NEWEST_MINOR, RELEASES } from "../../../lib/config/versions.ts";

test("a feature holds from the minor that adds it, also for minors newer than the table", () => {
  const versions = ["1.33.9", "1.34.0", "1.35.0", "1.99.0"];
  assert.deepEqual(
    versions.map((version) => hasFeature(version, "instanceConfig")),
    [false, true, true, true],
  );
  assert.equal(getRelease("1.99.0"), RELEASES[NEWEST_MINOR]);
});

test("an etcd version or image tag selects its line, or the nearest line", () => {
  const versions = ["3.4.1", "v3.5.26", "3.6.5-0", "3.99.0"];
  assert.deepEqual(
    versions.map((version) => getEtcdLine(version).restoreBinary),
    ["etcdctl", "etcdctl", "etcdutl", "etcdutl"],
  );
});

test("each default etcd can be upgraded to that of the next minor", () => {
  const tags = Object.values(RELEASES).map(({ etcd }) => etcd);
  for (const [index, tag] of tags.slice(1).entries())
    assert.ok(coerce(tags[index]).compare(getEtcdLine(tag).minUpgradeSource ?? "3.5.0") >= 0, tag);
});

test("a flag that etcd has removed is rejected from that version on", () => {
  const listErrors = (kubernetesVersion, extraArgs) =>
    validateNodes(applyDefaults({ kubernetesVersion, etcd: { local: { extraArgs } } }), [
      { name: "cp1", role: "control-plane", address: "192.0.2.11" },
    ]).map(({ path, message }) => `${path}: ${message}`);
  const extraArgs = { "experimental-compaction-batch-limit": "100", "quota-backend-bytes": "4294967296" };
  assert.deepEqual(listErrors("1.36.0", extraArgs), []);
  assert.equal(listErrors("1.37.0", extraArgs).length, 1);
  assert.match(
    listErrors("1.34.0", [{ name: "enable-v2", value: "true" }]).join(),
    /^etcd.local.extraArgs: --enable-v2 does not exist in etcd 3.6/,
  );
});
