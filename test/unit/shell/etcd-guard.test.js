import assert from "node:assert/strict";
import { test } from "node:test";
import { createFakeHost, STATE } from "./fake-host.js";

const MANIFEST = "/etc/kubernetes/manifests/etcd.yaml";

for (const [description, existingPaths, expectedState] of [
  ["has lost its data may not bootstrap again", [`${STATE}/established`], "existing"],
  ["has its data keeps its manifest", [`${STATE}/established`, "/data/member/wal/0.wal"], "new"],
  ["has not had quorum yet may still bootstrap", [], "new"],
]) {
  test(`an initial member that ${description}`, async (t) => {
    const host = await createFakeHost(t, { shouldBeginReconcile: false });
    host.write(MANIFEST, "- --initial-cluster-state=new\n");
    host.write(`${STATE}/services.env`, `ETCD_DATA_DIR="${host.root}/data"\n`);
    for (const path of existingPaths) host.write(path, "");
    await host.run("etcd-guard", "prevent_etcd_bootstrap");
    assert.equal(host.read(MANIFEST), `- --initial-cluster-state=${expectedState}\n`);
  });
}
